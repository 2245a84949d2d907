"""The words that two texts share, in any script."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np

from nearwise.encode.text.ngrams import UNSPACED
from nearwise.encode.text.words import word_pattern

_COMMON = 0.15  # A word that is in a larger share of the texts says nothing about two of them.
_RUN = re.compile(f"(?:{UNSPACED.pattern})+")
# Where a script has no spaces, so many signs in a row are seldom shared by chance.
_FIRST_SYLLABLE, _SYLLABLES, _LETTERS = "\u3040", 2, 4


class Rarity:
    """How rare each word is among some typical texts."""

    def __init__(self, texts: list[str]) -> None:
        self._n = len(texts)
        self._counts = Counter(term for text in texts for term in _terms(text))

    def shared(self, a: str, b: str) -> tuple[list[str], np.ndarray]:
        """The uncommon words that two texts share, and their inverse document frequencies.

        Where there are no spaces, a word is a stretch of `a` whose every part is in `b`.
        """
        most = 2 + _COMMON * self._n
        counts = {own: n for own in _terms(a) & _terms(b) if (n := self._counts[own]) <= most}
        found = {word: counts[word] for word in _spaced_words(a) if word in counts}
        for run in _RUN.findall(a):
            found.update(_stretches(run, counts))
        words = sorted(found)
        return words, np.log([(2 + self._n) / (1 + found[word]) for word in words])


def _terms(text: str) -> set[str]:
    return {*_spaced_words(text), *(part for run in _RUN.findall(text) for part in _parts(run))}


def _spaced_words(text: str) -> list[str]:
    words = word_pattern().findall(_RUN.sub(" ", text.casefold()))
    return [word for word in words if len(word) > 1]


def _parts(run: str) -> list[str]:
    size = _SYLLABLES if run >= _FIRST_SYLLABLE else _LETTERS
    return [run[start : start + size] for start in range(len(run) - size + 1)]


def _stretches(run: str, counts: dict[str, int]) -> Iterator[tuple[str, int]]:
    """Shared parts that follow each other, joined, with the count of the rarest."""
    chain: list[str] = []
    for part in [*_parts(run), ""]:
        if part in counts:
            chain.append(part)
        elif chain:
            stretch = chain[0] + "".join(own[-1] for own in chain[1:])
            while unicodedata.category(stretch[0])[0] == "M" and stretch[1:]:
                stretch = stretch[1:]  # A vowel sign cannot be shown without its letter.
            yield stretch, min(counts[own] for own in chain)
            chain = []
