"""How large a table in a file may be."""

from pathlib import Path

from nearwise.core.memory import TooLargeError, require_memory, require_within
from nearwise.judge.reading import MOST_ROWS

MOST_COLUMNS = 20_000  # Each column is read by itself. An Excel sheet holds 16,384.
# Real tables take up to a few hundred times their packed size. Below the floor, any file is safe.
_MOST_GROWTH, _ALWAYS_ALLOWED = 1000, 400_000_000
# Every cell takes memory, filled or not. Surveys and catalogues fill well over one in a hundred.
_FEW_CELLS, _MOST_CELLS_TO_FILLED = 4_000_000, 100


def check_size(path: Path, n_rows: int, n_columns: int) -> None:
    for count, limit, noun in (n_rows, MOST_ROWS, "rows"), (n_columns, MOST_COLUMNS, "columns"):
        require_within(
            count, limit, noun, 0, f"{path}, with {count:,} {noun},", "Use a part of it."
        )


def check_memory(path: Path, n_bytes: float, stored_bytes: int | None = None) -> None:
    """Refuse to take more memory than is free, or out of all proportion to the size on disk."""
    require_memory(n_bytes, f"Reading {path}", "Use fewer of its rows.")
    stored_bytes = path.stat().st_size if stored_bytes is None else stored_bytes
    if n_bytes > max(_ALWAYS_ALLOWED, _MOST_GROWTH * stored_bytes):
        raise TooLargeError(
            f"Reading {path} would take {n_bytes / 1e9:,.1f} GB of memory or more, which is past "
            f"the limit of {_MOST_GROWTH:,} times its size on disk. Save it without compression, "
            "or use a part of it."
        )


def is_mostly_empty(n_cells: int, n_filled: int) -> bool:
    return n_cells > max(_FEW_CELLS, _MOST_CELLS_TO_FILLED * n_filled)


def check_filled(path: Path, n_rows: int, n_columns: int, n_filled: int) -> None:
    if is_mostly_empty(n_rows * n_columns, n_filled):
        raise TooLargeError(
            f"{path} has {n_rows:,} rows and {n_columns:,} columns, but only {n_filled:,} filled "
            f"cells, which is past the limit of one in {_MOST_CELLS_TO_FILLED}. Keep only the "
            "columns that you need."
        )
