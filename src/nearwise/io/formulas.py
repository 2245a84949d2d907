"""Text that a spreadsheet would run as a formula, and the apostrophe that stops it."""

import re
from typing import Any

import pyarrow.compute as pc

from nearwise.encode.tables.spelling import UNIT

# Apostrophes that were typed before such a sign get one more, so that reading gives them back.
_STARTS_A_FORMULA = r"'*[-+=@]"
_SIGNED_NUMBER = re.compile(
    rf"(?i)[-+](?:[$€£¥]? ?[\d.,][\d.,' \xa0\u202f]*(?:e[-+]?\d+)? ?(?:[%$€£¥]|{UNIT})?)?"
)


def defused(cell: Any) -> Any:
    """With a leading apostrophe, if it is text that starts like a formula and is no number."""
    is_formula = isinstance(cell, str) and re.match(_STARTS_A_FORMULA, cell.lstrip())
    return f"'{cell}" if is_formula and not _SIGNED_NUMBER.fullmatch(cell) else cell


def as_typed(cells: Any) -> Any:
    """An Arrow array of strings, without the apostrophes that `defused` adds."""
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, rf"^'\s*({_STARTS_A_FORMULA})", r"\1")
