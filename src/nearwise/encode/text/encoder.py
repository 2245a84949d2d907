"""Texts as vectors."""

import os
from collections.abc import Iterator
from dataclasses import field
from hashlib import sha256
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags, gen_batches
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import Device, FilePath, SupervisionLike, TableLike
from nearwise.core.notices import warn
from nearwise.core.parameters import COUNT, Rule
from nearwise.core.registry import estimator
from nearwise.encode.pretrained import cache, hub
from nearwise.encode.text import ngrams, pretrained
from nearwise.encode.text.inputs import encodable, texts_of
from nearwise.learn.base import Learner, paired_similarities, pairwise_similarities
from nearwise.learn.fitting.run import atomic_fit

_BATCH = 128  # texts, after which the cache is written
_RECIPE = 2  # Part of each cache key. Raise it when an entry's meaning changes.
_STRING = Rule(lambda v: isinstance(v, str | None), "a string or None")
_documented = documented_with("""
X : list, array, series or dict of str, or data frame, or list or dict of records
    The texts. The text columns of a data frame or a record, such as a title and a body, are joined.
vectors : ndarray of float32 of shape (n_texts, n_dimensions)
    A vector for each text, of length 1 if `similarity_` is "cosine". An empty text gives zeros,
    with a warning.
""")
_Role = Literal["queries", "documents", "features"]


def _uses_dot_product(encoder: Any) -> bool:
    return getattr(encoder, "similarity_", None) == "dot"


