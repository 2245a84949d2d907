"""Principal component analysis (Pearson 1901; Hotelling 1933)."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn import decomposition
from sklearn.utils import Tags

from nearwise.engine.blocks import Blocked, by_block, gram
from nearwise.learners.base import LinearMetric
from nearwise.learners.columns import column_range, varying_columns
from nearwise.learners.directions import with_fixed_signs
from nearwise.learners.inputs import Rows, densified
from nearwise.learners.parameters import count_components
from nearwise.learners.thinning import rows_for_formula


class PCA(LinearMetric):
    """Keep the directions in which the rows vary most. It uses no labels.

    Parameters
    ----------
    n_components : int, optional
        How many directions to keep. By default, all.
    whiten : bool
        Scale each direction to variance 1. One with no variance gets weight 0.
    time_budget : float, optional
        Seconds. If all rows would take longer, a sample is used, with a warning.
    warm_start : bool
        A formula needs no start, so the answer is the same either way.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    mean_ : array of shape (n_features,)
        `transform` subtracts it.
    explained_variance_, explained_variance_ratio_ : arrays of shape (n_components,)
        The variance along each direction, with divisor n - 1, and its share of the whole.
    """

    _takes_blocks, _blocks_sparse_rows = True, False

    def __init__(
        self,
        *,
        n_components: int | None = None,
        whiten: bool = False,
        time_budget: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.time_budget = time_budget
        self.warm_start = warm_start

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        if (kept := rows_for_formula(X, self)) is not None:
            X = X[kept]
        if (n := X.shape[0]) < 2:
            raise ValueError("X has 1 sample, and a covariance needs at least 2.")
        count = self._count_components(X)
        count_components(count, n, f"X has {n} rows", count)
        low, high = column_range(X)
        reach = (high / 2 - low / 2)[varying_columns(low, high)]
        find = _from_blocks if isinstance(X, Blocked) else _from_array
        axes, self.mean_, deviation, ratios, noise = find(X, count, low / 2 + high / 2, reach)
        self.explained_variance_ratio_ = ratios
        with np.errstate(over="ignore"):
            self.explained_variance_ = deviation**2
        if not self.whiten:
            return axes
        return axes / np.where(deviation > noise * deviation[0], deviation, np.inf)[:, None]

    def _embed(self, X: Any) -> np.ndarray:
        return super()._embed(X) - self.components_ @ self.mean_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


class _Spread(NamedTuple):
    axes: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    ratios: np.ndarray
    noise: float  # A deviation below this share of the first is only rounding.


def _from_array(X: Rows, count: int, centre: np.ndarray, reach: np.ndarray) -> _Spread:
    n, d = X.shape
    few_of_many = min(n, d) > 500 and count < min(n, d) / 4
    if issparse(X) and few_of_many:
        solver, centre, rows = "arpack", np.zeros(d), X.astype(float)
    else:
        rows = densified(X) - centre
        if n >= 10 * d and _are_alike(reach):
            solver = "covariance_eigh"
        else:
            solver = "arpack" if few_of_many and count < min(n, d) / 20 else "full"
    rows /= (unit := reach.max())
    pca = decomposition.PCA(count, svd_solver=solver, copy=False, random_state=0).fit(rows)
    deviation, noise = np.sqrt(pca.explained_variance_) * unit, 1e-12 if solver == "full" else 1e-7
    mean = centre + pca.mean_ * unit
    return _Spread(pca.components_, mean, deviation, pca.explained_variance_ratio_, noise)


def _from_blocks(X: Blocked, count: int, centre: np.ndarray, reach: np.ndarray) -> _Spread:
    rows = (X - centre) / (unit := reach.max())
    rows -= (mean := rows.mean(axis=0))
    if _are_alike(reach):
        squares, axes = np.linalg.svd(gram(rows), hermitian=True)[1:]
    else:  # The triangle of a QR factorisation has the same products of columns as its rows.
        triangle = partial(np.linalg.qr, mode="r")
        whole = reduce(lambda a, b: triangle(np.vstack([a, b])), by_block(rows, triangle))
        singular, axes = np.linalg.svd(whole, full_matrices=False)[1:]
        squares = singular**2
    deviation = np.sqrt(squares[:count] / (len(X) - 1)) * unit
    ratios, noise = squares[:count] / squares.sum(), 1e-7 if _are_alike(reach) else 1e-12
    return _Spread(with_fixed_signs(axes[:count]), centre + mean * unit, deviation, ratios, noise)


def _are_alike(reach: np.ndarray) -> bool:
    """Products of columns are quick, but lose those that are far quieter than the rest."""
    return bool(reach.min() > 1e-4 * reach.max())
