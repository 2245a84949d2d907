"""The estimator that adapts embeddings to judged queries."""

import copy
from dataclasses import field, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nearwise.core.devices import is_lazy
from nearwise.core.docstrings import documented_with
from nearwise.core.hints import ColumnLike, FilePath, Seed, TableLike
from nearwise.core.memory import require_memory, require_within
from nearwise.core.notices import quiet, warn
from nearwise.core.parameters import COUNT, SWITCH, Rule, count_components
from nearwise.core.registry import estimator
from nearwise.core.rows import random_stream
from nearwise.core.workers import thread_limit
from nearwise.encode.text.encoder import ENCODER_RULE, TextEncoder, unfitted
from nearwise.encode.text.inputs import texts_of
from nearwise.encode.text.passages import Passages
from nearwise.jobs.search import vectors
from nearwise.jobs.search.corpus import (
    NGRAM_BLEND,
    USUAL_BLEND,
    Corpus,
    best_in_blocks,
    best_passages,
    keywords_of,
)
from nearwise.jobs.search.job import SearchJob, untested
from nearwise.jobs.search.maps import Maps
from nearwise.jobs.search.mixing import USUAL_HANDICAP, USUAL_VOTES, Mix
from nearwise.jobs.search.plans import Plan
from nearwise.jobs.search.problem import DEPTH, Problem, Ranker, own_documents, without
from nearwise.jobs.search.sparse_vectors import HybridDocuments, of_documents, of_queries
from nearwise.jobs.search.training import Method, start_map
from nearwise.judge.folds import read_row_info
from nearwise.judge.race import Budget
from nearwise.judge.select import select
from nearwise.judge.verdict import Verdict
from nearwise.learn.base import paired_similarities, pairwise_similarities
from nearwise.learn.fitting.run import atomic_fit
from nearwise.supervise.base import Supervision
from nearwise.supervise.links import Links
from nearwise.supervise.rankings import ndcg
from nearwise.supervise.row_info import RowInfo
from nearwise.use.hybrid import HybridScorer, Queries, bonuses_of, passages_for, scored_texts
from nearwise.use.index import Index
from nearwise.use.votes import Judged, Votes, names_of

_MOST_COLUMNS = 4096  # The widest common embeddings. A fit inverts matrices of this size.
_SAMPLE = 500  # texts, which show the usual length and the main directions of their vectors
_OTHER_MODEL = "They seem to come from another model. Embed all queries and documents with one."
_TOO_FEW = (
    "There are too few different queries, groups or times to hold some out, so nothing was tuned "
    "or tested. That takes at least 8 judged queries, and works best with a few hundred."
)
_documented = documented_with("""
X : array-like of shape (n_queries, n_features) or list of str
    The queries, as embeddings or as texts. Texts may also come as a dict, or as records.
y : Links
    Which documents are relevant to each query. It holds all the documents as its `to`, which may
    be texts, or embeddings in a NumPy, memory-mapped or Dask array.
""")


