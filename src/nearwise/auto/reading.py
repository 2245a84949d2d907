"""What an automatic fit was given, checked and encoded."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise.auto.folds import Folds, read_row_info
from nearwise.runtime.memory import require_within
from nearwise.supervision.base import Supervision
from nearwise.supervision.values import check_given
from nearwise.tasks.tables import texts
from nearwise.tasks.tables.encoder import TableEncoder
from nearwise.validation.rows import as_pandas, check_rows

MOST_ROWS, MOST_COLUMNS = 2_000_000, 1_000_000
# Past the most rows or cells, a metric is chosen and judged on a sample.
SAMPLE_ROWS, MOST_CELLS = 200_000, 300_000_000
_TEXTS_A_SECOND = 500  # of a time budget, that n-grams are fitted on


def read_data(
    model: Any, X: Any, y: Any, per_row: tuple[Any, Any, Any], rng: np.random.RandomState
) -> Folds:
    """Set the `encoder_` and the columns of a `model` that has the settings of `AutoMetric`."""
    check_given(y, model)
    X, kinds = as_pandas(X), model.kinds
    if (column := texts.as_column(X)) is not None:
        X, kinds = column, {texts.COLUMN: "text", **(kinds or {})}
    if len(shape := getattr(X, "shape", ())) == 2:
        limits = {"rows": MOST_ROWS, "columns": MOST_COLUMNS}
        for count, (noun, limit) in zip(shape, limits.items(), strict=True):
            require_within(
                count, limit, noun, 0, f"A table of {count:,} {noun}", "Use a part of it."
            )
    is_frame, model.encoder_ = isinstance(X, pd.DataFrame), None
    if model.encoder is not None and not is_frame:
        raise ValueError("An encoder needs text: a list of strings, or a data frame.")
    X = X if is_frame else check_rows(X, model, reset=True)
    y = Supervision.of(y, X.shape[0], model, task=model.task)
    if len(y) == 1:
        raise ValueError("X has 1 sample, and a distance lies between two. Give more rows.")
    info = read_row_info(len(y), *per_row)
    if is_frame:
        counted = X if info.weights is None else X[info.weights > 0]
        most_texts = int(np.clip(_TEXTS_A_SECOND * (model.time_budget or np.inf), 1000, MOST_ROWS))
        encoder = TableEncoder(
            standardize=False, keep=model.keep, kinds=kinds, encoder=model.encoder
        )
        model.encoder_ = encoder._fit(counted, most_texts=most_texts)
        model.n_features_in_, model.feature_names_in_ = X.shape[1], encoder.feature_names_in_
    data = Folds(model, X, y, info, rng)
    if is_frame:
        encoder._warn_of_leaks(X, y)
    return data
