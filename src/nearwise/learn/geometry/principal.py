"""The principal components of rows, however they are held."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn import decomposition

from nearwise.core.parameters import count_components, count_map_rows
from nearwise.core.rows import Rows, densified
from nearwise.engine.blocks.matrix import Blocked, by_block, gram
from nearwise.learn.geometry.columns import column_range, varying_columns
from nearwise.learn.geometry.directions import with_fixed_signs


class Spread(NamedTuple):
    axes: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    ratios: np.ndarray
    noise: float  # A deviation below this share of the first is only rounding.

    def whitened(self) -> np.ndarray:
        deviation = self.deviation
        return (
            self.axes / np.where(deviation > self.noise * deviation[0], deviation, np.inf)[:, None]
        )


def principal_spread(X: Rows, n_components: int | None) -> Spread:
    if (n := X.shape[0]) < 2:
        raise ValueError("X has 1 sample, and a covariance needs at least 2.")
    count = count_map_rows(n_components, X.shape)
    count_components(count, n, f"X has {n} rows", count)
    low, high = column_range(X)
    reach = (high / 2 - low / 2)[varying_columns(low, high)]
    find = _from_blocks if isinstance(X, Blocked) else _from_array
    return find(X, count, low / 2 + high / 2, reach)


def _from_array(X: Rows, count: int, centre: np.ndarray, reach: np.ndarray) -> Spread:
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
    return Spread(pca.components_, mean, deviation, pca.explained_variance_ratio_, noise)


def _from_blocks(X: Blocked, count: int, centre: np.ndarray, reach: np.ndarray) -> Spread:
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
    return Spread(with_fixed_signs(axes[:count]), centre + mean * unit, deviation, ratios, noise)


def _are_alike(reach: np.ndarray) -> bool:
    """Products of columns are quick, but lose those that are far quieter than the rest."""
    return bool(reach.min() > 1e-4 * reach.max())
