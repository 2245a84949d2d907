"""What an automatic fit was given, checked and encoded."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.memory import require_within
from nearwise.core.notices import warn
from nearwise.core.rows import Rows, as_pandas, check_rows
from nearwise.encode.tables import texts
from nearwise.encode.tables.encoder import TableEncoder, fit_and_read, warn_of_leaks
from nearwise.encode.tables.frames import from_records
from nearwise.encode.tables.numeric import find_limits
from nearwise.judge.folds import Folds, read_row_info
from nearwise.learn.geometry.columns import column_range, share_a_unit, varying_columns
from nearwise.supervise.base import Supervision
from nearwise.supervise.task import guess_task, has_fractions
from nearwise.supervise.values import check_given

MOST_ROWS, MOST_COLUMNS = 2_000_000, 1_000_000  # that a fit holds in memory with their copies
# Past the most rows or cells, a metric is chosen and judged on a sample.
SAMPLE_ROWS, MOST_CELLS = 200_000, 300_000_000
_TEXTS_A_SECOND = 500  # of a time budget, that n-grams are fitted on


class PerRow(NamedTuple):
    """What a fit is told about each row, besides `X` and `y`."""

    groups: Any = None
    order: Any = None
    sample_weight: Any = None
    others: pd.DataFrame | None = None
    """Columns that are no part of `X`, such as a command's --id, but that may show groups."""


def task_for(model: Any, X: Any, y: Any) -> str:
    """What the `y` of an automatic fit holds. Some of its settings make sense only for classes."""
    if model.task != "auto":
        return model.task
    if model.new_classes or model.measure.casefold() not in ("auto", "r2"):
        # Fractions stay quantities, so that the error is about the setting.
        return "real" if has_fractions(y) else "classes"
    return "real" if model.measure.casefold() == "r2" else guess_task(y, X)


def read_data(
    model: Any, X: Any, y: Any, task: str, per_row: PerRow, rng: np.random.RandomState
) -> Folds:
    """Set the `encoder_` and the columns of a `model` that has the settings of `AutoMetric`."""
    check_given(y, model)
    X, kinds = _checked(model, X)
    y = Supervision.of(y, X.shape[0], model, task=task)
    info = read_row_info(len(y), *per_row[:3])
    if not isinstance(X, pd.DataFrame):
        return Folds(model, X, y, info, rng, per_row.others)
    table = _fit_encoder(model, X, kinds, y, info.weights)
    data = Folds(model, table, y, info, rng, per_row.others)
    warn_of_leaks(model.encoder_, table, data.y)
    return data


def read_unlabelled(model: Any, X: Any, sample_weight: Any) -> Rows:
    """As `read_data`, with no `y`. Return the encoded rows that have a weight."""
    X, kinds = _checked(model, X)
    weights = read_row_info(X.shape[0], None, None, sample_weight).weights
    if isinstance(X, pd.DataFrame):
        table = _fit_encoder(model, X, kinds, None, weights)
        X = model.encoder_.schema.encode(table)
    X = X if weights is None else X[weights > 0]
    varying_columns(*column_range(X))
    return X


def _checked(model: Any, X: Any) -> tuple[Any, Any]:
    """An array, or a table with the kinds of its columns that are known."""
    X, kinds = from_records(as_pandas(X)), model.kinds
    if (column := texts.as_column(X)) is not None:
        X, kinds = column, {texts.COLUMN: "text", **(kinds or {})}
    if len(shape := getattr(X, "shape", ())) == 2:
        limits = {"rows": MOST_ROWS, "columns": MOST_COLUMNS}
        for count, (noun, limit) in zip(shape, limits.items(), strict=True):
            require_within(
                count, limit, noun, 0, f"A table of {count:,} {noun}", "Use a part of it."
            )
    model.encoder_ = None
    if not isinstance(X, pd.DataFrame):
        if model.encoder is not None:
            raise ValueError("An encoder needs text: a list of strings, or a data frame.")
        X = check_rows(X, model, reset=True)
        if _has_wild_values(X):  # Only an encoder can pull them in.
            X = pd.DataFrame(X).rename(columns=str)
            kinds = dict.fromkeys(X, "number")
    if X.shape[0] == 1:
        raise ValueError("X has 1 sample, and a distance lies between two. Give more rows.")
    return X, kinds


def _fit_encoder(
    model: Any, X: pd.DataFrame, kinds: Any, y: Supervision | None, weights: np.ndarray | None
) -> pd.DataFrame:
    """Return the table as it was read."""
    encoder = TableEncoder(standardize=False, keep=model.keep, kinds=kinds, encoder=model.encoder)
    most_texts = int(np.clip(_TEXTS_A_SECOND * (model.time_budget or np.inf), 1000, MOST_ROWS))
    if weights is None or weights.all():
        table = fit_and_read(encoder, X, y, most_texts)
    else:
        fit_and_read(encoder, X[weights > 0], None if y is None else y[weights > 0], most_texts)
        table = encoder.schema.read_whole(X)
    model.encoder_, model.n_features_in_ = encoder, X.shape[1]
    model.feature_names_in_ = encoder.feature_names_in_
    return table


def warn_untested(data: Folds) -> None:
    sizes = np.bincount(data.y.classes()[data.validation.rows])
    if sizes.max() > 1:
        warn("Nothing was tested, since there are too few rows of each class to hold some out.")
    else:
        warn(
            f"Nothing was tested, since each of the {np.count_nonzero(sizes)} classes has only one "
            "row. If y holds ids or real targets, it teaches nothing."
        )


def _has_wild_values(X: Rows) -> bool:
    if not isinstance(X, np.ndarray):
        return False
    low, high = column_range(X)
    if share_a_unit(high / 2 - low / 2):  # No column reaches much farther than the others.
        return False
    frame = pd.DataFrame(X, copy=False)
    return bool(find_limits(frame, {name: {"kind": "number"} for name in frame}))
