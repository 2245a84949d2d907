"""Where the work on blocks of rows is done: on this machine's threads, or on a Dask cluster."""

import itertools
import os
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearwise.core.devices import is_lazy
from nearwise.core.memory import TooLargeError
from nearwise.core.workers import Workers, spans

_PATIENCE = 120  # seconds to wait for a first worker, which an adaptive cluster must start
# Dask spills at 0.6 of a worker's limit. Its libraries and a fit's own copies need the rest.
_MEMORY_SHARE = 0.2
_LEAST_WORKER_MEMORY = 600e6  # Dask pauses a worker at 0.8 of its limit, and libraries take 450 MB.
_ITEMS_PER_BLOCK = (
    8192  # enough to hide the cost of a task, and few enough to keep its arrays small
)
_UNORDERED = "diskshuffle", "p2pshuffle", "hashjoinp2p"  # Dask's names for such tasks
_is_local = ContextVar("is_local", default=False)
_is_in_task = ContextVar("is_in_task", default=False)


class Lane(NamedTuple):
    """Blocks that one task works through, by their positions in a list, and the worker for it."""

    home: str | None
    positions: list[int]


class Runner(Protocol):
    """A handle stands for a task's result, and may be an argument of a later task."""

    @property
    def width(self) -> int:
        """How many tasks run at once."""

    @property
    def low_memory(self) -> bool:
        """Whether nothing is kept, so that a result is worked out again whenever it is used."""

    def later(self, function: Callable[..., Any], *arguments: Any, home: str | None = None) -> Any:
        """Return a handle. The task runs on the worker `home`, unless that is gone."""

    def batches(self, sources: list[Any], depth: int) -> list[list[Lane]]:
        """Deal out blocks to tasks, some at a time. On a cluster, each takes up to `depth`."""

    def keep(self, handles: list[Any]) -> list[Any]:
        """Handles to the same results, for use more than once."""

    def results(self, handles: list[Any]) -> list[Any]:
        """Bring the results to this process."""


