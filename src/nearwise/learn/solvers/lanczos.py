"""The one negative eigenpair that a rank-one subtraction can leave, far quicker than by LAPACK."""

import numpy as np

from nearwise.core.jit import kernel
from nearwise.engine.cpu.simd import add_row, dot_rows, multiply, scale_row

_ACCURACY = 1e-9  # of the eigenvalue's residual, against the matrix's size
_CHECK_EVERY = 24  # steps
_MOST_CREEP = 1e-8  # An overlap up to the root of the rounding error leaves the eigenvalues exact.
SMALL = 32  # columns; in a wider matrix, `multiply` strides out of the cache


@kernel
def lowest_eigenpair(M: np.ndarray, V: np.ndarray, scratch: np.ndarray) -> float:
    """Return the lowest eigenvalue of `M` that ``V[0]`` reaches, or 0 if that is not negative.

    `V` has two more rows than `M`, and the unit eigenvector goes in the last.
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
