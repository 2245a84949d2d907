"""How large a table in a file may be."""

from pathlib import Path

from nearwise.auto.reading import MOST_ROWS
from nearwise.runtime.memory import require_within

MOST_COLUMNS = 20_000


def check_size(path: Path, n_rows: int, n_columns: int) -> None:
    for count, limit, noun in (n_rows, MOST_ROWS, "rows"), (n_columns, MOST_COLUMNS, "columns"):
        require_within(
            count, limit, noun, 0, f"{path}, with {count:,} {noun},", "Use a part of it."
        )
