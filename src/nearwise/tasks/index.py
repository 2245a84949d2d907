"""Nearest-neighbour search under a learned metric."""

import copy
import threading
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from nearwise.engine.lookup import Lookup, ProductLookup, check_spread
from nearwise.learners.base import is_similarity
from nearwise.registry import register
from nearwise.runtime.devices import engine_device, on_host, wanted_device
from nearwise.runtime.memory import require_memory
from nearwise.runtime.workers import spans
from nearwise.tasks.text.bm25 import BLEND_DEPTH, BM25
from nearwise.tasks.text.inputs import as_texts
from nearwise.validation.parameters import COUNT, RULES, SWITCH, check
from nearwise.validation.rows import check_rows, check_size, densified


@register
class Index:
    """Rows to search under a metric. By default answers are exact, and the earlier row wins a tie.

    Threads may add and search at once. A search sees every row whose `add` had returned.

    Parameters
    ----------
    metric : fitted transformer, optional
        A nearwise metric, or a pipeline that ends in one. It is copied, so fitting it again
        does not disturb the index. By default, plain Euclidean distance. With `OASIS` or a
        `SearchAdapter`, a search returns similarities, highest first. If the adapter blends in
        BM25, rows and queries must be texts, and the best 100 by either score are ranked.
    approximate : bool
        Search with FAISS, which is quicker on many rows and may miss some. See `recall`.
    n_probes : int, optional
        How many of its sqrt(n) cells an approximate search opens. By default, enough for the
        indexed rows to find about 95% of their own ten nearest.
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
    ) -> None:
        check("approximate", approximate, SWITCH)
        check("n_probes", n_probes, COUNT.or_(None))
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
        self.device = engine_device(device)
        self._parts: list[np.ndarray] = []
        self._texts: list[str] = []
        self._lookup: Any = None
        self._bm25: BM25 | None = None
        self._lock = threading.RLock()  # over all of those

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def add(self, X: ArrayLike) -> Self:
        """Append rows. They are numbered from 0, in the order they were added."""
        texts, E = self._blended_texts(X), self._embed(X, as_queries=False)
        with self._lock:
            self._check_width(E)  # Another thread may have added the first rows meanwhile.
            self._parts, self._lookup = [*self._parts, E], None
            self._texts, self._bm25 = self._texts + texts, None
            self.device = wanted_device(self.device, X)
        return self

    def search(self, queries: ArrayLike, k: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and row numbers of each query's `k` nearest rows, nearest first."""
        check("k", k, COUNT)
        if k > len(self):
            raise ValueError(f"k={k} is more than the {len(self)} rows added to the index.")
        texts, E = self._blended_texts(queries), self._embed(queries)
        require_memory(48 * len(E) * k, f"{k} answers to {len(E)} queries", "Search in batches.")
        with self._lock:
            if self._lookup is None:
                self._lookup = self._prepared(approximate=self.approximate)
                self._parts = [self._lookup.rows]
            lookup, bm25 = self._lookup, self._words()
        return self._nearest(lookup, bm25, E, texts, int(k))

    def _nearest(
        self, lookup: Any, bm25: BM25 | None, E: np.ndarray, texts: list[str], k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if bm25 is None:
            return lookup.nearest(E, k)
        found = lookup.nearest(E, min(max(k, BLEND_DEPTH), len(lookup.rows)))[1]
        return bm25.proposals(texts, E, lookup.rows, found).best(self.metric.blend_, k)

    def _words(self) -> BM25 | None:
        with self._lock:
            if self._texts and self._bm25 is None:
                self._bm25 = BM25(self._texts)
            return self._bm25

    def _blended_texts(self, X: Any) -> list[str]:
        if not getattr(self.metric, "blend_", 0):
            return []
        if (texts := as_texts(X)) is None:
            raise ValueError(
                "This adapter blends in BM25, so it searches texts and not vectors. For its dense "
                "score alone, use transform_queries and transform_documents."
            )
        return texts

    def recall(self, queries: ArrayLike, k: int = 5) -> float:
        """Return the share of the answers to these queries that an exact search also gives."""
        from nearwise.engine.approximate import recall

        found = self.search(queries, k)[0]
        exact, texts = self._prepared(approximate=False), self._blended_texts(queries)
        truth = self._nearest(exact, self._words(), self._embed(queries), texts, k)[0]
        sign = -1 if is_similarity(self.metric) else 1
        return recall(sign * found, sign * truth)

    def _prepared(self, *, approximate: bool) -> Any:
        prepare: Any = partial(Lookup, n_jobs=self.n_jobs)
        if approximate:
            from nearwise.engine.approximate import ApproximateLookup

            prepare = partial(ApproximateLookup, n_jobs=self.n_jobs, n_probes=self.n_probes)
        elif (device := engine_device(self.device)) is not None:
            from nearwise.engine.torch.search import TorchLookup

            prepare = partial(TorchLookup, device=device)
        if is_similarity(self.metric):
            return ProductLookup(self._vectors(), prepare)
        return prepare(self._vectors())

    def rerank(
        self, queries: ArrayLike, candidates: ArrayLike, k: int = 5
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `search`, but only among each query's `candidates`, such as another index found.

        `candidates` holds a line of row numbers for each query. A -1 or a repeat is passed over;
        where fewer than `k` are left, the answer ends in row -1, infinitely far away.
        """
        check("k", k, COUNT)
        E, lines = self._embed(queries), np.asarray(on_host(candidates))
        if lines.dtype.kind not in "iu" or lines.ndim != 2 or len(lines) != len(E):
            raise ValueError(
                f"candidates must hold a line of row numbers for each of {len(E)} queries."
            )
        if k > lines.shape[1]:
            raise ValueError(f"k={k} is more than the {lines.shape[1]} candidates of each query.")
        if lines.min() < -1 or lines.max() >= len(self) or not len(self):
            raise ValueError(f"candidates must be -1 or among the {len(self)} rows of the index.")
        with self._lock:
            if len(self._parts) > 1:
                self._parts = [self._vectors()]
            rows, bm25 = self._parts[0], self._words()
        check_spread(rows)
        lines = np.sort(lines.astype(np.intp), axis=1)
        lines[:, 1:][lines[:, 1:] == lines[:, :-1]] = -1
        sign = -1 if is_similarity(self.metric) else 1
        gaps = np.empty(lines.shape)
        for block in spans(len(E), 1 + (1 << 20) // (lines.shape[1] * E.shape[1])):
            near, asked = rows[lines[block]], E[block, None]
            gaps[block] = (
                -np.vecdot(near, asked) if sign < 0 else np.linalg.norm(near - asked, axis=2)
            )
        if bm25 is not None:
            texts = self._blended_texts(queries)
            for block in spans(len(E), 1 + (1 << 22) // len(rows)):
                scores = np.take_along_axis(bm25.scores(texts[block]), lines[block], 1)
                gaps[block] -= self.metric.blend_ * scores
        gaps[lines < 0] = np.inf
        order = np.argsort(gaps, axis=1, kind="stable")[:, :k]
        return sign * np.take_along_axis(gaps, order, 1), np.take_along_axis(lines, order, 1)

    def _vectors(self) -> np.ndarray:
        return np.concatenate(self._parts)

    def _embed(self, X: Any, *, as_queries: bool = True) -> np.ndarray:
        X = on_host(X)
        if is_similarity(self.metric):
            X = self.metric._as_queries(X) if as_queries else self.metric._as_rows(X)
        elif self.metric is not None:
            X = self.metric.transform(X)
        E = np.array(densified(check_rows(X)), dtype=float)
        check_size(E)
        self._check_width(E)
        return E

    def _check_width(self, E: np.ndarray) -> None:
        if self._parts and E.shape[1] != self._parts[0].shape[1]:
            raise ValueError(
                f"These rows have {E.shape[1]} columns, but those in the index have "
                f"{self._parts[0].shape[1]}."
            )

    def __getstate__(self) -> dict[str, Any]:
        search: dict[str, Any] = {"approximate": self.approximate, "n_probes": self.n_probes}
        search |= {"texts": self._texts} if self._texts else {}
        return {"metric": self.metric, "n_jobs": self.n_jobs, "parts": self._parts, **search}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.metric, self.n_jobs, self._parts = state["metric"], state["n_jobs"], state["parts"]
        self.approximate, self.n_probes = state.get("approximate", False), state.get("n_probes")
        self._texts = state.get("texts", [])
        self._lookup = self._bm25 = self.device = None
        self._lock = threading.RLock()
