"""One self-contained HTML page about a fitted model. A metric's and a predictor's are made here."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nearwise.core import clock
from nearwise.core.hints import ColumnLike, FilePath, SupervisionLike, TableLike
from nearwise.jobs.held_out_fit import HeldOutFit
from nearwise.jobs.importance import has_few_columns, importance_in
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.metric.auto_metric import AutoMetric, has_distance, require_tested
from nearwise.jobs.predict.classifier import AutoClassifier
from nearwise.jobs.predict.predictor import Predictor
from nearwise.jobs.search.adapter import SearchAdapter
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.reading import PerRow
from nearwise.learn.maps.tsne import can_map
from nearwise.report import classes, numbers, plots
from nearwise.report.match_page import write_match_report
from nearwise.report.rendering import png_of, write_page
from nearwise.report.search_page import write_search_report

_EXAMPLES, _NEIGHBOURS, _SHOWN_COLUMNS = 6, 3, 4  # what can be read at a glance
_TSNE_ROWS = 1000


def write_report(
    model: AutoMetric | Matcher | Predictor | SearchAdapter,
    X: TableLike,
    y: SupervisionLike | None,
    path: FilePath,
    *,
    ids: ColumnLike | None = None,
    title: str = "Learned distance",
    groups: ColumnLike | None = None,
    order: ColumnLike | None = None,
    sample_weight: ColumnLike | None = None,
) -> None:
    """Write an HTML page about a fitted model, with its test result and pictures.

    The page is one file that needs no other. It opens with the verdict, which says whether the
    model beats a plain distance on rows that it did not learn from.

    For an `AutoMetric`, the method is fitted again on part of the rows, so that the pictures show
    rows that it has not seen. That takes at most about half of the model's `time_budget`. The
    other models are not fitted again. A `Matcher`'s page shows the pairs nearest its threshold.

    Parameters
    ----------
    model : AutoMetric, AutoClassifier, AutoRegressor, Matcher or SearchAdapter
        The fitted model.
    X : array-like or data frame
        The rows that the model was fitted on. For a `SearchAdapter`, they are its queries.
    y : array-like, judgements or None
        The labels, targets or judgements that it was fitted on. For a `SearchAdapter`, they are
        its `Links`. For a `Matcher`, `y` is only read for the second table that `Links` hold.
    path : str or path
        The file to write.
    ids : array-like of shape (n_rows,), optional
        A name for each row. By default, rows are shown by their numbers.
    title : str
        The heading of the page.
    groups, order, sample_weight : array-like of shape (n_rows,), optional
        The same values that were given to the `fit` of an `AutoMetric`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import LDA, AutoMetric
    >>> from nearwise.report import write_report
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoMetric(learner=LDA()).fit(X, y)
    >>> with TemporaryDirectory() as folder:
    ...     write_report(model, X, y, Path(folder, "iris.html"), title="Irises")
    ...     print("<h1>Irises</h1>" in Path(folder, "iris.html").read_text())
    True
    """
    if isinstance(model, Matcher):
        return write_match_report(model, X, y, path, ids, title)
    if isinstance(model, SearchAdapter):
        return write_search_report(model, X, y, path, title=title, ids=ids)
    if not isinstance(model, AutoMetric | Predictor):
        raise TypeError(
            "A report needs a model that was tested on held-out rows. Wrap the learner, as in "
            "AutoMetric(learner=...), and fit that."
        )
    check_is_fitted(model)
    verdict, sections, event = require_tested(model, "A report"), {}, None
    if isinstance(model, AutoClassifier):
        event = (
            f"the class {model.classes_[1]}" if len(model.classes_) == 2 else "the likeliest class"
        )
        sections["calibration"] = png_of(lambda ax: plots.plot_calibration(model, ax=ax), 4)
    elif isinstance(model, Predictor):
        sections["residuals"] = png_of(lambda ax: plots.plot_residuals(model, ax=ax), 4)
    elif has_distance(model):
        sections = _about_the_space(model, X, y, ids, PerRow(groups, order, sample_weight))
    race = sorted(model.race_, key=lambda entry: -entry["score"])
    height = 1.2 + 0.24 * min(len(race), 15)
    write_page(
        path,
        "prediction.html" if isinstance(model, Predictor) else "page.html",
        title=title,
        model=model,
        event=event,
        verdict=verdict,
        skipped=vars(model).get("skipped_", {}),
        race=race,
        sections=sections | {"race": png_of(lambda ax: plots.plot_race(model, ax=ax), height)},
    )


def _about_the_space(
    model: AutoMetric, X: Any, y: Any, ids: ColumnLike | None, per_row: PerRow
) -> dict[str, Any]:
    if model.verbose:
        print(
            "Fitting again on part of the rows, so that the report can show unseen ones.",
            file=sys.stderr,
            flush=True,
        )
    run = HeldOutFit(model, X, y, per_row, model.time_budget and model.time_budget / 2)
    truth = colours = None
    if run.y.row_values is not None:
        truth = np.asarray(y, float if run.task == "real" else object)
        colours = (numbers.as_quantities(truth) if run.task == "real" else truth)[run.split.held]
    spaces, scores = run.spaces(), run.by_dimension()

    labels = colours if run.task == "classes" else None
    neighbour_map = _neighbour_map(run, colours, 6 + classes.legend_height(labels))
    has_one_legend = bool(neighbour_map) and classes.are_many(labels)

    def maps(*axes: Any) -> None:
        for ax, (name, (_, E)) in zip(axes, spaces.items(), strict=True):
            plots.plot_map(E, colours, ax=ax).set_title(name)
            if has_one_legend:  # It is long, and stands under the next map.
                ax.get_legend().remove()

    sections: dict[str, Any] = {
        "maps": png_of(
            maps,
            4.4 if has_one_legend else 4.4 + 2 * classes.legend_height(labels),
            n_axes=len(spaces),
        ),
        "dimensions": png_of(
            lambda ax: plots.plot_dimensions(scores, ax=ax, measure=run.verdict.measure), 3.6
        ),
    }
    sections |= _prediction_picture(run, model) | neighbour_map
    cells = model.encoder_.schema.named(X) if model.encoder_ and has_few_columns(model) else None
    first = [] if cells is None else list(cells)[:_SHOWN_COLUMNS]
    if has_few_columns(model) and (table := importance_in(run)) is not None:
        height = 1 + 0.22 * min(len(table), 15)
        sections["columns"] = png_of(lambda ax: plots.plot_column_importance(table, ax=ax), height)
        sections["any_column_counts"] = bool((table["low"] > 0).any())
        first = list(table.index[:_SHOWN_COLUMNS])
    sections["examples"] = _examples(run, truth, ids, None if cells is None else cells[first])
    return sections


def _neighbour_map(run: HeldOutFit, colours: np.ndarray | None, height: float) -> dict[str, str]:
    """In two dimensions the first maps already show all, and t-SNE may take some seconds."""
    E = run.learned[1]
    shown = np.random.default_rng(0).permutation(E.shape[0])[:_TSNE_ROWS]
    is_worthwhile = isinstance(E, np.ndarray) and E.shape[1] > 2 and can_map(E[shown], 2)
    if not is_worthwhile or clock.now() > run.deadline:
        return {}
    own = None if colours is None else colours[shown]
    return {"tsne": png_of(lambda ax: plots.plot_map(E[shown], own, method="tsne", ax=ax), height)}


def _prediction_picture(run: HeldOutFit, model: AutoMetric) -> dict[str, str]:
    """How the held-out rows' neighbours predict their class, or their first real target."""
    if model.task_ not in ("classes", "real") or model.new_classes:
        return {}
    facts = numbers.by_neighbours(run)
    if model.task_ == "real":
        return {"residuals": png_of(lambda ax: plots.plot_residuals(*facts, ax=ax), 4)}

    def draw(ax: Any) -> None:
        plots.plot_calibration(*facts, ax=ax).set(
            xlabel="neighbours that agree", ylabel="how often their vote was right"
        )

    return {"calibration": png_of(draw, 3.6)}


