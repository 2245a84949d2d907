"""A distance that parts similar pairs from dissimilar ones, by one of several measures."""

import numpy as np

from nearwise.core.parameters import NOT_NEGATIVE, SHARE, check, one_of


def check_strategy(
    strategy: str = "accuracy", min_rate: float | None = None, beta: float = 1.0
) -> None:
    check("strategy", strategy, one_of("accuracy", "f_beta", "max_tpr", "max_tnr"))
    if strategy.startswith("max"):
        check("min_rate", min_rate, SHARE)
    elif strategy == "f_beta":
        check("beta", beta, NOT_NEGATIVE)


def choose_threshold(
    distances: np.ndarray, similar: np.ndarray, strategy: str, min_rate: float | None, beta: float
) -> float:
    """The distance of the farthest pair to accept, or 1 less than all if none should be."""
    check_strategy(strategy, min_rate, beta)
    cuts, ranks = np.unique(distances, return_inverse=True)
    hits, false_alarms = (
        np.r_[0, np.cumsum(np.bincount(ranks, kind))] for kind in (similar, ~similar)
    )
    found = hits / max(hits[-1], 1)
    rejected = (false_alarms[-1] - false_alarms) / max(false_alarms[-1], 1)
    if strategy == "accuracy":
        merit = hits - false_alarms
    elif strategy == "f_beta":
        merit = hits / np.maximum(beta**2 * hits[-1] + hits + false_alarms, 1e-300)
    elif strategy == "max_tpr":
        merit = np.where(rejected >= (min_rate or 0), found, -1)
    else:
        merit = np.where(found >= (min_rate or 0), rejected, -1)
    return float(np.r_[cuts[0] - 1, cuts][np.argmax(merit)])