@estimator
@_documented
class SearchAdapter(HybridScorer):
    """Search documents, and learn from queries with known answers to rank them better.

    It takes texts, or embeddings from any one model. Without judgements, it adds a keyword score
    to the similarity of the texts' vectors. With them, it also learns a map of the queries, and
    lets similar past queries vote for their documents. By default an existing index of the
    documents stays valid. Each such fit tests itself on held-out queries, and reports in
    `verdict_`. Search with ``Index(adapter)``, or give the vectors of `hybrid_queries` and
    `hybrid_documents` to a database.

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
        to. Use it for a collection in which no document is asked for twice.
    votes : bool
        Whether to store the judged queries, so that each finds its own answer and votes for it
        when a similar one is asked. They are stored as vectors, which reveal much of their text.
    passage_length : int or None
        A text of more than 2.5 times this many bytes of UTF-8 is cut into passages of at most
        about this many, and scores as its best passage does. None keeps all texts whole.
    n_components : int or None
        The number of dimensions to shorten the vectors to. This changes the documents' vectors
        too. None keeps all dimensions.
    time_budget : float or None
        The seconds that the fit should take, apart from embedding the texts and one search of
        the collection. None sets no limit.
    {random_state, n_jobs, verbose}

    Attributes
    ----------
    verdict_ : Verdict or None
        The result of the test on held-out queries; print it to read it. Its `score` is the
        adapter's nDCG@10, which is 1 if the first ten results are the best possible, and its
        `baseline` that of the plain similarity, which `plain_metric` names. `interval` is the 95%
        interval of their difference, and `outcome` is "helped", "harmed" or "no_evidence".
        ``forms["vectors alone"]`` is the score of `transform_queries` and `transform_documents`.
        It is None after a fit without judgements.
    unseen_verdict_ : Verdict or None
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
        The linear map of the queries that does best by itself, or None if they are not mapped.
        For Euclidean distance, all maps take one more column; see `transform_documents`.
    map_share_ : float
        How much of that map's change is used beside keywords and votes, where 1 is all of it.
    document_map_ : ndarray of shape (n_components, n_features) or None
        The linear map of the documents, or None if they are not mapped.
    scale_ : float
        The length of a usual document, by which all vectors are divided. It is 1 for the cosine.
    moves_ : ndarray of shape (n_moved, n_components) or None
        The offsets that `reindex` learned for single documents.
    move_keys_ : ndarray of shape (n_moved, 32) or None
        A short projection of each such document's vector, by which it is recognised again.
    blend_ : float
        The weight of the BM25 keyword score. It is 0 for embeddings.
    keywords_ : Keywords or None
        The language of the documents, and how rare each of their words is.
    votes_ : Votes or None
        The stored queries, with the documents that answer them.
    vote_weight_ : float
        The weight of the votes of similar queries.
    handicap_ : float
        What is taken from the score of each judged document, so that the others do not lose.
    passage_length_ : int or None
        The length of the passages that long texts are cut into.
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
    a linear map, votes, and the two together, each with BM25 for texts. The best is tested on
    the queries that were set aside, and is then fitted on all. If it did harm, the plain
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
        **dict.fromkeys(["reindex", "new_documents", "votes"], SWITCH),
        "passage_length": Rule(
            lambda v: COUNT.allows(v) and v >= 100, "a whole number of at least 100"
        ).or_(None),
    }

    encoder: FilePath | TextEncoder | None = field(default=None, kw_only=False)
    reindex: bool = False
    new_documents: bool = False
    votes: bool = True
    passage_length: int | None = 1000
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
        X : array-like of shape (n_queries, n_features) or list of str
            The queries, as embeddings or as texts. Without `y`, these are the documents.
        y : Links or None
            Which documents are relevant to each query. It holds all the documents as its `to`,
            which may be texts, or embeddings in a NumPy, memory-mapped or Dask array.
        groups : array-like of shape (n_queries,) or None
            The group of each query, such as the passage that it was written from. No group is
            divided between the queries that are learned from and those that are held out.
        order : array-like of shape (n_queries,) or None
            The time of each query, as numbers or dates. Every split then learns from earlier
            queries and is tested on later ones. Without it, a repeated query counts once.
        sample_weight : array-like of shape (n_queries,) or None
            The weight of each query, in the fit and in every score. A weight of 0 leaves it out.

        Returns
        -------
        self
            The fitted adapter. Print its `verdict_` to see whether it helped.
        """
        with atomic_fit(self), thread_limit(self.n_jobs):
            self.verdict_: Verdict | None = None
            self.unseen_verdict_: Verdict | None = None
            self.race_: list[dict[str, Any]] = []
            self.skipped_: dict[str, str] = {}
            self.held_out_ = {name: np.empty(0, int) for name in ("query", "baseline", "score")}
            if y is None:
                if not all(per_row is None for per_row in (groups, order, sample_weight)):
                    raise ValueError("Groups, times and weights belong to queries, so they need y.")
                self._fit_documents(X)
            else:
                queries, corpus = self._read(X, links := links_of(y))
                links = cast(Links, Supervision.of(links, n := queries.shape[0], self))
                info = read_row_info(n, groups, order, sample_weight)
                self._fit_queries(queries, texts_of(X), corpus, links, info)
        return self

    def _fit_documents(self, X: Any) -> None:
        corpus = self._fitted_corpus(X, needs_wholes=False)
        rows = np.arange(0, n := len(corpus.owners), 1 + n // (8 * self.n_features_in_))
        sample = vectors.gathered(corpus.passages, rows, corpus.measure)
        plan = self._usual_plan(corpus)
        start = start_map(sample[:0], sample, plan.method.n_components)
        self._keep(plan, Ranker(Maps(start, start), plan.mix))
        self.method_ = replace(plan, mix=plan.mix._replace(votes=0.0)).name
        self.quiet_directions_ = np.zeros((0, self.n_features_in_), np.float32)

    def _fit_queries(
        self, queries: Any, texts: list[str] | None, corpus: Corpus, links: Links, info: RowInfo
    ) -> None:
        budget, rng = Budget(self.time_budget, self.verbose), random_stream(self.random_state)
        usual, step = self._usual_plan(corpus), 8 * self.n_features_in_
        if texts is None:
            usual = replace(usual, mix=usual.mix._replace(blend=0.0))
        problem = Problem(queries, texts, corpus, links, info, rng)
        if not len(problem.validation.rows):
            raise ValueError(
                "No query has a relevant document. To search without judgements, fit on the "
                "documents alone."
            )
        asked = corpus.measure.directions(problem.queries)
        sample = corpus.measure.directions(problem.pool[:: 1 + len(problem.pool) // step])
        if vectors.seem_foreign(asked, vectors.quiet_directions(sample)):
            warn(f"The query vectors are unlike all the document vectors. {_OTHER_MODEL}")
        both = np.vstack([sample, asked[:: 1 + len(asked) // step]])
        self.quiet_directions_ = vectors.quiet_directions(both)
        # N-grams favour the documents that they were fitted on, and keywords make up for that.
        least_blend = usual.mix.blend if self.encoder_ and self.encoder_.model is None else 0.0
        job = SearchJob(
            problem, usual, least_blend, self.votes, self.reindex, self.new_documents, budget, rng
        )
        if not job.can_test:
            self._keep(usual, job.fit(usual))
            self.verdict_ = self.unseen_verdict_ = untested(usual, _TOO_FEW)
            return
        choice = select(job, budget)
        self._keep(choice.plan, choice.model)
        trial = choice.winner_tested.details
        # With new_documents the unseen ones decided, but the reason is read here.
        told = {"reason": choice.verdict.reason, "forms": choice.tested.details.verdict.forms}
        self.verdict_, self.unseen_verdict_ = replace(trial.verdict, **told), trial.unseen_verdict
        self.race_, self.skipped_, self.held_out_ = choice.race, choice.skipped, trial.held_out

    def _usual_plan(self, corpus: Corpus) -> Plan:
        d = self.n_features_in_ + corpus.measure.n_added
        count = count_components(self.n_components, d, f"the vectors have {d} columns", d)
        method = Method(n_components=count if count < d else None, measure=corpus.measure)
        blend = 0.0
        if corpus.keywords and self.encoder_:
            blend = NGRAM_BLEND if self.encoder_.model is None else USUAL_BLEND
        if self.new_documents or not self.votes:
            return Plan(method, Mix(blend=blend))
        scale = 1 + blend  # Keywords widen the gaps between scores that votes must bridge.
        votes, handicap = (round(scale * own, 2) for own in (USUAL_VOTES, USUAL_HANDICAP))
        return Plan(method, Mix(0.0, blend, votes, handicap))

    def _keep(self, plan: Plan, ranker: Ranker) -> None:
        maps, mix = ranker.maps, plan.mix
        self.query_map_ = maps.weakened(plan.linear_share).queries
        self.map_share_ = mix.share / plan.linear_share if plan.linear_share else 1.0
        self.document_map_, self.moves_, self.move_keys_ = maps.documents, maps.moves, maps.keys
        self.blend_, self.vote_weight_, self.handicap_ = mix.blend, mix.votes, mix.handicap
        self.votes_, self.method_ = ranker.votes, plan.name

    def _read(self, X: Any, links: Links) -> tuple[Any, Corpus]:
        if (texts_of(X) is None) != (texts_of(links.to) is None) and self.encoder is None:
            raise ValueError(
                "Of the queries and the documents, one side is text and the other is vectors. Give "
                "both in one form, or pass the model that made the vectors as encoder=."
            )
        corpus = self._fitted_corpus(links.to, needs_wholes=True)
        if (Q := self._vectors(X, "queries")).shape[1] != self.n_features_in_:
            raise ValueError(
                f"The queries have {Q.shape[1]} columns, and the documents {self.n_features_in_}. "
                + _OTHER_MODEL
            )
        return Q, corpus

    def _fitted_corpus(self, documents: Any, *, needs_wholes: bool) -> Corpus:
        """Fit all that depends on the documents alone."""
        texts, words = texts_of(documents), None
        self.encoder_: TextEncoder | None = None
        self.keywords_, self.passage_length_ = None, self.passage_length
        passages = Passages.of(texts, self.passage_length) if texts else None
        if passages or self.encoder is not None:
            self.encoder_ = self._fitted_encoder(passages.texts if passages else None)
        if passages:
            self.keywords_, words = keywords_of(passages)
            # Without judgements, the vectors serve only to learn their length and directions.
            if not needs_wholes:
                sample = passages.texts[:: 1 + len(passages.texts) // _SAMPLE]
                documents, passages = [text for text in sample if text.strip()] or sample, None
        E = self._vectors(passages.texts if passages else documents, "documents")
        require_within(
            E.shape[1], _MOST_COLUMNS, "columns", 0, "Each vector", "Shorten them first."
        )
        measure = vectors.Measure.of(self._similarity, E)
        self.n_features_in_, self.scale_ = E.shape[1], measure.scale
        corpus = replace(Corpus.of_vectors(E, measure), keywords=self.keywords_)
        if passages is None:
            return corpus
        if passages.are_cut:
            with quiet():  # The baseline reads only the start of a long text, as it would anywhere.
                corpus = replace(corpus, documents=self._vectors(texts, "documents"))
        return replace(corpus, owners=passages.owners, texts=texts, words=words)

    def _fitted_encoder(self, documents: list[str] | None) -> TextEncoder:
        if isinstance(self.encoder, TextEncoder) and hasattr(self.encoder, "ngrams_"):
            encoder = copy.deepcopy(self.encoder)  # The caller may fit theirs again.
        elif (encoder := unfitted(self.encoder)).model is None and documents is None:
            raise ValueError(
                "The documents are vectors, so encoder= must be the name of their model, or the "
                "fitted TextEncoder that made them."
            )
        else:
            encoder.fit(documents or ["a text"])
        if encoder.similarity_ == "manhattan":
            raise ValueError(
                f"{encoder.model} declares Manhattan distance, but an adapter ranks by a dot "
                "product, which cannot express that. Choose another model, or search with this "
                "one as it is, by Index(TextEncoder(model).fit(documents))."
            )
        return encoder

    def add_judgements(self, X: TableLike, y: Links) -> Self:
        """Store more judged queries, which take effect at once and need no fit.

        The judgements of a query replace any earlier ones of the same query, so a query with no
        relevant document is forgotten. An `Index` has its own copy of the adapter, so call this on
        ``index.metric`` to change the searches of an index.

        Parameters
        ----------
        {X}
        y : Links
            Which documents are relevant to each query. Its `to` need hold only those.

        Returns
        -------
        self
            This adapter. Its maps, its weights and its verdicts stay as they were.

        Examples
        --------
        >>> from nearwise import Index, Links, SearchAdapter
        >>> pages = ["Reset your password", "Follow the link in the dispatch email"]
        >>> index = Index(SearchAdapter().fit(pages)).add(pages)
        >>> links = Links([[0, 1]], pages, n_rows=1)
        >>> _ = index.metric.add_judgements(["Where is my parcel?"], links)
        >>> index.search(["where is my parcel"], k=1)[1].tolist()
        [[1]]
        """
        check_is_fitted(self)
        if not self.votes:
            raise ValueError("This adapter stores no queries. Fit it again with votes=True.")
        judged = self._judged(X, y)
        self.votes_ = self.votes_.added(judged) if self.votes_ else Votes.of(judged)
        return self

    def _judged(self, X: Any, y: Links, *, all_passages: bool = False) -> Judged:
        """A long document is linked by the passage that suits the query, or by all of them."""
        Q, texts = self._plain_queries(X), texts_of(X)
        Supervision.of(links := links_of(y), len(Q), self)
        relevance, measure = links.relevance(), measure_of(self)
        used = np.union1d(relevance.indices, [0])
        if written := texts_of(links.to):
            passages = Passages.of([written[row] for row in used], self.passage_length_)
            with quiet():  # An index gives any warning about these texts.
                E = vectors.whole(self._checked(passages.texts, "documents"), "documents", measure)
            grades = relevance[:, used]
            if all_passages:
                grades = grades[:, passages.owners]
            elif passages.are_cut:
                bm25 = self.keywords_.scorer(passages.texts) if self.keywords_ else None
                grades = best_passages(grades, Q, texts, E, passages.owners, bm25)
        else:
            E = vectors.gathered(self._checked(links.to, "documents"), used, measure)
            grades = relevance[:, used]
        return Judged(Q, names_of(texts, len(Q)), maps_of(self).of_documents(E), grades)

    def _vectors(self, X: Any, side: str) -> Any:
        if (texts := texts_of(X)) is None:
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
        """Give the vectors to search with, where one vector must do.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of float32 of shape (n_queries, n_components)
            Vectors of length 1. Their dot product with those of `transform_documents` is the best
            score that needs no keywords and no votes. `hybrid_queries` gives the whole score.
        """
        return self._transformed(X, "queries")

    def transform_documents(self, X: TableLike) -> np.ndarray:
        """Give one vector for each document to be searched, however long it is.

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

    def hybrid_queries(self, X: TableLike) -> tuple[np.ndarray, sparse.csr_array]:
        """Give the dense and the sparse vectors to search with, in any engine that adds the two.

        The adapter's whole score is the dot product of these dense vectors with those of
        `hybrid_documents`, plus the dot product of the sparse ones. All weights are in them.

        Parameters
        ----------
        {X}

        Returns
        -------
        dense : ndarray of float32 of shape (n_queries, n_components)
            Vectors of length 1.
        sparse : scipy.sparse.csr_array of shape (n_queries, 2**29)
            The weights of each query's keywords, and its votes.

        Examples
        --------
        >>> from nearwise import SearchAdapter
        >>> dense, sparse = SearchAdapter().fit(["oak", "elm"]).hybrid_queries(["an old elm"])
        >>> dense.shape, sparse.shape
        ((1, 384), (1, 536870912))
        """
        asked = self._asked(X)
        return asked.E, of_queries(asked, self.keywords_)

    def hybrid_documents(self, X: TableLike) -> HybridDocuments:
        """Cut documents into passages, and give the dense and the sparse vector of each.

        A passage's vectors do not depend on the other documents, so those may be given in parts.
        A document scores as its best passage does.

        Parameters
        ----------
        X : array-like of shape (n_documents, n_features) or list of str
            The documents, as embeddings or as texts.

        Returns
        -------
        HybridDocuments
            A named tuple with an entry for each passage in `dense` and `sparse`. Its `document`
            holds the position of each passage's document, and `text` their texts, or None.

        Examples
        --------
        >>> from nearwise import SearchAdapter
        >>> pages = ["A short page.", "A long page. " * 200]
        >>> SearchAdapter().fit(pages).hybrid_documents(pages).document.tolist()
        [0, 1, 1, 1]
        """
        check_is_fitted(self)
        passages = passages_for(self, X)
        E = np.asarray(self.transform_documents(passages.texts if passages else X))
        return of_documents(E, passages, self.keywords_ if self.blend_ else None, self.votes_)

    def _asked(self, X: Any) -> Queries:
        check_is_fitted(self)
        texts, Q, votes = scored_texts(self, X), self._plain_queries(X), self.votes_
        asked = Queries(maps_of(self).of_queries_weakened(Q, self.map_share_))
        if self.blend_:
            asked = replace(asked, texts=np.array(texts, object), blend=self.blend_)
        if votes is None:
            return asked
        bonuses = bonuses_of(votes.cast(Q, names_of(texts, len(Q))), self.vote_weight_, self.blend_)
        return replace(asked, bonuses=bonuses, handicap=self.handicap_, votes=votes)

    def _plain_queries(self, X: Any) -> np.ndarray:
        return np.asarray(self._transformed(X, "queries", Maps()))

    def _checked(self, X: Any, side: str) -> Any:
        if (X := self._vectors(X, side)).shape[1] != self.n_features_in_:
            raise ValueError(
                f"These {side} have {X.shape[1]} columns, but the adapter was fitted on "
                f"{self.n_features_in_}. {_OTHER_MODEL}"
            )
        return X

    def _transformed(self, X: Any, side: str, maps: Maps | None = None) -> np.ndarray:
        check_is_fitted(self)
        X, apply = self._checked(X, side), getattr(maps := maps or maps_of(self), f"of_{side}")
        width = X.shape[1] + (measure := measure_of(self)).n_added
        shape = X.shape[0], width if maps.queries is None else len(maps.queries)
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
    plain.votes_, plain.passage_length_, plain.blend_ = None, None, 0.0
    return plain


def query_scores(adapter: SearchAdapter, X: Any, y: Any) -> np.ndarray:
    """Each query's nDCG@10, which is 0 if it has no relevant document."""
    check_is_fitted(adapter)
    links, Q = links_of(y), adapter._vectors(X, "queries")
    Supervision.of(links, Q.shape[0], adapter)
    if not len(links.index):
        raise ValueError("No query has a judgement, so there is nothing to score.")
    k, measure, written = min(DEPTH + 1, links.n_to), measure_of(adapter), texts_of(links.to)
    if written and (adapter.blend_ or adapter.passage_length_):
        found = Index(adapter, n_jobs=adapter.n_jobs).add(written).search(X, k)[1]
    else:
        scored_texts(adapter, links.to)
        D, maps = adapter._checked(links.to, "documents"), maps_of(adapter)
        found = best_in_blocks(adapter._asked(X), D, k, maps.of_documents, measure)
    texts, rows, near = texts_of(X), np.unique(found), []
    if not (texts and written):
        D = adapter._vectors(links.to, "documents")
        near = list(zip(rows, vectors.gathered(D, rows, measure), strict=True))
    itself = own_documents(links, texts, written, Q, near, measure)
    return ndcg(without(found, itself), links.relevance(), DEPTH)


def marked_votes(
    adapter: SearchAdapter, votes: Votes | None, X: Any, y: Links, *, are_right: bool
) -> Votes:
    """The `votes`, with these documents marked as right or as wrong for these different queries."""
    judged = adapter._judged(X, y, all_passages=not are_right)
    return (votes or Votes.empty(judged.queries.shape[1])).marked(judged, 1 if are_right else -1)


def are_stored(adapter: SearchAdapter, X: Any) -> np.ndarray:
    """Which of these queries the adapter has the answers to."""
    Q = adapter._plain_queries(X)
    if adapter.votes_ is None:
        return np.zeros(len(Q), bool)
    return adapter.votes_.stored_as(Q, names_of(texts_of(X), len(Q))) >= 0


def links_of(y: Any) -> Links:
    if not isinstance(y, Links):
        raise ValueError(
            "SearchAdapter learns from Links, which name each query's documents, as in "
            "fit(queries, Links(index, documents, n_rows=len(queries))). For class labels or "
            "pairs within one collection, use AutoMetric."
        )
    return y
