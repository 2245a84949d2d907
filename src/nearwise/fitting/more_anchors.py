"""The last steps of a sampled NCA, on many more anchors than a search could afford."""

from dataclasses import replace

import numpy as np

from nearwise.engine.interface import Array, Edges, Engine
from nearwise.fitting.estimates import fresh_anchors
from nearwise.fitting.problem import Problem
from nearwise.losses.softmax import NCALoss
from nearwise.objectives.edges import EdgeObjective
from nearwise.objectives.softmax import NeighbourLists
from nearwise.solvers.progress import Progress
from nearwise.solvers.working_set import minimise

_MOST_ANCHORS, _MOST_CELLS, _HEADS = 1 << 18, 1 << 23, 512
_MOST_STEPS = 16
_JUDGES, _VOTERS = 4096, 5


def on_more_anchors(problem: Problem, lists: NeighbourLists, L: np.ndarray) -> np.ndarray:
    """Go on from `L` with a softmax over a few sampled rows, which needs no search.

    More anchors fit less noise, but so few heads see only the coarse shape of the classes. If `L`
    was fitted to near rows, other anchors therefore choose between the two maps.
    """
    (n, d), progress = problem.Z.shape, problem.run.progress
    count = min(n, _MOST_ANCHORS, _MOST_CELLS // d)
    has_time = progress.seconds_left >= (progress.time_budget or 0) / 2
    if problem.anchors is None or count < 2 * len(problem.anchors):
        return L
    if not (progress.converged and has_time):
        return L
    rng = np.random.default_rng([problem.run.rng().randint(2**31), 2])
    engine = _engine_on(problem, rng.choice(n, count, replace=False))
    objective = EdgeObjective(engine, engine.grids(_HEADS), NCALoss(), lists.penalty, floor=count)
    steps = Progress(_MOST_STEPS, problem.run.settings.tol, progress.seconds_left / 4)
    coarse = minimise(objective, L, steps).L
    if lists.is_sampled:
        return coarse
    judges = _engine_on(problem, fresh_anchors(problem, _JUDGES))
    return min(L, coarse, key=lambda L: judges.value(L, judges.nearest(L, _VOTERS), _even_vote))


def _engine_on(problem: Problem, anchors: np.ndarray) -> Engine:
    return replace(problem, anchors=anchors).engine(resolution=0.1)


def _even_vote(D: Array, edges: Edges) -> tuple[float, Array]:
    """NCA's loss with all listed neighbours equally near, so that a map's scale does not count."""
    return NCALoss()(0 * D, edges)
