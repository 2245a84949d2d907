"""Why a row is near a query."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from nearwise.encode.images.encoder import ImageEncoder, layer_widths
from nearwise.serve.charts import sample_of
from nearwise.serve.inputs import Asked, Inputs
from nearwise.serve.schemas import Reason
from nearwise.use.explanation import Parts, column_effects, parts_of

Why = Callable[[Asked, np.ndarray], list[list[Reason]]]
"""Takes a query and the numbers of its neighbours."""
Regions = tuple[list[str], np.ndarray]
"""The names of the parts of an image, and for each column the number of its part."""

_MOST_REASONS, _LEAST_SHARE = 4, 0.03
_MOST_COLUMNS, _N_USUAL, _N_TEXTS = 200, 48, 5000
_COMMON = 0.15  # the share of the texts, from which a word says nothing


def reasons_for(model: Any, inputs: Inputs, regions: Regions | None) -> Why | None:
    """None for many unnamed columns, which would cost much and say nothing."""
    if inputs.texts:
        return by_words(inputs)
    parts = parts_of(model, inputs.X)
    if regions:
        parts = parts._replace(names=regions[0], sources=regions[1])
    return _by_columns(parts, inputs.X) if len(parts.names) <= _MOST_COLUMNS else None


def _by_columns(parts: Parts, X: Any) -> Why:
    """A column counts by how much nearer it puts this row than it puts a typical one."""
    encode, by_number = parts.encode, getattr(X, "iloc", X)
    usual = encode(by_number[sample_of(len(X), _N_USUAL)])

    def why(asked: Asked, rows: np.ndarray) -> list[list[Reason]]:
        others = np.vstack([encode(by_number[rows]), usual])
        effects = column_effects(parts, encode(asked.X).repeat(len(others), axis=0), others).T
        savings = effects[len(rows) :].mean(axis=0) - effects[: len(rows)]
        return [weightiest(parts.names, line.clip(0)) for line in savings]

    return why


@lru_cache(maxsize=1)
def by_words(inputs: Inputs) -> Why | None:
    """The words that two texts share, the rarest first. No refit changes them."""
    if not (texts := inputs.texts):
        return None
    sample = sample_of(len(texts), _N_TEXTS)
    counts = Counter(word for row in sample for word in _words(texts[row]))

    def shared(query: set[str], text: str) -> list[Reason]:
        words = sorted(w for w in query & _words(text) if counts[w] <= 2 + _COMMON * len(sample))
        return weightiest(words, np.log([(2 + len(sample)) / (1 + counts[w]) for w in words]))

    return lambda asked, rows: [shared(_words(asked.text or ""), texts[row]) for row in rows]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w\w+", text.casefold()))


def weightiest(names: Iterable[str], weights: np.ndarray) -> list[Reason]:
    shares = sorted(zip(names, weights / (weights.sum() or 1), strict=True), key=lambda s: -s[1])
    return [Reason(name=n, weight=s) for n, s in shares[:_MOST_REASONS] if s >= _LEAST_SHARE]


def pixel_regions(shape: tuple[int, ...]) -> Regions:
    down, across = (np.arange(side) * 3 // side for side in shape[1:])
    names = [f"{y} {x}" for y in ("top", "middle", "bottom") for x in ("left", "centre", "right")]
    return names, np.broadcast_to(3 * down[:, None] + across, shape).ravel()


def layer_regions(encoder: ImageEncoder) -> Regions:
    count = len(widths := layer_widths(encoder))
    names = ["first layer", *(f"layer {number}" for number in range(2, count)), "last layer"]
    return names[-count:], np.repeat(np.arange(count), widths)
