"""The distance for rows with no labels, or with too few to hold any out."""

from typing import NamedTuple

import numpy as np

from nearwise.core.rows import Rows
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.judge.folds import Folds, are_vectors
from nearwise.judge.plans import Fitted, Plan, Views, column_spreads, spreading_plan
from nearwise.learn.affine import Affine
from nearwise.learn.geometry.columns import share_a_unit
from nearwise.learn.geometry.directions import principal_directions

BALANCED = "balanced"
_SAMPLE_ROWS, _MOST_COLUMNS = 20_000, 3000  # The columns' correlations are a square matrix.
_WIDE = 100  # columns
_TAIL = 0.05  # A value counts as at most two spans from the rows between these tails.
# A column counts for half if the others give all of its variance but this share. Columns that are
# merely correlated are left as they are, since weighing them down was no better on average.
_UNEXPLAINED = 1e-3


class Untested(NamedTuple):
    plan: Plan
    fitted: Fitted


def without_labels(X: Rows, encoder: TableEncoder | None, n_components: int | None) -> Untested:
    """Embeddings keep their geometry. A table's columns each count once."""
    rows = X[:: 1 + X.shape[0] // _SAMPLE_ROWS]
    count = n_components if (n_components or np.inf) < X.shape[1] else None
    if not isinstance(rows, np.ndarray) or _is_embedding(rows, encoder):
        plan = Plan("raw" if isinstance(rows, np.ndarray) else "cosine", n_principal=count)
        return Untested(plan, Fitted(Views(rows, None).before(plan), None))
    scaling = Affine(rows.mean(axis=0, dtype=float), column_scales(rows, encoder))
    if count:
        scaling = scaling.then(principal_directions(scaling.apply(rows), count))
    return Untested(Plan(BALANCED, n_principal=count), Fitted(scaling, None))


def from_examples(data: Folds, n_components: int | None) -> Untested:
    """So few labels teach nothing by themselves, but they may spread to unlabelled rows."""
    if not len(data.unlabelled) or n_components:
        return without_labels(data.X, data.encoder, n_components)
    rows = data.validation.rows
    plan = spreading_plan("raw" if data.vectors else "standardised", data.y[rows], data.vectors)
    return Untested(plan, data.views(rows).fit(plan, data.y[rows], {}))


def _is_embedding(rows: np.ndarray, encoder: TableEncoder | None) -> bool:
    """Copies of a table's columns must not make it wide enough to pass for one."""
    if not are_vectors(rows, encoder):
        return False
    if encoder is not None and encoder.schema.texts():
        return True
    rows = rows[:, np.unique(rows[:2000], axis=1, return_index=True)[1]]
    spreads = column_spreads(rows)
    # Among fewer columns, only pixels and counts share a unit though they differ widely in spread.
    is_alike = len(spreads) >= _WIDE or spreads.max() <= 10 * spreads.min() or not (rows % 1).any()
    return share_a_unit(spreads) and bool(is_alike)


def column_scales(rows: np.ndarray, encoder: TableEncoder | None) -> np.ndarray:
    """What each encoded column is multiplied by."""
    d = rows.shape[1]
    spreads, sources, numbers = column_spreads(rows), np.arange(d), np.arange(d)
    if encoder is not None:
        spreads, sources = encoder.schema.spreads(), encoder.schema.sources()
        numbers = np.array(encoder.schema.layout().numbers, int)
    Z = (rows - rows.mean(axis=0, dtype=float)) / spreads
    scales = np.ones(d)
    if len(numbers):
        scales[numbers] = _outlier_factors(Z[:, numbers])
    if d <= _MOST_COLUMNS:
        scales *= np.sqrt(_own_shares(Z, sources))[sources]
    return scales / spreads


def _outlier_factors(Z: np.ndarray) -> np.ndarray:
    """How many times larger each column's spread is than it would be with no outliers."""
    low, high = np.quantile(Z, [_TAIL, 1 - _TAIL], axis=0)
    tame = Z.clip(low - 2 * (high - low), high + 2 * (high - low)).std(axis=0)
    return np.divide(Z.std(axis=0), tame, out=np.ones(len(tame)), where=high > low)


def _own_shares(Z: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The share of each source column that is its own: 1/5 for one of five copies.

    That is its leverage among all columns, over its leverage by itself.
    """
    Z = Z / np.where((spreads := Z.std(axis=0)) > 1e-12, spreads, np.inf)
    correlations = Z.T @ Z / len(Z)

    def leverages(matrix: np.ndarray) -> np.ndarray:
        return (
            1 - _UNEXPLAINED * np.linalg.inv(matrix + _UNEXPLAINED * np.eye(len(matrix))).diagonal()
        )

    blocks = [np.flatnonzero(sources == source) for source in range(sources.max() + 1)]
    alone = np.array([leverages(correlations[np.ix_(own, own)]).sum() for own in blocks])
    together = np.bincount(sources, leverages(correlations))
    return np.divide(together, alone, out=np.ones(len(alone)), where=alone > 1e-6).clip(0)
