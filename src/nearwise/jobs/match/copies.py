"""Equal rows, which are one record: whether they match, and their pairs as pairs of rows."""

import numpy as np

from nearwise.core.memory import require_memory
from nearwise.jobs.match.records import Records

_MOST_PARTNERS = 10  # among the copies of one record
_DOUBT, _SUREST = 3.0, 30.0  # in log-odds


def log_odds_of_equals(records: Records, own: np.ndarray) -> np.ndarray:
    """For rows that equal these records, by how many would be expected to do so by chance."""
    n, n_tables = max(records.counts["records"], 2), len(records.sizes)
    expected = np.full(len(own), np.log(n))
    for values in records.values:
        places = values.places[own]
        others = (values.counts[places] - n_tables).clip(1e-3)
        expected += np.log(others / n) * (places > 0)
    return (-expected - _DOUBT).clip(max=_SUREST)


def row_pairs(records: Records, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows that pairs of records stand for, in order, and the line of each.

    If both records have many copies, each copy is paired with only a few of the other's.
    """
    counts = records.n_copies
    by_record, starts = np.argsort(records.of_rows, kind="stable"), np.cumsum(counts) - counts
    a, b = counts[pairs.T]
    longer = np.maximum(a, b)
    sizes = longer * np.minimum(a, b).clip(max=_MOST_PARTNERS)
    require_memory(100 * int(sizes.sum()), f"A list of {sizes.sum():,} matches", "Use cluster.")
    lines = np.repeat(np.arange(len(pairs)), sizes)
    step, turn = np.divmod(
        np.arange(len(lines)) - np.repeat(np.cumsum(sizes) - sizes, sizes), longer[lines]
    )
    a, b = a[lines], b[lines]
    turns = np.column_stack([(turn + step * (a < b)) % a, (turn + step * (a >= b)) % b])
    rows = np.sort(by_record[starts[pairs[lines]] + turns], axis=1)
    kept = np.unique(rows[:, 0] << 32 | rows[:, 1], return_index=True)[1]
    kept = kept[np.not_equal(*rows[kept].T)]
    return rows[kept], lines[kept]
