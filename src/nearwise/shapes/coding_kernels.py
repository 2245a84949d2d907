"""Exact elastic-net codes by an active set, and their derivative.

`G` is the atoms' Gram matrix plus the ridge. Codes are short, so each solve is tiny.
"""

import numpy as np

from nearwise.core.jit import kernel


@kernel
def _solve(G: np.ndarray, active: np.ndarray, size: int, b: np.ndarray, factor: np.ndarray) -> None:
    """Overwrite ``b[:size]`` with its solution in the active part of `G`, by Cholesky."""
    for i in range(size):
        for j in range(i + 1):
            total = G[active[i], active[j]]
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            factor[i, j] = np.sqrt(total) if i == j else total / factor[j, j]
        for k in range(i):
            b[i] -= factor[i, k] * b[k]
        b[i] /= factor[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            b[i] -= factor[k, i] * b[k]
        b[i] /= factor[i, i]


@kernel
def encode(G: np.ndarray, products: np.ndarray, price: float, codes: np.ndarray) -> None:
    """Minimise ``z'Gz / 2 - products @ z + price * |z|_1`` for each row. `codes` starts at 0."""
    count = len(G)
    active, signs = np.empty(count, np.int64), np.empty(count)
    goal, slope, factor = np.empty(count), np.empty(count), np.empty((count, count))
    for row in range(len(codes)):
        z, size = codes[row], 0
        for _ in range(4 * count):
            for atom in range(count):
                slope[atom] = products[row, atom]
            for i in range(size):
                column, weight = G[active[i]], z[active[i]]
                for atom in range(count):
                    slope[atom] -= column[atom] * weight
            best, steepest = -1, price * (1 + 1e-9)
            for atom in range(count):
                if abs(slope[atom]) > steepest and z[atom] == 0:
                    best, steepest = atom, abs(slope[atom])
            if best < 0:
                break
            active[size], signs[size] = best, np.sign(slope[best])
            size, blocked = size + 1, 0
            while blocked >= 0 and size:
                for i in range(size):
                    goal[i] = products[row, active[i]] - price * signs[i]
                _solve(G, active, size, goal, factor)
                step, blocked = 1.0, -1  # Go toward the goal until an entry would change its sign.
                for i in range(size):
                    if goal[i] * signs[i] < 0 and z[active[i]] / (z[active[i]] - goal[i]) < step:
                        step, blocked = z[active[i]] / (z[active[i]] - goal[i]), i
                for i in range(size):
                    z[active[i]] += step * (goal[i] - z[active[i]])
                if blocked >= 0:
                    size -= 1
                    z[active[blocked]] = 0
                    active[blocked], signs[blocked] = active[size], signs[size]


@kernel
def pull_back(G: np.ndarray, codes: np.ndarray, slope: np.ndarray, pulled: np.ndarray) -> None:
    """Solve for `slope` on each code's own atoms. `pulled` starts at 0."""
    count = len(G)
    active, b, factor = np.empty(count, np.int64), np.empty(count), np.empty((count, count))
    for row in range(len(codes)):
        size = 0
        for atom in range(count):
            if codes[row, atom] != 0:
                active[size], b[size] = atom, slope[atom]
                size += 1
        _solve(G, active, size, b, factor)
        for i in range(size):
            pulled[row, active[i]] = b[i]
