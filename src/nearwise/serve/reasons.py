"""Why a row is near a query: by its columns, its words, or the parts of an image."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from nearwise.core.rows import sample_of
from nearwise.encode.images.encoder import ImageEncoder, layer_widths
from nearwise.serve.queries import Asked, Inputs, Regions
from nearwise.serve.schemas import LONGEST_TEXT, Reason
from nearwise.use.by_columns import ByColumns
from nearwise.use.shared_words import Rarity

# A note under a neighbour is one line, so it leaves out the small shares.
_MOST_SHARES, _LEAST_SHARE = 4, 0.03
_MOST_COLUMNS = 200  # A note embeds some typical rows once for each, while a request waits.
_N_TEXTS = 5000  # are enough to tell common words from rare ones.

Why = Callable[[Asked, np.ndarray, list[str] | None], list[list[Reason]]]
"""Takes a query, the numbers of its neighbours, and any passages by which they were found."""


def by_columns(columns: ByColumns) -> Why | None:
    """None for many columns, which would cost much and say little."""
    if len(columns.names) > _MOST_COLUMNS:
        return None

    def why(asked: Asked, rows: np.ndarray, _: object) -> list[list[Reason]]:
        savings = columns.savings(asked.X, asked.gaps, rows)
        if asked.row is not None:
            savings *= columns.are_given(np.array([asked.row]))
        return [weightiest(columns.names, own) for own in savings]

    return why


@lru_cache(maxsize=1)
def by_words(inputs: Inputs) -> Why | None:
    """The words that two texts share, the rarest first. No refit changes them."""
    if not (texts := inputs.texts):
        return None
    shared = Rarity([texts[row][:LONGEST_TEXT] for row in sample_of(len(texts), _N_TEXTS)]).shared

    def why(asked: Asked, rows: np.ndarray, passages: list[str] | None) -> list[list[Reason]]:
        query, found = (asked.text or "")[:LONGEST_TEXT], passages or [texts[row] for row in rows]
        return [weightiest(*shared(query, text[:LONGEST_TEXT])) for text in found]

    return why


def weightiest(names: Iterable[str], weights: np.ndarray) -> list[Reason]:
    shares = sorted(zip(names, weights / (weights.sum() or 1), strict=True), key=lambda s: -s[1])
    least = _LEAST_SHARE * max((share for _, share in shares), default=0)
    return [Reason(name=n, weight=s) for n, s in shares[:_MOST_SHARES] if s > least]


def pixel_regions(shape: tuple[int, ...]) -> Regions:
    down, across = (np.arange(side) * 3 // side for side in shape[1:])
    names = [f"{y} {x}" for y in ("top", "middle", "bottom") for x in ("left", "centre", "right")]
    return names, np.broadcast_to(3 * down[:, None] + across, shape).ravel()


def layer_regions(encoder: ImageEncoder) -> Regions:
    count = len(widths := layer_widths(encoder))
    names = ["first layer", *(f"layer {number}" for number in range(2, count)), "last layer"]
    return names[-count:], np.repeat(np.arange(count), widths)
