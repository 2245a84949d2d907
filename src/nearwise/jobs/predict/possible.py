"""The answers that a real target can have, and the scale on which a skewed one is learned."""

from typing import NamedTuple

import numpy as np

_TAIL_ROWS, _TAIL_REACH = 10, 2.0  # An end lies twice as far out as its last ten rows reach in.
_SKEWED, _MOST_ROOTS = 1.0, 2


class Possible(NamedTuple):
    low: float = -np.inf
    high: float = np.inf
    are_whole: bool = False

    def clipped(self, values: np.ndarray) -> np.ndarray:
        return values.clip(self.low, self.high)

    def narrowed(self, intervals: np.ndarray) -> np.ndarray:
        """Without the parts that hold no possible target, and so with the same coverage."""
        low, high = self.clipped(intervals).T
        return np.column_stack([np.ceil(low), np.floor(high)] if self.are_whole else [low, high])

    def weights_within(self, weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row of weights, changed as little as needed to give its `clipped` prediction.

        Only negative weights can carry a mean past its targets, so it is those that shrink.
        """
        means, positive = weights @ targets, weights.clip(0)
        positive /= positive.sum(axis=1, keepdims=True)
        excess = means - self.clipped(means)
        gaps = np.where(excess == 0, 1, means - positive @ targets)
        return weights + (excess / gaps)[:, None] * (positive - weights)


def possible_answers(targets: np.ndarray, *, may_drift: bool) -> Possible:
    """An end on which many targets lie is the end of the scale. Past a thin tail there is room."""
    ordered = np.sort(targets)
    low, high = -_end(-ordered[::-1], may_drift), _end(ordered, may_drift)
    # Adding 0 takes the sign from a zero, which would be printed.
    return Possible(low + 0.0, high, bool(np.all(targets % 1 == 0)))


def _end(ordered: np.ndarray, may_drift: bool) -> float:
    last = float(ordered[-1])
    tail = last - float(ordered[-min(_TAIL_ROWS, len(ordered))])
    end = np.inf if may_drift and tail else last + _TAIL_REACH * tail
    return min(end, 0.0) if last <= 0 else end


def on_fitting_scale(column: np.ndarray) -> np.ndarray:
    """A standardised target, by its square or fourth root if a long tail would set the distance."""
    for _ in range(_MOST_ROOTS):
        if abs(skew := np.mean(column**3)) <= _SKEWED:
            break
        roots = np.sqrt(column - column.min()) if skew > 0 else -np.sqrt(column.max() - column)
        column = (roots - roots.mean()) / roots.std()
    return column
