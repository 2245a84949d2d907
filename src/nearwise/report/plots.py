"""Each plot draws on a Matplotlib axis, a new one by default, and returns it."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.stats import binomtest
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import ColumnLike, Estimator, MatrixLike, TableLike
from nearwise.core.parameters import check, one_of
from nearwise.core.rows import check_rows, densified
from nearwise.learn.maps.tsne import TSNE
from nearwise.learn.metrics.closed_form.pca import PCA
from nearwise.report import numbers
from nearwise.report.classes import COLOURS, draw_classes
from nearwise.report.rendering import label
from nearwise.supervise.task import guess_task
from nearwise.supervise.values import check_length
from nearwise.use.explanation import column_weights

# More points would only hide each other, and more bars or bins could not be told apart.
_MOST_POINTS, _MOST_BARS, _BINS = 3000, 15, 10
_TSNE_COLUMNS = 50
_ACCENT, _MUTED = "#1f6fb2", "#9aa3ab"


def _axis(ax: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _or_model(
    numbers_of: Callable[..., tuple[Any, ...]],
) -> Callable[[Callable[..., Axes]], Callable[..., Axes]]:
    """Let a plot also take a model and its data, from which `numbers_of` gets what is drawn."""

    def decorate(plot: Callable[..., Axes]) -> Callable[..., Axes]:
        @wraps(plot)
        def either(*args: Any, **options: Any) -> Axes:
            if not args or not isinstance(args[0], BaseEstimator):
                return plot(*args, **options)
            own = {
                name: options.pop(name) for name in set(options) & set(plot.__kwdefaults__ or ())
            }
            return plot(*numbers_of(*args, **options), **own)

        return either

    return decorate


@_or_model(numbers.coordinates)
def plot_map(
    E: MatrixLike,
    y: ColumnLike | None = None,
    *,
    names: ColumnLike | None = None,
    method: str = "pca",
    ax: Axes | None = None,
) -> Axes:
    """Draw rows as points in a plane, coloured by their class or their target.

    At most 3,000 rows are drawn. Each of up to 120 classes has its own colour and marker. With more
    than ten, they are also numbered on the map.

    ``plot_map(model, X, y)`` draws the rows `X` under a fitted metric, predictor or adapter.

    Parameters
    ----------
    E : array-like of shape (n_rows, n_dimensions)
        The rows' coordinates, such as a learner's `transform` gives.
    y : array-like of shape (n_rows,), optional
        A class or a number for each row, which sets its colour.
    names : array-like of shape (n_rows,), optional
        A name to write beside each row.
    method : {"pca", "tsne"}
        "pca" shows rows of more than two columns along the two directions in which they vary most.
        "tsne" keeps each row beside its neighbours, but not the gaps between clusters.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearwise.report import plot_map
    >>> ax = plot_map([[0, 0], [0, 1], [5, 5]], ["ash", "ash", "oak"], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['ash', 'oak']
    """
    check("method", method, one_of("pca", "tsne"))
    rows, ax = check_rows(E), _axis(ax)
    shown = np.random.default_rng(0).permutation(rows.shape[0])[:_MOST_POINTS]
    if method == "tsne":
        points = TSNE().fit_transform(_dense_enough(rows[shown]))
    elif rows.shape[1] <= 2:
        points = densified(rows[shown])
    else:
        points = PCA(n_components=2).fit_transform(rows[shown])
    if points.shape[1] == 1:  # Spread out, or the rows would hide each other.
        points = np.column_stack(
            [points, np.random.default_rng(0).normal(0, points.std() / 10, len(points))]
        )
    style = {"s": _dot_size(len(points)), "linewidths": 0, "alpha": 0.85}
    if y is not None:
        check_length(y, rows.shape[0])
    if y is None:
        ax.scatter(*points.T, color=_ACCENT, **style)
    elif guess_task(y, rows) == "real":
        values = np.asarray(y, float).reshape(rows.shape[0], -1)[shown, 0]
        ax.figure.colorbar(ax.scatter(*points.T, c=values, **style), ax=ax, shrink=0.8)
    else:
        draw_classes(ax, points, pd.Series(np.asarray(y, object).ravel()[shown]), style)
    if names is not None:
        check_length(names, rows.shape[0])
        for name, point in zip(np.asarray(names, object)[shown], points, strict=True):
            ax.annotate(
                label(name, 22), point, (0, 4), textcoords="offset points", ha="center", fontsize=8
            )
        ax.margins(0.1)
    ax.set(xticks=[], yticks=[])
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def _dense_enough(rows: Any) -> np.ndarray:
    """Sparse rows may be far too wide to fill in."""
    if isinstance(rows, np.ndarray):
        return rows
    return PCA(n_components=min(_TSNE_COLUMNS, *rows.shape)).fit_transform(rows)


def plot_race(model: Estimator, *, ax: Axes | None = None) -> Axes:
    """Compare the methods that an automatic model tried.

    The race is the model's comparison of its candidate methods, on rows that they did not learn
    from. Each dot is a method's gain over the best plain distance, which uses no learning. Each
    line is its 95% confidence interval, and the chosen method is blue.

    Parameters
    ----------
    model : AutoMetric, AutoClassifier, AutoRegressor, SearchAdapter or Matcher
        A fitted model, whose `race_` is drawn.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import LDA, AutoMetric
    >>> from nearwise.report import plot_race
    >>> model = AutoMetric(learner=LDA()).fit(*load_iris(return_X_y=True))
    >>> plot_race(model, ax=Figure().subplots()).get_xlabel()
    'percentage points gained over the best plain distance'
    """
    check_is_fitted(model)
    if not vars(model).get("race_"):
        raise ValueError(f"This {type(model).__name__} compared no methods, so it has no race.")
    ranked = sorted(model.race_, key=lambda entry: -entry["score"])
    shown = [
        entry
        for rank, entry in enumerate(ranked)
        if rank < _MOST_BARS - 4 or entry["chosen"] or ">" not in entry["method"]
    ]
    intervals = [
        (label(e["method"], 84), np.mean(e["interval"]), np.ptp(e["interval"]), e["chosen"])
        for e in shown
    ]
    return _plot_intervals(intervals, "percentage points gained over the best plain distance", ax)


def _plot_intervals(intervals: list[tuple[Any, ...]], title: str, ax: Any) -> Axes:
    """From the top down. Each has a name, a middle, a width, and whether it stands out."""
    ax, intervals = _axis(ax), intervals[::-1]
    for height, (_, middle, width, stands_out) in enumerate(intervals):
        colour = _ACCENT if stands_out else _MUTED
        ax.errorbar(100 * middle, height, xerr=50 * width, fmt="o", color=colour)
    ax.axvline(0, color="black", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(intervals)), [name for name, *_ in intervals], fontsize=8)
    ax.set(xlabel=title, ylim=(-0.7, len(intervals) - 0.3))
    return ax


def plot_gains(gains: np.ndarray, *, ax: Any = None) -> Any:
    """Show what each query gained, from the largest gain to the largest loss."""
    ax, points = _axis(ax), 100 * np.sort(gains)[::-1]
    for part, colour in (np.maximum(points, 0), _ACCENT), (np.minimum(points, 0), "#c92a2a"):
        ax.stairs(part, fill=True, color=colour)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(
        xlabel="held-out queries, sorted by their gain", ylabel="gain in nDCG@10, percentage points"
    )
    ax.set_xlim(0, len(points))
    ax.locator_params("x", integer=True)
    return ax


@_or_model(numbers.residuals)
def plot_residuals(truth: ColumnLike, predictions: ColumnLike, *, ax: Axes | None = None) -> Axes:
    """Draw each row's error against its prediction.

    With 80 rows or more, a line follows the median error, and a band holds 90% of the rows.

    ``plot_residuals(model)`` draws the rows that an `AutoRegressor` held out in its fit, and
    ``plot_residuals(model, X, y)`` your own test rows. An `AutoMetric` takes the arguments of its
    fit, and is fitted again on a part of them, whose nearest rows predict the rest.

    Parameters
    ----------
    truth : array-like of shape (n_rows,)
        The true number for each row. Rows that the model has not seen give a fair picture.
    predictions : array-like of shape (n_rows,)
        The predicted number for each row.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearwise.report import plot_residuals
    >>> plot_residuals([1, 2, 3], [1.1, 1.8, 3.2], ax=Figure().subplots()).get_ylabel()
    'true value minus prediction'
    """
    guesses = check_rows(np.reshape(np.asarray(predictions), (-1, 1)))[:, 0]
    check_length(truth, len(guesses))
    ax, errors = _axis(ax), check_rows(np.reshape(np.asarray(truth), (-1, 1)))[:, 0] - guesses
    shown = np.random.default_rng(0).permutation(len(errors))[:_MOST_POINTS]
    ax.scatter(guesses[shown], errors[shown], _dot_size(len(shown)), _MUTED, linewidths=0)
    ax.axhline(0, color="black", linewidth=0.8)
    if len(bins := _equal_bins(guesses)) > 1:
        middles = [np.median(guesses[rows]) for rows in bins]
        low, median, high = np.transpose(
            [np.quantile(errors[rows], [0.05, 0.5, 0.95]) for rows in bins]
        )
        ax.fill_between(
            middles, low, high, color=_ACCENT, alpha=0.15, lw=0, label="90% of the rows"
        )
        ax.plot(middles, median, color=_ACCENT, label="median")
        ax.legend(frameon=False)
    ax.locator_params("x", nbins=6)  # Prices have many digits.
    ax.set(xlabel="prediction", ylabel="true value minus prediction")
    return ax


@_or_model(numbers.calibration)
def plot_calibration(
    happened: ColumnLike, probabilities: ColumnLike, *, ax: Axes | None = None
) -> Axes:
    """Draw how often something happened against the probability that was given for it.

    The rows are grouped into ten ranges of probability. Accurate probabilities give dots on the
    diagonal, and each line is a 95% confidence interval.

    ``plot_calibration(model)`` draws the rows that an `AutoClassifier` held out in its fit, and
    ``plot_calibration(model, X, y)`` your own test rows, or test answers for a `Matcher`. The event
    is the second of two classes, the likeliest of more, or a match. An `AutoMetric` takes the
    arguments of its fit, and is fitted again on a part of them, whose nearest rows then vote.

    Parameters
    ----------
    happened : array-like of shape (n_rows,)
        Whether the event happened, for each row.
    probabilities : array-like of shape (n_rows,)
        The predicted probability of the event, from 0 to 1, for each row.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearwise.report import plot_calibration
    >>> plot_calibration([True, False], [0.9, 0.2], ax=Figure().subplots()).get_xlabel()
    'predicted probability'
    """
    chances = check_rows(np.reshape(np.asarray(probabilities), (-1, 1)))[:, 0]
    check_length(happened, len(chances))
    ax, outcomes = _axis(ax), np.asarray(happened, bool)
    ax.plot([0, 1], [0, 1], color="black", linewidth=0.8, zorder=0)
    bins = np.minimum(chances * _BINS, _BINS - 1).astype(int)
    for rows in (bins == number for number in np.unique(bins)):
        share, middle = outcomes[rows].mean(), chances[rows].mean()
        low, high = binomtest(outcomes[rows].sum(), rows.sum()).proportion_ci(method="wilson")
        ax.plot([middle, middle], [low, high], color=_ACCENT)
        ax.plot(middle, share, "o", color=_ACCENT)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="predicted probability", ylabel="how often it came true")
    return ax


def _equal_bins(values: np.ndarray) -> list[np.ndarray]:
    return np.array_split(np.argsort(values), int(np.clip(len(values) // 40, 1, _BINS)))


def _dot_size(count: int) -> float:
    return float(np.clip(6000 / count, 5, 28))


def plot_column_weights(model: Estimator, X: TableLike, *, ax: Axes | None = None) -> Axes:
    """Draw the columns that make up most of the distance between rows.

    The bars are the 15 largest values of `nearwise.column_weights`.

    Parameters
    ----------
    model : estimator
        A fitted metric or predictor.
    X : array-like or data frame of shape (n_rows, n_features)
        The rows whose distances are divided among the columns.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import LDA
    >>> from nearwise.report import plot_column_weights
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> len(plot_column_weights(LDA().fit(X, y), X, ax=Figure().subplots()).patches)
    4
    """
    ax, weights = _axis(ax), column_weights(model, X).nlargest(_MOST_BARS)[::-1]
    ax.barh(range(len(weights)), weights, color=_ACCENT)
    ax.set_yticks(range(len(weights)), [label(name) for name in weights.index], fontsize=8)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("share of the distance")
    return ax


@_or_model(numbers.importance)
def plot_column_importance(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw how much of the test score is lost without each column.

    The 15 largest losses are shown. A column is blue if its 95% confidence interval lies above 0.

    ``plot_column_importance(model, X, y)`` computes the table first.

    Parameters
    ----------
    table : data frame
        The result of `nearwise.column_importance`, with the columns "loss", "low" and "high".
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import pandas as pd
    >>> from nearwise.report import plot_column_importance
    >>> table = pd.DataFrame({"loss": 0.2, "low": 0.1, "high": 0.3}, index=["height"])
    >>> plot_column_importance(table, ax=Figure().subplots()).get_yticklabels()[0].get_text()
    'height'
    """
    ends = table.nlargest(_MOST_BARS, "loss")[["loss", "low", "high"]].itertuples()
    intervals = [(label(name), loss, high - low, low > 0) for name, loss, low, high in ends]
    title = "percentage points of the test score lost without the column"
    return _plot_intervals(intervals, title, ax)


@_or_model(numbers.dimensions)
def plot_dimensions(
    scores: Mapping[str, Mapping[int, float]], *, ax: Axes | None = None, measure: str = "score"
) -> Axes:
    """Draw how each metric's score changes with the number of dimensions that are kept.

    Where a line levels off, fewer dimensions would do as well.

    ``plot_dimensions(model, X, y)`` fits an `AutoMetric` or a predictor again on part of its
    training rows, and draws its distance and the plain one on the others.

    Parameters
    ----------
    scores : dict
        For each metric's name, a dict from a number of dimensions to a score from 0 to 1.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.
    measure : str
        The name of the score, which labels the vertical axis.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearwise.report import plot_dimensions
    >>> scores = {"learned": {2: 0.8, 8: 0.9}, "plain": {2: 0.5, 8: 0.7}}
    >>> len(plot_dimensions(scores, ax=Figure().subplots()).lines)
    2
    """
    ax = _axis(ax)
    for (name, line), colour in zip(scores.items(), [_ACCENT, _MUTED, *COLOURS[1:]], strict=False):
        ax.plot(list(line), list(line.values()), "o-", color=colour, label=label(name))
    ticks = sorted({size for line in scores.values() for size in line})
    ax.set_xscale("log")
    ax.set_xticks(ticks, [str(size) for size in ticks], fontsize=8)
    ax.minorticks_off()
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="dimensions kept", ylabel=label(measure, 44))
    ax.legend(frameon=False)
    return ax
