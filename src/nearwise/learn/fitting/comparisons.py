"""Comparisons of each row's nearest rows of its own class with its nearest of other classes."""

import numpy as np

from nearwise.engine.interface import Engine, as_pairs
from nearwise.learn.fitting.problem import Problem
from nearwise.supervise.tuples import Quadruplets


def neighbour_comparisons(engine: Engine, width: int, n_near: int, n_far: int) -> Quadruplets:
    near, far = (
        np.vstack([as_pairs(block) for block in engine.nearest(np.eye(width), k, among)])  # type: ignore[arg-type]
        for k, among in ((n_near, "same"), (n_far, "other"))
    )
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