@estimator
@_documented
class TextEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    """Turn texts into vectors, which are close together for texts that are alike.

    Without a `model`, it needs no download, and compares texts by their words and spellings. With
    one, it runs that pretrained model, which also knows words of similar meaning. That needs
    ``nearwise[text]``, and the vectors are cached on disk so that no text is embedded twice.

    Parameters
    ----------
    model : str, path or None
        A sentence-transformers model, as its name on the Hugging Face hub or its folder. Code
        that comes with a model is never run. None uses word and character n-grams.
    n_components : int or None
        The length of the n-gram vectors. It cannot be set with a `model`. None gives 384, or 1,536
        for a fit on under 1,000 texts, so that texts which are added later are found as well.
    revision : str or None
        A branch, tag or commit of the model on the hub. None takes the latest.
    query_prompt, document_prompt : str or None
        The text that is put before each query, or each document. None uses the model's own.
        A `document_prompt` is also put before the texts of a table.
    cache_dir : path, False or None
        The folder in which a model's vectors are cached. None means ``~/.cache/nearwise/text``,
        and False turns the cache off.
    device : str, torch.device or None
        The PyTorch device that runs the model, such as "cuda". None means the CPU.

    Attributes
    ----------
    revision_ : str or None
        The hash of the model's commit, or of the files in its folder. A saved encoder refuses any
        other version of the model. It is None for n-grams.
    ngrams_ : dict or None
        The weights and directions that were learned for the n-grams. It is None with a model.
    similarity_ : {"cosine", "dot", "euclidean", "manhattan"}
        How the vectors are meant to be compared. For "cosine" they have length 1. For the others,
        which a model may declare, they keep the lengths that the model gives them.
    feature_prompt_ : str or None
        The model's own prompt for the texts of a table. None means that of the documents.
    pins_template_ : bool
        Whether `revision_` covers the file of the model's chat template. It is False only for an
        encoder that was saved in version 1 of the file format.

    See Also
    --------
    SearchAdapter : Learn to rank documents better than these vectors alone do.

    Notes
    -----
    Without a model, words and their character n-grams are weighted by tf-idf. Up to half of the
    dimensions hold the main directions of those weights, as in latent semantic analysis. The
    rest hold a hash of what those directions leave out, so that rare words still count.

    **Cost.** The n-gram weights are learned from at most 10,000 of the texts. Embedding takes
    time in proportion to the total length of the texts.

    References
    ----------
    Deerwester, Dumais, Furnas, Landauer and Harshman (1990). Indexing by latent semantic
    analysis. Journal of the American Society for Information Science 41.

    Examples
    --------
    >>> from nearwise import TextEncoder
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

    model: FilePath | None = field(default=None, kw_only=False)
    n_components: int | None = None
    revision: str | None = None
    query_prompt: str | None = None
    document_prompt: str | None = None
    cache_dir: FilePath | Literal[False] | None = None
    device: Device = None

    def fit(self, X: TableLike, y: SupervisionLike | None = None) -> Self:
        """Learn the weights of the n-grams or, with a model, download it and fix its revision.

        Parameters
        ----------
        {X}
        y : None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        self
            The fitted encoder.
        """
        with atomic_fit(self):
            texts = _checked(X)
            self.ngrams_: dict[str, Any] | None = None
            self.revision_: str | None = None
            self.feature_prompt_: str | None = None
            self.similarity_, self.pins_template_ = "cosine", True
            if self.model is not None:
                if self.n_components is not None:
                    raise ValueError(
                        "n_components applies only to n-grams, since a pretrained model fixes the "
                        "length of its vectors. Leave it out, and shorten them afterwards with PCA."
                    )
                found = pretrained.find(os.fspath(self.model), self.revision)
                self.revision_, self.similarity_, self.feature_prompt_ = found
            elif self.revision or self.query_prompt or self.document_prompt:
                raise ValueError("A revision or a prompt needs a model. Name one, or leave it out.")
            elif not any(texts):
                raise ValueError(f"All {len(texts)} texts are empty, so there is nothing to learn.")
            else:
                different = list(dict.fromkeys(filter(None, texts)))
                self.ngrams_ = ngrams.fit(different, self.n_components)
        return self

    def transform(self, X: TableLike) -> np.ndarray:
        """Embed texts. This is the same as `transform_documents`.

        Parameters
        ----------
        {X}

        Returns
        -------
        {vectors}
        """
        return self.transform_documents(X)

    def transform_documents(self, X: TableLike) -> np.ndarray:
        """Embed the texts that will be searched, after any prompt for documents.

        Parameters
        ----------
        {X}

        Returns
        -------
        {vectors}
        """
        return self._embed(X, "documents")

    def transform_queries(self, X: TableLike) -> np.ndarray:
        """Embed the texts to search with, after any prompt for queries.

        Parameters
        ----------
        {X}

        Returns
        -------
        {vectors}
        """
        return self._embed(X, "queries")

    def _as_features(self, X: Any) -> np.ndarray:
        """Embed texts that are learned from and compared with each other, and not searched."""
        return self._embed(X, "features")

    # With these, an index ranks by the dot product.
    paired_similarities = available_if(_uses_dot_product)(paired_similarities)
    pairwise_similarities = available_if(_uses_dot_product)(pairwise_similarities)

    def _embed(self, X: Any, role: _Role) -> np.ndarray:
        check_is_fitted(self)
        texts, noun = _checked(X), "queries" if role == "queries" else "texts"
        distinct = {text: row for row, text in enumerate(dict.fromkeys(filter(None, texts)))}
        rows = np.array([distinct.get(text, -1) for text in texts])
        if len(empty := np.flatnonzero(rows < 0)):
            warn(
                f"{len(empty):,} of {len(texts):,} {noun} are empty, so their vectors are all "
                f"zeros. The first is in row {empty[0]} (counting from 0)."
            )
        if not distinct:
            return np.zeros((len(texts), self._n_features_out), np.float32)
        vectors, cuts = self._vectors(list(distinct), role)
        if len(cut := np.flatnonzero((rows >= 0) & (cuts[rows] > 0))):
            warn(
                f"{len(cut):,} of {len(texts):,} {noun} are longer than the {cuts.max()} tokens "
                f"that {self.model} reads, so only their beginnings count. The first is in row "
                f"{cut[0]} (counting from 0). Split them into passages, or use a model that reads "
                "more."
            )
        vectors = vectors if len(distinct) == len(texts) else vectors[rows]
        vectors[empty] = 0
        return vectors

    def _vectors(self, texts: list[str], role: _Role) -> tuple[np.ndarray, np.ndarray]:
        """Also the count of tokens at which each text was cut, or 0."""
        cuts = np.zeros(len(texts), int)
        if self.ngrams_:
            blocks = ngrams.embed(texts, self.ngrams_)
        else:
            blocks = self._by_model(texts, role, cuts)
        return cache.gathered("texts", len(texts), blocks), cuts

    def _by_model(self, texts: list[str], role: _Role, cuts: np.ndarray) -> Iterator[Any]:
        """Rows and their vectors, first those that are cached. It also fills in the `cuts`."""
        # The revision fixes the model's own prompts, so a key needs no loaded model.
        are_queries, given = role == "queries", self._given_prompt(role)
        model = os.fspath(self.model or ""), self.revision_, self.pins_template_
        normalize = self.similarity_ == "cosine"
        recipe = repr((_RECIPE, *model, normalize, are_queries, given)).encode()
        keys = [sha256(recipe + text.encode()).digest() for text in texts]
        path, lacking = cache.path_for(self.cache_dir, "text", str(self.revision_)), []
        for span in gen_batches(len(texts), 64 * _BATCH):
            found, rows = cache.read(path, keys[span]), range(span.start, span.stop)
            lacking += [row for row in rows if keys[row] not in found]
            if known := [row for row in rows if keys[row] in found]:
                entries = np.array([np.frombuffer(found[keys[row]], "<f4") for row in known])
                cuts[known] = entries[:, -1]
                yield known, entries[:, :-1]
        lacking.sort(key=lambda row: -len(texts[row]))  # Texts of like length need less padding.
        for start in range(0, len(lacking), _BATCH):
            batch = lacking[start : start + _BATCH]
            network = network_of(self)
            prompt = prompts_of(self)[0 if are_queries else 1] if given is None else given
            some = [texts[row] for row in batch]
            vectors = pretrained.embed(
                network, some, prompt, are_queries=are_queries, normalize=normalize
            )
            cuts[batch] = pretrained.cut_lengths(network, some, prompt)
            entries = np.column_stack([vectors, cuts[batch]]).astype("<f4")
            cache.write(path, {keys[r]: e.tobytes() for r, e in zip(batch, entries, strict=True)})
            yield batch, vectors

    def _given_prompt(self, role: _Role) -> str | None:
        """None stands for the model's own prompt for queries or for documents."""
        if role == "features" and self.document_prompt is None:
            return self.feature_prompt_
        return self.query_prompt if role == "queries" else self.document_prompt

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self)
        return self._vectors(["a"], "documents")[0].shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        return tags


