"""L-BFGS one step at a time.

SciPy's version cannot keep its curvature pairs when the function is swapped for a refreshed one,
and its line search gives up on kinks. Both happen in every working-set fit.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""A point -> the value and the gradient there."""

Memory = deque[tuple[np.ndarray, np.ndarray, float]]
"""What recent steps showed of the curvature. It may be handed on to a fit of a similar function."""

# Nocedal and Wright's values for quasi-Newton methods.
_SUFFICIENT_DECREASE, _CURVATURE = 1e-4, 0.9
FIRST_MOVE = 0.1  # of the start's norm


def new_memory(length: int = 10) -> Memory:
    return deque(maxlen=length)


class LBFGS:
    """Holds a point `x`, with the `value` and `gradient` of the current function there.

    `precondition` applies a guess at the inverse curvature, of any scale.
    """

    def __init__(
        self,
        function: Function,
        x: np.ndarray,
        memory: Memory | None = None,
        precondition: Callable[[np.ndarray], np.ndarray] = lambda gradient: gradient,
        first_move: float = FIRST_MOVE,
    ) -> None:
        self._precondition, self._first_move = precondition, first_move
        self._pairs = new_memory() if memory is None else memory
        self.follow(function, x)

    def follow(self, function: Function, x: np.ndarray) -> None:
        """Go on from `x` with a similar function."""
        self._function, self.x = function, x
        self.value, self.gradient = function(x)

    def step(self) -> bool:
        """Take one step downhill, and say whether there was one to take."""
        if self._line_search():
            return True
        if not self._pairs:
            return False
        self._pairs.clear()
        return self._line_search()

    def _direction(self) -> np.ndarray:
        q = -self.gradient
        if not self._pairs:
            q = self._precondition(q)
            return q * (self._first_move * np.linalg.norm(self.x) / (np.linalg.norm(q) or 1.0))
        shares = []
        for s, y, sy in reversed(self._pairs):
            shares.append(np.vdot(s, q) / sy)
            q -= shares[-1] * y
        _, y, sy = self._pairs[-1]
        q = self._precondition(q) * (sy / np.vdot(y, self._precondition(y)))
        for (s, y, sy), share in zip(self._pairs, reversed(shares), strict=True):
            q += (share - np.vdot(y, q) / sy) * s
        return q

    def _line_search(self) -> bool:
        """Bracket a step that meets the weak Wolfe conditions, which exist even across kinks."""
        direction = self._direction()
        slope = float(np.vdot(self.gradient, direction))
        if not slope < 0:
            return False
        # A flat stretch invites a leap to where the function was never meant to hold.
        longest = float(np.linalg.norm(self.x) / np.linalg.norm(direction))
        low, high, t, best = 0.0, np.inf, min(1.0, longest), None
        for _ in range(12):
            x = self.x + t * direction
            value, gradient = self._function(x)
            if value < self.value + _SUFFICIENT_DECREASE * t * slope:
                best, low = (x, value, gradient), t
                if np.vdot(gradient, direction) >= _CURVATURE * slope or t >= longest:
                    break
                t = min(3 * t, longest, (low + high) / 2)
            elif best is None:
                vertex = -slope * t / (2 * (value - self.value - slope * t))
                high, t = t, t * min(0.5, max(0.1, vertex))
            else:
                high, t = t, (low + t) / 2
        if best is None:
            return False
        s, y = best[0] - self.x, best[2] - self.gradient
        sy = float(np.vdot(s, y))
        if sy > 1e-10 * np.linalg.norm(s) * np.linalg.norm(y):
            self._pairs.append((s, y, sy))
        self.x, self.value, self.gradient = best
        return True
