"""The logarithmic NCA loss on cosines, among all the rows of one batch."""

from __future__ import annotations

import numpy as np


def cosine_loss(
    L: np.ndarray, Z: np.ndarray, labels: np.ndarray, temperature: float
) -> tuple[float, np.ndarray]:
    """Return the loss and its gradient in `L`. A row with no classmate here adds nothing."""
    E = Z @ L.T
    lengths = np.sqrt(np.vecdot(E, E) + 1e-30)[:, None]
    E /= lengths
    P = E @ (E.T / temperature)
    np.fill_diagonal(P, -2 / temperature - 60)
    P -= P.max(axis=1, keepdims=True)
    # The floor keeps float32 clear of subnormal numbers, which are very slow.
    np.exp(np.maximum(P, -60, out=P), out=P)
    np.fill_diagonal(P, 0)
    mates = P * (labels[:, None] == labels)
    right, total = mates.sum(axis=1), P.sum(axis=1)
    counts = right > 0
    right[~counts] = total[~counts] = 1
    P *= (counts / total)[:, None]
    mates /= right[:, None]
    P -= mates
    force = (P @ E + P.T @ E) / temperature
    force -= E * np.vecdot(force, E)[:, None]
    return float(np.log(total / right).sum(dtype=float)), (force / lengths).T @ Z
