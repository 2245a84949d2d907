"""What the trees' kernels take. It stands apart, so that importing a predictor loads no numba."""

from typing import NamedTuple

import numpy as np

MOST_BINS = 256  # A bin is a byte.


class Targets(NamedTuple):
    Y: np.ndarray
    """A row for each target."""
    weights: np.ndarray
    is_logistic: bool
    """Whether the loss is log loss, and not squared error."""
    rate: float
    """The share of its mean residual that a leaf adds."""


class Draws(NamedTuple):
    """The random choices of some trees."""

    mixes: np.ndarray
    """The mix of the targets that a tree's splits are chosen for."""
    candidates: np.ndarray
    """For each tree and level, the columns that it tries."""
    noise: np.ndarray
