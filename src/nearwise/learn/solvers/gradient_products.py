"""The rounds of a recursive feature machine: fit a kernel, then measure its gradients."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearwise.core.workers import Workers, spans
from nearwise.learn.solvers.kernel_ridge import (
    USUAL_PENALTY,
    Probe,
    Ridge,
    distances,
    fit_ridge,
    scale_for_kernel,
)

_GRADIENT_ROWS, _BLOCK_ROWS = 2048, 256
_SAME_PLACE = 1e-5
_SETTLED = 2.0  # a factor by which the penalty changes


class Round(NamedTuple):
    """A map `L`, and the regression that was fitted on the rows `E` that it gives."""

    L: np.ndarray
    E: np.ndarray
    ridge: Ridge


class FeatureMachine(NamedTuple):
    """The rows `Z` are centred, distinct, and in random order, so the first make a fair sample."""

    Z: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    n_landmarks: int
    workers: Workers
    n_probed: int = 0
    """The rows that tune each round's penalty. With none, it stays the usual one."""
    most_directions: int | None = None

    def fit(self, L: np.ndarray, penalty: float = USUAL_PENALTY) -> Round:
        """`L` is first brought to the kernel's scale."""
        E = self.Z @ L.T
        E *= (scale := scale_for_kernel(E))
        probe = Probe(np.arange(len(E))[: self.n_probed], self.weights[: self.n_probed])
        landmarks = E[: self.n_landmarks]
        ridge, _ = fit_ridge(E, self.Y, self.weights, landmarks, self.workers, penalty, probe)
        return Round(scale * L, E, ridge)

    def next_map(self, last: Round, power: float, *, diagonal: bool) -> np.ndarray:
        """An L whose L'L is the mean outer product of the last fit's gradients, to this power."""
        rows = slice(_GRADIENT_ROWS)
        inner = gradient_products(last.E[rows], self.weights[rows], last.ridge, self.workers)
        if diagonal:
            values = np.sum(last.L * (inner @ last.L), axis=0)
            axes = np.eye(len(values))
        elif 2 * len(last.L) < last.L.shape[1]:  # The gradients lie in the span of its few rows.
            span, small = np.linalg.qr(last.L.T)
            values, axes = np.linalg.eigh(small @ inner @ small.T)
            axes = span @ axes
        else:
            values, axes = np.linalg.eigh(last.L.T @ inner @ last.L)
        values = np.where(values > 1e-12 * values.max(), values, 0)
        order = np.argsort(-values, kind="stable")[: self.most_directions]
        return (axes * values ** (power / 2)).T[np.sort(order) if diagonal else order]

    def rounds(self, last: Round, power: float, *, diagonal: bool) -> Iterator[Round]:
        """The penalty is tuned until it settles, since tuning takes half of a round's time."""
        machine = self
        while True:
            penalty = last.ridge.penalty
            last = machine.fit(self.next_map(last, power, diagonal=diagonal), penalty)
            if 1 / _SETTLED < last.ridge.penalty / penalty < _SETTLED:
                machine = self._replace(n_probed=0)
            yield last


def gradient_products(
    E: np.ndarray, weights: np.ndarray, ridge: Ridge, workers: Workers
) -> np.ndarray:
    """Sum the weighted outer products of each target's gradient at each of the rows `E`.

    A gradient is the sum over landmarks c of ``a * exp(-d) / d * (c - e)``.
    """
    C, A = ridge.landmarks, ridge.coefficients[:-1]
    is_narrow = (A.shape[1] - 1) * C.shape[1] <= 2 * len(C)
    overlap = None if is_narrow else A @ A.T

    def of_block(rows: slice) -> np.ndarray:
        D, own, root = distances(E[rows], C), E[rows], np.sqrt(weights[rows, None])
        # The kernel has a corner at a landmark, and no gradient there.
        W = root * np.exp(-D) / np.where(D > _SAME_PLACE, D, np.inf)
        if overlap is None:
            gradients = np.vstack([W @ (a[:, None] * C) - (W @ a)[:, None] * own for a in A.T])
            return gradients.T @ gradients
        # Multiplied out, the sum costs no more for many targets than for one.
        mixed = W * (W @ overlap)
        cross = own.T @ (mixed @ C)
        spread = own.T @ (mixed.sum(axis=1, keepdims=True) * own)
        return C.T @ (overlap * (W.T @ W)) @ C - cross - cross.T + spread

    size = _BLOCK_ROWS if is_narrow else 4 * _BLOCK_ROWS
    return np.sum(workers.map(of_block, spans(len(E), size)), axis=0)
