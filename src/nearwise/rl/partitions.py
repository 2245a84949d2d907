"""Grids of cells over a projection of the states."""

import numpy as np

Partition = tuple[np.ndarray, np.ndarray]
"""A map of the states, and for each of its axes the cuts between cells."""


def count_cells(cuts: np.ndarray) -> int:
    return (cuts.shape[1] + 1) ** len(cuts)


def cut_into_cells(
    L: np.ndarray, states: np.ndarray, side: int, rng: np.random.RandomState
) -> Partition:
    """The grid is shifted at random, so that rounds with one projection refine each other."""
    places, shares = states @ L.T, (np.arange(1, side) + rng.uniform(-0.5, 0.5)) / side
    cuts = []
    for axis in places.T:
        # Midway between neighbouring states, so that rounding never moves a repeated state.
        values = (
            np.unique(np.round((axis - axis.min()) / (np.ptp(axis) or 1), 9)) * np.ptp(axis)
            + axis.min()
        )
        middles = np.r_[(values[1:] + values[:-1]) / 2, np.inf]
        cuts.append(middles[(shares * (len(middles) - 1)).astype(int)])
    return L, np.array(cuts)


def cells_of(partition: Partition, states: np.ndarray) -> np.ndarray:
    L, cuts = partition
    places = tuple(map(np.searchsorted, cuts, L @ states.T))
    return np.asarray(np.ravel_multi_index(places, (cuts.shape[1] + 1,) * len(cuts)))


def evidence_for(
    partition: Partition,
    states: np.ndarray,
    errors: np.ndarray,
    held: np.ndarray,
    held_errors: np.ndarray,
) -> float:
    """How well the cells' mean errors agree with held-out ones, in standard errors."""
    cells, count = cells_of(partition, states), count_cells(partition[1])
    means = np.bincount(cells, errors - errors.mean(), count) / (
        np.bincount(cells, minlength=count) + 1
    )
    agreement = means[cells_of(partition, held)] * (held_errors - held_errors.mean())
    return float(agreement.sum() / (np.linalg.norm(agreement) or 1))