def _examples(
    run: HeldOutFit, truth: np.ndarray | None, ids: ColumnLike | None, table: pd.DataFrame | None
) -> list[dict[str, Any]]:
    names = None if ids is None else np.asarray(ids, object)

    def described(row: int) -> dict[str, str]:
        cells = [] if truth is None else np.ravel(truth[row]).tolist()
        own = {} if table is None else table.iloc[[row]].astype(object).iloc[0].dropna()
        return {
            "name": f"row {row}" if names is None else str(names[row]),
            "label": ", ".join(_written(cell) for cell in cells if not pd.isna(cell)),
            "cells": ", ".join(f"{name} {_written(cell)}" for name, cell in own.items()),
        }

    picks = np.random.default_rng(0).permutation(len(run.split.held))[:_EXAMPLES]
    plain, learned = (
        run.split.train[HeldOut(None, train, held[picks]).nearest(_NEIGHBOURS)]
        for train, held in (run.plain, run.learned)
    )
    return [
        {
            "query": described(row),
            "plain": [*map(described, first)],
            "learned": [*map(described, second)],
        }
        for row, first, second in zip(run.split.held[picks], plain, learned, strict=True)
    ]


def _written(cell: Any) -> str:
    return f"{cell:.6g}" if isinstance(cell, float) else str(cell)[:40]
