"""The keywords of a text in any script, as hashes.

Saved adapters and deployed sparse vectors depend on these words and hashes, so they never change.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import NamedTuple, Self

from sklearn.utils import murmurhash3_32

from nearwise.encode.text.ngrams import UNSPACED

N_TERMS = 1 << 28
"""Among a million different words, under one in 250 shares its hash with another."""
_SAMPLE_TEXTS, _SAMPLE_LENGTH = 100, 300  # plenty to tell a language by
# Marks that people leave out as they type: Latin, Greek and Cyrillic accents (but not that of the
# short i, a letter of its own), Hebrew and Arabic vowels, and invisible joiners and hyphens.
_OPTIONAL = re.compile(
    "[\u0300-\u0305\u0307-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f\u0670\xad"
    "\u200c\u200d\u2060\ufe0f]|(?<!\u0438)\u0306"
)
PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe"}
    | {"\N{LATIN SMALL LETTER DOTLESS I}": "i"}
)
# Korean has spaces, but its particles stick to the words.
_RUN = re.compile(f"((?:{UNSPACED.pattern}|[\uac00-\ud7a3])+)")
_STOP_LISTS = {
    "de": "GERMAN", "en": "EN", "es": "SPANISH", "fr": "FRENCH", "it": "ITALIAN", "nl": "DUTCH",
    "no": "NORWEGIAN", "pt": "PORTUGUESE", "ru": "RUSSIAN", "sv": "SWEDISH",
}  # fmt: skip
_WORD_OF_VERSION_1 = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}"


class Language(NamedTuple):
    """How texts become keywords."""

    code: str | None
    """As in ISO 639-1. None keeps the words of format version 1, which read all as English."""
    stop_words: tuple[str, ...] = ()

    @classmethod
    def of(cls, texts: list[str]) -> Self:
        """That of most of the texts. Its stemmer does little harm to the others."""
        import py3langid
        from bm25s import stopwords

        sample = sorted(set(texts), key=_hash)[:_SAMPLE_TEXTS]  # the same in any order
        code = py3langid.classify(" ".join(text[:_SAMPLE_LENGTH] for text in sample))[0]
        listed = getattr(stopwords, f"STOPWORDS_{_STOP_LISTS[code]}") if code in _STOP_LISTS else ()
        return cls(code, tuple(sorted(set(map(_folded, listed)))))

    def terms(self, texts: list[str]) -> list[list[int]]:
        """The hashes of each text's keywords, in their order."""
        if self.code is None:
            return [list(map(_hash, words)) for words in _words_of_version_1(texts)]
        stem, stop_words = _stemmer(self.code), set(self.stop_words)

        @cache  # Each different token is cut up only once, which is most of the speed.
        def of_token(token: str) -> list[int]:
            return [_hash(stem(word)) for word in words_of(token) if word not in stop_words]

        return [list(chain.from_iterable(map(of_token, text.split()))) for text in texts]


def words_of(token: str) -> list[str]:
    """Where a script has no spaces, each sign and each pair of signs counts as a word."""
    if (plain := _folded(token)).isascii() and plain.isalnum():
        return [plain]
    words = []
    for position, part in enumerate(_RUN.split(plain)):
        if position % 2:
            words += [*part, *(part[start : start + 2] for start in range(len(part) - 1))]
        else:
            words += word_pattern().findall(part)
    return words


def _folded(token: str) -> str:
    if token.isascii():
        return token.lower()
    plain = _OPTIONAL.sub("", unicodedata.normalize("NFKD", token).casefold())
    return unicodedata.normalize("NFC", plain).translate(PLAIN_LETTERS)


@cache
def word_pattern() -> re.Pattern[str]:
    r"""\w alone would break Indic words at their vowel signs. C, C# and C++ are three words."""
    marks = "".join(s for s in map(chr, range(0x300, 0x2000)) if unicodedata.category(s)[0] == "M")
    return re.compile(rf"[^\W_](?:[^\W_]|[{marks}])*(?:\+\+|#(?!\w))?")


def _stemmer(code: str) -> Callable[[str], str]:
    from Stemmer import Stemmer

    try:
        return Stemmer(code).stemWord
    except KeyError:  # Snowball has none for this language.
        return str


def _hash(word: str) -> int:
    return murmurhash3_32(word.encode(errors="replace"), positive=True) % N_TERMS


def _words_of_version_1(texts: list[str]) -> list[list[str]]:
    import bm25s
    from Stemmer import Stemmer

    return bm25s.tokenize(
        texts, token_pattern=_WORD_OF_VERSION_1, stopwords="en", stemmer=Stemmer("english"),
        return_ids=False, show_progress=False,
    )  # fmt: skip
