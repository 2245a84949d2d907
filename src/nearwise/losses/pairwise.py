"""Losses on the squared lengths of a fixed list of pairs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


def spread_of(D: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """MMC's gain: the weighted sum of the unsquared lengths."""
    lengths = np.sqrt(np.maximum(D, 1e-24 * D.max()))
    return float(weights @ lengths), weights / (2 * lengths)


@dataclass(frozen=True)
class SlackLoss:
    """ITML's price for each pair on the wrong side of its bound."""

    bounds: np.ndarray
    similar: np.ndarray
    weights: np.ndarray

    def ratios(self, D: np.ndarray) -> np.ndarray:
        """Length over bound, or 1 where the bound is met."""
        ratios = np.maximum(D / self.bounds, 1e-300)
        return np.where((ratios > 1) == self.similar, ratios, 1.0)

    def __call__(self, D: np.ndarray) -> tuple[float, np.ndarray]:
        ratios = self.ratios(D)
        value = float(self.weights @ (ratios - 1 - np.log(ratios)))
        return value, self.weights * (1 - 1 / ratios) / self.bounds


class RankingLoss:
    """BoostMetric's ``log(mean(exp(D_near - D_far)))`` over weighted quadruplets.

    Comparisons often share a pair, so lengths are taken along `pairs`, which lists each once.
    """

    def __init__(self, quadruplets: np.ndarray, weights: np.ndarray) -> None:
        ends, n = quadruplets.reshape(-1, 2), quadruplets.max() + 1
        keys, places = np.unique(ends[:, 0] * n + ends[:, 1], return_inverse=True)
        self.pairs = np.column_stack(np.divmod(keys, n))
        self._near, self._far = places.reshape(-1, 2).T.copy()
        self._log_shares = np.log(weights / weights.sum())

    def margins(self, D: np.ndarray) -> np.ndarray:
        return D[self._far] - D[self._near]

    def emphasis(self, margins: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and each comparison's share in it."""
        shares = self._log_shares - margins
        top = shares.max()
        shares -= top
        np.exp(np.maximum(shares, -200, out=shares), out=shares)
        total = shares.sum()
        shares /= total
        return float(top + np.log(total)), shares

    def __call__(self, D: np.ndarray) -> tuple[float, np.ndarray]:
        value, shares = self.emphasis(self.margins(D))
        return value, self.by_pair(shares)

    def by_pair(self, shares: np.ndarray) -> np.ndarray:
        count = len(self.pairs)
        return np.bincount(self._near, shares, count) - np.bincount(self._far, shares, count)
