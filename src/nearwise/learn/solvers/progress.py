"""The limits of one fit, and how far it has come."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from nearwise.core import clock


@dataclass
class Progress:
    """Counts a solver's steps against `max_iter` and `time_budget`, and shows each one."""

    max_iter: int
    tol: float
    time_budget: float | None = None
    show: Callable[[int, float], None] = lambda n_iter, value: None
    can_go_on: bool = False
    """Whether the learner has `warm_start`."""
    n_iter: int = 0
    converged: bool = False
    stuck: bool = False
    obstacle: str | None = None
    """What no number of steps would overcome, as the rest of a sentence."""
    sampled: tuple[int, int] | None = None
    """The rows used and the rows given, if the time budget did not allow for them all."""
    screened: tuple[int, int] | None = None
    """The same for columns."""
    _began: float = field(default_factory=clock.now)

    @property
    def seconds_left(self) -> float:
        if self.time_budget is None:
            return math.inf
        return self._began + self.time_budget - clock.now()

    def may_step(self, reserve: float = 0.0) -> bool:
        """Say if another step fits, with `reserve` seconds kept back. The first always does."""
        return self.n_iter < self.max_iter and (not self.n_iter or self.seconds_left > reserve)

    def record(self, value: float) -> None:
        self.n_iter += 1
        self.show(self.n_iter, value)

    def name_limit(self, *, steps: bool) -> str:
        """No seconds are quoted: inside `AutoMetric` they are a share of what the user gave."""
        return f"max_iter={self.max_iter}" if steps else "its time_budget"

    @property
    def shortfall(self) -> str | None:
        """Why the fit is unfinished, if it is, as the rest of a sentence."""
        if self.obstacle:
            return self.obstacle
        cuts = {"rows": self.sampled, "columns": self.screened}
        if used := [f"{cut[0]} of the {cut[1]} {noun}" for noun, cut in cuts.items() if cut]:
            return f"used {' and '.join(used)}, to keep to time_budget. Raise it to use all."
        if self.converged:
            return None
        if self.stuck:
            return f"could not reach tol: after {self.n_iter} steps, none helped. Raise tol."
        limit = self.name_limit(steps=self.n_iter >= self.max_iter)
        remedy = "Raise it, or go on with warm_start=True." if self.can_go_on else "Raise it."
        return f"stopped at {limit} before converging, after {self.n_iter} steps. {remedy}"
