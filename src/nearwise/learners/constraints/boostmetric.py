"""BoostMetric (Shen, Kim, Wang and van den Hengel 2012)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.base import LinearMetric, check_data, fitting, prepare, store
from nearwise.fitting.comparisons import comparisons_for
from nearwise.fitting.sampling import for_search
from nearwise.fitting.screening import Cost, for_budget
from nearwise.geometry.directions import leading
from nearwise.notices import warn
from nearwise.objectives.ranking import Ranking
from nearwise.registry import estimator


@estimator
class BoostMetric(LinearMetric):
    """Put comparisons in order by adding up one-directional metrics.

    With D the squared learned distance, and the trace taken on scaled columns, it minimises::

        log(sum(w * exp(D_near - D_far))) + trace_weight * tr(M)

    It takes `Triplets`, `Quadruplets`, `Pairs` of both kinds, or labels, from which each row's
    nearest same-class rows are set against its nearest impostors. The loss is exponential, so a
    few wrong judgements weigh heavily. If all can be met it has no minimum, and the fit stops
    once the mean of the exponentials has all but vanished.

    Parameters
    ----------
    corrective : bool
        False is the stagewise method, in which a weight never shrinks. True reaches the optimum
        of the totally corrective method, by refitting all directions and weights together.
    n_neighbors : int
        With labels, the same-class rows and the other-class rows that each row is compared with.
    trace_weight : float
    n_components, max_iter, tol, units, time_budget, warm_start, random_state, n_jobs, device
    verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_, n_iter_, converged_
    """

    corrective: bool = False
    n_neighbors: int = 3
    trace_weight: float = 1e-7
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-3
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    device: Any = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with fitting(self, X) as run:
            data = for_search(check_data(self, X, y), run)
            problem = prepare(for_budget(data, run, Cost(products=22, sweeps=1)), run)
            del data  # Its copy of the rows would add to the peak.
            engine, rank = problem.engine(), problem.Z.shape[1]
            given = comparisons_for(problem, engine, self.n_neighbors, self.n_neighbors)
            objective = Ranking(engine, given.edges(), self.trace_weight)
            method = objective.refit if self.corrective else objective.boost
            if not (L := method(rank, problem._last_matrix(), run.progress)).any():
                warn(
                    "BoostMetric found no direction that favours the comparisons, so it kept the "
                    "plain distance on scaled columns. Check y, or try a Kernelized learner."
                )
                L = np.eye(rank)
            L = leading(L, problem.Z, problem.n_components)
            store(self, problem, L, objective.value(L) + float(np.log(given.weights.sum())))
        return self
