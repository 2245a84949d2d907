"""A fit in well-scaled coordinates: preparing it, solving it and storing its answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from nearwise.core.devices import on_host
from nearwise.core.hints import Estimator
from nearwise.core.memory import require_memory
from nearwise.core.rows import Rows
from nearwise.engine.blocks.matrix import largest
from nearwise.engine.interface import Engine, as_pairs
from nearwise.learn.fitting.data import Checkpoint, TrainingSet
from nearwise.learn.fitting.run import Run, engine_for, store_map
from nearwise.learn.geometry.columns import Coordinates
from nearwise.learn.geometry.directions import class_directions, principal_directions
from nearwise.learn.objectives.softmax import NeighbourLists
from nearwise.learn.solvers.working_set import Objective, Solution, minimise
from nearwise.supervise.base import Supervision
from nearwise.supervise.tuples import Quadruplets

Rescale = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Problem:
    """The data of a fit, in the coordinates that a solver works in. `prepare` makes it.

    Its attribute `Z` holds the centred and scaled rows. While it is being learned, a map L acts on
    `Z`, and `store` converts it to the units of X.

    Parameters
    ----------
    space : Coordinates
        The rows `Z`, and the conversion between their coordinates and those of X.
    y : Supervision
        What is known about the rows.
    n_components : int
        The number of rows of the map to learn.
    previous : ndarray or None
        With `warm_start`, the map of the previous fit.
    checkpoint : Checkpoint or None
        With `checkpoint_dir`, the file that keeps the best map so far.
    anchors : ndarray or None
        The numbers of the rows over which a loss is summed, if that is only a sample.
    run : Run
        The limits and resources of the fit.

    Examples
    --------
    >>> from nearwise import NCA, base
    >>> X, y = [[0, 0], [1, 20], [4, 0], [5, 20]], ["a", "a", "b", "b"]
    >>> learner = NCA()
    >>> with base.fitting(learner) as run:
    ...     problem = base.prepare(base.check_data(learner, X, y), run)
    ...     run.progress.converged = True  # A solver would set this.
    >>> problem.Z.shape, problem.start().shape
    ((4, 2), (2, 2))
    """

    space: Coordinates
    y: Supervision
    n_components: int
    previous: np.ndarray | None
    checkpoint: Checkpoint | None
    anchors: np.ndarray | None
    run: Run

    @property
    def Z(self) -> Rows:
        return self.space.Z

    def engine(self, resolution: float | None = None) -> Engine:
        """Return the engine, which holds the rows, searches them and computes gradients.

        Parameters
        ----------
        resolution : float or None
            The typical distance between near rows. If it is given, the engine may work in float32.

        Returns
        -------
        Engine
            The one that suits the rows: for the CPU, for a PyTorch device, or for blocks of rows.
        """
        precise = resolution is None or self._needs_float64(resolution)
        y = self.y.row_values
        return engine_for(self.run, self.Z, y, precise=precise, anchors=self.anchors)

    def start(self, rescale: Rescale | None = None) -> np.ndarray:
        """Return the map at which the solver should start.

        Parameters
        ----------
        rescale : callable or None
            A function from a map to a map. A start that `init` only names, such as "pca", has no
            particular scale, so it is passed through this.

        Returns
        -------
        ndarray of shape (n_components, n_dimensions)
            The map from a checkpoint, from `warm_start` or from `init`, tried in that order.
        """
        return self._initial(rescale) if (L := self._resumed()) is None else L

    def _needs_float64(self, resolution: float) -> bool:
        """Whether float32 would blur the fit, or would save too little to be worth compiling."""
        far = largest(self.Z) > 1e3 * resolution
        is_small = self.Z.size < 30_000 and len(self.Z) < 1000
        return far or self.run.settings.tol < 1e-5 or is_small

    def _keep(self, L: np.ndarray, **also: Any) -> None:
        if self.checkpoint:
            self.checkpoint.write(components_=self.space.to_input(L, self.n_components), **also)

    def _resumed(self) -> np.ndarray | None:
        if self.checkpoint and self.checkpoint.saved:
            return self.space.from_input(self.checkpoint.saved["components_"])
        if self.previous is None:
            return None
        return self._adopted(self.previous, "With warm_start, the last map", self.n_components)

    def _last_matrix(self) -> np.ndarray | None:
        """With `warm_start`, the last fit's M, whatever its rank."""
        if self.previous is None:
            return None
        L = self._adopted(self.previous, "With warm_start, the last map", len(self.previous))
        return L.T @ L

    def _initial(self, rescale: Rescale | None = None) -> np.ndarray:
        if isinstance(init := self.run.settings.init, str):
            return rescale(self._named(init)) if rescale else self._named(init)
        L = check_array(on_host(init), input_name="init")
        return self._adopted(L, "init", self.n_components)

    def _named(self, init: str) -> np.ndarray:
        space, rank = self.space, self.Z.shape[1]
        count = min(self.n_components, rank)
        require_memory(8 * 32 * count * rank, "The optimiser", "Set n_components lower.")
        if init == "random":
            return self.run.rng().standard_normal((count, rank))
        if init == "identity" or (init == "auto" and count == rank):
            return space.from_unwhitened(np.eye(count, rank))
        if init == "pca":
            return space.from_unwhitened(principal_directions(space.before_whitening(), count))
        if self.y.labels is None:
            return principal_directions(space.Z, count)
        return class_directions(space.Z, self.y.labels, count)

    def _adopted(self, components: np.ndarray, name: str, count: int) -> np.ndarray:
        if components.shape != (shape := (count, self.space.n_features)):
            raise ValueError(
                f"{name} has shape {components.shape}, but (n_components, n_features) is {shape}."
            )
        L = self.space.from_input(components)
        if not L.any():
            raise ValueError(f"{name} maps all rows to one point, and no step can leave there.")
        # Every start has at most this many rows, so that any two can be compared.
        rank = L.shape[1]
        return np.linalg.qr(L).R if L[rank:].any() else L[:rank]


