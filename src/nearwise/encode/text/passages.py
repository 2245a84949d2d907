"""Long texts cut into passages, each of which one vector can stand for.

Saved adapters know their judged passages by where these rules cut, so the rules never change.
"""

import re
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from nearwise.encode.text.words import words_of

# A text of up to this many passage lengths stays whole, since an abstract loses by being cut.
_WHOLE = 2.5
_STEM = 5  # letters, by which an excerpt knows a word in most of its forms
_SENTENCE_END = re.compile(r"[.!?\u0964\u061f][\"')\u201d]?\s|[\u3002\uff01\uff1f]")
_BREAKS = (
    re.compile(r"\n(?=#{1,6} )"),  # before a heading in Markdown
    re.compile(r"(?<=[^\n]{60})\n\s*\n|(?<=[.!?\u3002\u0964])\n\s*\n"),  # not after a heading
    _SENTENCE_END,
    re.compile(r"\n"),
    re.compile(r"\s"),
)


class Passages(NamedTuple):
    """Those of one document stand together, in order. Each document has at least one."""

    texts: list[str]
    owners: np.ndarray
    """The position of each one's document."""

    @classmethod
    def of(cls, documents: list[str], length: int | None) -> Self:
        """`length` is in bytes of UTF-8, which track tokens in any script better than signs do."""
        lists = [[text] if length is None else list(_cut(text, length)) for text in documents]
        owners = np.arange(len(lists)).repeat([len(own) for own in lists])
        return cls([text for own in lists for text in own], owners)

    @property
    def are_cut(self) -> bool:
        return len(self.owners) > self.owners[-1] + 1


def excerpt(text: str, query: str, length: int) -> str:
    """About `length` signs on one line, from the sentence that starts most of the query's words."""
    text = " ".join(text.split())
    if len(text) <= length:
        return text
    wanted = _word_starts(query)
    starts = [0, *(found.end() for found in _SENTENCE_END.finditer(text))]
    starts = sorted(
        {*starts, *(found.end() for found in re.finditer(rf".{{{length // 2},}}? ", text))}
    )

    def merit(start: int) -> tuple[int, bool, int]:
        shared = wanted & _word_starts(text[start : start + length])
        opens_sentence = not start or bool(_SENTENCE_END.search(text[max(start - 3, 0) : start]))
        return sum(map(len, shared)), opens_sentence, start if shared else -start

    start = max(starts, key=merit)
    end = "..." if start + length < len(text) else ""
    return ("..." if start else "") + text[start : start + length].strip() + end


def _word_starts(text: str) -> set[str]:
    return {word[:_STEM] for token in text.split() for word in words_of(token)}


def _cut(text: str, length: int) -> Iterator[str]:
    """At the strongest break that leaves a passage neither long nor short."""
    size = len(text.strip().encode(errors="replace"))
    if size <= _WHOLE * length:
        yield text
        return
    text, start = text.strip(), 0
    most = ceil(length * len(text) / size)
    while len(text) - start > most:
        first, last = start + most // 3, min(start + most, len(text) - most // 4)
        ends = ([found.end() for found in own.finditer(text, first, last)] for own in _BREAKS)
        end = next(filter(None, ends), [last])[-1]
        if passage := text[start:end].strip():
            yield passage
        start = end
    yield text[start:].strip()
