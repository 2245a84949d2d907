"""Search rarely, step often: L-BFGS on a working set of edges that is renewed between rounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearwise.runtime import clock
from nearwise.solvers.lbfgs import LBFGS, Memory
from nearwise.solvers.progress import Progress

_FIRST_ROUND, _LONGEST_ROUND = 8, 64  # steps
_STALL_STEPS = 3
_MOST_SETBACKS = 8  # in a row


class Objective:
    """A function of the map L that is exact where it was last renewed, and close nearby."""

    floor = 0.0
    """Changes are judged against the value's size, or against this if the value is smaller."""

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and gradient on the working set."""
        raise NotImplementedError

    def renew(self, L: np.ndarray) -> float:
        """Choose the working set at `L`, and return the true value there."""
        return self(L)[0]

    def widen(self) -> None:
        """Take a larger working set at the next renewal."""

    def too_narrow(self, L: np.ndarray, error: float) -> bool:
        """Whether even a fresh working set misses more than `error` of the value."""
        return False

    def sharpen(self, L: np.ndarray, error: float) -> bool:
        """If smoothing costs more than `error` at `L`, smooth less and return True."""
        return False


class Solution(NamedTuple):
    L: np.ndarray
    value: float


def minimise(
    objective: Objective,
    L: np.ndarray,
    progress: Progress,
    memory: Memory | None = None,
    keep: Callable[[np.ndarray], None] = lambda L: None,
) -> Solution:
    """Return the best point whose true value is known. `keep` is called with each new best.

    The fit has converged when a few steps gain less than `tol` of the value, and a renewal then
    shows that the working set missed no more than that.
    """
    renewal_seconds, progress.converged = 0.0, False

    def renewed(L: np.ndarray) -> Solution:
        nonlocal renewal_seconds
        began = clock.now()
        solution = Solution(L, objective.renew(L))
        renewal_seconds = max(clock.now() - began, renewal_seconds / 2)
        return solution

    best = renewed(L)
    solver, n_steps, setbacks = LBFGS(objective, L, memory), _FIRST_ROUND, 0
    while True:
        stalled = _descend(solver, objective, n_steps, progress, renewal_seconds)
        expected, reached = solver.value, renewed(solver.x)
        solver.follow(objective, solver.x)
        allowed = progress.tol * max(abs(min(reached.value, best.value)), objective.floor)
        setback = reached.value > best.value + allowed
        if reached.value < best.value:
            best, n_steps, setbacks = reached, min(2 * n_steps, _LONGEST_ROUND), 0
            keep(best.L)
        faithful = abs(solver.value - expected) <= allowed
        settled = stalled and faithful and not setback
        if settled and not objective.too_narrow(solver.x, allowed):
            progress.converged = True
            return best
        if setback and faithful and objective.sharpen(best.L, allowed / 3):
            solver.follow(objective, solver.x)  # The smoothing misled the steps, not the set.
            setback = False
        if setback:  # The steps outran the working set.
            n_steps, setbacks = max(1, n_steps // 2), setbacks + 1
        if setbacks > _MOST_SETBACKS or not progress.may_step(renewal_seconds * (1 + setback)):
            progress.stuck = setbacks > _MOST_SETBACKS
            return best
        if setback or settled:
            objective.widen()
            # Halfway is still progress where the working set saw nothing to stop the steps.
            halfway = renewed((best.L + reached.L) / 2) if setback else best
            if halfway.value < best.value - allowed:
                best, setbacks = halfway, 0
            else:
                best = renewed(best.L)
            solver.follow(objective, best.L)


def _descend(
    solver: LBFGS, objective: Objective, n_steps: int, progress: Progress, reserve: float
) -> bool:
    """Take up to `n_steps` on the working set, and say whether they stalled."""
    values = [solver.value]
    for _ in range(n_steps):
        if not progress.may_step(reserve):
            break
        moved = solver.step()
        values.append(solver.value)
        progress.record(solver.value)
        allowed = progress.tol * max(abs(solver.value), objective.floor)
        slow = len(values) > _STALL_STEPS and values[-1 - _STALL_STEPS] - values[-1] <= allowed
        if slow or not moved:
            if not objective.sharpen(solver.x, allowed):
                return True
            solver.follow(objective, solver.x)
            values = [solver.value]
    return False
