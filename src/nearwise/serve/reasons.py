"""Why a row is near a query."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from nearwise.encode.images.encoder import ImageEncoder, layer_widths
from nearwise.jobs.metric.explanation import Parts, column_effects, encoded_rows, parts_of
from nearwise.jobs.predict.predictor import Predictor
from nearwise.serve.charts import sample_of
from nearwise.serve.inputs import Asked, Inputs
from nearwise.serve.schemas import Reason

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
    if isinstance(model, Predictor):
        parts, encode = _predictor_parts(model), model._encoded
    else:
        parts = parts_of(model, inputs.X)
        encode = partial(encoded_rows, model, parts)
    if regions:
        parts = parts._replace(names=regions[0], sources=regions[1])
    return _by_columns(parts, encode, inputs.X) if len(parts.names) <= _MOST_COLUMNS else None


def _by_columns(parts: Parts, encode: Callable[[Any], np.ndarray], X: Any) -> Why:
    """A column counts by how much nearer it puts this row than it puts a typical one."""
    by_number = getattr(X, "iloc", X)
    usual = encode(by_number[sample_of(len(X), _N_USUAL)])

    def why(asked: Asked, rows: np.ndarray) -> list[list[Reason]]:
        others = np.vstack([encode(by_number[rows]), usual])
        effects = column_effects(parts, encode(asked.X).repeat(len(others), axis=0), others).T
        savings = effects[len(rows) :].mean(axis=0) - effects[: len(rows)]
        return [weightiest(parts.names, line.clip(0)) for line in savings]

    return why


def _predictor_parts(model: Predictor) -> Parts:
    names, sources = [f"x{i}" for i in range(model.n_features_in_)], np.arange(model.n_features_in_)
    if (encoder := model.encoder_) is not None:
        names, sources = list(encoder.columns_), encoder.schema.sources()
        # After the encoded columns come the marks of empty numbers.
        marked = np.array(encoder.schema.layout().numbers, int)[model.gap_columns_]
        sources = np.append(sources, sources[marked])
    return Parts(encoder, names, sources, model._space.embed)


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
