"""Compiled loops over edges. `E` holds the embedded rows and `F` the force on each, both padded."""

import numpy as np

from nearwise.core.jit import kernel
from nearwise.engine.cpu.simd import add_force, squared_gap
from nearwise.engine.cpu.tiles import edge_hash


@kernel
def measure(
    E: np.ndarray, first_row: int, starts: np.ndarray, heads: np.ndarray, D: np.ndarray
) -> None:
    """Write each edge's squared length to `D`."""
    for a in range(len(starts) - 1):
        for edge in range(np.uint64(starts[a]), np.uint64(starts[a + 1])):
            D[edge] = squared_gap(E, first_row + a, E, heads[edge])


@kernel
def push_anchors(
    F: np.ndarray,
    E: np.ndarray,
    first_row: int,
    starts: np.ndarray,
    heads: np.ndarray,
    weights: np.ndarray,
    active: np.ndarray,
) -> int:
    """Add each edge's force to its anchor, and count the edges that have any.

    Those are listed in `active`, and their weights move to the front of `weights`.
    """
    count = np.uint64(0)
    for a in range(len(starts) - 1):
        begin = count
        for edge in range(np.uint64(starts[a]), np.uint64(starts[a + 1])):
            weight = weights[edge]
            active[count, 0], active[count, 1], weights[count] = first_row + a, heads[edge], weight
            count += np.uint64(weight != 0)
        for edge in range(begin, count):
            add_force(F, E, first_row + a, active[edge, 1], weights[edge])
    return int(count)


@kernel
def push_heads(
    F: np.ndarray, E: np.ndarray, active: np.ndarray, weights: np.ndarray, start: int, stop: int
) -> None:
    """Add each edge's force to its head, if that is among the rows ``start:stop``."""
    for edge in range(len(active)):
        if start <= active[edge, 1] < stop:
            add_force(F, E, active[edge, 1], active[edge, 0], weights[edge])


@kernel
def measure_pairs(E: np.ndarray, pairs: np.ndarray, D: np.ndarray) -> None:
    for pair in range(len(pairs)):
        D[pair] = squared_gap(E, pairs[pair, 0], E, pairs[pair, 1])


@kernel
def push_pairs(
    F: np.ndarray, E: np.ndarray, pairs: np.ndarray, weights: np.ndarray, start: int, stop: int
) -> None:
    """Add each pair's force to those of its ends that are among the rows ``start:stop``."""
    for pair in range(len(pairs)):
        if weights[pair]:
            for end in range(2):
                if start <= pairs[pair, end] < stop:
                    add_force(F, E, pairs[pair, end], pairs[pair, 1 - end], weights[pair])


@kernel
def list_near_misses(
    first_row: int,
    starts: np.ndarray,
    heads: np.ndarray,
    D: np.ndarray,
    bounds: np.ndarray,
    factor: float,
    rates: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """List the edges that lie beyond their anchor's bound, but within `factor` times it."""
    count = 0
    for a in range(len(starts) - 1):
        i = first_row + a
        for edge in range(starts[a], starts[a + 1]):
            pairs[count, 0], pairs[count, 1] = i, heads[edge]
            near = (bounds[i] < D[edge]) & (D[edge] < factor * bounds[i])
            count += near & (rates[i] == 1 or edge_hash(i, heads[edge]) < rates[i])
    return count


@kernel
def file_under_anchors(pairs: np.ndarray, cursors: np.ndarray, heads: np.ndarray) -> None:
    """One pass of a counting sort: advance each anchor's cursor, and write `heads` if given."""
    for pair in range(len(pairs)):
        if len(heads):
            heads[cursors[pairs[pair, 0]]] = pairs[pair, 1]
        cursors[pairs[pair, 0]] += 1
