"""The compiled update loops of the online learners. Dense matrices come from `padded_rows`.

Each loop takes judgements in order, changes its matrix in place, and returns the sum of the
weighted losses that it met before each step.
"""

import numpy as np

from nearwise.core.jit import kernel
from nearwise.engine.cpu.simd import add_row, dot_rows, multiply, scale_row

SNAPSHOT_EVERY = 32  # judgements

_ACCURACY = 1e-9  # of the eigenvalue's residual, against the matrix's size
_CHECK_EVERY = 24  # steps
_MOST_CREEP = 1e-8  # An overlap up to the root of the rounding error leaves the eigenvalues exact.
SMALL = 32  # columns; in a wider matrix, `multiply` strides out of the cache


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


@kernel
def lowest_eigenpair(M: np.ndarray, V: np.ndarray, scratch: np.ndarray) -> float:
    """Return the lowest eigenvalue of `M` that ``V[0]`` reaches, or 0 if that is not negative.

    This is Lanczos's method. For the one negative eigenpair that a rank-one subtraction can leave,
    it is far quicker than LAPACK. `V` has two more rows than `M`, and the unit eigenvector goes in
    the last.
    """
    diagonal, beside, last, size = scratch[0], scratch[1], len(V) - 1, 0.0
    length = np.sqrt(dot_rows(V, 0, V, 0))
    scale_row(V, last, 0.0)
    for k in range(len(M)):
        new = k + 1
        if len(M) <= SMALL:
            multiply(V, new, M, k)
        else:
            for i in range(len(M)):
                V[new, i] = dot_rows(M, i, V, k)
        # Scaled after the product, which then need not wait for a root and a division.
        scale_row(V, k, 1 / length)
        scale_row(V, new, 1 / length)
        diagonal[k] = dot_rows(V, new, V, k)
        if k:
            add_row(V, new, V, k - 1, -beside[k - 1])
        add_row(V, new, V, k, -diagonal[k])
        beside[k] = np.sqrt(dot_rows(V, new, V, new))
        size = max(size, abs(diagonal[k]) + 2 * beside[k])
        # Rounding lets the earlier vectors creep back in, though seldom by enough to matter.
        # One product with a mix of them all shows it, and unequal weights keep it from cancelling.
        add_row(V, last, V, k, 1 / (k + 2.618))
        if abs(dot_rows(V, new, V, last)) > _MOST_CREEP * beside[k]:
            for j in range(new):
                scratch[2, j] = dot_rows(V, new, V, j)
            for j in range(new):
                add_row(V, new, V, j, -scratch[2, j])
            beside[k] = np.sqrt(dot_rows(V, new, V, new))
        exhausted = new == len(M) or beside[k] <= _ACCURACY * size
        if exhausted or new % _CHECK_EVERY == 0:
            lowest = _tridiagonal_lowest(scratch, new, size)
            if exhausted and lowest >= 0:
                return 0.0
            if exhausted or (lowest < 0 and beside[k] * abs(scratch[3, k]) <= _ACCURACY * size):
                scale_row(V, last, 0.0)
                for j in range(new):
                    add_row(V, last, V, j, scratch[3, j])
                return lowest
        length = beside[k]
    return 0.0


@kernel
def _tridiagonal_lowest(scratch: np.ndarray, n: int, size: float) -> float:
    """The same for the leading n rows of the tridiagonal matrix. The vector goes in the last row.

    An eigenvalue x solves ``diagonal[0] - x = beside[0] ** 2 / pivot[1]``, with the pivots of
    the shifted matrix taken from the bottom up. Below the lowest, every pivot is positive.
    """
    diagonal, beside, inverses, vector = scratch[0], scratch[1], scratch[2], scratch[3]
    low, high, x = -size, 0.0, -_ACCURACY * size
    for attempt in range(100):
        pivot, slope, k = diagonal[n - 1] - x, 1.0, n - 1
        while k > 0 and pivot > 0:
            inverses[k] = 1 / pivot
            drop = beside[k - 1] ** 2 / pivot
            pivot, slope = diagonal[k - 1] - x - drop, 1 + drop * inverses[k] * slope
            k -= 1
        if k == 0 and pivot > 0:
            if attempt == 0:
                return 0.0
            low = x
        else:
            high = x
        if k > 0:
            x = (low + high) / 2
            continue
        if abs(pivot) <= _ACCURACY * size * np.sqrt(slope) or high - low < 1e-16 * size:
            break
        # Fit c - x + r / x, which has the pole that a nearly singular matrix puts at 0.
        r = (slope - 1) * x * x
        c = pivot + x - r / x
        root = np.sqrt(c * c + 4 * r)
        x = (c - root) / 2 if c <= 0 else -2 * r / (c + root)
        if not low <= x <= high:
            x = (low + high) / 2
    vector[0] = 1 / np.sqrt(slope)
    for k in range(1, n):
        vector[k] = -beside[k - 1] * inverses[k] * vector[k - 1]
    return x
