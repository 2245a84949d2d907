"""The spellings that count as the same name, as no value, or as a measurement."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})
MISSING_NUMBER = MISSING | {"-", "--", ".", "none", "\N{EM DASH}", "\N{EN DASH}"}
SPREADSHEET_ERROR = re.compile(r"#[a-z/0]+[!?]|err:\d+")
UNIT = r"(?!e\d)(?:[^\W\d_]|[°/]){1,12}[23]?"
"""In lower case. The e of 1e2 is no unit."""
MEASUREMENT = rf"([-+\N{{MINUS SIGN}}]?[\d.,]*\d)\s*({UNIT})\.?"
_TYPOGRAPHIC = {
    "\N{MINUS SIGN}": "-",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
    "\N{THIN SPACE}": " ",
    "\N{IDEOGRAPHIC SPACE}": " ",
}
TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans(_TYPOGRAPHIC)
"""Full-width and typographic signs. Unicode's own NFKC would also turn 10² into 102."""


def name_key(name: str) -> str:
    """What two spellings of one value have in common. Saved categories depend on it."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def column_key(name: str) -> str:
    """What "Body mass (g)" and "body_mass(g)" have in common."""
    return name_key(re.sub(r"([][()])", r" \1 ", name.translate(TO_ASCII)).replace("_", " "))


def unit_key(unit: str) -> str:
    """What a unit and its plural have in common. The s of "ms" is no plural."""
    return re.sub(r"(?<=\w{2})s$", "", unicodedata.normalize("NFKC", unit).casefold())


def lookalikes(values: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs such as "oak" and "oak.", which are probably slips, but only the user can say."""
    firsts: dict[str, str] = {}
    bare = ((value.translate(TO_ASCII).strip(".,;: "), value) for value in values)
    pairs = [(firsts.setdefault(key, value), value) for key, value in bare if key]
    return [(first, other) for first, other in pairs if first != other]


class Names:
    """Finds a column whatever its case and spacing, where that leaves no doubt."""

    def __init__(self, names: list[str]) -> None:
        self._names, self._exact = names, set(names)
        self._alike: dict[tuple[object, str], list[str]] = {}

    def find(self, wanted: str) -> str | None:
        if wanted in self._exact:
            return wanted
        for name in () if self._alike else self._names:
            for key in name_key, column_key:
                self._alike.setdefault((key, key(name)), []).append(name)
        found = (self._alike.get((key, key(wanted)), []) for key in (name_key, column_key))
        return next((names[0] for names in found if len(names) == 1), None)

    def __str__(self) -> str:
        return listed([*map(repr, self._names)], 12)


def listed(items: Sequence[object], most: int, count_format: str = "") -> str:
    """For a message: the first few, and how many more there are."""
    more = f" and {len(items) - most:{count_format}} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
