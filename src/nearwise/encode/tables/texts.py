"""A column of free text as a bounded block of columns."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise.core.notices import quiet
from nearwise.core.rows import as_pandas, as_texts
from nearwise.encode.tables.kinds import distinct_text
from nearwise.encode.text.encoder import unfitted
from nearwise.learn.geometry.directions import principal_directions

COLUMN = "text"
"""The name of the one column that a list of texts makes."""
# Beside other columns, texts share a width that grows with the rows there are to learn from.
_NARROWEST, _TOTAL_WIDTH, _ROWS_PER_COLUMN = 8, 128, 16
_WIDTH_AMONG_TEXTS = 384  # Texts alone share the usual width of one.
_MEASURED = 2000  # cells


def as_column(X: Any, name: str = COLUMN) -> pd.DataFrame | None:
    """A table of one column, if `X` is a plain sequence of texts."""
    if getattr(X := as_pandas(X), "ndim", 1) != 1 or (cells := as_texts(X)) is None:
        return None
    return pd.DataFrame({name: cells})


def width_limit(n_rows: int, n_texts: int, n_columns: int) -> int | None:
    """Beside other columns a text is kept narrow, or a learner would have too much to fit."""
    if n_columns == 1:
        return None
    beside_others = min(_TOTAL_WIDTH, n_rows // _ROWS_PER_COLUMN)
    total = _WIDTH_AMONG_TEXTS if n_texts == n_columns else beside_others
    return max(_NARROWEST, total // n_texts)


def is_filled(column: pd.Series, description: dict[str, Any]) -> np.ndarray:
    return distinct_text(column, description.get("not_missing", ()))[0] >= 0


def measure(
    column: pd.Series, description: dict[str, Any], model: Any, limit: int | None, most: int | None
) -> dict[str, Any]:
    """The `encoder`, fitted on at `most` so many cells, and any `axes` that shorten its vectors.

    `spread` is that of the whole block, which so weighs as much as one standardised number.
    """
    cells = _cells(column[is_filled(column, description)])
    cells = [cells[row] for row in np.random.RandomState(0).permutation(len(cells))[:most]]
    encoder = unfitted(model)
    with quiet():  # Encoding all of the rows gives any warning.
        E = encoder.fit(cells)._as_features(cells[:_MEASURED]).astype(float)
    centre, axes = E.mean(axis=0), None
    E -= centre
    if limit is not None and limit < E.shape[1]:
        axes = principal_directions(E, min(limit, len(E)))
        E = E @ axes.T
    spread = float(np.sqrt(np.mean(np.sum(E**2, axis=1))))
    found = {"encoder": encoder, "centre": centre, "axes": axes, "n_columns": E.shape[1]}
    return found | {"spread": spread if spread > 1e-6 else 1.0}


def encode(column: pd.Series, description: dict[str, Any], out: np.ndarray) -> None:
    """Write into `out`, which holds zeros. An empty cell stays so."""
    if (filled := is_filled(column, description)).any():
        cells = np.where(filled, np.array(_cells(column), object), "-")  # Warnings name true rows.
        E = description["encoder"]._as_features(cells)[filled]
        if (axes := description["axes"]) is not None:
            # Rounded, so that equal cells get equal rows wherever they stand.
            E = (E @ axes.T - axes @ description["centre"]).astype(np.float32)
        out[filled, : E.shape[1]] = E


def _cells(column: pd.Series) -> list[str]:
    return list(map(str, column.tolist()))
