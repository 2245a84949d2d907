"""Search rarely, step often: L-BFGS on a working set of edges that is renewed between rounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearwise.core import clock
from nearwise.learn.solvers.lbfgs import FIRST_MOVE, LBFGS, Memory
from nearwise.learn.solvers.progress import Progress

_FIRST_ROUND, _LONGEST_ROUND = 8, 64  # steps
_DRAFT_ROUND, _DRAFT_MOVE = 5, 0.25  # Only a start that is far off is drafted.
_DRAFTS_PER_RENEWAL = 3  # in time
_MOST_SETBACKS = 8  # in a row


class Objective:
    """A function of the map L that is exact where it was last renewed, and close nearby."""

    floor = 0.0
    """Changes are judged against the value's size, or against this if the value is smaller."""
    stall_steps = 3
    stall_factor = 1.0
    """The steps have stalled when `stall_steps` of them gain no more than this times `tol`."""

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and gradient on the working set."""
        raise NotImplementedError

    def renew(self, L: np.ndarray) -> float:
        """Choose the working set, which is the edges that the next steps use.

        Parameters
        ----------
        L : ndarray of shape (n_components, n_dimensions)
            The map.

        Returns
        -------
        float
            The true value at `L`.
        """
        return self(L)[0]

    def _draft(self, L: np.ndarray) -> float | None:
        """Choose a cheap sample of edges for the first round and estimate the value, or decline."""
        return None

    def _unsmoothed(self, L: np.ndarray, value: float) -> float:
        """A `value` on the working set, as `renew` would count it."""
        return value

    def _precondition(self, gradient: np.ndarray) -> np.ndarray:
        """Apply a guess at the inverse curvature, of any scale."""
        return gradient

    def widen(self) -> None:
        """Take a larger working set at the next renewal."""

    def too_narrow(self, L: np.ndarray, error: float) -> bool:
        """Say whether the working set should be made larger.

        Parameters
        ----------
        L : ndarray of shape (n_components, n_dimensions)
            The map.
        error : float
            The error in the value that can be tolerated.

        Returns
        -------
        bool
            Whether even a fresh working set misses more than `error` of the value.
        """
        return False

    def sharpen(self, L: np.ndarray, error: float) -> bool:
        """Smooth the loss less, if the smoothing costs more than `error` at `L`.

        Parameters
        ----------
        L : ndarray of shape (n_components, n_dimensions)
            The map.
        error : float
            The error in the value that can be tolerated.

        Returns
        -------
        bool
            Whether the smoothing was reduced.
        """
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

    The fit has converged when a few steps gain about `tol` of the value, and a renewal then
    shows that the working set missed no more than that.
    """
    renewal_seconds, progress.converged = 0.0, False

    def renewed(L: np.ndarray) -> Solution:
        nonlocal renewal_seconds
        began = clock.now()
        solution = Solution(L, objective.renew(L))
        renewal_seconds = max(clock.now() - began, renewal_seconds / 2)
        return solution

    began, estimate = clock.now(), objective._draft(L)
    renewal_seconds = _DRAFTS_PER_RENEWAL * (clock.now() - began)
    best = renewed(L) if estimate is None else Solution(L, estimate)
    n_steps, move = (_FIRST_ROUND, FIRST_MOVE) if estimate is None else (_DRAFT_ROUND, _DRAFT_MOVE)
    solver, setbacks = LBFGS(objective, L, memory, objective._precondition, move), 0
    while True:
        stalled = _descend(solver, objective, n_steps, progress, renewal_seconds)
        expected, reached = objective._unsmoothed(solver.x, solver.value), renewed(solver.x)
        allowed = progress.tol * max(abs(min(reached.value, best.value)), objective.floor)
        faithful = abs(reached.value - expected) <= allowed and estimate is None
        is_guess = estimate is not None and reached.value >= estimate
        setback, estimate = is_guess or reached.value > best.value + allowed, None
        if reached.value < best.value:
            best, n_steps, setbacks = reached, min(2 * n_steps, _LONGEST_ROUND), 0
            keep(best.L)
        settled = stalled and faithful and not setback
        if settled and not objective.too_narrow(solver.x, allowed):
            progress.converged = True
            return best
        if setback and faithful and objective.sharpen(best.L, allowed / 3):
            setback = False  # The smoothing misled the steps, not the set.
        if setback:  # The steps outran the working set.
            n_steps, setbacks = max(1, n_steps // 2), setbacks + 1
        if setbacks > _MOST_SETBACKS or not progress.may_step(renewal_seconds * (1 + setback)):
            progress.stuck = setbacks > _MOST_SETBACKS
            return renewed(best.L) if is_guess else best
        if setback or settled:
            objective.widen()
            # Halfway is still progress where the working set saw nothing to stop the steps.
            halfway = renewed((best.L + reached.L) / 2) if setback else best
            if halfway.value < best.value - allowed:
                best, setbacks = halfway, 0
            else:
                best = renewed(best.L)
        solver.follow(objective, best.L if setback or settled else solver.x)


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
        # The very first steps know no curvature, and say little about what is left to gain.
        span = objective.stall_steps if progress.n_iter > 2 else Objective.stall_steps
        gain = values[-1 - span] - values[-1] if len(values) > span else np.inf
        if gain <= objective.stall_factor * allowed or not moved:
            if not objective.sharpen(solver.x, allowed):
                return True
            solver.follow(objective, solver.x)
            values = [solver.value]
    return False
