"""Compiled steps of stress majorisation. Anchors come as columns, so that the loops vectorise."""

import numpy as np

from nearwise.core.jit import kernel, summing_kernel


@summing_kernel
def pull(
    y: np.ndarray,
    anchors: np.ndarray,
    wanted: np.ndarray,
    weights: np.ndarray,
    ratios: np.ndarray,
    force: np.ndarray,
) -> float:
    """Return the stress of the point `y`, and write its Guttman sum to `force`.

    `wanted` and `weights` may cover only the last of the anchors.
    """
    count, first, stress = len(wanted), anchors.shape[1] - len(wanted), 0.0
    for j in range(count):
        ratios[j] = 0.0
    for axis in range(len(y)):
        own, theirs = y[axis], anchors[axis, first:]
        for j in range(count):
            ratios[j] += (own - theirs[j]) * (own - theirs[j])
    for j in range(count):
        length = np.sqrt(ratios[j])
        stress += weights[j] * (wanted[j] - length) * (wanted[j] - length)
        ratios[j] = weights[j] * wanted[j] / max(length, 1e-150)
    for axis in range(len(y)):
        own, theirs, total = y[axis], anchors[axis, first:], 0.0
        for j in range(count):
            total += ratios[j] * (own - theirs[j])
        force[axis] = total
    return stress


@kernel
def pull_pairs(
    Y: np.ndarray, anchors: np.ndarray, D: np.ndarray, W: np.ndarray, start: int, stop: int
) -> tuple[float, np.ndarray]:
    """The stress between these rows and all later ones, and its forces on both ends, as columns.

    One row of weights stands for all.
    """
    ratios, force = np.empty(len(Y)), np.empty(Y.shape[1])
    stress, forces = 0.0, np.zeros(anchors.shape)
    for i in range(start, stop):
        stress += pull(Y[i], anchors, D[i, i + 1 :], W[i % len(W), i + 1 :], ratios, force)
        for axis in range(len(force)):
            forces[axis, i] += force[axis]
            own, theirs, pushed = Y[i, axis], anchors[axis, i + 1 :], forces[axis, i + 1 :]
            for j in range(len(pushed)):
                pushed[j] += ratios[j] * (theirs[j] - own)
    return stress, forces


@summing_kernel
def pull_pairs_in_plane(
    Y: np.ndarray, anchors: np.ndarray, D: np.ndarray, W: np.ndarray, start: int, stop: int
) -> tuple[float, np.ndarray]:
    """`pull_pairs` for two dimensions, in one pass over the pairs, which saves 40% of its time.

    It works in the precision of `D`, which all the arrays must have.
    """
    stress, forces = 0.0, np.zeros(anchors.shape, D.dtype)
    zero, shortest = D.dtype.type(0), np.sqrt(np.finfo(D.dtype).tiny)
    for i in range(start, stop):
        wanted, weights = D[i, i + 1 :], W[i % len(W), i + 1 :]
        xs, ys = anchors[0, i + 1 :], anchors[1, i + 1 :]
        pushed_x, pushed_y = forces[0, i + 1 :], forces[1, i + 1 :]
        x, y, own, force_x, force_y = Y[i, 0], Y[i, 1], zero, zero, zero
        for j in range(len(wanted)):
            dx, dy = x - xs[j], y - ys[j]
            length = np.sqrt(dx * dx + dy * dy)
            own += weights[j] * (wanted[j] - length) * (wanted[j] - length)
            ratio = weights[j] * wanted[j] / max(length, shortest)
            force_x += ratio * dx
            force_y += ratio * dy
            pushed_x[j] -= ratio * dx
            pushed_y[j] -= ratio * dy
        stress += own
        forces[0, i] += force_x
        forces[1, i] += force_y
    return stress, forces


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
