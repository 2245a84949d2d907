"""A column's cells in one spelling, so that equal values are equal text, and their terms.

The terms are words and trigrams. Saved matchers depend on them, so they never change.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nearwise.encode.tables import dates, numbers
from nearwise.encode.tables.columns import na_is_a_code
from nearwise.encode.tables.spelling import MISSING, SPREADSHEET_ERROR
from nearwise.encode.text.ngrams import UNSPACED, folded
from nearwise.encode.text.words import PLAIN_LETTERS

TEXT = pa.large_string()
LONGEST = 2000  # characters of a cell, so that one huge cell cannot slow its every comparison
EMPTY = MISSING | {"none", "unknown", "not known", "not available", "missing"}
# Letters that Unicode does not take apart into a plain one and an accent.
_UNSPACED_RUN = re.compile(f"{UNSPACED.pattern}+")
_NO_LETTER = r"[^\pL\pM\pN]"
SIGN = "plus"
SIGNED = r"([\pL\pN])(\++|#)([\s,;)]|$)"
NUMERAL = r"\w*\d\w*|x{0,3}(ix|iv|vi{0,3}|i{1,3})|x{1,3}"
POINT = r"[\[(]? *(-?\d\d?\.\d{2,}) *[,; ] *(-?\d{1,3}\.\d{2,}) *[\])]?"
_DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.]"

_KILOMETRES_PER_DEGREE = 111.2  # of latitude, and of longitude at the equator
PLAIN, NUMBER, CODE = range(3)
"""A word has only letters, only digits, or both."""


class Cells(NamedTuple):
    ids: np.ndarray
    """The number of each row's value."""
    text: Any
    """The values as Arrow strings. One that says nothing is empty."""
    amounts: np.ndarray
    """Each value as a number or a count of days, or NaN."""


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's position among the typed values, which are sorted but for a last, empty one."""
    try:
        ids, values = pd.factorize(column)
    except TypeError:  # lists or other values with no hash
        ids, values = pd.factorize(column.map(str, na_action="ignore"))
    typed = pa.chunked_array(pa.array(pd.Series(values).astype("string[pyarrow]"))).cast(TEXT)
    text = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(typed.combine_chunks()), 0, LONGEST)
    if pd.api.types.infer_dtype(values) != "string":  # One gap turns whole numbers into floats.
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    order = pc.sort_indices(text).to_numpy().astype(int)
    text, ranks = text.take(order), np.full(len(order) + 1, len(order))
    ranks[order], lower = np.arange(len(order)), pc.utf8_lower(text)
    is_code = pc.index(text, "NA").as_py() >= 0 and na_is_a_code(text[:1000].to_pandas())
    marks = pa.array(EMPTY - {"na"} if is_code else EMPTY, TEXT)
    is_error = pc.match_substring_regex(lower, f"^({SPREADSHEET_ERROR.pattern})$")
    nothing = pa.array([""], TEXT)
    text = pc.if_else(pc.or_(pc.is_in(lower, marks), is_error), nothing[0], text)
    return ranks[ids], pd.Series(pd.array(pa.concat_arrays([text, nothing]), "string[pyarrow]"))


