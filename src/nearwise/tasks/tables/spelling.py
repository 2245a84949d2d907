"""The spellings that count as the same name, or as no value."""

from __future__ import annotations

import unicodedata

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})
MISSING_NUMBER = MISSING | {"-", "--", ".", "none", "\N{EM DASH}", "\N{EN DASH}"}


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