def prepare(data: TrainingSet, run: Run) -> Problem:
    """Centre the columns, and scale them as the estimator's `units` says, or else by "auto".

    Parameters
    ----------
    data : TrainingSet
        The checked data, from `check_data`.
    run : Run
        The limits and resources of the fit, from `fitting`.

    Returns
    -------
    Problem
        The data in the coordinates that a solver works in.

    Examples
    --------
    >>> from nearwise import NCA, base
    >>> X, y = [[0, 0], [1, 20], [4, 0], [5, 20]], ["a", "a", "b", "b"]
    >>> learner = NCA()
    >>> with base.fitting(learner) as run:
    ...     problem = base.prepare(base.check_data(learner, X, y), run)
    ...     run.progress.converged = True  # A solver would set this.
    >>> bool(abs(problem.Z.mean(axis=0)).max() < 1e-9)
    True
    """
    return prepare_in(Coordinates.of(data.X, run.settings.units, data.y.row_values), data, run)


def prepare_in(space: Coordinates, data: TrainingSet, run: Run) -> Problem:
    return Problem(
        space, data.y, data.n_components, data.previous, data.checkpoint, data.anchors, run
    )


def solve(problem: Problem, objective: Objective, start: np.ndarray | None = None) -> Solution:
    """Minimise an objective by L-BFGS, within the fit's `max_iter`, `tol` and `time_budget`.

    Parameters
    ----------
    problem : Problem
        The prepared data, from `prepare`.
    objective : EdgeObjective
        The function of the map to minimise.
    start : ndarray or None
        The map to start from. By default it is ``problem.start()``.

    Returns
    -------
    L : ndarray of shape (n_components, n_dimensions)
        The best map that was found. It acts on ``problem.Z``.
    value : float
        The value of the objective there.

    Examples
    --------
    >>> from nearwise import NCA, Pairs, base
    >>> X, y = [[0, 0], [1, 20], [4, 0], [5, 20]], ["a", "a", "b", "b"]
    >>> def to_one(D, pairs):  # Bring each pair's squared distance to 1.
    ...     return ((D - 1) ** 2).sum(), 2 * (D - 1)
    >>> learner = NCA()
    >>> with base.fitting(learner) as run:
    ...     problem = base.prepare(base.check_data(learner, X, y), run)
    ...     edges = Pairs([[0, 1]], n_rows=4).edges()
    ...     objective = base.EdgeObjective(problem.engine(), edges, to_one)
    ...     L, value = base.solve(problem, objective)
    >>> round(float(value), 2), learner.converged_
    (0.0, True)
    """
    start = problem.start() if start is None else start
    return minimise(objective, start, problem.run.progress, keep=problem._keep)


