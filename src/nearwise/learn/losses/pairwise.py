"""Losses on pairs and on comparisons: first on `PairEdges`, and then for a Siamese network."""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace

from nearwise.engine.interface import Array, PairEdges

NEAR_LESS_FAR = np.array([[1.0], [-1.0]])

MARGIN = 1.0  # Any value would do, since a network can scale its outputs.


def spread_loss(D: np.ndarray, edges: PairEdges) -> tuple[float, np.ndarray]:
    """Minus the weighted sum of the unsquared lengths, for MMC."""
    lengths = np.sqrt(np.maximum(D, 1e-24 * D.max()))
    return -float(edges.weights @ lengths), edges.weights / (-2 * lengths)


@dataclass(frozen=True)
class SlackLoss:
    """ITML's price for each pair on the wrong side of its bound."""

    bounds: np.ndarray

    def ratios(self, D: np.ndarray, edges: PairEdges) -> np.ndarray:
        """Length over bound, or 1 where the bound is met."""
        ratios = np.maximum(D / self.bounds, 1e-300)
        return np.where((ratios > 1) == edges.y, ratios, 1.0)

    def __call__(self, D: np.ndarray, edges: PairEdges) -> tuple[float, np.ndarray]:
        ratios = self.ratios(D, edges)
        value = float(edges.weights @ (ratios - 1 - np.log(ratios)))
        return value, edges.weights * (1 - 1 / ratios) / self.bounds


def residual_loss(D: np.ndarray, edges: PairEdges) -> tuple[float, np.ndarray]:
    """LSML's mean square of how much longer each near pair is than its far one."""
    lengths = np.sqrt(D)
    excess = np.maximum(lengths[0] - lengths[1], 0)
    pulls = edges.weights * excess
    return float(pulls @ excess), NEAR_LESS_FAR * pulls / np.where(lengths > 0, lengths, np.inf)


@dataclass(frozen=True)
class HingeLoss:
    """SCML's mean of ``max(0, 1 + D_near - D_far)``, with the kink rounded over a `width`."""

    width: float

    def __call__(self, D: np.ndarray, edges: PairEdges) -> tuple[float, np.ndarray]:
        excess = 1 - (D[1] - D[0]) + self.width / 2
        slopes = np.clip(excess, 0, self.width) / self.width
        pulls = edges.weights * slopes
        return float(pulls @ (excess - slopes * self.width / 2)), NEAR_LESS_FAR * pulls


@dataclass(frozen=True)
class RankingLoss:
    """BoostMetric's ``log(mean(exp(D_near - D_far)))``, given the logs of the edges' weights."""

    log_weights: np.ndarray

    def __call__(self, D: np.ndarray, edges: PairEdges) -> tuple[float, np.ndarray]:
        value, shares = self.emphasis(D[1] - D[0])
        return value, NEAR_LESS_FAR * shares

    def emphasis(self, margins: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and each comparison's share in it."""
        shares = self.log_weights - margins
        top = shares.max()
        shares -= top
        np.exp(np.maximum(shares, -200, out=shares), out=shares)
        total = shares.sum()
        shares /= total
        return float(top + np.log(total)), shares


def contrastive(distances: Array, similar: Array) -> Array:
    """Hadsell, Chopra and LeCun 2006, on Euclidean distances."""
    xp = array_namespace(distances)
    return xp.where(similar, distances, xp.clip(MARGIN - distances, min=0.0)) ** 2 / 2


def energy(distances: Array, similar: Array, bound: float) -> Array:
    """Chopra, Hadsell and LeCun 2005, on L1 distances that cannot pass `bound`."""
    xp = array_namespace(distances)
    apart = 2 * bound * xp.exp(-2.77 / bound * distances)
    return xp.where(similar, 2 / bound * distances**2, apart)


def ranking(near: Array, far: Array, margin: float) -> Array:
    """For comparisons, which say only that one pair is the nearer."""
    return array_namespace(near).clip(margin + near - far, min=0.0) ** 2 / 2
