"""A verifier's threshold, and how well it does, from pairs that its metric did not learn from."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

_DRAWS, _PAIRS_A_GROUP = 200, 4  # A group's similar pairs are worth no more independent ones.


class Measured(NamedTuple):
    """Held-out pairs. Those that share one of their two `groups`, such as a person, go together."""

    gaps: np.ndarray
    similar: np.ndarray
    weights: np.ndarray
    groups: np.ndarray


class Rates(NamedTuple):
    cut: float
    accuracy: float
    true_accepts: float
    interval: tuple[float, float]
    """The 95% interval of the `true_accepts`."""
    false_accepts: float


def rates_at(pairs: Measured, wanted: float | None, rng: np.random.RandomState) -> Rates:
    """At the most accurate threshold, or at the one that keeps to this rate of false accepts."""
    if pairs.similar.all() or not pairs.similar.any():
        raise ValueError("Choosing a threshold needs both similar and dissimilar pairs.")
    if wanted is not None and wanted * (1 + (count := np.count_nonzero(~pairs.similar))) < 1:
        raise ValueError(
            f"{count} held-out dissimilar pairs can vouch for a false_accept_rate of "
            f"{1 / (count + 1):.2g} at the least. Ask for a higher one, or give more of them."
        )
    order = np.argsort(pairs.gaps, kind="stable")
    gaps, similar, weights, groups = (part[order] for part in pairs)
    groups, size = np.unique(groups, return_inverse=True)[1].reshape(-1, 2), np.abs(gaps).max() or 1
    ends = np.concatenate([[gaps[0] - 1e-3 * size], gaps, [gaps[-1] + 1e-3 * size]])
    is_cut = np.diff(ends) > 1e-9 * size  # A threshold never falls between equal distances.

    def accepted(own: np.ndarray) -> list[np.ndarray]:
        """The weight of each kind of pair that each threshold accepts."""
        return [np.append(0, np.cumsum(own * kind)) for kind in (similar, ~similar)]

    def last_within(misses: np.ndarray, rate: float) -> int:
        return int(np.flatnonzero(is_cut & (misses <= rate * misses[-1]))[-1])

    hits, misses = accepted(weights)
    right = np.where(is_cut, hits + misses[-1] - misses, -1)
    best = np.flatnonzero(right >= right.max() - 1e-9 * weights.sum())
    chosen = best[len(best) // 2] if wanted is None else last_within(misses, wanted)
    redrawn = partial(_redrawn, weights, similar, groups, rng.randint(1 << 30))
    if wanted is not None:
        # A few look-alikes make most false accepts, so new classes vary, and it aims lower.
        rates = [own[:chosen] @ ~similar[:chosen] / own[~similar].sum() for own in redrawn()]
        wanted = wanted**2 / (wanted + float(np.std(rates or 0)))
        chosen = last_within(misses, wanted)
    found = []
    for own_hits, own_misses in map(accepted, redrawn()):
        own_cut = chosen if wanted is None else last_within(own_misses, wanted)
        found.append(own_hits[own_cut] / own_hits[-1])
    share = float(hits[chosen] / hits[-1])
    interval = _interval(
        share, found, min(int(similar.sum()), _PAIRS_A_GROUP * int(groups.max() + 1))
    )
    cut, accuracy = float(ends[chosen : chosen + 2].mean()), float(right[chosen] / weights.sum())
    return Rates(cut, accuracy, share, interval, float(misses[chosen] / misses[-1]))


def _redrawn(
    weights: np.ndarray, similar: np.ndarray, groups: np.ndarray, seed: int
) -> Iterator[np.ndarray]:
    """The pairs' weights, if the groups had been drawn again (the bootstrap)."""
    n, (first, second), rng = groups.max() + 1, groups.T, np.random.default_rng(seed)
    for _ in range(_DRAWS):
        counts = np.bincount(rng.integers(n, size=n), minlength=n)
        own = weights * counts[first] * np.where(first == second, 1, counts[second])
        if own[similar].any() and own[~similar].any():
            yield own


def _interval(share: float, redrawn: list[float], n_pairs: int) -> tuple[float, float]:
    """No narrower than for so many independent pairs, since a bootstrap of no misses shows none."""
    low, high = binomtest(round(share * n_pairs), n_pairs).proportion_ci(method="wilson")
    ends = np.quantile(redrawn or [share], [0.025, 0.975])
    return float(min(low, ends[0], share)), float(max(high, ends[1], share))
