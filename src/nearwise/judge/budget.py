"""The time that an automatic fit may take, and the progress that it prints."""

import sys
from dataclasses import dataclass, field
from math import inf

from nearwise.core import clock


@dataclass(frozen=True)
class Budget:
    """It runs from the moment at which it is made. Each stage is due by some share of it."""

    seconds: float | None = None
    verbose: bool = False
    _began: float = field(default_factory=lambda: clock.now())

    def deadline(self, share: float) -> float:
        return inf if self.seconds is None else self._began + share * self.seconds

    def is_past(self, share: float) -> bool:
        return clock.now() > self.deadline(share)

    def left(self, share: float) -> float | None:
        """The `time_budget` of a step that is due by `share`."""
        if self.seconds is None:
            return None
        return max(round(self.deadline(share) - clock.now(), 2), 0.01)

    def show(self, line: str) -> None:
        if self.verbose:
            print(line, file=sys.stderr, flush=True)
