"""A column of categories as a bounded number of columns: one-hot, with a hash code for the rest."""

from bisect import bisect_left
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from nearwise.encode.tables.kinds import distinct_text

_ALWAYS_ONE_HOT = 64  # So few columns cost a learner little, and keep every value apart.
_WIDEST, _TOTAL_WIDTH = 96, 384  # for one column of more values than that, and for all of them
_FEWEST_BITS, _MOST_BITS = 8, 32  # Fewer bits would often collide, and the hash has no more.


def width_limits(counts: dict[str, int]) -> dict[str, int]:
    """Given each column's count of values, the width of those that have too many for one-hot."""
    many = {name: count for name, count in counts.items() if count > _ALWAYS_ONE_HOT}
    limit = max(_FEWEST_BITS, min(_WIDEST, _TOTAL_WIDTH // max(len(many), 1)))
    return {name: limit for name, count in many.items() if count > limit}


def measure(column: pd.Series, description: dict[str, Any]) -> dict[str, Any]:
    """The `values` that get a column each, and any `rare` ones, which share `n_bits` columns."""
    codes, text = distinct_text(column, description.get("not_missing", ()))
    if (limit := description.get("width")) is None:
        return {"values": sorted(text)}
    n_bits = min(_MOST_BITS, max(_FEWEST_BITS, limit // 2))
    counts = np.bincount(codes[codes >= 0], minlength=len(text))
    ranked = [value for _, value in sorted(zip((-counts).tolist(), text, strict=True))]
    frequent, rare = ranked[: limit - n_bits], ranked[limit - n_bits :]
    return {"values": sorted(frequent), "rare": sorted(rare), "n_bits": n_bits, "width": limit}


def indices(column: pd.Series | np.ndarray, description: dict[str, Any]) -> np.ndarray:
    """Each cell's index in `values` and then `rare`, or -1 if it is empty or unseen."""
    codes, text = distinct_text(column, description.get("not_missing", ()))
    return np.array([*(_index(value, description) for value in text), -1])[codes]


def encode(column: pd.Series | np.ndarray, description: dict[str, Any], out: np.ndarray) -> None:
    """Write into `out`, which holds zeros."""
    found, n_frequent = indices(column, description), len(description["values"])
    rows = np.flatnonzero((found >= 0) & (found < n_frequent))
    out[rows, found[rows]] = 1
    if len(rows := np.flatnonzero(found >= n_frequent)):
        which, present = pd.factorize(found[rows] - n_frequent)
        codes = _hash_codes([description["rare"][i] for i in present], description["n_bits"])
        out[rows, n_frequent : n_frequent + codes.shape[1]] = codes[which]


def names_out(name: str, description: dict[str, Any]) -> list[str]:
    bits = [f"{name}#{bit}" for bit in range(description.get("n_bits", 0))]
    return [f"{name}={value}" for value in description["values"]] + bits


def _index(value: str, description: dict[str, Any]) -> int:
    frequent, rare = description["values"], description.get("rare", ())  # Both are sorted.
    for start, known in (0, frequent), (len(frequent), rare):
        index = bisect_left(known, value)
        if index < len(known) and known[index] == value:
            return start + index
    return -1


def _hash_codes(values: list[str], n_bits: int) -> np.ndarray:
    """Random signs, of length 1: on average two values lie as far apart as one-hot ones do.

    Saved encoders depend on this hash, so it never changes.
    """
    digests = b"".join(
        blake2b(value.encode(errors="surrogatepass"), digest_size=4).digest() for value in values
    )
    bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(len(values), -1)
    return (2.0 * bits[:, :n_bits] - 1) / np.sqrt(n_bits)
