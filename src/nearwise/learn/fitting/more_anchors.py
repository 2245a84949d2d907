"""The last steps of a sampled NCA, on many more anchors than a search could afford."""

from dataclasses import replace

import numpy as np

from nearwise.engine.interface import Array, Edges, Engine
from nearwise.learn.fitting.estimates import fresh_anchors
from nearwise.learn.fitting.problem import Problem
from nearwise.learn.losses.softmax import NCALoss
from nearwise.learn.objectives.edges import EdgeObjective, Penalty
from nearwise.learn.solvers.progress import Progress
from nearwise.learn.solvers.working_set import minimise

_LEAST_GROWTH, _MOST_GROWTH = 4, 16  # of the number of anchors
_MOST_CELLS = 512  # for each anchor of the fit so far, since their rows are held in memory
_HEADS, _MOST_STEPS, _VOTERS = 512, 16, 5


def on_more_anchors(problem: Problem, penalty: Penalty, L: np.ndarray) -> np.ndarray:
    """Go on from `L` with a softmax over a few sampled rows, which needs no search.

    More anchors fit less noise, but so few heads see only the coarse shape of the classes. So other
    anchors choose between the two maps.
    """
    (n, d), progress = problem.Z.shape, problem.run.progress
    before = n if problem.anchors is None else len(problem.anchors)
    count = min(n, _MOST_GROWTH * before, _MOST_CELLS * before // d)
    has_time = progress.seconds_left >= (progress.time_budget or 0) / 2
    if count < _LEAST_GROWTH * before or not progress.converged or not has_time:
        return L
    rng = np.random.default_rng([problem.run.rng().randint(2**31), 2])
    engine = _engine_on(problem, rng.choice(n, count, replace=False))
    objective = EdgeObjective(engine, engine.grids(_HEADS), NCALoss(), penalty, floor=count)
    steps = Progress(_MOST_STEPS, problem.run.settings.tol, progress.seconds_left / 4)
    coarse = minimise(objective, L, steps).L
    judges = _engine_on(problem, fresh_anchors(problem, before // 4))
    return min(L, coarse, key=lambda L: judges.value(L, judges.nearest(L, _VOTERS), _even_vote))


def _engine_on(problem: Problem, anchors: np.ndarray) -> Engine:
    return replace(problem, anchors=anchors).engine(resolution=0.1)


def _even_vote(D: Array, edges: Edges) -> tuple[float, Array]:
    """NCA's loss with all listed neighbours equally near, so that a map's scale does not count."""
    return NCALoss()(0 * D, edges)
