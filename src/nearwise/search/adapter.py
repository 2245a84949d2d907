"""The estimator that adapts embeddings to judged queries."""

from dataclasses import field
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nearwise.auto.budget import Budget
from nearwise.auto.folds import read_row_info
from nearwise.engine.blocks.runners import is_lazy
from nearwise.fitting.run import atomic_fit
from nearwise.learners.base import Learner, paired_similarities, pairwise_similarities
from nearwise.notices import warn
from nearwise.registry import estimator
from nearwise.runtime.memory import require_memory, require_within
from nearwise.runtime.workers import thread_limit
from nearwise.search import vectors
from nearwise.search.maps import Maps
from nearwise.search.problem import DEPTH, Problem, Texts, own_documents, without
from nearwise.search.selection import Choice, Selection
from nearwise.supervision.base import Supervision
from nearwise.supervision.links import Links, ndcg
from nearwise.tasks.index import Index
from nearwise.tasks.text.encoder import TextEncoder
from nearwise.tasks.text.inputs import as_texts
from nearwise.validation.parameters import SWITCH, Rule, count_components
from nearwise.validation.rows import random_stream

_MOST_COLUMNS = 4096
_OTHER_MODEL = "They seem to come from another model. Embed all queries and documents with one."


@estimator
class SearchAdapter(Learner):
    """Learn from judged queries to rank documents better than the cosine of their embeddings does.

    It races plain cosine, a linear map of the queries and, for text, a blend with BM25. The winner
    is judged on a quarter of the queries that the race never saw, and is then fitted on all.
    A map minimises, over each query q, its relevant documents d and its negatives n::

        sum(-share(q, d) * log(e(q, d) / (e(q, d) + sum(e(q, n))))) + penalty * |change|^2 / 2

    where ``e = exp(cosine / 0.05)``, and a query's documents share its weight by their grades.
    It stops after a few steps. On a large collection, a fit costs two or three exact searches
    of the queries. `Index` searches with the result.

    Parameters
    ----------
    encoder : TextEncoder or the name of a model, optional
        For text. By default, word and character n-grams. If it is given with vectors, they are
        taken to come from it, and later queries may be text.
    reindex : bool
        Also race a map of both sides with small moves of the judged documents. This gains more,
        but an existing index of the documents must be built again.
    new_documents : bool
        Decide the race on queries whose documents no training query had, for a collection that
        keeps changing.
    n_components : int, optional
        Shorten the vectors. This maps the documents too.
    time_budget : float, optional
        Seconds for the fit, apart from embedding texts and one search of the collection.
    random_state, n_jobs, verbose
        The same for all learners.

    Attributes
    ----------
    verdict_ : Verdict
        nDCG@10 against plain cosine, on all held-out queries.
    unseen_verdict_ : Verdict
        The same, on held-out queries whose documents no training query had.
    method_, race_, skipped_
        As for `AutoMetric`.
    held_out_ : dict of arrays
        The row of each held-out `query`, and its `baseline` and `score`.
    query_map_, document_map_ : array of shape (n_components, n_features), or None for no change
    moves_ : array or None
        What is added to each judged document, which is recognised by its vector.
    blend_ : float
        The weight of BM25, scaled to 1 for each query's best document, beside the dense score.
    encoder_ : TextEncoder or None

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> documents, answers = rng.normal(size=(100, 16)), rng.integers(100, size=400)
    >>> queries = documents[answers] + rng.normal(size=(400, 16)) * np.repeat([0.3, 3], 8)
    >>> links = Links(np.column_stack([range(400), answers]), documents, n_rows=400)
    >>> adapter = SearchAdapter().fit(queries, links)
    >>> adapter.verdict_.outcome
    'helped'
    >>> scores, rows = Index(adapter).add(documents).search(queries, k=10)
    """

    _own_rules: ClassVar = {
        "encoder": Rule(
            lambda v: isinstance(v, TextEncoder | str | None), "a TextEncoder or a model's name"
        ),
        "reindex": SWITCH,
        "new_documents": SWITCH,
    }

    encoder: Any = field(default=None, kw_only=False)
    reindex: bool = False
    new_documents: bool = False
    n_components: int | None = None
    time_budget: float | None = None
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False
    source_: dict[str, Any] = field(init=False)

    def fit(
        self,
        X: Any,
        y: Links | None = None,
        *,
        groups: ArrayLike | None = None,
        order: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from the queries `X` and their links to the documents.

        Parameters
        ----------
        X : vectors or texts
        y : Links
            Its `to` holds the documents, as vectors, a Dask array or texts.
        groups, order, sample_weight : a value for each query, optional
            As for `AutoMetric.fit`. Give questions that were written from one passage one group.
        """
        with atomic_fit(self), thread_limit(self.n_jobs):
            queries, documents, texts = self._read(X, links := _links_of(y))
            links, d = cast(Links, Supervision.of(links, len(queries), self)), queries.shape[1]
            count = count_components(self.n_components, d, f"the vectors have {d} columns", d)
            budget, rng = Budget(self.time_budget, self.verbose), random_stream(self.random_state)
            info = read_row_info(len(queries), groups, order, sample_weight)
            problem = Problem(queries, documents, links, texts, info, rng)
            sample = problem.pool[:: 1 + len(problem.pool) // (8 * d)]
            if vectors.seem_foreign(queries, vectors.quiet_directions(sample)):
                warn(f"The queries take directions that no document does. {_OTHER_MODEL}")
            choice = Selection(
                problem, self.reindex, self.new_documents, count if count < d else None,
                budget, rng,
            ).run()  # fmt: skip
            self._keep(choice)
            both = np.vstack([sample, queries[:: 1 + len(queries) // (8 * d)]])
            self.quiet_directions_, self.n_features_in_ = vectors.quiet_directions(both), d
        return self

    def _keep(self, choice: Choice) -> None:
        self.query_map_, self.document_map_ = choice.maps.queries, choice.maps.documents
        self.moves_, self.move_keys_ = choice.maps.moves, choice.maps.keys
        self.method_, self.blend_ = choice.method.name, choice.method.blend
        self.verdict_, self.unseen_verdict_ = choice.verdict, choice.unseen_verdict
        self.race_, self.skipped_, self.held_out_ = choice.race, choice.skipped, choice.held_out

    def _read(self, X: Any, links: Links) -> tuple[np.ndarray, Any, Texts | None]:
        asked, written = as_texts(X), as_texts(links.to)
        self.encoder_ = None
        if (asked is None) != (written is None) and self.encoder is None:
            raise ValueError(
                "One side is text and the other is vectors. Give both in one form, or name the "
                "vectors' model with encoder=."
            )
        if written is not None or self.encoder is not None:
            self.encoder_ = self._fitted_encoder(written)
        Q = self._vectors(X, "queries")
        D = self._vectors(links.to, "documents")
        if Q.shape[1] != D.shape[1]:
            raise ValueError(
                f"The queries have {Q.shape[1]} columns, and the documents {D.shape[1]}. "
                + _OTHER_MODEL
            )
        require_within(
            Q.shape[1], _MOST_COLUMNS, "columns", 0, "Each vector", "Shorten them first."
        )
        return vectors.whole(Q, "queries"), D, Texts.of(asked, written)

    def _fitted_encoder(self, documents: list[str] | None) -> TextEncoder:
        if hasattr(self.encoder, "ngrams_"):
            return self.encoder
        is_name = not isinstance(self.encoder, TextEncoder)
        encoder = TextEncoder(self.encoder) if is_name else clone(self.encoder)
        if documents is None and encoder.model is None:
            raise ValueError(
                "The documents are vectors, so encoder must be fitted, or name a model."
            )
        return encoder.fit(documents or ["a text"])

    def _vectors(self, X: Any, side: str) -> Any:
        if (texts := as_texts(X)) is None:
            return vectors.as_matrix(X, side)
        if self.encoder_ is None:
            raise ValueError(
                f"The {side} are text, but the adapter was fitted on vectors. Embed them with the "
                "same model, or name that model with encoder= or --encoder in the fit."
            )
        return getattr(self.encoder_, f"transform_{side}")(texts)

    @property
    def _maps(self) -> Maps:
        return Maps(self.query_map_, self.document_map_, self.moves_, self.move_keys_)

    def transform_queries(self, X: Any) -> np.ndarray:
        """Return float32 rows of length 1, for queries that are vectors or texts."""
        return self._transformed(X, "queries")

    def transform_documents(self, X: Any) -> np.ndarray:
        """The same for documents. A query's dot product with one is their dense score.

        A Dask array gives a Dask array. Unless `reindex` or `n_components` is set, the documents
        are only scaled to length 1.
        """
        return self._transformed(X, "documents")

    def _transformed(self, X: Any, side: str) -> np.ndarray:
        check_is_fitted(self)
        X, apply = self._vectors(X, side), getattr(self._maps, f"of_{side}")
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"These {side} have {X.shape[1]} columns, but the adapter was fitted on "
                f"{self.n_features_in_}. {_OTHER_MODEL}"
            )
        shape = X.shape[0], X.shape[1] if self.query_map_ is None else len(self.query_map_)
        if is_lazy(X):
            return X.rechunk({1: -1}).map_blocks(
                lambda block: apply(vectors.unit_block(block, side)),
                chunks=(X.chunks[0], shape[1]),
                meta=np.empty((0, 0), np.float32),
            )
        require_memory(4 * shape[0] * shape[1], f"{shape[0]} vectors", "Take a part at a time.")
        E = np.empty(shape, np.float32)
        for start, block in vectors.blocks(X, side):
            if not start and vectors.seem_foreign(block, self.quiet_directions_):
                warn(f"These {side} take directions that the fit never met. {_OTHER_MODEL}")
            E[start : start + len(block)] = apply(block)
        return E

    def _as_queries(self, X: Any) -> np.ndarray:
        return np.asarray(self.transform_queries(X))

    def _as_rows(self, X: Any) -> np.ndarray:
        return np.asarray(self.transform_documents(X))

    paired_similarities, pairwise_similarities = paired_similarities, pairwise_similarities

    def score(self, X: Any, y: Links) -> float:
        """Return the mean nDCG@10 of the judged queries in `X`, among all the documents of `y`.

        It is trec_eval's measure, with the earlier document first in a tie.
        """
        check_is_fitted(self)
        links, Q = _links_of(y), self._vectors(X, "queries")
        Supervision.of(links, Q.shape[0], self)
        if not len(links.index):
            raise ValueError("No query has a judgement, so there is nothing to score.")
        k, D = min(DEPTH + 1, links._n_to), np.empty((0, 1))
        if self.blend_:
            found = Index(self, n_jobs=self.n_jobs).add(links.to).search(X, k)[1]
        else:
            D = self._vectors(links.to, "documents")
            found = vectors.best_rows(self._as_queries(Q), D, k, self._as_rows)
        texts, rows = Texts.of(X, links.to), np.unique(found)
        near = () if texts else zip(rows, vectors.gathered(D, rows), strict=True)
        itself = own_documents(links, texts, vectors.whole(Q, "queries"), near)
        values = ndcg(without(found, itself), links._relevance(), DEPTH)
        return float(values[np.unique(links.index[:, 0])].mean())


def _links_of(y: Any) -> Links:
    if not isinstance(y, Links):
        raise ValueError(
            "SearchAdapter learns from Links, which name each query's documents. For class labels "
            "or pairs within one collection, use AutoMetric."
        )
    return y
