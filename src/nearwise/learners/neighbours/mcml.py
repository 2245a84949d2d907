"""Maximally collapsing metric learning (Globerson and Roweis 2005)."""

from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.base import EdgeObjective, LinearMetric, Problem, check_data, fitting, prepare, store
from nearwise.engine.blocks.matrix import gram
from nearwise.fitting.sampling import for_search
from nearwise.fitting.screening import Cost, for_budget
from nearwise.geometry.directions import within_groups
from nearwise.losses.softmax import MCMLLoss
from nearwise.objectives.softmax import EXACT_PAIRS
from nearwise.registry import estimator
from nearwise.solvers.lbfgs import new_memory
from nearwise.solvers.working_set import minimise
from nearwise.validation.rows import Rows

_FIRST_HEADS, _FIRST_PER_CLASS = 1024, 8


@estimator
class MCML(LinearMetric):
    """Draw each class toward one point, and the other classes away from it.

    Row i picks row j with a chance P_ij in proportion to ``exp(-D_ij)``, where D is the squared
    learned distance. With Q_i an even choice among its own class, the fit minimises
    ``sum(KL(Q_i, P_i))``. That is convex at full rank, and assumes that each class is one blob.

    A step takes O(n^2 p) time, in memory that grows with n. Early steps compare each row with a
    sample of the others, and past 32,768 rows the last ones do too.

    Parameters
    ----------
    n_components, init, max_iter, tol, units, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.
    exact, checkpoint_dir, device
        For many rows; see docs/scale.md, which also has `search_`, `n_anchors_` and `resumed_`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_, n_iter_, converged_
    """

    n_components: int | None = None
    units: str = "auto"
    init: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-3
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Any = 0
    exact: bool | str = "auto"
    checkpoint_dir: str | PathLike[str] | None = None
    n_jobs: int | None = None
    device: Any = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with fitting(self, X) as run:
            data = for_search(check_data(self, X, y, needs="classes"), run)
            problem = prepare(for_budget(data, run, Cost(products=12, sweeps=25)), run)
            del data  # Its copy of the rows would add to the peak.
            labels, (n, rank) = problem.y.classes(), problem.Z.shape
            within = gram(within_groups(problem.Z, labels)) / n
            problem.space.whiten(within, shrinkage=max(1e-3, rank / (n + rank)))
            L = problem.start(partial(_at_unit_spread, problem.Z, labels))
            engine, memory = problem.engine(resolution=1.0), new_memory()
            for n_heads in _sample_sizes(problem):
                grids, floor = engine.grids(n_heads), 0.1 * engine.n_anchors
                objective = EdgeObjective(engine, grids, MCMLLoss(), floor=floor)
                L, value = minimise(objective, L, run.progress, memory, problem._keep)
            store(self, problem, L, value * (n / engine.n_anchors))
        return self


def _at_unit_spread(Z: Rows, labels: np.ndarray, L: np.ndarray) -> np.ndarray:
    """Scale `L` so that the rows of a class lie about one unit apart."""
    return L / (np.sqrt(np.trace(gram(within_groups(Z, labels) @ L.T)) / len(Z)) or 1.0)


def _sample_sizes(problem: Problem) -> list[int]:
    """How many rows each row is compared with, in each stage."""
    n, first = len(problem.y), max(_FIRST_HEADS, _FIRST_PER_CLASS * (problem.y.classes().max() + 1))
    last = max(first, EXACT_PAIRS // n) if problem.anchors is None else 4 * first
    last = min(n, last) if problem.run.settings.may_sample else n
    return [first, last] if 2 * first < last else [last]
