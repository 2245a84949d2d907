"""The estimator that adapts embeddings to judged queries."""

import copy
from dataclasses import field, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nearwise.core.devices import is_lazy
from nearwise.core.docstrings import documented_with
from nearwise.core.hints import ColumnLike, FilePath, Seed, TableLike
from nearwise.core.memory import require_memory, require_within
from nearwise.core.notices import warn
from nearwise.core.parameters import SWITCH, count_components
from nearwise.core.registry import estimator
from nearwise.core.rows import as_texts, random_stream
from nearwise.core.workers import thread_limit
from nearwise.encode.text.encoder import ENCODER_RULE, TextEncoder
from nearwise.jobs.search import vectors
from nearwise.jobs.search.job import SearchJob
from nearwise.jobs.search.maps import Maps
from nearwise.jobs.search.problem import DEPTH, Problem, Texts, own_documents, without
from nearwise.judge.folds import read_row_info
from nearwise.judge.race import Budget
from nearwise.judge.select import Choice, select
from nearwise.learn.base import Learner, paired_similarities, pairwise_similarities
from nearwise.learn.fitting.run import atomic_fit
from nearwise.supervise.base import Supervision
from nearwise.supervise.links import Links
from nearwise.supervise.rankings import ndcg
from nearwise.use.index import Index

_MOST_COLUMNS = 4096  # The widest common embeddings. A fit inverts matrices of this size.
_OTHER_MODEL = "They seem to come from another model. Embed all queries and documents with one."
_documented = documented_with("""
X : array-like of shape (n_queries, n_features) or list of str
    The queries, as embeddings or as texts.
y : Links
    Which documents are relevant to each query. It holds all the documents as its `to`, which may
    be texts, or embeddings in a NumPy, memory-mapped or Dask array.
""")