class _Task(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def _result(handle: Any) -> Any:
    if not isinstance(handle, _Task):
        return handle
    return handle.function(*map(_result, handle.arguments))


@dataclass(frozen=True)
class Threads:
    n_jobs: int | None
    low_memory: bool = False

    @property
    def width(self) -> int:
        with Workers(self.n_jobs) as workers:
            return workers.count

    def later(self, function: Callable[..., Any], *arguments: Any, home: str | None = None) -> Any:
        return _Task(function, arguments)

    def batches(self, sources: list[Any], depth: int) -> list[list[Lane]]:
        lanes, width = [Lane(None, [position]) for position in range(len(sources))], self.width
        # A short batch first, since in a search its answers tighten the bounds for the rest.
        cuts = [0, *range(width, len(lanes), width * (1 if self.low_memory else 4)), len(lanes)]
        return [lanes[start:stop] for start, stop in itertools.pairwise(cuts)]

    def keep(self, handles: list[Any]) -> list[Any]:
        return handles if self.low_memory else self.results(handles)

    def results(self, handles: list[Any]) -> list[Any]:
        with Workers(self.n_jobs) as workers:
            return workers.map(_result, handles)


class Cluster:
    """Nothing is scattered, so the scheduler can make again whatever a lost worker held."""

    low_memory = False

    def __init__(self, client: Any, *, on_disk: bool = False) -> None:
        self._client, self.stow = client, put_on_disk if on_disk else _unchanged
        self._threads = dict(sorted(_await_workers(client).items()))
        self.width, self._turns = sum(self._threads.values()), itertools.cycle(self._threads)
        self._homes: dict[Any, str] = {}

    def settled(self, chunks: list[Any], sizes: list[int]) -> list[Any]:
        """Give each chunk a worker, which is the one that holds it unless that has too many."""
        room = {home: sum(sizes) * count / self.width for home, count in self._threads.items()}
        holders, kept, surplus = self._client.who_has(chunks), list(chunks), []
        for position, (chunk, size) in enumerate(zip(chunks, sizes, strict=True)):
            home = max(holders[chunk.key], key=lambda name: room.get(name, 0), default="")
            if room.get(home, 0) <= size / 2:
                surplus.append(position)
            else:
                room[home] -= size
                self._homes[chunk.key] = home
        for position in surplus:
            room[home := max(room, key=room.__getitem__)] -= sizes[position]
            kept[position] = self.later(self.stow, chunks[position], home=home)
            self._homes[kept[position].key] = home
        return kept

    def batches(self, sources: list[Any], depth: int) -> list[list[Lane]]:
        """One task for each thread, so that none is left waiting for another worker to take."""
        held: dict[str, list[int]] = {home: [] for home in self._threads}
        for position, source in enumerate(sources):
            held[self._homes[source.key]].append(position)
        lanes = [
            Lane(home, held[home][thread::count])
            for home, count in self._threads.items()
            for thread in range(count)
        ]
        count = -(-max(len(lane.positions) for lane in lanes) // depth)
        return [
            [Lane(home, some) for home, positions in lanes if (some := positions[turn::count])]
            for turn in range(count)
        ]

    def next_home(self) -> str:
        """Each worker in turn."""
        return next(self._turns)

    def later(self, function: Callable[..., Any], *arguments: Any, home: str | None = None) -> Any:
        where = {"workers": [home], "allow_other_workers": True} if home else {}
        # Bound, or Dask would search the arguments for tasks and rebuild their tuples.
        is_handle = [isinstance(value, sys.modules["distributed"].Future) for value in arguments]
        handles = list(itertools.compress(arguments, is_handle))
        given = [_GAP if gap else value for gap, value in zip(is_handle, arguments, strict=True)]
        return self._client.submit(_Bound(function, given), *handles, pure=False, **where)

    def keep(self, handles: list[Any]) -> list[Any]:
        return handles

    def results(self, handles: list[Any]) -> list[Any]:
        return self._client.gather(handles)


def _memory_limit(dask_worker: Any) -> int | None:
    return dask_worker.memory_manager.memory_limit


def _unchanged(rows: Any) -> Any:
    return rows


def _await_workers(client: Any) -> dict[str, int]:
    """Each worker's number of threads, once there is a worker."""
    if threads := client.nthreads():
        return threads
    demand = client.submit(int, pure=False)  # An adaptive cluster grows only for a waiting task.
    deadline = time.monotonic() + _PATIENCE
    while not (threads := client.nthreads()):
        if time.monotonic() > deadline:
            demand.cancel()
            raise ValueError(f"The Dask cluster has had no worker for {_PATIENCE} s.")
        time.sleep(0.05)
    return threads


_GAP = Ellipsis


class _Bound:
    def __init__(self, function: Callable[..., Any], arguments: list[Any]) -> None:
        self._function, self._arguments = function, arguments
        # Dask names the task after this, and learns how long the tasks of each name take.
        self.__name__ = "nearwise" + getattr(function, "__name__", "")

    def __call__(self, *results: Any) -> Any:
        fillers = iter(results)
        return self._function(*(next(fillers) if a is _GAP else a for a in self._arguments))


def _is_frame(lazy: Any) -> bool:
    """Of a Dask collection, without importing Dask's data frames."""
    return hasattr(lazy, "to_dask_array")


def as_row_chunks(X: Any) -> Any:
    """A Dask array of known size, whose chunks hold whole rows."""
    if _is_frame(X):
        # NumPy would take a nullable column's NA as an object, and not as NaN.
        types = X.dtypes.items() if X.ndim == 2 else ()
        nullable = {n: float for n, t in types if not isinstance(t, np.dtype) and t.kind in "fiub"}
        X = (X.astype(nullable) if nullable else X).to_dask_array(lengths=True)
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns, but it has {X.ndim}.")
    if X.size != X.size:  # Dask gives NaN for a size that it does not know.
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1})


def current_client() -> Any:
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None


def map_blocks(
    function: Callable[[np.ndarray], np.ndarray], items: np.ndarray, size: int = _ITEMS_PER_BLOCK
) -> np.ndarray:
    """Join `function` of each block of `items`, on the current Dask cluster or else on threads.

    A worker is sent `function` only once, so it may hold large arguments.
    """
    blocks = [items[span] for span in spans(len(items), size)] or [items]
    if _is_in_task.get() or _is_local.get() or (client := current_client()) is None:
        return np.concatenate(map_tasks(function, blocks, here=True))
    cluster = Cluster(client)
    (handle,) = client.scatter([function], broadcast=True, hash=False)
    return np.concatenate(cluster.results([cluster.later(on_worker, handle, b) for b in blocks]))


@contextmanager
def blocks_kept_local() -> Iterator[None]:
    """For a small part of a large job, which would only fill the workers' memory."""
    token = _is_local.set(True)
    try:
        yield
    finally:
        _is_local.reset(token)


