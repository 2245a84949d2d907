"""The two distances of a predictor, the learned space and the trees, as one weighted sum."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from nearwise.core.rows import Rows
from nearwise.core.workers import Workers
from nearwise.jobs.predict.smoother import Near, Smoother
from nearwise.jobs.predict.spaces import Space
from nearwise.jobs.predict.trees import Trees, losses

_SHARES = np.linspace(0, 1, 21)
_DOUBT = 2.0  # Errors have heavier tails than a likelihood assumes, so each row counts for less.
_LEAST_SHARE = 0.05  # Trees that add less are not worth their time and space.


class Placed(NamedTuple):
    """Encoded rows, with their coordinates and their nearest training rows."""

    X: Rows
    E: np.ndarray
    near: Near

    def take(self, rows: slice) -> "Placed":
        return Placed(self.X[rows], self.E[rows], self.near.take(rows))


class Blend(NamedTuple):
    """The `smoother` and the `trees` have the same training rows."""

    space: Space
    smoother: Smoother
    trees: Trees | None = None
    share: float = 0.0
    """That of the trees."""

    def place(self, X: Rows) -> Placed:
        E = self.space.embed(X)
        return Placed(X, E, self.smoother.nearest(E))

    def predict(self, rows: Placed, workers: Workers) -> np.ndarray:
        scores = self.smoother.predict(rows.E, rows.near, workers)
        if self.trees is None:
            return scores
        return mixed(scores, self.trees.predict(rows.X, workers), self.share)

    def row_weights(self, rows: Placed, workers: Workers) -> np.ndarray:
        weights = self.smoother.row_weights(rows.E, rows.near, workers)
        if self.trees is None:
            return weights
        return mixed(weights, self.trees.row_weights(rows.X, workers), self.share)


def mixed(of_smoother: np.ndarray, of_trees: np.ndarray, share: float) -> np.ndarray:
    return (1 - share) * of_smoother + share * of_trees


def best_share(
    of_smoother: np.ndarray,
    of_trees: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    is_logistic: bool,
) -> float:
    """The mean of all shares, by their likelihood. So a few rows leave it near a half."""
    if not len(Y):
        return 0.5
    each = (losses(mixed(of_smoother, of_trees, share), Y, is_logistic) for share in _SHARES)
    means = np.array([np.average(own, weights=weights) for own in each])
    if not is_logistic:
        means = np.log(means + 1e-12) / 2
    n_rows = weights.sum() ** 2 / (weights @ weights)
    share = float(_SHARES @ softmax(-n_rows * means / _DOUBT))
    return share if share >= _LEAST_SHARE else 0.0
