"""Nearest-neighbour search under a learned metric."""

import copy
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from nearwise.core.devices import engine_device, on_host, wanted_device
from nearwise.core.docstrings import documented_with
from nearwise.core.hints import ColumnLike, Device, Estimator, MatrixLike, TableLike
from nearwise.core.parameters import COUNT, RULES, SWITCH, check, number_rule
from nearwise.core.registry import register
from nearwise.core.rows import feature_names
from nearwise.learn.base import is_similarity
from nearwise.use.hybrid import Queries
from nearwise.use.indexing import inputs, records
from nearwise.use.indexing.contents import Contents, within
from nearwise.use.indexing.segments import Method, Segment, merged

_RECALL = number_rule(lambda value: 0 < value <= 1, "above 0 and at most 1")
_RADIUS = number_rule(lambda value: not np.isnan(value), "a number")
_SETTINGS = {"approximate": False, "n_probes": None, "target_recall": 0.95, "keep_rows": False}
_documented = documented_with("""
queries : array-like, data frame or list of str
    The rows to search with, in the same form as the rows that were added.
""")


@_documented
@register
class Index:
    """Find the rows that are nearest to a query, under a learned metric.

    Add rows, with any ids and metadata of your own. `search` then returns arrays, and `lookup`
    returns a data frame and can filter by the metadata. By default the search is exact, and the
    earlier row wins a tie. ``len(index)`` is the number of rows, and `save` writes it to a file.

    Several threads may add, remove and search at once. A search sees every change whose call had
    returned, and never a part of a change.

    Parameters
    ----------
    metric : fitted transformer or None
        A metric, a predictor, an encoder, or a pipeline of them. It is copied, so a new fit
        does not disturb the index; see `rebuild`. None means Euclidean distance. With `OASIS` or
        a `SearchAdapter`, a search returns similarities, highest first. An adapter that also
        scores keywords (its `blend_` is above 0) needs texts as the rows and the queries. A
        `TextEncoder` ranks by the similarity that its model declares. For Manhattan distance, the
        search is always exact and on the CPU.
    approximate : bool
        Whether to search a graph of the rows, which is quicker on many rows but may miss some.
        The first search or `save` builds the graph. It needs ``nearwise[export]``, for FAISS.
    n_probes : int or None
        If given, an approximate search divides the n rows into about sqrt(n) clusters and looks
        in this many, in place of a graph. That is far quicker to build, but is not tuned.
    {n_jobs}
    device : str, torch.device or None
        The PyTorch device for an exact search, such as "cuda". None uses the device of the rows
        if they are tensors, and otherwise the CPU.
    target_recall : float
        The fraction of the ten true nearest rows that a search of the graph should find, for
        queries that resemble the indexed rows. `recall` measures it for your own queries.
    keep_rows : bool
        Whether to keep the rows as they were given too, so that `rebuild` can transform them by
        a new metric.

    See Also
    --------
    AutoMetric : Learn a metric to search with.
    SearchAdapter : Learn to rank documents from queries with known answers.

    Notes
    -----
    **Cost.** For n rows that the metric maps to d dimensions, the index takes O(n d) memory, and
    an exact search O(n d) time for each query. The approximate search uses a hierarchical
    navigable small world (HNSW) graph. It pays when the rows are many and the queries come one
    at a time, and it falls back to the exact search where that is as quick.

    References
    ----------
    Malkov and Yashunin (2020). Efficient and robust approximate nearest neighbor search using
    hierarchical navigable small world graphs. IEEE Transactions on Pattern Analysis and Machine
    Intelligence 42.

    Examples
    --------
    >>> from nearwise import Index
    >>> index = Index().add([[0, 0], [3, 4], [9, 9]])
    >>> distances, rows = index.search([[3, 0]], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[3.0, 4.0]], [[0, 1]])
    """

    def __init__(
        self,
        metric: Estimator | None = None,
        *,
        approximate: bool = False,
        n_probes: int | None = None,
        n_jobs: int | None = None,
        device: Device = None,
        target_recall: float = 0.95,
        keep_rows: bool = False,
    ) -> None:
        check("approximate", approximate, SWITCH)
        check("keep_rows", keep_rows, SWITCH)
        check("n_probes", n_probes, COUNT.or_(None))
        check("target_recall", target_recall, _RECALL)
        if approximate and device is not None:
            raise ValueError(
                "An approximate search runs only on the CPU. Leave out the argument device."
            )
        check("n_jobs", n_jobs, RULES["n_jobs"])
        if metric is not None:
            if not (hasattr(metric, "transform") or is_similarity(metric)):
                raise TypeError(
                    f"Index takes a fitted metric, such as LMNN or AutoMetric, and this "
                    f"{type(metric).__name__} is not one. Pass the rows to add()."
                )
            check_is_fitted(metric)
        self.metric = copy.deepcopy(metric)
        self.approximate, self.n_probes, self.n_jobs = approximate, n_probes, n_jobs
        self.target_recall, self.keep_rows = target_recall, keep_rows
        self.device = engine_device(device)
        if self._method().is_manhattan and (approximate or self.device is not None):
            raise ValueError(
                "This text model declares Manhattan distance, which only the exact search on the "
                "CPU can measure. Leave out the arguments approximate and device."
            )
        self._contents = Contents()
        self._lock = threading.Lock()  # for whoever replaces the contents

    def __len__(self) -> int:
        return self._contents.n_rows

    def __repr__(self) -> str:
        metric = "Euclidean distance" if self.metric is None else type(self.metric).__name__
        return f"<Index of {len(self):,} {'row' if len(self) == 1 else 'rows'} under {metric}>"

    def add(
        self,
        X: TableLike,
        ids: ColumnLike | None = None,
        metadata: TableLike | Mapping[str, object] | None = None,
    ) -> Self:
        """Add rows to the index, or replace the rows that have the same ids.

        Rows are numbered from 0 in the order in which they are added. A number is never used
        again, so a replaced row gets a new one. A call that fails changes nothing.

        Parameters
        ----------
        X : array-like, data frame or list of str
            The rows, in any form that the metric takes. Without a metric, they must be numbers,
            and the columns of a data frame are matched by name to those of the first one added.
        ids : array-like of shape (n_rows,) or None
            A different id for each row, as all strings or all integers. By default, a row's id
            is its number, or its key in a dict of texts. Once ids have been given, every later
            call must give them too.
        metadata : data frame, dict of columns or None
            Values for each row, which `lookup` returns and can filter by. They are refused
            if a column could not hold both them and its earlier values exactly.

        Returns
        -------
        self
            This index.

        Examples
        --------
        >>> from nearwise import Index
        >>> len(Index().add([[0], [1]], ids=["a", "b"]).add([[2]], ids=["a"]))
        2
        """
        names = self._contents.names
        rows = self._read(X)
        ids = inputs.own_ids(self.metric, X) if ids is None else ids
        with self._lock:
            old = self._contents
            if old.names != names:  # Another thread has just named the columns.
                rows = self._read(X)
            if old.names is None and self.metric is None:
                old = replace(old, names=inputs.column_names(X))
            if ids is not None:
                own = records.read_ids(ids, old.id_kind, distinct=True)
                old = replace(old.without(own)[0], has_ids=True)
            elif old.has_ids:
                raise ValueError("The rows of this index have ids, so new ones need ids too.")
            else:
                own = pa.array(np.arange(old.n_added, old.n_added + len(rows)))
            new = old.added(rows, records.read_records(own, metadata, rows.kept, len(rows)))
            self.device = wanted_device(self.device, X)
            self._contents = new.settled(self._method())
        return self

    def remove(self, ids: ColumnLike) -> Self:
        """Remove the rows that have these ids.

        Parameters
        ----------
        ids : array-like
            The ids of the rows, or their numbers if no ids were given to `add`.

        Returns
        -------
        self
            This index.

        Raises
        ------
        ValueError
            If an id is not in the index. Nothing is removed then.

        Examples
        --------
        >>> from nearwise import Index
        >>> Index().add([[0], [1], [5]]).remove([0]).search([[0]], k=1)[1].tolist()
        [[1]]
        """
        with self._lock:
            own = records.read_ids(ids, self._contents.id_kind, distinct=False)
            new, known = self._contents.without(own)
            if not known.all():
                raise ValueError(
                    f"{np.sum(~known)} of these ids are not in the index, such as "
                    f"{own[int(known.argmin())].as_py()!r}. Nothing was removed."
                )
            self._contents = new.settled(self._method())
        return self

    def search(self, queries: TableLike, k: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Find the `k` nearest rows of each query, and return them as arrays.

        Parameters
        ----------
        {queries}
        k : int
            The number of rows to find for each query. It may not exceed the size of the index.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The distances, nearest first. For a similarity, these are scores, highest first.
        rows : ndarray of shape (n_queries, k)
            The numbers of those rows, counted from 0 as they were added. `lookup` gives ids.
        """
        contents, asked, method = self._holding(k), self._queries(queries), self._method()
        gaps, numbers = contents.nearest(asked, int(k), contents.allowed(), method)
        return -gaps if method.is_similarity else gaps, numbers

    def lookup(
        self,
        queries: TableLike,
        k: int | None = None,
        *,
        where: Mapping[str, object] | None = None,
        radius: float | None = None,
    ) -> pd.DataFrame:
        """List the nearest rows of each query, with their ids and metadata.

        Parameters
        ----------
        {queries}
        k : int or None
            The largest number of rows to list for a query. By default it is 5, or with a
            `radius` there is no limit.
        where : dict or None
            Conditions on columns of the metadata, or on "id", which a row must all meet. A value
            matches equal cells, a list matches any of its values, ``slice(low, high)`` matches a
            range with both ends, and None matches empty cells and lists. A day matches all of its
            times. They are applied before the nearest rows are chosen, so `k` rows are listed
            whenever `k` rows meet them.
        radius : float or None
            The largest distance to list or, for a similarity, the lowest score.

        Returns
        -------
        pandas.DataFrame
            One row for each result, nearest first within each query. The columns are "query"
            (the query's position), "id", "distance" ("score" for a similarity) and the metadata.
            If a search adapter has cut some of the texts, "passage" holds each one's best part.

        Examples
        --------
        >>> from nearwise import Index
        >>> index = Index().add([[0], [1], [5]], ["a", "b", "c"], {"year": [2019, 2024, 2025]})
        >>> index.lookup([[0]], k=1, where={"year": slice(2020, None)})
           query id  distance  year
        0      0  b       1.0  2024
        """
        check("k", k, COUNT.or_(None))
        check("radius", radius, _RADIUS.or_(None))
        asked, contents, method = self._queries(queries), self._ready(), self._method()
        sign, allowed = -1 if method.is_similarity else 1, contents.allowed(where)
        if radius is not None and radius < 0 < sign:
            raise ValueError(f"radius is a distance, so it cannot be negative, but it is {radius}.")
        askers, gaps, numbers = within(
            lambda rows, depth: contents.nearest(asked[rows], depth, allowed, method),
            len(asked.E),
            5 if k is None and radius is None else k and int(k),
            np.inf if radius is None else sign * radius,
        )
        found = contents.listing(askers, numbers, "score" if sign < 0 else "distance", sign * gaps)
        if contents.has_passages:
            found = found.rename(columns={"passage": "passage (column)"})
            found.insert(3, "passage", contents.best_passages(asked, askers, numbers, method))
        return found

    def recall(self, queries: TableLike, k: int = 5) -> float:
        """Measure how many of the true nearest rows an approximate search finds.

        Parameters
        ----------
        {queries}
        k : int
            The number of rows to find for each query.

        Returns
        -------
        float
            The fraction of the rows found that are as near as the `k` of an exact search.
        """
        from nearwise.engine.approximate import recall

        contents, asked, method = self._holding(k), self._queries(queries), self._method()
        segments = tuple(replace(s, lookup=method.exact(s.vectors)) for s in contents.segments)
        both = contents, replace(contents, segments=segments)
        found, truth = (own.nearest(asked, int(k), own.allowed(), method)[0] for own in both)
        return float(recall(found, truth).mean())

    def rerank(
        self, queries: TableLike, candidates: MatrixLike, k: int = 5
    ) -> tuple[np.ndarray, np.ndarray]:
        """Order given candidates, such as those that another index found, by this metric.

        Parameters
        ----------
        {queries}
        candidates : array-like of int of shape (n_queries, n_candidates)
            The row numbers to consider for each query. A -1, a repeat or a removed row is skipped.
        k : int
            The number of candidates to keep for each query.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The distances, nearest first. For a similarity, these are scores, highest first.
        rows : ndarray of shape (n_queries, k)
            The numbers of those rows. Where fewer than `k` candidates are left, the list ends in
            -1, with an infinite distance.
        """
        check("k", k, COUNT)
        asked, method = self._queries(queries), self._method()
        contents = self._contents if asked.texts is None else self._ready()
        gaps, numbers = contents.reranked(asked, np.asarray(on_host(candidates)), k, method)
        return -gaps if method.is_similarity else gaps, numbers

    def rebuild(self, metric: Estimator | None) -> "Index":
        """Make a new index of the same rows under another metric.

        This index is not changed, and can go on answering searches meanwhile. It must have been
        made with ``keep_rows=True``, or without a metric.

        Parameters
        ----------
        metric : fitted transformer or None
            The metric of the new index.

        Returns
        -------
        Index
            An index with the same rows, row numbers, ids and metadata, which keeps its rows.

        Examples
        --------
        >>> from nearwise import PCA, Index
        >>> X = [[0, 0], [1, 3], [9, 1]]
        >>> Index().add(X).rebuild(PCA(n_components=1).fit(X)).search(X[:1], k=2)[1].tolist()
        [[0, 1]]
        """
        if not self.keep_rows and self.metric is not None:
            raise ValueError(
                "This index cannot be rebuilt, because it kept only the transformed rows. Add the "
                "original rows to a new index, and pass keep_rows=True to be able to rebuild that."
            )
        settings = {name: vars(self)[name] for name in _SETTINGS} | {"keep_rows": True}
        device, old = None if self.approximate else self.device, self._contents
        index = Index(metric, n_jobs=self.n_jobs, device=device, **settings)
        segments: tuple[Segment, ...] = ()
        table, width = records.with_rows(old.schema.empty_table(), {}), None
        names = old.names if metric is None else None
        if old.segments:
            whole = merged(old.segments)
            given = whole.records.filter(whole.is_first)
            X = records.restored_rows(given) if self.keep_rows else whole.vectors
            if not self.keep_rows and old.names and (names or feature_names(metric) is not None):
                X = pd.DataFrame(X, columns=old.names)
            names = inputs.column_names(X) if metric is None else None
            rows = index._read(X)
            table = rows.records(records.with_rows(given, rows.kept))
            numbers, width = whole.numbers[whole.is_first][rows.owners], rows.E.shape[1]
            segments = (Segment(rows.E, numbers, table, words=rows.words),)
        index._contents = Contents(
            segments, table.schema, width, old.n_added, old.has_ids, names=names
        )
        if old.is_prepared:  # It is about to take over searches.
            index._ready()
        return index

    def vectors(self) -> np.ndarray:
        """Give the coordinates of the rows, as the metric transformed them.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            A copy of the rows that are in the index, in the order of their numbers. A text that
            was cut gives its first passage.
        """
        if not (segments := self._contents.segments):
            return np.empty((0, self._contents.width or 0))
        whole = merged(segments)
        return np.asarray(whole.vectors[whole.is_first], float)

    def prepare(self) -> Self:
        """Do now the work that would delay the first search, such as building the graph.

        Returns
        -------
        self
            This index.
        """
        self._ready()
        return self

    def _method(self) -> Method:
        settings = self.approximate, self.target_recall, self.n_probes, self.n_jobs, self.device
        declared = inputs.declared_similarity(self.metric)
        is_product = is_similarity(self.metric) or declared == "dot"
        return Method(
            is_product, declared == "manhattan", *settings, inputs.scored_keywords(self.metric)
        )

    def _ready(self) -> Contents:
        if (contents := self._contents).is_prepared:
            return contents
        with self._lock:
            if not self._contents.is_prepared:
                self._contents = self._contents.prepared(self._method())
            return self._contents

    def _holding(self, k: int) -> Contents:
        check("k", k, COUNT)
        if k > (contents := self._ready()).n_rows:
            raise ValueError(f"k={k} is more than the {contents.n_rows} rows added to the index.")
        return contents

    def _queries(self, X: Any) -> Queries:
        asked = inputs.read_queries(self.metric, self._arranged(X))
        self._contents.check_width(asked.E)
        return asked

    def _arranged(self, X: Any) -> Any:
        """A metric finds its own columns."""
        return inputs.arranged(X, self._contents.names) if self.metric is None else X

    def _read(self, X: Any) -> inputs.Rows:
        return inputs.read_rows(self.metric, self._arranged(X), keep_rows=self.keep_rows)

    def __getstate__(self) -> dict[str, Any]:
        settings = {name: vars(self)[name] for name in ("metric", "n_jobs", *_SETTINGS)}
        return settings | self._contents.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.metric, self.n_jobs, self.device = state["metric"], state["n_jobs"], None
        vars(self).update({name: state.get(name, usual) for name, usual in _SETTINGS.items()})
        self._contents, self._lock = Contents.from_state(state), threading.Lock()
