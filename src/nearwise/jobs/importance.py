"""What the held-out score loses without each column."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nearwise.core import clock
from nearwise.core.docstrings import documented
from nearwise.core.hints import ColumnLike, SupervisionLike, TableLike
from nearwise.core.rows import densified
from nearwise.encode.steps import has_stages
from nearwise.jobs.held_out_fit import HeldOutFit
from nearwise.jobs.metric.auto_metric import AutoMetric
from nearwise.jobs.predict.predictor import Predictor
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.plans import column_spreads
from nearwise.judge.reading import PerRow
from nearwise.judge.verdict import paired_gain
from nearwise.supervise.validation import Scores

# Each column costs a search of the held-out rows, and the encoded ones a matrix inverse.
_MOST_COLUMNS, _MOST_ENCODED = 100, 2000
_RIDGE = 1e-3  # keeps that inverse finite where columns repeat each other


@documented
def column_importance(
    model: AutoMetric | Predictor,
    X: TableLike,
    y: SupervisionLike,
    *,
    groups: ColumnLike | None = None,
    order: ColumnLike | None = None,
    sample_weight: ColumnLike | None = None,
) -> pd.DataFrame:
    """Say how much of the held-out score each column accounts for.

    The model's method is fitted again on part of the rows. Each column in turn is then replaced
    by what the other columns predict of it, and the held-out rows are scored again. So of two
    columns that repeat each other, neither counts for much. The score is that of the nearest
    rows under the model's distance. A predictor is fitted again as a whole, up to four times.

    Parameters
    ----------
    model : AutoMetric, AutoClassifier or AutoRegressor
        A fitted model of up to 100 columns.
    X : array-like or data frame
        The rows that it was fitted on.
    y : array-like, Pairs, Triplets, Quadruplets or Chunks
        The labels, targets or judgements that it was fitted on.
    {groups, order, sample_weight}

    Returns
    -------
    pandas.DataFrame
        A row for each column, with the `loss` of score without it, the largest first. `low` and
        `high` are the ends of that loss's 95% interval.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise import AutoMetric, column_importance
    >>> rows = np.random.default_rng(0).normal(size=(200, 3))
    >>> model = AutoMetric().fit(rows, rows[:, 1] > 0)
    >>> column_importance(model, rows, rows[:, 1] > 0).index[0]
    'x1'
    """
    if has_stages(model) and not has_few_columns(model):
        raise ValueError(
            f"column_importance takes up to {_MOST_COLUMNS} columns. Use column_weights."
        )
    table = importance_in(HeldOutFit(model, X, y, PerRow(groups, order, sample_weight)))
    assert table is not None
    return table


def has_few_columns(model: AutoMetric | Predictor) -> bool:
    return len(_names(model)) <= _MOST_COLUMNS and len(model.stages.sources) <= _MOST_ENCODED


def _names(model: AutoMetric | Predictor) -> list[str]:
    if model.encoder_ is not None:
        return list(model.encoder_.columns_)
    return [f"x{column}" for column in range(model.n_features_in_)]


def importance_in(run: HeldOutFit) -> pd.DataFrame | None:
    """None if the run's deadline passes before one fold is done."""
    model, names, folds = run.model, _names(run.model), []
    for refit in run.refits():
        sources = refit.sources
        if refit.encoder is not None and model.encoder_ is not None:  # It may use other columns.
            sources = pd.Index(names).get_indexer(list(refit.encoder.columns_))[sources]
        whole = HeldOut(refit.learner, refit.mapped(refit.train), refit.mapped(refit.held))
        scores = [run.validation.score(refit.split, whole)]
        for sides in _without_each(
            densified(refit.train), densified(refit.held), sources, len(names)
        ):
            if clock.now() > run.deadline:
                break
            rows = HeldOut(refit.learner, *map(refit.mapped, sides))
            scores.append(run.validation.score(refit.split, rows))
        else:
            folds.append(scores)
    if not folds:
        return None
    with_all, *others = map(Scores.joined, zip(*folds, strict=True))
    gains = [paired_gain(without, with_all) for without in others]
    losses = [(gain.mean, gain.mean - gain.margin(), gain.mean + gain.margin()) for gain in gains]
    table = pd.DataFrame(losses, pd.Index(names, name="column"), ["loss", "low", "high"])
    return table.sort_values("loss", ascending=False, kind="stable")


def _without_each(
    train: np.ndarray, held: np.ndarray, sources: np.ndarray, count: int
) -> Iterator[list[np.ndarray]]:
    """Both sides, with one source's columns replaced by their ridge regression on all the rest."""
    mean, spread = train.mean(axis=0, dtype=float), column_spreads(train)
    scaled = [(rows - mean) / spread for rows in (train, held)]
    precision = np.linalg.inv(scaled[0].T @ scaled[0] / len(train) + _RIDGE * np.eye(len(mean)))
    for source in range(count):
        own, sides = np.flatnonzero(sources == source), [train.astype(float), held.astype(float)]
        to_residuals = precision[:, own] @ np.linalg.inv(precision[np.ix_(own, own)])
        for rows, Z in zip(sides, scaled, strict=True):
            rows[:, own] -= Z @ to_residuals * spread[own]
        yield sides
