"""What the rows that share a value have in common, and whether the values' order matters to it.

This tells whole numbers that measure something, such as prices and hours, from those that only
name it, such as class numbers and store numbers.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import fdtrc

_FALSE_ALARMS = 1e-5  # Rare classes make an F test too eager, and a table has many columns.
_LEAST_SHARE = 0.02  # of a column's variance, below which an effect is of no use
_ROUGH = 0.5  # halfway between a smooth effect and a random one


class Effect(NamedTuple):
    roughness: float
    """How much neighbouring values differ in it, where any two values differ by 1."""
    error: float
    """The standard error that noise alone gives to that."""

    @property
    def is_ordered(self) -> bool:
        return self.roughness + 2 * self.error < _ROUGH

    @property
    def is_unordered(self) -> bool:
        return self.roughness - 2 * self.error > _ROUGH


def effect_of(values: np.ndarray, Y: np.ndarray) -> Effect | None:
    """On the columns of `Y`, by an analysis of variance of their ranks. None if it is not clear."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    is_shared = sizes[groups] > 1  # A lone row cannot show what its value's rows have in common.
    _, groups, sizes = np.unique(groups[is_shared], return_inverse=True, return_counts=True)
    n, k = len(groups), len(sizes)
    if k < 2 or not Y.size:
        return None
    ranks = pd.DataFrame(Y[is_shared]).rank().to_numpy()
    ranks = np.nan_to_num(ranks - (np.count_nonzero(~np.isnan(ranks), axis=0) + 1) / 2)
    ranks /= np.where(ranks.any(axis=0), ranks.std(axis=0), 1)
    means = sparse.csr_array((1 / sizes[groups], (groups, np.arange(n)))) @ ranks
    within = np.sum((ranks - means[groups]) ** 2, axis=0) / (n - k)
    ratios = sizes @ means**2 / (k - 1) / np.maximum(within, 1e-12)
    is_clear = fdtrc(k - 1, n - k, ratios) < _FALSE_ALARMS / Y.shape[1]
    is_clear &= within < 1 - _LEAST_SHARE
    return _roughness(means[:, is_clear], sizes, within[is_clear]) if is_clear.any() else None


def _roughness(means: np.ndarray, sizes: np.ndarray, within: np.ndarray) -> Effect:
    """Von Neumann's ratio of the groups' means, less what their noise adds to both of its parts."""
    # Large groups have the surer means, but a few of them must not speak for all.
    weights = sizes.clip(max=np.quantile(sizes, 0.75))
    noise = within.sum() / sizes
    spreads = np.sum((means - np.average(means, 0, weights)) ** 2, axis=1) - noise
    between = 2 * max(float(np.average(spreads, weights=weights)), 1e-12)
    shares = np.minimum(weights[1:], weights[:-1])
    shares, noise = shares / shares.sum(), noise[1:] + noise[:-1]
    steps = np.sum(np.diff(means, axis=0) ** 2, axis=1) - noise
    error = np.sqrt(3 * np.sum((shares * noise) ** 2) / len(within))
    return Effect(float(shares @ steps / between), float(error / between))
