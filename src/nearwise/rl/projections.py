"""A projection in which states of like Bellman error lie together, and grids of cells over it.

MLKR finds it, at a cost that grows with the square of its small sample. The same kernel regression
on a grid then makes it precise, at a cost that grows with the number of states.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.notices import quiet
from nearwise.learn.metrics.neighbours.mlkr import MLKR

# The states for MLKR and for the grid, which would overfit with fewer for each weight of the map.
_SAMPLE_ROWS, _MOST_ROWS, _ROWS_PER_WEIGHT = 1024, 20_000, 40
_GRID_SIDE = {1: 512, 2: 96, 3: 32}  # by dimension, so that a grid has some 30,000 cells at most
_KERNEL_WIDTH = np.sqrt(0.5)  # The deviation of MLKR's exp(-D).
_TRIALS = 10  # steps and halvings, each of which costs a regression

Partition = tuple[np.ndarray, np.ndarray]
"""A map of the states, and for each of its axes the cuts between cells."""


def learn_projection(
    states: np.ndarray, errors: np.ndarray, p: int, rng: np.random.RandomState, n_jobs: int | None
) -> np.ndarray | None:
    """Return a map of `p` rows, or None if no direction predicts the errors."""
    # Where rewards are rare, half of the sample goes to the largest errors.
    sizes = np.abs(errors - np.median(errors))
    order = np.argsort(rng.exponential(size=len(errors)) / (sizes + sizes.mean()))
    learner = MLKR(n_components=p, alpha=0.1, tol=1e-3, max_iter=30, n_jobs=n_jobs)
    try:
        with quiet(ConvergenceWarning):  # The held-out errors judge it, finished or not.
            L = learner.fit(states[order[:_SAMPLE_ROWS]], errors[order[:_SAMPLE_ROWS]]).components_
    except ValueError:
        return None
    rows = order[:_MOST_ROWS]
    return L if len(rows) < _ROWS_PER_WEIGHT * L.size else refined(L, states[rows], errors[rows])


def refined(L: np.ndarray, states: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Turn `L` by Gauss-Newton steps on the squared error of the kernel regression."""
    spread = np.where(np.ptp(states, axis=0), states.std(axis=0), 1)
    X, L = (states - states.mean(axis=0)) / spread, L * spread
    (residuals, slopes), step = _regress(X @ L.T, errors), None
    for _ in range(_TRIALS):
        if step is None:
            # Steps only across the projection leave the kernel's width alone.
            explained = np.linalg.lstsq(X @ L.T, X)[0]
            across = np.eye(X.shape[1]) - L.T @ explained
            J = (slopes[:, :, None] * (X @ across)[:, None]).reshape(len(X), -1)
            step = np.linalg.lstsq(J.T @ J, J.T @ residuals, 1e-9)[0].reshape(L.shape) @ across.T
        trial = _regress(X @ (L + step).T, errors)
        if (gain := 1 - (trial[0] @ trial[0]) / (residuals @ residuals or 1)) <= 0:
            step = step / 2
            continue
        L, (residuals, slopes), step = L + step, trial, None
        if gain < 0.1 / len(X):
            break
    return L / spread


def _regress(points: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smooth the errors on a grid. Return the residuals, and the slope at each point."""
    p = points.shape[1]
    shape = (side := _GRID_SIDE[p],) * p
    low, high = np.quantile(points, [0.001, 0.999], axis=0)
    pitch = np.maximum((high - low) / (side - 1), _KERNEL_WIDTH / side)
    at = np.clip((points - low) / pitch, 0, side - 1).T
    cells = np.ravel_multi_index(np.rint(at).astype(int), shape)
    width = np.maximum(_KERNEL_WIDTH / pitch, 1)
    sums, counts = (
        gaussian_filter(np.bincount(cells, values, side**p).reshape(shape), width, mode="constant")
        for values in (errors, np.ones(len(errors)))
    )
    means = sums / np.maximum(counts, 1e-300)
    fields = means, *(np.gradient(means, pitch[axis], axis=axis) for axis in range(p))
    fitted, *slopes = (map_coordinates(field, at, order=1, mode="nearest") for field in fields)
    return errors - fitted, np.column_stack(slopes)


def count_cells(cuts: np.ndarray) -> int:
    return (cuts.shape[1] + 1) ** len(cuts)


def cut_into_cells(
    L: np.ndarray, states: np.ndarray, side: int, rng: np.random.RandomState
) -> Partition:
    """The grid is shifted at random, so that rounds with one projection refine each other."""
    points, shares = states @ L.T, (np.arange(1, side) + rng.uniform(-0.5, 0.5)) / side
    cuts = []
    for axis in points.T:
        # Midway between neighbouring states, so that rounding never moves a repeated state.
        low, extent = axis.min(), np.ptp(axis)
        values = low + extent * np.unique(np.round((axis - low) / (extent or 1), 9))
        middles = np.r_[(values[1:] + values[:-1]) / 2, np.inf]
        cuts.append(middles[(shares * (len(middles) - 1)).astype(int)])
    return L, np.array(cuts)


def cells_of(partition: Partition, states: np.ndarray) -> np.ndarray:
    L, cuts = partition
    points = tuple(map(np.searchsorted, cuts, L @ states.T))
    return np.asarray(np.ravel_multi_index(points, (cuts.shape[1] + 1,) * len(cuts)))


def evidence_for(
    partition: Partition,
    states: np.ndarray,
    errors: np.ndarray,
    held: np.ndarray,
    held_errors: np.ndarray,
) -> float:
    """How well the cells' mean errors agree with held-out ones, in standard errors."""
    cells, count = cells_of(partition, states), count_cells(partition[1])
    sizes = np.bincount(cells, minlength=count) + 1  # One more shrinks a small cell's mean.
    means = np.bincount(cells, errors - errors.mean(), count) / sizes
    agreement = means[cells_of(partition, held)] * (held_errors - held_errors.mean())
    return float(agreement.sum() / (np.linalg.norm(agreement) or 1))
