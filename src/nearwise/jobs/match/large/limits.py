"""Which tables are matched in parts. No limit depends on the machine, so nor do the entities."""

from nearwise.core.memory import TooLargeError

MOST_SMALL = 80_000
"""Up to this many records, a full search takes only a few seconds more than blocking keys do."""
LEAST_RECALL = 0.95
"""Keys that find fewer of a sample's matches give way to a full search, if that is possible."""
_MOST_WHOLE = 2_000_000  # records, which take about 6 GB when they are read whole
_FEWEST_OF_A_SIDE = 10_000  # With fewer in one of two tables, only those need any search.
_MOST_ROWS = 500_000_000  # Rows are numbered in 30 bits, and some steps double those numbers.


def is_large(sizes: list[int]) -> bool:
    if sum(sizes) > _MOST_ROWS:
        raise TooLargeError(
            f"{sum(sizes):,} rows are past the limit of {_MOST_ROWS:,} for matching. Divide them "
            "by a column that must agree."
        )
    return sum(sizes) > MOST_SMALL and min(sizes) >= min(_FEWEST_OF_A_SIDE, MOST_SMALL // 8)


def may_be_whole(sizes: list[int]) -> bool:
    return sum(sizes) <= _MOST_WHOLE
