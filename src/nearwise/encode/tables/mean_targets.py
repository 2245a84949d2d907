"""A column of categories as one number: the mean target of each category."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

_FOLDS = 5  # A row's own mean target leaves out a fifth of the rows.


class MeanTargets(NamedTuple):
    keys: np.ndarray
    """One for each category, sorted."""
    means: np.ndarray
    out_of_fold: np.ndarray
    """For each row, its category's mean in the other folds."""


def fit_mean_targets(
    X: np.ndarray, block: tuple[int, int], Y: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> MeanTargets:
    """For the categories that the columns `block` encode. The means are shrunk toward 0."""
    target, folds = _main_direction(Y, weights), pd.factorize(groups)[0] % _FOLDS
    distinct, codes = np.unique(_category_keys(X, block), return_inverse=True)
    cells, shape = (folds, codes), (_FOLDS, len(distinct))
    sums, sizes = (
        sparse.coo_array((terms, cells), shape).toarray() for terms in (weights * target, weights)
    )
    total, size = sums.sum(axis=0), sizes.sum(axis=0)
    # The weight of the prior mean, from the share of the target's variance that lies between keys.
    between = (total**2 / size).sum() - len(distinct) * weights @ weights / weights.sum()
    prior = 1 / np.clip(between / weights.sum(), 0.01, 0.9) - 1
    others = (total - sums) / (size - sizes + prior)
    return MeanTargets(distinct, total / (size + prior), others[cells])


def mean_targets(
    X: np.ndarray, block: tuple[int, int], keys: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """Each row's entry of `means`. A category that is not among the `keys` has 0."""
    return np.append(means, 0.0)[pd.Index(keys).get_indexer(_category_keys(X, block))]


def main_axis(Y: np.ndarray) -> np.ndarray:
    centred = Y - Y.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, -1:]


def _main_direction(Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    target = (Y @ main_axis(Y))[:, 0]
    return (target - np.average(target, weights=weights)) / (target.std() or 1)


def _category_keys(X: np.ndarray, block: tuple[int, int]) -> np.ndarray:
    """A whole number for each pattern of signs. Saved models depend on it."""
    signs = X[:, slice(*block)] > 0
    return signs @ np.random.RandomState(0).randint(1 << 52, size=signs.shape[1], dtype=np.int64)
