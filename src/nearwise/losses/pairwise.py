"""Losses on the squared lengths of a fixed list of pairs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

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


class Comparisons:
    """Weighted quadruplets. They often share a pair, so `pairs` lists each pair once."""

    def __init__(self, quadruplets: np.ndarray, weights: np.ndarray) -> None:
        ends, n = quadruplets.reshape(-1, 2), quadruplets.max() + 1
        keys, places = np.unique(ends[:, 0] * n + ends[:, 1], return_inverse=True)
        self.pairs = np.column_stack(np.divmod(keys, n))
        self._near, self._far = places.reshape(-1, 2).T.copy()
        self._shares = weights / weights.sum()

    def margins(self, D: np.ndarray) -> np.ndarray:
        return D[self._far] - D[self._near]

    def by_pair(self, shares: np.ndarray, far_shares: np.ndarray | None = None) -> np.ndarray:
        """Add to each comparison's near pair, and take from its far one."""
        count, far_shares = len(self.pairs), shares if far_shares is None else far_shares
        return np.bincount(self._near, shares, count) - np.bincount(self._far, far_shares, count)


class ResidualLoss(Comparisons):
    """LSML's mean square of how much longer each near pair is than its far one."""

    @property
    def stiffness(self) -> np.ndarray:
        return self.by_pair(self._shares, -self._shares) / 8

    def __call__(self, D: np.ndarray) -> tuple[float, np.ndarray]:
        near, far = np.sqrt(D[self._near]), np.sqrt(D[self._far])
        excess = np.maximum(near - far, 0)
        pulls = self._shares * excess
        slopes = (pulls / np.where(length > 0, length, np.inf) for length in (near, far))
        return float(pulls @ excess), self.by_pair(*slopes)


class HingeLoss(Comparisons):
    """SCML's mean of ``max(0, 1 + D_near - D_far)``, with the kink rounded over a `width`."""

    def __call__(self, D: np.ndarray, width: float = 1e-30) -> tuple[float, np.ndarray]:
        excess = 1 - self.margins(D) + width / 2
        slopes = np.clip(excess, 0, width) / width
        pulls = self._shares * slopes
        return float(pulls @ (excess - slopes * width / 2)), self.by_pair(pulls)


class RankingLoss(Comparisons):
    """BoostMetric's ``log(mean(exp(D_near - D_far)))``."""

    @cached_property
    def _log_shares(self) -> np.ndarray:
        return np.log(self._shares)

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
