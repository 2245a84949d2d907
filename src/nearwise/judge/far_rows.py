"""New rows that are unlike every training row, so that no neighbour speaks for them."""

import numpy as np

from nearwise.engine.hashes import row_hashes
from nearwise.engine.lookup import Lookup

# A little past nearly all held-out rows, so that a usual row seldom raises a warning.
_USUAL_SHARE, _MARGIN, _LEAST_SHARE = 0.995, 1.1, 0.25
_FEWEST_ROWS, _PROBES, _HELD_PROBES = 20, 2000, 500  # The probes suffice for such a quantile.
# Each of these marks many usual rows by itself, and both together mark few.
_NEAR_SHARE, _LEAST_VOTE = 0.9, 0.5


def usual_reach(nearest: np.ndarray, E: np.ndarray) -> float:
    """How far a row may lie from all of the rows `E`, given some other rows' `nearest` distances.

    In few dimensions rows lie so densely that any gap would stand out, so there is a least reach.
    """
    return float(max(_MARGIN * np.quantile(nearest, _USUAL_SHARE), _LEAST_SHARE * _spread(E)))


def _spread(E: np.ndarray) -> float:
    return float(np.sqrt(E.var(axis=0).sum()))


def relative_reach(train: np.ndarray, held: np.ndarray) -> float:
    """The `usual_reach` of some held-out rows, in spreads of the training rows."""
    nearest = Lookup(train, None).nearest(held[:: 1 + len(held) // _HELD_PROBES], 1)[0]
    return usual_reach(nearest, train) / (_spread(train) or 1)


def reach_among(E: np.ndarray, relative: float) -> float:
    """`usual_reach`, from the rows' own nearest others. A few rows cannot tell what is usual.

    A metric draws its own training rows closer than new ones, so it is at least the `relative` one.
    """
    E = E[np.unique(row_hashes(E), return_index=True)[1]]
    if len(E) < _FEWEST_ROWS:
        return np.inf
    nearest = Lookup(E, None).nearest(E[:: 1 + len(E) // _PROBES], 2)[0][:, 1]
    return max(usual_reach(nearest, E), relative * _spread(E))


def stranger_limits(nearest: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """From held-out rows, with a column of `votes` for each class: a reach, and a least vote.

    A row of an unknown class is only somewhat far, since the distance keeps just what parts the
    known ones. But its neighbours also disagree. With two classes that would tell nothing.
    """
    reach = np.quantile(nearest, _NEAR_SHARE) if votes.shape[1] > 2 else np.inf
    return np.array([reach, _LEAST_VOTE * np.median(votes.max(axis=1))])


def are_strangers(nearest: np.ndarray, votes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return (nearest > limits[0]) & (votes.max(axis=1) < limits[1])


def usual_range(numbers: np.ndarray) -> np.ndarray:
    """Each column's lowest and highest value, moved outward by the width between them.

    A distance that ignores a column cannot tell that a row is far out in it.
    """
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    with np.errstate(over="ignore"):
        width = np.where(high > low, high - low, np.inf)
        return np.array([low - width, high + width])


def are_outside(numbers: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return ((numbers < limits[0]) | (numbers > limits[1])).any(axis=1)


def far_notice(names: list[int] | list[str], n_rows: int) -> str:
    shown = ", ".join(map(str, names[:5]))
    if len(names) > 5:
        shown += " and more"
    return (
        f"Do not trust the predictions for {len(names)} of {n_rows} rows, which lie far from all "
        f"training rows: {shown}."
    )