def date_order(text: pd.Series) -> str | None:
    """By a vote, since some records have the day and the month swapped."""
    parts = text[:: 1 + len(text) // 5000].str.extract(_DAY_AND_MONTH).astype(float)
    day_first, month_first = (parts > 12).sum()
    return "dmy" if day_first > month_first else "mdy" if month_first > day_first else None


def read_cells(column: pd.Series, kind: str, usual_order: str | None) -> Cells:
    """A cell that is not of the column's kind stays text."""
    ids, text = distinct_cells(column)
    amounts = np.full(len(text), np.nan)
    if kind == "number":
        parsed = numbers.parse(text)
        amounts = parsed.under(parsed.decimal)
        is_read = np.isfinite(amounts)
        text[is_read] = [f"{amount:.12g}" for amount in amounts[is_read].tolist()]
    elif kind == "date":
        order = date_order(text) or usual_order
        amounts = dates.read_days(text.str.lower().tolist(), order, None)[0]
        is_read = np.isfinite(amounts)
        days = np.floor(amounts[is_read]).astype("datetime64[D]")
        text[is_read] = [day.replace("-", "") for day in days.astype(str).tolist()]
    elif kind == "code":  # A spreadsheet may have dropped the zeros from one of the tables.
        text = text.str.replace(r"^0+(\d+)$", r"\1", regex=True)
    return Cells(ids, plain_text(text), amounts)


def plain_text(text: pd.Series) -> Any:
    """Without case and accents, and with 6.0 as 6."""
    cells = pa.chunked_array(pa.array(text)).combine_chunks().cast(TEXT)
    is_foreign = pc.invert(pc.string_is_ascii(cells))
    plain = pa.array(map(_unaccented, cells.filter(is_foreign).to_pylist()), TEXT)
    cells = pc.ascii_lower(pc.replace_with_mask(cells, is_foreign, plain))
    return pc.replace_substring_regex(cells, r"(\d)\.0+( |$)", r"\1\2")


def _unaccented(cell: str) -> str:
    return _UNSPACED_RUN.sub(r" \g<0> ", folded(cell).translate(PLAIN_LETTERS))


def letters_only(text: Any, gap: str = "") -> Any:
    """Digits count as letters."""
    return pc.replace_substring_regex(text, f"{_NO_LETTER}+", gap)


def with_signs_spelled(text: Any) -> Any:
    """So that "Nova+" differs from "Nova", and "C#" from "C"."""
    return pc.replace_substring_regex(text, SIGNED, rf"\1 {SIGN}\3")


def points_in(text: Any) -> np.ndarray:
    """Latitudes and longitudes as complex numbers, whose small gaps are kilometres."""
    degrees = pd.Series(text, dtype="string").str.extract(f"^{POINT}$")
    north, east = degrees.to_numpy(float, na_value=np.nan).T
    return _KILOMETRES_PER_DEGREE * (north + 1j * east * np.cos(np.radians(north)))


class Lists(NamedTuple):
    """List i is ``items[starts[i] : starts[i + 1]]``."""

    starts: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Lists":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False))


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """A matrix that is True in these cells."""
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _split(text: Any) -> tuple[sparse.csr_array, Any]:
    """Which of the different tokens each text has, and those tokens."""
    lists = pc.utf8_split_whitespace(text)
    tokens = lists.flatten()
    is_real = pc.greater(pc.binary_length(tokens), 0)
    owners = pc.list_parent_indices(lists).filter(is_real).to_numpy().astype(np.int32)
    coded = tokens.filter(is_real).dictionary_encode()
    shape = len(text), len(coded.dictionary)
    return incidence(owners, coded.indices.to_numpy(), shape), coded.dictionary


def words_in(text: Any) -> tuple[sparse.csr_array, Any]:
    """KTC-D320 gives ktcd320, ktc and d320. Chinese gives its letters, and each pair of them."""
    in_text, tokens = _split(text)
    is_unspaced = pc.match_substring_regex(tokens, UNSPACED.pattern)
    forms = letters_only(tokens), letters_only(tokens, " ")
    spaced = pc.binary_join_element_wise(*forms, pa.scalar(" ", TEXT))
    runs = [
        " ".join([*run, *map(str.__add__, run, run[1:])])
        for run in forms[0].filter(is_unspaced).to_pylist()
    ]
    in_tokens, words = _split(pc.replace_with_mask(spaced, is_unspaced, pa.array(runs, TEXT)))
    return in_text @ in_tokens, words


def trigrams_in(words: Any) -> tuple[sparse.csr_array, Lists, np.ndarray]:
    """Those of each word with a space at either end, those inside it, and their keys."""
    lengths = pc.utf8_length(words).to_numpy()
    text = f" {' '.join(words.to_pylist())} "
    # A code point has 21 bits, so three of them make one key.
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.uint64)
    keys = (points[:-2] << 42 | points[1:-1] << 21 | points[2:])[points[1:-1] != ord(" ")]
    ids, keys = pd.factorize(keys)
    ids, starts = ids.astype(np.int32), np.append(0, np.cumsum(lengths))
    is_inside = (keys >> 42 != ord(" ")) & (keys & 0x1FFFFF != ord(" "))
    inside = Lists(np.append(0, np.cumsum((lengths - 2).clip(0))), ids[is_inside[ids]])
    entries = np.ones(len(ids), bool), ids, starts.astype(np.int32)
    return sparse.csr_array(entries, (len(words), len(keys))), inside, keys


def hashes_of(words: Any) -> np.ndarray:
    return pd.util.hash_array(words.to_numpy(zero_copy_only=False), categorize=False)


def kinds_of(words: Any) -> np.ndarray:
    only, some = are_matching(words, r"^\d+$"), are_matching(words, r"\d")
    return np.select([only, some], [NUMBER, CODE], PLAIN).astype(np.uint8)


def items_in(text: Any, separator: str) -> sparse.csr_array:
    """Which of the different items each list has."""
    parted = pc.replace_substring(text, separator, "\0")
    joined = pc.replace_substring_regex(parted, r"[^\pL\pM\pN\x00]+", "")
    return _split(pc.replace_substring(joined, "\0", " "))[0]


def are_matching(words: Any, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)
