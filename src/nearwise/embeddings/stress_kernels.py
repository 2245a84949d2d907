"""Compiled steps of stress majorisation. Anchors come as columns, so that the loops vectorise."""

from __future__ import annotations

import numpy as np

from nearwise.engine.jit import kernel, summing_kernel


@summing_kernel
def pull(
    y: np.ndarray,
    anchors: np.ndarray,
    wanted: np.ndarray,
    weights: np.ndarray,
    ratios: np.ndarray,
    force: np.ndarray,
) -> float:
    """Return the stress of the point `y`, and write its Guttman sum to `force`."""
    count, stress = len(wanted), 0.0
    for j in range(count):
        ratios[j] = 0.0
    for axis in range(len(y)):
        own, theirs = y[axis], anchors[axis]
        for j in range(count):
            ratios[j] += (own - theirs[j]) * (own - theirs[j])
    for j in range(count):
        length = np.sqrt(ratios[j])
        stress += weights[j] * (wanted[j] - length) * (wanted[j] - length)
        ratios[j] = weights[j] * wanted[j] / max(length, 1e-150)
    for axis in range(len(y)):
        own, theirs, total = y[axis], anchors[axis], 0.0
        for j in range(count):
            total += ratios[j] * (own - theirs[j])
        force[axis] = total
    return stress


@kernel
def pull_all(
    Y: np.ndarray, anchors: np.ndarray, D: np.ndarray, W: np.ndarray, forces: np.ndarray
) -> float:
    """`pull` for each row of `Y`. One line of weights stands for all."""
    ratios, stress = np.empty(D.shape[1]), 0.0
    for i in range(len(Y)):
        stress += pull(Y[i], anchors, D[i], W[i % len(W)], ratios, forces[i])
    return stress


@kernel
def settle(
    Y: np.ndarray,
    anchors: np.ndarray,
    D: np.ndarray,
    W: np.ndarray,
    centres: np.ndarray,
    totals: np.ndarray,
    stresses: np.ndarray,
) -> None:
    """Move each row of `Y` downhill by itself, given its anchors' weighted centre and weight."""
    ratios, force = np.empty(D.shape[1]), np.empty(Y.shape[1])
    for i in range(len(Y)):
        stresses[i] = np.inf
        for _ in range(500):
            before, stresses[i] = stresses[i], pull(Y[i], anchors, D[i], W[i], ratios, force)
            for axis in range(len(force)):
                Y[i, axis] = centres[i, axis] + force[axis] / totals[i]
            if before - stresses[i] <= 1e-6 * stresses[i]:
                break