ENCODER_RULE = Rule(
    lambda v: isinstance(v, str | os.PathLike | TextEncoder | None),
    "the name or the folder of a sentence-transformers model, a TextEncoder, or None",
)


def unfitted(model: FilePath | TextEncoder | None) -> TextEncoder:
    """The encoder that a learner's parameter names. Wide n-grams would cost its fit too much."""
    encoder = clone(model) if isinstance(model, TextEncoder) else TextEncoder(model)
    if encoder.model is None and encoder.n_components is None:
        encoder.n_components = ngrams.USUAL_WIDTH
    return encoder


def network_of(encoder: TextEncoder) -> Any:
    """Its pretrained model, loaded. Other encoders share that, so copy it before changing it."""
    if encoder.model is None or encoder.revision_ is None:
        raise ValueError("This TextEncoder was fitted on n-grams, and has no pretrained model.")
    device = hub.device_name(encoder.device)
    return pretrained.load(
        os.fspath(encoder.model), encoder.revision_, device, encoder.pins_template_
    )


def prompts_of(encoder: TextEncoder) -> tuple[str, str]:
    """What its pretrained model is given before a query and before a document, or ""."""
    name, network = os.fspath(encoder.model or ""), network_of(encoder)
    query, document = pretrained.search_prompts(name, network.prompts, network.default_prompt_name)
    return (
        query if encoder.query_prompt is None else encoder.query_prompt,
        document if encoder.document_prompt is None else encoder.document_prompt,
    )


def _checked(X: Any) -> list[str]:
    if (texts := texts_of(X)) is None:
        raise ValueError(
            "TextEncoder takes a list, array, series or dict of strings, or a table with a column "
            f"of them. This {type(X).__name__} is not one of those, or it holds no strings."
        )
    return [text.replace("\0", " ").strip() for text in encodable(texts)]
