"""Equal rows are either one case that was entered again, or new cases that came out alike.

A copy teaches nothing and would flatter any test, so it counts once. But where most rows are
replicates, as in a table of a few categories, new rows will be too, and a test must have them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.rows import Rows
from nearwise.engine.hashes import duplicate_groups, row_hashes
from nearwise.supervise.base import Supervision
from nearwise.supervise.row_info import RowInfo

_SLIPS = 0.02  # of the repeated rows, whose targets may differ by mistake
_PARTS = 4  # into which a row's replicates are dealt, so that each part is tested by the others
_CASES_A_TIME = 20  # Fewer cases, each repeated so often, are a designed experiment.
_ROOM = 4  # times as many combinations of values as occur, within which rows are equal by chance


class Repeats(NamedTuple):
    copies: np.ndarray
    """The same number for the equal rows that are never split."""
    originals: np.ndarray
    """For each row, the one that stands for it. That is itself, unless it is a copy."""
    replicates: np.ndarray | None = None
    """The same number for all equal rows, if those may be split."""


def find_repeats(X: Rows, sources: np.ndarray, y: Supervision, info: RowInfo) -> Repeats:
    """`sources` gives the same number to the columns of `X` that encode one column of a table."""
    equal, rows = duplicate_groups(X), np.arange(len(y))
    known = np.flatnonzero(y.is_known)
    if y.row_values is None or len(np.unique(equal[known])) == len(known):
        return Repeats(equal, rows)
    # A case is a row with its target. Another group, time or weight makes it another case.
    outcomes = _numbered(np.column_stack([equal, y.row_values])[known])
    told = [
        values[known] for values in (info.groups, info.times, info.weights) if values is not None
    ]
    cases = _numbered(np.column_stack([outcomes, *told]))
    counts = np.bincount(cases)
    # If each of many cases occurs twice, then the whole table does.
    times = int(np.gcd.reduce(counts))
    times = times if len(counts) >= _CASES_A_TIME * times else 1
    sizes = np.bincount(equal[known]) / times
    n_outcomes = np.bincount(equal[known][np.unique(outcomes, return_index=True)[1]])
    are_most = 2 * sizes[sizes > 1].sum() > sizes.sum()
    are_replicates = np.count_nonzero(n_outcomes > 1) > _SLIPS * np.count_nonzero(sizes > 1) or (
        are_most and _are_equal_by_chance(X, sources, int(np.count_nonzero(sizes)))
    )
    n_kept = counts // times if are_replicates else np.ones_like(counts)
    turns = pd.Series(cases).groupby(cases).cumcount().to_numpy() % n_kept[cases]
    by_case, starts = known[np.argsort(cases, kind="stable")], np.cumsum(counts) - counts
    originals = rows.copy()
    originals[known] = by_case[starts[cases] + turns]
    if not (are_replicates and are_most):
        return Repeats(equal, originals)
    parts = (pd.util.hash_array(originals) % _PARTS).astype(int)
    return Repeats(pd.factorize(equal * _PARTS + parts)[0], originals, equal)


def _numbered(table: np.ndarray) -> np.ndarray:
    """The same number, from 0, for equal rows."""
    return pd.DataFrame(table).groupby(list(range(table.shape[1]))).ngroup().to_numpy()


def _are_equal_by_chance(X: Rows, sources: np.ndarray, n_distinct: int) -> bool:
    """Whether the columns' values allow hardly more different rows than there are."""
    if not isinstance(X, np.ndarray):
        return False
    n_combinations = 1.0
    for source in np.unique(sources):
        shares = np.unique(row_hashes(X[:, sources == source]), return_counts=True)[1] / len(X)
        n_combinations /= float(shares @ shares)
        if n_combinations > _ROOM * n_distinct:
            return False
    return True
