"""The compiled update loops of the online learners. Dense matrices come from `padded_rows`.

Each takes judgements in order, changes its matrix in place, and returns the sum of the weighted
losses that it met before each step.
"""

import numpy as np

from nearwise.core.jit import kernel
from nearwise.engine.cpu.simd import add_row, dot_rows, multiply, scale_row
from nearwise.learn.solvers.lanczos import SMALL, lowest_eigenpair

SNAPSHOT_EVERY = 32  # judgements


@kernel
def add_outer(M: np.ndarray, V: np.ndarray, row: int, weight: float) -> None:
    for i in range(len(M)):
        add_row(M, i, V, row, weight * V[row, i])


@kernel
def measure_pair(M: np.ndarray, Z: np.ndarray, a: int, b: int, V: np.ndarray) -> float:
    """Put the difference z in ``V[0]`` and ``M z`` in ``V[1]``, and return ``z' M z``."""
    scale_row(V, 0, 0.0)
    add_row(V, 0, Z, a, 1.0)
    add_row(V, 0, Z, b, -1.0)
    if len(M) <= SMALL:
        multiply(V, 1, M, 0)
    else:
        for i in range(len(M)):
            V[1, i] = dot_rows(M, i, V, 0)
    return dot_rows(V, 0, V, 1)


@kernel
def take_snapshot(M: np.ndarray, total: np.ndarray, seen: int) -> None:
    for i in range(len(M)):
        add_row(total, i, M, i, seen)


@kernel
def pola(
    M: np.ndarray,
    total: np.ndarray,
    threshold: np.ndarray,
    seen: int,
    Z: np.ndarray,
    pairs: np.ndarray,
    similar: np.ndarray,
    weights: np.ndarray,
    gamma: float,
    V: np.ndarray,
) -> float:
    """`threshold` holds b and its share of the snapshots. `V` is room for the Lanczos vectors."""
    losses, scratch = 0.0, np.empty((4, len(V)))
    for pair in range(len(pairs)):
        sign = 1.0 if similar[pair] else -1.0
        loss = sign * (measure_pair(M, Z, pairs[pair, 0], pairs[pair, 1], V) - threshold[0]) + 1
        if loss > 0:
            losses += weights[pair] * loss
            step = loss / (dot_rows(V, 0, V, 0) ** 2 + 1 + gamma / weights[pair])
            add_outer(M, V, 0, -sign * step)
            threshold[0] = max(1.0, threshold[0] + sign * step)
            lowest = lowest_eigenpair(M, V, scratch) if similar[pair] else 0.0
            if lowest < 0:
                add_outer(M, V, len(V) - 1, -lowest)
        seen += 1
        if seen % SNAPSHOT_EVERY == 0:
            take_snapshot(M, total, seen)
            threshold[1] += seen * threshold[0]
    return losses


@kernel
def lego(
    M: np.ndarray,
    total: np.ndarray,
    bounds: np.ndarray,
    seen: int,
    Z: np.ndarray,
    pairs: np.ndarray,
    similar: np.ndarray,
    weights: np.ndarray,
    eta: float,
    V: np.ndarray,
) -> float:
    losses = 0.0
    for pair in range(len(pairs)):
        q = measure_pair(M, Z, pairs[pair, 0], pairs[pair, 1], V)
        target = bounds[0] if similar[pair] else bounds[1]
        if q > 0 and (q > target) == similar[pair]:
            losses += weights[pair] * (q - target) ** 2
            rate = eta * weights[pair]
            c = rate * target * q - 1
            root = np.sqrt(c * c + 4 * rate * q * q)
            reached = (c + root) / (2 * rate * q) if c > 0 else 2 * q / (root - c)
            add_outer(M, V, 1, (reached - q) / (q * q))
        seen += 1
        if seen % SNAPSHOT_EVERY == 0:
            take_snapshot(M, total, seen)
    return losses


@kernel
def oasis(
    W: np.ndarray, Z: np.ndarray, index: np.ndarray, weights: np.ndarray, C: float, V: np.ndarray
) -> float:
    """On quadruplets (a, b, c, e), where ``a' W b`` should exceed ``c' W e`` by 1."""
    losses = 0.0
    for line in range(len(index)):
        a, b, c, e = index[line, 0], index[line, 1], index[line, 2], index[line, 3]
        # The step is a (b - e)' + (a - c) e', and a triplet has no second term.
        for row, first, second in ((0, b, e), (1, a, c)):
            scale_row(V, row, 0.0)
            add_row(V, row, Z, first, 1.0)
            add_row(V, row, Z, second, -1.0)
        loss = 1.0
        for i in range(len(W)):
            loss -= Z[a, i] * dot_rows(W, i, V, 0)
            if a != c:
                loss -= V[1, i] * dot_rows(W, i, Z, e)
        if loss <= 0:
            continue
        losses += weights[line] * loss
        size = dot_rows(Z, a, Z, a) * dot_rows(V, 0, V, 0)
        if a != c:
            size += dot_rows(V, 1, V, 1) * dot_rows(Z, e, Z, e)
            size += 2 * dot_rows(Z, a, V, 1) * dot_rows(V, 0, Z, e)
        step = min(C * weights[line], loss / size) if size > 0 else 0.0
        for i in range(len(W)):
            add_row(W, i, V, 0, step * Z[a, i])
            if a != c:
                add_row(W, i, Z, e, step * V[1, i])
    return losses


@kernel
def sparse_oasis(
    W: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    index: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    C: float,
) -> float:
    """`oasis` on the arrays of a CSR matrix, given each step's squared size."""
    losses = 0.0
    for line in range(len(index)):
        loss = 1.0
        for side in range(2):
            a, b = index[line, 2 * side], index[line, 2 * side + 1]
            for i in range(starts[a], starts[a + 1]):
                row, product = W[columns[i]], 0.0
                for j in range(np.uint64(starts[b]), np.uint64(starts[b + 1])):
                    product += row[np.uint64(columns[j])] * values[j]
                loss += (2 * side - 1) * values[i] * product
        if loss <= 0:
            continue
        losses += weights[line] * loss
        step = min(C * weights[line], loss / sizes[line]) if sizes[line] > 0 else 0.0
        for side in range(2):
            a, b = index[line, 2 * side], index[line, 2 * side + 1]
            for i in range(starts[a], starts[a + 1]):
                row, factor = W[columns[i]], (1 - 2 * side) * step * values[i]
                for j in range(np.uint64(starts[b]), np.uint64(starts[b + 1])):
                    row[np.uint64(columns[j])] += factor * values[j]
    return losses