def map_tasks(
    function: Callable[[Any], Any], tasks: Sequence[Any], *, here: bool = False
) -> list[Any]:
    """As `map_blocks`, for any tasks, which may have to run `here`. A task does its own in turn."""
    if _is_in_task.get():
        return list(map(function, tasks))
    if here or (client := current_client()) is None:
        with Workers(None) as workers:
            return workers.map(partial(_as_task, function), tasks)
    cluster = Cluster(client)
    limits = filter(None, client.run(_memory_limit, on_error="ignore").values())
    if (least := min(limits, default=_LEAST_WORKER_MEMORY)) < _LEAST_WORKER_MEMORY:
        raise TooLargeError(
            f"A Dask worker is limited to {least / 1e6:,.0f} MB, and would stall. Give each "
            f"at least {_LEAST_WORKER_MEMORY / 1e6:.0f} MB."
        )
    shared = cluster.later(_unchanged, _Bound(function, [_GAP]))
    return cluster.results([cluster.later(on_worker, shared, task) for task in tasks])


def _as_task(function: Callable[..., Any], *arguments: Any) -> Any:
    token = _is_in_task.set(True)
    try:
        return function(*arguments)
    finally:
        _is_in_task.reset(token)


def on_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    """A task for Dask, which would pause a worker for ever for memory that Arrow's pool keeps."""
    import pyarrow

    pyarrow.set_memory_pool(pyarrow.system_memory_pool())
    try:
        return _as_task(function, *arguments)
    finally:
        pyarrow.system_memory_pool().release_unused()


def persisted(X: Any, y: Any = None) -> tuple[Any, Any]:
    """Work out a lazy `X` once, in one pass with a lazy `y`.

    A shuffle or a merge orders its rows anew each time that it runs.
    """
    if not is_lazy(X):
        return X, y
    if is_lazy(y) and _are_shuffled_apart(X, y):
        raise ValueError(
            "X and y come from separate runs of a Dask shuffle or merge, so their rows may be in "
            "different orders. Pass columns of the data frame itself, or persist() it first."
        )
    if (client := current_client()) is not None:
        _await_workers(client)
        X = _stowed(X, client)
    return sys.modules["dask"].persist(X, y, traverse=False)


def _stowed(X: Any, client: Any) -> Any:
    """If a matrix would crowd the workers' memory, let each chunk go to disk as it is computed."""
    if _is_frame(X) or X.ndim != 2 or X.size != X.size or _is_on_disk(X):
        return X
    limits = client.run(_memory_limit, on_error="ignore").values()
    if not all(limits) or X.nbytes <= _MEMORY_SHARE * sum(limits):
        return X
    return X.rechunk({1: -1}).map_blocks(put_on_disk, meta=X._meta)


def _is_on_disk(X: Any) -> bool:
    return X.name.startswith(put_on_disk.__name__)  # Dask names an array after its last function.


def _are_shuffled_apart(X: Any, y: Any) -> bool:
    """Data frames are planned together, but an array keeps the plan that it was made with."""
    if _is_frame(X) and _is_frame(y):
        return False
    ours, theirs = (
        {key[0] for key in lazy.__dask_graph__() if str(key[0]).startswith(_UNORDERED)}
        for lazy in (X, y)
    )
    return bool(ours and theirs) and ours != theirs


def held_chunks(X: Any, n_jobs: int | None) -> tuple[Runner, list[Any]]:
    """Compute the row chunks of `X` on the current client's workers, or else in this process."""
    if (client := current_client()) is None:
        return Threads(n_jobs), list(sys.modules["dask"].compute(*X.to_delayed().ravel()))
    X = client.persist(_stowed(X, client))
    by_key = {future.key: future for future in client.futures_of(X)}
    sys.modules["distributed"].wait(chunks := [by_key[key] for (key,) in X.__dask_keys__()])
    cluster = Cluster(client, on_disk=_is_on_disk(X))
    return cluster, cluster.settled(chunks, list(X.chunks[0]))


class OnDisk:
    """A matrix that is mapped only while some of its rows are in use. It travels as an array.

    It is for rows that a Dask worker has no room for, and is written once to that worker's folder.
    Dask's spilling drops what was used longest ago, which in a pass over all rows is what is needed
    next, and it writes a chunk again each time that it drops it.
    """

    def __init__(self, rows: np.ndarray) -> None:
        folder = sys.modules["distributed"].get_worker().local_directory
        handle, self._path = tempfile.mkstemp(".rows", "nearwise-", folder)
        weakref.finalize(self, Path(self._path).unlink, missing_ok=True)
        with os.fdopen(handle, "wb") as file:
            np.ascontiguousarray(rows).tofile(file)
        self.shape, self.dtype = rows.shape, rows.dtype

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.asarray(np.memmap(self._path, self.dtype, "r", shape=self.shape))[rows]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:],)


def put_on_disk(rows: Any) -> Any:
    """`OnDisk` for a dense matrix of numbers, and anything else as it is."""
    is_plain = type(rows) is np.ndarray and rows.size and not rows.dtype.hasobject
    return OnDisk(rows) if is_plain else rows