@estimator
@_documented
class SearchAdapter(Learner):
    """Learn from queries with known answers to rank documents better than the embeddings do.

    It takes texts, or embeddings from any one model, and works best with a few hundred queries or
    more. By default it changes only the queries, so an existing index of the documents stays
    valid. Search with ``Index(adapter)``, or give the vectors of `transform_queries` to a vector
    database. Each fit tests itself on held-out queries, and reports in `verdict_`.

    It starts from the plain similarity, and is tested against it. That is the cosine, unless the
    model of `encoder` declares the dot product or Euclidean distance. A model that declares
    Manhattan distance is refused, since no dot product ranks as that does.

    Parameters
    ----------
    encoder : str, path, TextEncoder or None
        How texts are embedded: the name or folder of a sentence-transformers model, or a
        `TextEncoder`. None uses word and character n-grams, and needs no download. If the fit is
        given embeddings, name the model that made them here, and later queries may be texts.
        Such embeddings must have the lengths that the model gave them.
    reindex : bool
        Whether to also try changing the documents' vectors, by a linear map and by a small offset
        for each document that is relevant to a training query. This usually gains more, but an
        existing index of the documents must then be built again.
    new_documents : bool
        Whether to choose the method by the queries whose documents no training query was linked
        to. Use it for a collection that keeps changing.
    n_components : int or None
        The number of dimensions to shorten the vectors to. This changes the documents' vectors
        too. None keeps all dimensions.
    time_budget : float or None
        The seconds that the fit should take, apart from embedding the texts and one search of
        the collection. None sets no limit.
    {random_state, n_jobs, verbose}

    Attributes
    ----------
    verdict_ : Verdict
        The result of the test on held-out queries; print it to read it. Its `score` is the
        adapter's nDCG@10, which is 1 if the first ten results are the best possible, and its
        `baseline` that of the plain similarity, which `plain_metric` names. `interval` is the 95%
        interval of their difference, and `outcome` is "helped", "harmed" or "no_evidence".
    unseen_verdict_ : Verdict
        The same for the held-out queries whose documents no training query was linked to. It
        shows what to expect for documents that are added later.
    method_ : str
        The name of the method that was chosen.
    race_ : list of dict
        The methods that were compared. Each has its name as "method", its validation "score", the
        95% "interval" of its gain over the baseline, and whether it was "chosen".
    skipped_ : dict of str to str
        For each method that was not tried, the reason.
    held_out_ : dict of arrays
        The positions of the held-out queries as "query", with the nDCG@10 of each under the plain
        similarity as "baseline" and under the adapter as "score".
    query_map_ : ndarray of shape (n_components, n_features) or None
        The linear map of the queries, or None if they are not mapped. For Euclidean distance,
        both maps take one more column; see `transform_documents`.
    document_map_ : ndarray of shape (n_components, n_features) or None
        The linear map of the documents, or None if they are not mapped.
    scale_ : float
        The length of a usual document, by which all vectors are divided. It is 1 for the cosine.
    moves_ : ndarray of shape (n_moved, n_components) or None
        The offsets that `reindex` learned for single documents.
    move_keys_ : ndarray of shape (n_moved, 32) or None
        A short projection of each such document's vector, by which it is recognised again.
    blend_ : float
        The weight of the BM25 keyword score, which is added to the score after being scaled to 1
        for each query's best document. It is 0 for embeddings. Only `Index` and `score` apply it.
    encoder_ : TextEncoder or None
        The fitted encoder of texts.
    quiet_directions_ : ndarray of shape (n_directions, n_features)
        The directions that the fitted vectors hardly use. Later vectors that do use them seem to
        come from another model, and give a warning.
    n_features_in_ : int
        The number of dimensions of the embeddings.

    See Also
    --------
    Links : The judgements that link queries to documents.
    Index : Search with the fitted adapter.
    AutoMetric : Learn a metric from texts or embeddings that have classes.

    Notes
    -----
    The fit sets a quarter of the queries aside. On the others it compares the plain similarity,
    linear maps under several penalties and, for texts, blends of each with BM25. The best is tested
    on the queries that were set aside, and is then fitted on all. If it did harm, the plain
    similarity is kept in its place, unless `n_components` is set.

    **Objective.** Let ``e(q, d) = exp(q . d / 0.05)`` for the transformed vectors. Over each
    query q, its relevant documents d and its other documents n, a map minimises::

        sum_qd -share(q, d) * log(e(q, d) / (e(q, d) + sum_n e(q, n))) + penalty * |change|^2 / 2

    where a query's documents share its weight in proportion to their grades, and the change is
    measured from the starting map. The solver takes at most 30 steps of L-BFGS.

    **Cost.** Above 6,000 documents, n ranges only over documents that are near the queries. On a
    large collection, a fit costs about as much as two or three exact searches of the queries.

    References
    ----------
    Robertson and Zaragoza (2009). The probabilistic relevance framework: BM25 and beyond.
    Foundations and Trends in Information Retrieval.

    Examples
    --------
    Each query here is a noisy copy of its document, and half of its columns are mostly noise.

    >>> import numpy as np
    >>> from nearwise import Index, Links, SearchAdapter
    >>> rng = np.random.default_rng(0)
    >>> documents, answers = rng.normal(size=(100, 16)), rng.integers(100, size=400)
    >>> queries = documents[answers] + rng.normal(size=(400, 16)) * np.repeat([0.3, 3], 8)
    >>> links = Links(np.column_stack([range(400), answers]), documents, n_rows=400)
    >>> adapter = SearchAdapter().fit(queries, links)
    >>> adapter.verdict_.outcome
    'helped'
    >>> scores, rows = Index(adapter).add(documents).search(queries, k=10)
    >>> rows.shape
    (400, 10)
    """

    _own_rules: ClassVar = {
        "encoder": ENCODER_RULE,
        "reindex": SWITCH,
        "new_documents": SWITCH,
    }

    encoder: FilePath | TextEncoder | None = field(default=None, kw_only=False)
    reindex: bool = False
    new_documents: bool = False
    n_components: int | None = None
    time_budget: float | None = None
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(
        self,
        X: TableLike,
        y: Links | None = None,
        *,
        groups: ColumnLike | None = None,
        order: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> Self:
        """Choose a method, test it on held-out queries, and then learn it from all queries.

        Parameters
        ----------
        {X, y}
        groups : array-like of shape (n_queries,) or None
            The group of each query, such as the passage that it was written from. No group is
            divided between the queries that are learned from and those that are held out.
        order : array-like of shape (n_queries,) or None
            The time of each query, as numbers or dates. Every split then learns from earlier
            queries and is tested on later ones.
        sample_weight : array-like of shape (n_queries,) or None
            The weight of each query, in the fit and in every score. A weight of 0 leaves it out.

        Returns
        -------
        self
            The fitted adapter. Print its `verdict_` to see whether it helped.
        """
        with atomic_fit(self), thread_limit(self.n_jobs):
            queries, documents, texts = self._read(X, links := _links_of(y))
            measure = vectors.Measure.of(self._similarity, documents)
            (n, n_features), self.scale_ = queries.shape, measure.scale
            links, d = cast(Links, Supervision.of(links, n, self)), n_features + measure.n_added
            count = count_components(self.n_components, d, f"the vectors have {d} columns", d)
            budget, rng = Budget(self.time_budget, self.verbose), random_stream(self.random_state)
            info = read_row_info(n, groups, order, sample_weight)
            problem = Problem(queries, documents, links, texts, info, rng, measure)
            queries = measure.directions(problem.queries)
            sample = measure.directions(problem.pool[:: 1 + len(problem.pool) // (8 * d)])
            if vectors.seem_foreign(queries, vectors.quiet_directions(sample)):
                warn(f"The query vectors are unlike all the document vectors. {_OTHER_MODEL}")
            shortened = count if count < d else None
            job = SearchJob(problem, self.reindex, self.new_documents, shortened, budget, rng)
            self._keep(select(job, budget))
            both = np.vstack([sample, queries[:: 1 + len(queries) // (8 * d)]])
            self.quiet_directions_, self.n_features_in_ = vectors.quiet_directions(both), n_features
        return self

    def _keep(self, choice: Choice) -> None:
        maps, trial = choice.model, choice.winner_tested.details
        self.query_map_, self.document_map_ = maps.queries, maps.documents
        self.moves_, self.move_keys_ = maps.moves, maps.keys
        self.method_, self.blend_ = choice.plan.name, choice.plan.blend
        self.verdict_, self.unseen_verdict_ = choice.verdict, trial.unseen_verdict
        if self.new_documents:  # The unseen documents decided, but the reason is read here.
            self.verdict_ = replace(trial.verdict, reason=choice.verdict.reason)
        self.race_, self.skipped_, self.held_out_ = choice.race, choice.skipped, trial.held_out

    def _read(self, X: Any, links: Links) -> tuple[Any, Any, Texts | None]:
        asked, written = as_texts(X), as_texts(links.to)
        self.encoder_ = None
        if (asked is None) != (written is None) and self.encoder is None:
            raise ValueError(
                "Of the queries and the documents, one side is text and the other is vectors. Give "
                "both in one form, or pass the model that made the vectors as encoder=."
            )
        if written is not None or self.encoder is not None:
            self.encoder_ = self._fitted_encoder(written)
            if self._similarity == "manhattan":
                raise ValueError(
                    f"{self.encoder_.model} declares Manhattan distance, but an adapter ranks by a "
                    "dot product, which cannot express that. Choose another model, or search with "
                    "this one as it is, by Index(TextEncoder(model).fit(documents))."
                )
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
        return Q, D, Texts.of(asked, written)

    def _fitted_encoder(self, documents: list[str] | None) -> TextEncoder:
        if isinstance(self.encoder, TextEncoder) and hasattr(self.encoder, "ngrams_"):
            return copy.deepcopy(self.encoder)  # The caller may fit theirs again.
        is_name = not isinstance(self.encoder, TextEncoder)
        encoder = TextEncoder(self.encoder) if is_name else clone(self.encoder)
        if documents is None and encoder.model is None:
            raise ValueError(
                "The documents are vectors, so encoder= must be the name of their model, or the "
                "fitted TextEncoder that made them."
            )
        return encoder.fit(documents or ["a text"])

    def _vectors(self, X: Any, side: str) -> Any:
        if (texts := as_texts(X)) is None:
            return vectors.as_matrix(X, side)
        if self.encoder_ is None:
            raise ValueError(
                f"The {side} are text, but the adapter was fitted on vectors. Embed them with the "
                "same model, or fit again and name that model with encoder=."
            )
        return getattr(self.encoder_, f"transform_{side}")(texts)

    @property
    def _similarity(self) -> str:
        return "cosine" if self.encoder_ is None else self.encoder_.similarity_

    def transform_queries(self, X: TableLike) -> np.ndarray:
        """Give the vectors to search with.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of float32 of shape (n_queries, n_components)
            Vectors of length 1. Their dot product with those of `transform_documents` is the
            adapter's score, apart from any keyword score (see `blend_`).
        """
        return self._transformed(X, "queries")

    def transform_documents(self, X: TableLike) -> np.ndarray:
        """Give the vectors of the documents to be searched.

        Unless `reindex` or `n_components` is set, the embeddings are only scaled: to length 1 for
        the cosine, and otherwise by `scale_`. For Euclidean distance, each such vector d gains the
        column ``-|d|^2 / 2``, and each query a column of 1 before it is mapped.

        Parameters
        ----------
        X : array-like of shape (n_documents, n_features) or list of str
            The documents, as embeddings or as texts. They may be new ones, and in any order.

        Returns
        -------
        ndarray of float32 of shape (n_documents, n_components)
            The vectors. A Dask array gives a Dask array, and nothing is computed yet.
        """
        return self._transformed(X, "documents")

    def _transformed(self, X: Any, side: str) -> np.ndarray:
        check_is_fitted(self)
        X, apply = self._vectors(X, side), getattr(maps_of(self), f"of_{side}")
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"These {side} have {X.shape[1]} columns, but the adapter was fitted on "
                f"{self.n_features_in_}. {_OTHER_MODEL}"
            )
        width = X.shape[1] + (measure := measure_of(self)).n_added
        shape = X.shape[0], width if self.query_map_ is None else len(self.query_map_)
        if is_lazy(X):
            return X.rechunk({1: -1}).map_blocks(
                lambda block: apply(vectors.read_block(block, side, 0, measure)),
                chunks=(X.chunks[0], shape[1]),
                meta=np.empty((0, 0), np.float32),
            )
        require_memory(4 * shape[0] * shape[1], f"{shape[0]} vectors", "Transform them in parts.")
        E = np.empty(shape, np.float32)
        for start, block in vectors.blocks(X, side, measure):
            if not start and vectors.seem_foreign(
                measure.directions(block), self.quiet_directions_
            ):
                warn(f"The vectors of these {side} are unlike all those of the fit. {_OTHER_MODEL}")
            E[start : start + len(block)] = apply(block)
        return E

    paired_similarities, pairwise_similarities = paired_similarities, pairwise_similarities

    def score(self, X: TableLike, y: Links) -> float:
        """Measure how well the adapter ranks all the documents for these queries.

        A document that is an exact copy of the query is left out of that query's ranking, unless
        it is judged relevant. The earlier document wins a tie.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        float
            The mean nDCG@10 of the queries that have a judgement, from 0 to 1. As in trec_eval,
            a document's gain is its grade, and an unjudged document gains nothing.
        """
        return float(query_scores(self, X, y)[np.unique(y.index[:, 0])].mean())


def measure_of(adapter: SearchAdapter) -> vectors.Measure:
    """The plain similarity that a fitted adapter starts from."""
    return vectors.Measure(adapter._similarity, adapter.scale_)


def maps_of(adapter: SearchAdapter) -> Maps:
    parts = adapter.query_map_, adapter.document_map_, adapter.moves_, adapter.move_keys_
    return Maps(*parts, measure_of(adapter).keeps_lengths)


def unlearned(adapter: SearchAdapter) -> SearchAdapter:
    """A copy that ranks by the plain similarity."""
    plain = copy.copy(adapter)
    plain.query_map_ = plain.document_map_ = plain.moves_ = None
    plain.blend_ = 0.0
    return plain


def query_scores(adapter: SearchAdapter, X: Any, y: Any) -> np.ndarray:
    """Each query's nDCG@10, which is 0 if it has no relevant document."""
    check_is_fitted(adapter)
    links, Q = _links_of(y), adapter._vectors(X, "queries")
    Supervision.of(links, Q.shape[0], adapter)
    if not len(links.index):
        raise ValueError("No query has a judgement, so there is nothing to score.")
    k, D, measure = min(DEPTH + 1, links.n_to), np.empty((0, 1)), measure_of(adapter)
    if adapter.blend_:
        found = Index(adapter, n_jobs=adapter.n_jobs).add(links.to).search(X, k)[1]
    else:
        D, asked = adapter._vectors(links.to, "documents"), np.asarray(adapter.transform_queries(Q))
        found = vectors.best_rows(asked, D, k, adapter.transform_documents, measure.unchanged)
    texts, rows = Texts.of(X, links.to), np.unique(found)
    near = () if texts else zip(rows, vectors.gathered(D, rows, measure), strict=True)
    itself = own_documents(links, texts, Q, near, measure)
    return ndcg(without(found, itself), links.relevance(), DEPTH)


def _links_of(y: Any) -> Links:
    if not isinstance(y, Links):
        raise ValueError(
            "SearchAdapter learns from Links, which name each query's documents, as in "
            "fit(queries, Links(index, documents, n_rows=len(queries))). For class labels or "
            "pairs within one collection, use AutoMetric."
        )
    return y
