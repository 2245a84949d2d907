"""Texts as vectors of length 1."""

import os
from collections.abc import Iterator
from dataclasses import field
from hashlib import sha256
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from nearwise.fitting.run import atomic_fit
from nearwise.learners.base import Learner
from nearwise.notices import warn
from nearwise.registry import estimator
from nearwise.runtime.devices import find_device
from nearwise.runtime.memory import require_memory
from nearwise.tasks.pretrained import cache
from nearwise.tasks.text import ngrams, pretrained
from nearwise.tasks.text.inputs import as_texts
from nearwise.validation.parameters import COUNT, Rule

_USUAL_WIDTH = 384
_BATCH = 128  # texts, after which the cache is written
_RECIPE = 1  # Part of each cache key. Raise it when an entry's meaning changes.
_STRING = Rule(lambda v: isinstance(v, str | None), "a string or None")


@estimator
class TextEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    """Turn texts into float32 vectors of length 1, whose dot product says how alike they are.

    Without a `model`, it needs no download: it weighs words and character n-grams by tf-idf, and
    reduces them to their main directions and a hash of the rest. With one, it runs that
    sentence-transformers model, which needs the extra ``text``, and keeps the vectors on disk.

    Texts are a list, an array or a series of strings, or a data frame, whose text columns are
    joined. An empty text gives a row of zeros, with a warning.

    Parameters
    ----------
    model : str or path, optional
        A name on the Hugging Face hub, or a folder. Code that comes with a model is never run.
    n_components : int, optional
        The columns of the n-gram vectors, by default 384. A model has a width of its own.
    revision : str, optional
        A branch, tag or commit of the model on the hub. By default, the latest.
    query_prompt, document_prompt : str, optional
        What the model reads before each text, in place of its own prompts.
    cache_dir : path or False, optional
        Where a model's vectors are kept. By default, ``~/.cache/nearwise/text``.
    device : optional
        The PyTorch device of the model, such as "cuda". By default, the CPU.

    Attributes
    ----------
    revision_ : str or None
        The hash of the model's commit, or of its folder's files. A saved encoder uses no other.

    Examples
    --------
    >>> documents = ["Reset your password", "Track a parcel", "Close your account"]
    >>> encoder = TextEncoder().fit(documents)
    >>> scores = encoder.transform_queries(["forgot my pasword"]) @ encoder.transform(documents).T
    >>> documents[scores.argmax()]
    'Reset your password'
    """

    _needs_y: ClassVar = False
    _own_rules: ClassVar = {
        "model": Rule(
            lambda v: isinstance(v, str | os.PathLike | None) and v != "",
            "the name or the folder of a sentence-transformers model, or None",
        ),
        "n_components": Rule(
            lambda v: COUNT.allows(v) and v >= 2, "a whole number of at least 2"
        ).or_(None),
        "cache_dir": cache.FOLDER_RULE,
        **dict.fromkeys(["revision", "query_prompt", "document_prompt"], _STRING),
    }

    model: str | os.PathLike[str] | None = field(default=None, kw_only=False)
    n_components: int | None = None
    revision: str | None = None
    query_prompt: str | None = None
    document_prompt: str | None = None
    cache_dir: str | os.PathLike[str] | Literal[False] | None = None
    device: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the n-grams' weights from the texts `X`, or fetch the model and embed nothing."""
        with atomic_fit(self):
            texts = _checked(X)
            self.ngrams_: dict[str, Any] | None = None
            self.revision_: str | None = None
            if self.model is not None:
                if self.n_components is not None:
                    raise ValueError(
                        "n_components is for n-grams, and a model has a width of its own. Leave "
                        "it out, and shorten the vectors afterwards, as with PCA."
                    )
                self.revision_ = pretrained.HUB.find_revision(os.fspath(self.model), self.revision)
            elif self.revision or self.query_prompt or self.document_prompt:
                raise ValueError("A revision or a prompt needs a model. Name one, or leave it out.")
            elif not any(texts):
                raise ValueError(f"All {len(texts)} texts are empty, so there is nothing to learn.")
            else:
                different = list(dict.fromkeys(filter(None, texts)))
                self.ngrams_ = ngrams.fit(different, self.n_components or _USUAL_WIDTH)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the vectors of the texts `X`, taken as documents."""
        return self.transform_documents(X)

    def transform_documents(self, X: Any) -> np.ndarray:
        """Return the vectors of texts that are searched."""
        return self._embed(X, are_queries=False)

    def transform_queries(self, X: Any) -> np.ndarray:
        """Return the vectors of texts to search with."""
        return self._embed(X, are_queries=True)

    def _embed(self, X: Any, *, are_queries: bool) -> np.ndarray:
        check_is_fitted(self)
        texts, noun = _checked(X), "queries" if are_queries else "texts"
        places = {text: place for place, text in enumerate(dict.fromkeys(filter(None, texts)))}
        rows = np.array([places.get(text, -1) for text in texts])
        if len(empty := np.flatnonzero(rows < 0)):
            warn(
                f"{len(empty):,} of {len(texts):,} {noun} are empty, first in row {empty[0]} "
                "(counting from 0). Their vectors are all zeros."
            )
        if not places:
            return np.zeros((len(texts), self._n_features_out), np.float32)
        vectors, cuts = self._vectors(list(places), are_queries)
        if len(cut := np.flatnonzero((rows >= 0) & (cuts[rows] > 0))):
            warn(
                f"{len(cut):,} of {len(texts):,} {noun} are longer than the {cuts.max()} tokens "
                f"that {self.model} reads, first in row {cut[0]} (counting from 0). Only their "
                "beginnings count. Split them into passages, or use a model that reads more."
            )
        vectors = vectors if len(places) == len(texts) else vectors[rows]
        vectors[empty] = 0
        return vectors

    def _vectors(self, texts: list[str], are_queries: bool) -> tuple[np.ndarray, np.ndarray]:
        """Also the count of tokens at which each text was cut, or 0."""
        from nearwise.fitting.display import count_display

        n, vectors, cuts = len(texts), np.empty((0, 0), np.float32), np.zeros(len(texts), int)
        blocks = self._by_ngrams(texts) if self.ngrams_ else self._by_model(texts, are_queries)
        with count_display("Embedding texts", n) as advance:
            for rows, block, cut in blocks:
                if not len(vectors):
                    require_memory(4 * n * block.shape[1], f"{n:,} vectors", "Embed them in parts.")
                    vectors = np.empty((n, block.shape[1]), np.float32)
                vectors[rows], cuts[rows] = block, cut
                advance(len(rows))
        return vectors, cuts

    def _by_ngrams(self, texts: list[str]) -> Iterator[tuple[Any, np.ndarray, Any]]:
        assert self.ngrams_ is not None
        end = 0
        for block in ngrams.embed(texts, self.ngrams_):
            yield np.arange(end, end := end + len(block)), block, 0

    def _by_model(
        self, texts: list[str], are_queries: bool
    ) -> Iterator[tuple[Any, np.ndarray, Any]]:
        # The revision fixes the model's own prompts, so a key needs no loaded model.
        given = self.query_prompt if are_queries else self.document_prompt
        name = os.fspath(self.model or "")
        recipe = repr((_RECIPE, name, self.revision_, are_queries, given)).encode()
        keys = [sha256(recipe + text.encode()).digest() for text in texts]
        path, lacking = cache.path_for(self.cache_dir, "text", str(self.revision_)), []
        for span in gen_batches(len(texts), 64 * _BATCH):
            found, rows = cache.read(path, keys[span]), range(span.start, span.stop)
            lacking += [row for row in rows if keys[row] not in found]
            if known := [row for row in rows if keys[row] in found]:
                entries = np.array([np.frombuffer(found[keys[row]], "<f4") for row in known])
                yield known, entries[:, :-1], entries[:, -1]
        lacking.sort(key=lambda row: -len(texts[row]))  # Texts of like length need less padding.
        for start in range(0, len(lacking), _BATCH):
            batch = lacking[start : start + _BATCH]
            network, prompt = self._sentence_transformer(), self._prompts()[not are_queries]
            some = [texts[row] for row in batch]
            vectors = pretrained.embed(network, some, prompt, are_queries=are_queries)
            cuts = pretrained.cut_lengths(network, some, prompt)
            entries = np.column_stack([vectors, cuts]).astype("<f4")
            cache.write(path, {keys[r]: e.tobytes() for r, e in zip(batch, entries, strict=True)})
            yield batch, vectors, cuts

    def _sentence_transformer(self) -> Any:
        """The loaded model. Other encoders share it, so copy it before changing it."""
        check_is_fitted(self)
        if self.model is None or self.revision_ is None:
            raise ValueError("This TextEncoder was fitted on n-grams, and has no pretrained model.")
        device = "cpu" if self.device is None else str(find_device(self.device))
        return pretrained.load(os.fspath(self.model), self.revision_, device)

    def _prompts(self) -> tuple[str, str]:
        """For queries and for documents, with "" for none."""
        if self.model is None:
            return "", ""
        own = pretrained.own_prompts(os.fspath(self.model), self._sentence_transformer())
        return (
            own[0] if self.query_prompt is None else self.query_prompt,
            own[1] if self.document_prompt is None else self.document_prompt,
        )

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self)
        return self._vectors(["a"], are_queries=False)[0].shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        return tags


def _checked(X: Any) -> list[str]:
    if (texts := as_texts(X)) is None:
        raise ValueError(
            "TextEncoder takes a list, array or series of strings, or a data frame with a column "
            f"of them, and this {type(X).__name__} is none of those or holds no string."
        )
    # A lone surrogate, which a bad decoding leaves behind, can be neither hashed nor tokenised.
    whole = (text if text.isascii() else text.encode(errors="replace").decode() for text in texts)
    return [text.replace("\0", " ").strip() for text in whole]