def store(estimator: Estimator, problem: Problem, L: np.ndarray, value: float) -> None:
    """Keep the result of a fit, as the estimator's `components_` and `objective_`.

    Parameters
    ----------
    estimator : estimator
        The learner that is being fitted.
    problem : Problem
        The prepared data, from `prepare`.
    L : ndarray of shape (n_components, n_dimensions)
        The learned map, which acts on ``problem.Z``. It is converted to the units of X.
    value : float
        The value of the objective at `L`.

    Examples
    --------
    >>> from nearwise import NCA, Pairs, base
    >>> X, y = [[0, 0], [1, 20], [4, 0], [5, 20]], ["a", "a", "b", "b"]
    >>> def to_one(D, pairs):  # Bring each pair's squared distance to 1.
    ...     return ((D - 1) ** 2).sum(), 2 * (D - 1)
    >>> learner = NCA()
    >>> with base.fitting(learner) as run:
    ...     problem = base.prepare(base.check_data(learner, X, y), run)
    ...     edges = Pairs([[0, 1]], n_rows=4).edges()
    ...     objective = base.EdgeObjective(problem.engine(), edges, to_one)
    ...     base.store(learner, problem, *base.solve(problem, objective))
    >>> learner.paired_distances(X[:1], X[1:2]).round(1).tolist()
    [1.0]
    """
    store_map(estimator, problem.space.to_input(L, problem.n_components))
    estimator.objective_, checkpoint, anchors = value, problem.checkpoint, problem.anchors
    if problem.run.settings.exact is not None:
        estimator.search_ = "exact" if anchors is None else "sampled"
        estimator.n_anchors_ = len(problem.y if anchors is None else anchors)
        estimator.resumed_ = bool(checkpoint and checkpoint.saved)
    if checkpoint and not problem.run.progress.shortfall:
        checkpoint.remove()


def softmax_start(problem: Problem, lists: NeighbourLists) -> np.ndarray:
    """The map that `init` stands for, in a method that picks neighbours by softmax."""

    def improved(L: np.ndarray) -> np.ndarray:
        if problem.run.settings.init == "auto":
            L = lists.better_narrow_start(L, problem.Z, problem.run.progress.seconds_left / 3)
        return lists.rescaled(L)

    return problem._initial(improved)


def neighbour_comparisons(engine: Engine, width: int, n_near: int, n_far: int) -> Quadruplets:
    near = np.vstack([as_pairs(block) for block in engine.nearest(np.eye(width), n_near, "same")])
    far = np.vstack([as_pairs(block) for block in engine.nearest(np.eye(width), n_far, "other")])
    first, end = (np.searchsorted(far[:, 0], near[:, 0], side) for side in ("left", "right"))
    rounds = [
        np.hstack([near[first + i < end], far[first[first + i < end] + i]]) for i in range(n_far)
    ]
    return Quadruplets(np.vstack(rounds), n_rows=engine.n_rows)


def comparisons_for(problem: Problem, engine: Engine, n_near: int, n_far: int) -> Quadruplets:
    """The user's own comparisons or, given classes, those among neighbours."""
    if problem.y.labels is None:
        return problem.y.comparisons(problem.run.rng())
    return neighbour_comparisons(engine, problem.Z.shape[1], n_near, n_far)
