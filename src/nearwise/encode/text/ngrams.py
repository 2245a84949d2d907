"""Texts as vectors without a pretrained model: latent semantic analysis, and a hash of the rest.

The main directions of the tf-idf rows join words that occur together, but lose rare words, which
often decide a search. So what they leave over is hashed into the other columns.
Saved encoders depend on these tokens, hashes and weights, so they never change.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import murmurhash3_32
from sklearn.utils.extmath import randomized_svd

from nearwise.core.workers import Workers

UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
"""A letter of the scripts that put no spaces between words, such as Chinese and Thai."""
_ACCENTS = re.compile("[\u0300-\u036f]")
# The squares of the first two add up to 1. The hashed rest has collisions, so it counts for less.
_WORD_WEIGHT, _NGRAM_WEIGHT, _REST_WEIGHT = 0.6, 0.8, 0.3
USUAL_WIDTH = 384  # as that of small pretrained models, such as MiniLM
# The axes of few texts hold just those texts, and a later one lies nearly all in the hashed rest.
# To be found as well as they are, it needs many columns there, which count nearly in full.
_FEW_TEXTS, _WIDTH_FOR_FEW, _REST_WEIGHT_FOR_FEW = 1000, 1536, 0.9
_MOST_WEIGHED, _MOST_PROJECTED = 1 << 16, 1 << 14  # terms
_FIT_TEXTS, _FIT_CHARACTERS, _BLOCK_CHARACTERS = 10_000, 5_000_000, 2_000_000


def fit(texts: list[str], n_components: int | None) -> dict[str, Any]:
    """The commonest `terms` with their `idf`, and the `axes` for those that are `projected`."""
    is_wide = n_components is None and len(texts) < _FEW_TEXTS
    n_components = n_components or USUAL_WIDTH
    step = 1 + max((len(texts) - 1) // _FIT_TEXTS, sum(map(len, texts)) // _FIT_CHARACTERS)
    # Shuffled, since a stride through rows that alternate would miss whole topics.
    texts = [texts[row] for row in np.random.RandomState(0).permutation(len(texts))[::step]]
    counts, terms = _counts(texts)
    frequency = np.bincount(counts.indices, minlength=len(terms))
    idf = np.log((len(texts) + 1) / (frequency + 0.5))
    commonest = np.argsort(-frequency, kind="stable")
    weighed, projected = np.sort(commonest[:_MOST_WEIGHED]), np.sort(commonest[:_MOST_PROJECTED])
    rows = _weighted(counts, terms, idf)[:, projected].astype(np.float32)
    count = min(n_components // 2, *rows.shape)
    with Workers(1):  # Threads gain little on matrices so thin, and lose much on a busy machine.
        _, strengths, axes = randomized_svd(rows, count, n_iter=1, random_state=0)
    axes = axes[strengths > 1e-3 * strengths[0]].T.astype(np.float16, order="C")
    hashes = _hashes(
        terms[projected], (_WIDTH_FOR_FEW if is_wide else n_components) - axes.shape[1]
    )
    return {
        "terms": terms[weighed],
        "idf": idf[weighed].astype(np.float32),
        "rare_idf": float(np.log((len(texts) + 1) / 1.5)),
        "projected": terms[projected],
        "axes": axes,
        "rest_weight": _REST_WEIGHT_FOR_FEW if is_wide else _REST_WEIGHT,
        "hashed_axes": (hashes.T @ axes.astype(float)).T.astype(np.float32),
    }


def embed(texts: list[str], fitted: dict[str, Any]) -> Iterator[tuple[Any, np.ndarray]]:
    """The rows of some texts at a time, and their vectors."""
    costs = np.cumsum([len(text) + 100 for text in texts]) // _BLOCK_CHARACTERS
    for rows in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(costs)) + 1):
        counts, terms = _counts([texts[row] for row in rows])
        idf = np.full(len(terms), fitted["rare_idf"])
        columns, known = _shared(terms, fitted["terms"])
        idf[columns] = fitted["idf"][known]
        weights = _weighted(counts, terms, idf)
        columns, known = _shared(terms, fitted["projected"])
        main = weights[:, columns].astype(np.float32) @ fitted["axes"][known].astype(np.float32)
        hashed_axes = fitted["hashed_axes"].astype(float)
        rest = (weights @ _hashes(terms, hashed_axes.shape[1])).toarray() - main @ hashed_axes
        vectors = np.hstack([main, fitted["rest_weight"] * rest])
        vectors[~vectors.any(axis=1), -1] = 1  # Among very few columns, hashes can cancel.
        yield rows, normalize(vectors)


def positions(terms: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each term stands `among` sorted ones, or -1."""
    if not len(among):
        return np.full(len(terms), -1)
    found = among.searchsorted(terms).clip(max=len(among) - 1)
    return np.where(among[found] == terms, found, -1)


def _shared(terms: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices, in each of two sorted arrays, of the terms that both have."""
    found = positions(terms, known)
    shared = np.flatnonzero(found >= 0)
    return shared, found[shared]


def _counts(texts: list[str]) -> tuple[sparse.csr_array, np.ndarray]:
    """How often each text has each term, and the terms' hashes: odd for words, even for n-grams."""
    # Each different token is cut up only once, which is most of the speed.
    tokens, different = _tally([text.split() for text in texts])
    words, different = _tally([_words(token) for token in different])
    parts, terms = _tally([_terms(word) for word in different])
    return (tokens @ words @ parts).sorted_indices(), terms.astype(np.uint32)


def _tally(lists: list[list[Any]]) -> tuple[sparse.csr_array, np.ndarray]:
    items = np.array([item for inner in lists for item in inner], dtype=object)
    codes, different = pd.factorize(items, sort=True)
    starts = np.cumsum([0, *map(len, lists)])
    return sparse.csr_array((np.ones(len(codes)), codes, starts)), different


def folded(text: str) -> str:
    """Without case and accents."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain)


def _words(token: str) -> list[str]:
    """Without case, accents and punctuation, unless there is nothing else."""
    if (plain := folded(token)).isalnum():
        return [plain]
    # The \w of a regular expression would break Indic words at their vowel signs.
    runs = groupby(plain, lambda sign: unicodedata.category(sign)[0] in "LMN")
    return ["".join(run) for is_word, run in runs if is_word] or [token]


def _terms(word: str) -> list[int]:
    padded, sizes = (word, (1, 2)) if UNSPACED.search(word) else (f" {word} ", (3, 4))
    ngrams = (padded[i : i + size] for size in sizes for i in range(len(padded) - size + 1))
    whole = murmurhash3_32(word, positive=True) | 1
    return [whole, *(murmurhash3_32(ngram, positive=True) & ~1 for ngram in ngrams)]


def _weighted(counts: sparse.csr_array, terms: np.ndarray, idf: np.ndarray) -> sparse.csr_array:
    """Tf-idf rows of length 1, in which words and n-grams have fixed shares."""
    values = (1 + np.log(counts.data)) * idf[counts.indices]
    is_word = (terms & 1).astype(np.intp)[counts.indices]
    halves = 2 * np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr)) + is_word
    lengths = np.sqrt(np.bincount(halves, values**2))
    values *= np.array([_NGRAM_WEIGHT, _WORD_WEIGHT])[is_word] / lengths[halves]
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)


def _hashes(terms: np.ndarray, width: int) -> sparse.csr_array:
    """Sends each term to one of `width` columns, with a sign."""
    signs, columns = (terms & 2) - 1.0, (terms >> 2) % width
    return sparse.csr_array((signs, columns, np.arange(len(terms) + 1)), (len(terms), width))
