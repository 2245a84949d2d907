"""The spellings that count as the same name, as no value, or as a measurement."""

import re
import unicodedata

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})
MISSING_NUMBER = MISSING | {"-", "--", ".", "none", "\N{EM DASH}", "\N{EN DASH}"}
MEASUREMENT = r"([-+\N{MINUS SIGN}]?[\d.,]*\d)\s*((?!e\d)(?:[^\W\d_]|[°/]){1,12}[23]?)\.?"
"""A number and its unit, in lower case. The e of 1e2 is no unit."""


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def unit_key(unit: str) -> str:
    """What a unit and its plural have in common. The s of "ms" is no plural."""
    return re.sub(r"(?<=\w{2})s$", "", unit)
