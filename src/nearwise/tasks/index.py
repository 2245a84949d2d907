"""Nearest-neighbour search under a learned metric."""

import copy
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from nearwise.learners.base import is_similarity
from nearwise.registry import register
from nearwise.runtime.devices import engine_device, on_host, wanted_device
from nearwise.tasks.indexing import records
from nearwise.tasks.indexing.contents import Contents, Queries, within
from nearwise.tasks.indexing.lookups import Method
from nearwise.tasks.indexing.segments import Segment, merged
from nearwise.tasks.text.inputs import as_texts
from nearwise.validation.parameters import COUNT, RULES, SWITCH, check, number_rule
from nearwise.validation.rows import checked_coordinates

_RECALL = number_rule(lambda value: 0 < value <= 1, "above 0 and at most 1")
_RADIUS = number_rule(lambda value: not np.isnan(value), "a number")
_SETTINGS = {"approximate": False, "n_probes": None, "target_recall": 0.95, "keep_rows": False}


@register
class Index:
    """Rows to search under a metric. By default answers are exact, and the earlier row wins a tie.

    Threads may add, remove and search at once. A search sees every change whose call had returned,
    and none by half.

    Parameters
    ----------
    metric : fitted transformer, optional
        A nearwise metric, or a pipeline that ends in one. It is copied, so fitting it again
        does not disturb the index; see `rebuild`. By default, plain Euclidean distance. With
        `OASIS` or a `SearchAdapter`, a search returns similarities, highest first. If the adapter
        blends in BM25, rows and queries must be texts, and the best 100 by either score are ranked.
    approximate : bool
        Search a FAISS graph, which is quicker on many rows and may miss some. The first search
        or `save` builds it.
    target_recall : float
        The share of the ten true nearest rows that an approximate search should find, for queries
        that are like the indexed rows. `recall` measures it on your own.
    n_probes : int, optional
        Make the approximate search open this many of sqrt(n) cells, in place of a graph. That is
        far quicker to build, but is not tuned.
    keep_rows : bool
        Also keep the rows as they were given, so that `rebuild` can map them by a new metric.
    n_jobs : int, optional
        Threads to use. By default, all.
    device : optional
        A PyTorch device for exact search. By default, that of the tensors that were added.

    Examples
    --------
    >>> distances, rows = Index().add([[0, 0], [3, 4], [9, 9]]).search([[3, 0]], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[3.0, 4.0]], [[0, 1]])
    """

    def __init__(
        self,
        metric: Any = None,
        *,
        approximate: bool = False,
        n_probes: int | None = None,
        n_jobs: int | None = None,
        device: Any = None,
        target_recall: float = 0.95,
        keep_rows: bool = False,
    ) -> None:
        check("approximate", approximate, SWITCH)
        check("keep_rows", keep_rows, SWITCH)
        check("n_probes", n_probes, COUNT.or_(None))
        check("target_recall", target_recall, _RECALL)
        if approximate and device is not None:
            raise ValueError("An approximate search runs on the CPU. Leave device out.")
        check("n_jobs", n_jobs, RULES["n_jobs"])
        if metric is not None:
            if not (hasattr(metric, "transform") or is_similarity(metric)):
                raise TypeError(
                    f"Index takes a fitted metric, not a {type(metric).__name__}. "
                    "Pass the rows to add()."
                )
            check_is_fitted(metric)
        self.metric = copy.deepcopy(metric)
        self.approximate, self.n_probes, self.n_jobs = approximate, n_probes, n_jobs
        self.target_recall, self.keep_rows = target_recall, keep_rows
        self.device = engine_device(device)
        self._contents = Contents()
        self._lock = threading.Lock()  # for whoever replaces the contents

    def __len__(self) -> int:
        return self._contents.n_rows

    def add(self, X: ArrayLike, ids: ArrayLike | None = None, metadata: Any = None) -> Self:
        """Append rows. They are numbered from 0 in the order they were added, and for good.

        Parameters
        ----------
        X : the rows
        ids : a text or a whole number for each row, optional
            A row with a known id replaces the old one. By default, a row's id is its number.
        metadata : data frame, or dict of columns, optional
            A line for each row, which `lookup` shows and filters by.

        Examples
        --------
        >>> len(Index().add([[0], [1]], ids=["a", "b"]).add([[2]], ids=["a"]))
        2
        """
        kept, E = self._kept(X), self._embed(X, as_queries=False)
        with self._lock:
            old = self._contents
            if ids is not None:
                own = records.read_ids(ids, old.id_kind, distinct=True)
                old = replace(old.without(own)[0], has_ids=True)
            elif old.has_ids:
                raise ValueError("The rows of this index have ids, so new ones need ids too.")
            else:
                own = pa.array(np.arange(old.n_added, old.n_added + len(E)))
            new = old.added(E, records.read_records(own, metadata, kept, len(E)))
            self.device = wanted_device(self.device, X)
            self._contents = new.settled(self._method())
        return self

    def remove(self, ids: ArrayLike) -> Self:
        """Forget the rows with these ids. If any id is unknown, nothing is removed.

        Examples
        --------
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

    def search(self, queries: ArrayLike, k: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and row numbers of each query's `k` nearest rows, nearest first."""
        contents, asked, method = self._holding(k), self._queries(queries), self._method()
        gaps, numbers = contents.nearest(asked, int(k), contents.allowed(), method)
        return -gaps if method.is_similarity else gaps, numbers

    def lookup(
        self,
        queries: ArrayLike,
        k: int | None = None,
        *,
        where: Mapping[str, Any] | None = None,
        radius: float | None = None,
    ) -> pd.DataFrame:
        """List each query's nearest rows, with their ids and metadata.

        Parameters
        ----------
        queries : rows like those that were added
        k : int, optional
            The most rows for a query. By default 5, or with a `radius` all that lie within it.
        where : dict, optional
            Search only the rows whose metadata pass all of these tests. A value must be equal, a
            list means any of its values, a `slice` a range with both ends, and None an empty cell.
        radius : float, optional
            The largest distance to list, or for a similarity the lowest score.

        Returns
        -------
        A data frame with a line for each answer, nearest first. Its columns are the `query`'s
        position, the row's `id`, its `distance` or for a similarity its `score`, and its metadata.

        Examples
        --------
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
            raise ValueError(f"radius is a distance, so it cannot be {radius}.")
        lines, gaps, numbers = within(
            lambda rows, depth: contents.nearest(asked[rows], depth, allowed, method),
            len(asked.E),
            5 if k is None and radius is None else k and int(k),
            np.inf if radius is None else sign * radius,
        )
        return contents.listing(lines, numbers, "score" if sign < 0 else "distance", sign * gaps)

    def recall(self, queries: ArrayLike, k: int = 5) -> float:
        """Return the share of the answers to these queries that an exact search also gives."""
        from nearwise.engine.approximate import recall

        contents, asked, method = self._holding(k), self._queries(queries), self._method()
        segments = tuple(replace(s, lookup=method.exact(s.vectors)) for s in contents.segments)
        both = contents, replace(contents, segments=segments)
        found, truth = (own.nearest(asked, int(k), own.allowed(), method)[0] for own in both)
        return float(recall(found, truth).mean())

    def rerank(
        self, queries: ArrayLike, candidates: ArrayLike, k: int = 5
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `search`, but only among each query's `candidates`, such as another index found.

        `candidates` holds a line of row numbers for each query. A -1, a repeat or a removed row is
        passed over; where fewer than `k` are left, the answer ends in row -1, infinitely far away.
        """
        check("k", k, COUNT)
        asked, lines = self._queries(queries), np.asarray(on_host(candidates))
        contents = self._contents if asked.texts is None else self._ready()
        if lines.dtype.kind not in "iu" or lines.ndim != 2 or len(lines) != len(asked.E):
            raise ValueError(
                f"candidates must hold a line of row numbers for each of {len(asked.E)} queries."
            )
        if k > lines.shape[1]:
            raise ValueError(f"k={k} is more than the {lines.shape[1]} candidates of each query.")
        if lines.min() < -1 or lines.max() >= contents.n_added or not contents.n_added:
            raise ValueError(
                f"candidates must be -1 or among the {contents.n_added} rows of the index."
            )
        lines = np.sort(lines.astype(np.intp), axis=1)
        lines[:, 1:][lines[:, 1:] == lines[:, :-1]] = -1
        sign = -1 if is_similarity(self.metric) else 1
        gaps = contents.gaps_to(asked, lines, is_similarity=sign < 0)
        lines[np.isinf(gaps)] = -1
        order = np.argsort(gaps, axis=1, kind="stable")[:, :k]
        return sign * np.take_along_axis(gaps, order, 1), np.take_along_axis(lines, order, 1)

    def rebuild(self, metric: Any) -> "Index":
        """Return an index of the same rows, numbers, ids and metadata, under another `metric`.

        This one can go on answering meanwhile. It must have been made with `keep_rows=True`, or
        without a metric.

        Examples
        --------
        >>> from nearwise import PCA
        >>> X = [[0, 0], [1, 3], [9, 1]]
        >>> Index().add(X).rebuild(PCA(n_components=1).fit(X)).search(X[:1], k=2)[1].tolist()
        [[0, 1]]
        """
        if not self.keep_rows and self.metric is not None:
            raise ValueError(
                "This index holds only the coordinates that its metric gave, and not the rows. "
                "Add the rows to a new index. With keep_rows=True, that one can be rebuilt."
            )
        settings = {name: getattr(self, name) for name in _SETTINGS} | {"keep_rows": True}
        device, old = None if self.approximate else self.device, self._contents
        index = Index(metric, n_jobs=self.n_jobs, device=device, **settings)
        segments: tuple[Segment, ...] = ()
        table, width = records.with_rows(old.schema.empty_table(), {}), None
        if old.segments:
            whole = merged(old.segments)
            X = records.restored_rows(whole.records) if self.keep_rows else whole.vectors
            table = records.with_rows(whole.records, index._kept(X))
            E = index._embed(X, as_queries=False)
            segments, width = (Segment(E, whole.numbers, table),), E.shape[1]
        index._contents = Contents(segments, table.schema, width, old.n_added, old.has_ids)
        if old.is_prepared:  # It is about to take over searches.
            index._ready()
        return index

    def _method(self) -> Method:
        settings = self.approximate, self.target_recall, self.n_probes, self.n_jobs, self.device
        return Method(is_similarity(self.metric), *settings)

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
        texts, E = self._blended_texts(X), self._embed(X)
        self._contents.check_width(E)
        if texts is None:
            return Queries(E)
        return Queries(E, np.array(texts, object), self.metric.blend_)

    def _kept(self, X: Any) -> dict[str, pa.Array]:
        kept = records.kept_rows(X) if self.keep_rows else {}
        return kept | records.kept_texts(self._blended_texts(X))

    def _blended_texts(self, X: Any) -> list[str] | None:
        if not getattr(self.metric, "blend_", 0):
            return None
        if (texts := as_texts(X)) is None:
            raise ValueError(
                "This adapter blends in BM25, so it searches texts and not vectors. For its dense "
                "score alone, use transform_queries and transform_documents."
            )
        return texts

    def _vectors(self) -> np.ndarray:
        return np.array(merged(self._contents.segments).vectors, float)

    def _embed(self, X: Any, *, as_queries: bool = True) -> np.ndarray:
        """A copy. Queries are float64, and rows stay float32 if they are."""
        X = on_host(X)
        if is_similarity(self.metric):
            X = self.metric._as_queries(X) if as_queries else self.metric._as_rows(X)
        elif self.metric is not None:
            X = self.metric.transform(X)
        return np.array(checked_coordinates(X), float if as_queries else None, order="C")

    def __getstate__(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("metric", "n_jobs", *_SETTINGS)}
        return settings | self._contents.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.metric, self.n_jobs, self.device = state["metric"], state["n_jobs"], None
        vars(self).update({name: state.get(name, usual) for name, usual in _SETTINGS.items()})
        self._contents, self._lock = Contents.from_state(state), threading.Lock()
