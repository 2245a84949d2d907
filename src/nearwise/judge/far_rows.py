"""New rows that are unlike every training row, so that no neighbour speaks for them."""

import numpy as np
import pandas as pd

from nearwise.core.workers import spans
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.encode.tables.schema import NUMERIC
from nearwise.engine.hashes import row_hashes
from nearwise.engine.lookup import Lookup

# A little past nearly all held-out rows, so that a usual row seldom raises a warning.
_USUAL_SHARE, _MARGIN, _LEAST_SHARE = 0.995, 1.1, 0.25
_FEWEST_ROWS, _PROBES, _HELD_PROBES = 20, 2000, 500  # The probes suffice for such a quantile.
# Each of these marks many usual rows by itself, and both together mark few.
_NEAR_SHARE, _LEAST_VOTE = 0.9, 0.5
# A column may go on for twice as far as its last ten rows reach in, and for an eighth of its range.
_TAIL_ROWS, _TAIL_REACH, _LEAST_ROOM, _BLOCK_CELLS = 10, 2.0, 0.125, 1 << 21
_FOLLOWS = 0.85  # The number of a year has this correlation with the time, once there are two.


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


def reach_of_test(nearest: np.ndarray, E: np.ndarray) -> float:
    """`usual_reach`. Few held-out rows do not show the farthest, so `E` then counts too."""
    reach = usual_reach(nearest, E)
    if len(nearest) * (1 - _USUAL_SHARE) >= 1 or np.isinf(own := reach_among(E, 0.0)):
        return reach
    return max(reach, own)


def stranger_limits(nearest: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """From held-out rows, with a column of `votes` for each class: a reach, and a least vote.

    A row of an unknown class is only somewhat far, since the distance keeps just what parts the
    known ones. But its neighbours also disagree. With two classes that would tell nothing.
    """
    reach = np.quantile(nearest, _NEAR_SHARE) if votes.shape[1] > 2 else np.inf
    return np.array([reach, _LEAST_VOTE * np.median(votes.max(axis=1))])


def are_strangers(nearest: np.ndarray, votes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return (nearest > limits[0]) & (votes.max(axis=1) < limits[1])


def usual_range(
    numbers: np.ndarray, encoder: TableEncoder | None, times: np.ndarray | None = None
) -> np.ndarray:
    """The lowest and highest value that each column may be expected to have.

    A distance that ignores a column, or levels it off at its ends, cannot tell that a row is far
    out in it. `numbers` are those of the `encoder`, if there is one. A column that follows
    any `times` of the rows, as a year does, goes on as a date would.
    """
    is_date = np.zeros(numbers.shape[1], bool)
    if encoder is not None:
        kinds = np.array([part["kind"] for part in encoder.columns_.values()])
        is_date = kinds[np.isin(kinds, NUMERIC)] == "date"
    found = np.empty((2, numbers.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for some in spans(numbers.shape[1], 1 + _BLOCK_CELLS // len(numbers)):
            columns = numbers[:, some].astype(float)
            if times is not None:
                is_date[some] |= (
                    pd.DataFrame(columns).corrwith(pd.Series(times)).abs().to_numpy() > _FOLLOWS
                )
            found[:, some] = (
                -_usual_end(-columns, is_date[some]),
                _usual_end(columns, is_date[some]),
            )
    return found


def _usual_end(columns: np.ndarray, is_date: np.ndarray) -> np.ndarray:
    """Past each column's highest value, by more the thinner its tail is."""
    ordered = -np.sort(-columns, axis=0)  # Empty cells come last.
    last, width = ordered[0], ordered[0] - np.fmin.reduce(columns)
    # The next value of a scale, such as a sixth child, is no stranger.
    step = last - np.fmax.reduce(np.where(columns < last, columns, np.nan))
    tail = last - ordered[min(_TAIL_ROWS, len(ordered)) - 1]
    room = np.fmin(np.maximum(_TAIL_REACH * np.maximum(tail, step), _LEAST_ROOM * width), width)
    end = last + np.where(is_date, width, room)  # New rows are mostly later ones.
    # Where many rows lie on 0 and none beyond, a number past it is a code or a slip.
    is_bounded = (last == 0) & (tail == 0) & ~is_date
    return np.where(width > 0, np.where(is_bounded, step / 2, end), np.inf)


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
