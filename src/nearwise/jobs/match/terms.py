"""The words and trigrams of some texts. Saved matchers depend on them, so they never change."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nearwise.encode.text.ngrams import UNSPACED
from nearwise.jobs.match import cells

PLAIN, NUMBER, CODE = range(3)
"""A word has only letters, only digits, or both."""


class Lists(NamedTuple):
    """List i is ``items[starts[i] : starts[i + 1]]``."""

    starts: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Lists":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False))


def _split(text: Any) -> tuple[sparse.csr_array, Any]:
    """Which of the different tokens each text has, and those tokens."""
    lists = pc.utf8_split_whitespace(text)
    tokens = lists.flatten()
    is_real = pc.greater(pc.binary_length(tokens), 0)
    owners = pc.list_parent_indices(lists).filter(is_real).to_numpy().astype(np.int32)
    coded = tokens.filter(is_real).dictionary_encode()
    entries = np.ones(len(owners), bool), (owners, coded.indices.to_numpy())
    return sparse.csr_array(entries, (len(text), len(coded.dictionary))), coded.dictionary


def words_in(text: Any) -> tuple[sparse.csr_array, Any]:
    """KTC-D320 gives ktcd320, ktc and d320. Chinese gives its letters, and each pair of them."""
    in_text, tokens = _split(text)
    is_unspaced = pc.match_substring_regex(tokens, UNSPACED.pattern)
    forms = cells.letters_only(tokens), cells.letters_only(tokens, " ")
    spaced = pc.binary_join_element_wise(*forms, pa.scalar(" ", cells.TEXT))
    runs = [
        " ".join([*run, *map(str.__add__, run, run[1:])])
        for run in forms[0].filter(is_unspaced).to_pylist()
    ]
    in_tokens, words = _split(pc.replace_with_mask(spaced, is_unspaced, pa.array(runs, cells.TEXT)))
    return in_text @ in_tokens, words


def trigrams_in(words: Any) -> tuple[sparse.csr_array, Lists, np.ndarray]:
    """Those of each word with a space at either end, those inside it, and their keys."""
    lengths = pc.utf8_length(words).to_numpy()
    text = f" {' '.join(words.to_pylist())} "
    signs = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.uint64)
    keys = (signs[:-2] << 42 | signs[1:-1] << 21 | signs[2:])[signs[1:-1] != ord(" ")]
    places, keys = pd.factorize(keys)
    places, starts = places.astype(np.int32), np.append(0, np.cumsum(lengths))
    is_inside = (keys >> 42 != ord(" ")) & (keys & 0x1FFFFF != ord(" "))
    inside = Lists(np.append(0, np.cumsum((lengths - 2).clip(0))), places[is_inside[places]])
    entries = np.ones(len(places), bool), places, starts.astype(np.int32)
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
