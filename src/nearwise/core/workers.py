"""Threads over blocks of work, each with one BLAS thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, Self, TypeVar

import scipy.linalg  # noqa: F401  (the kernels use SciPy's BLAS, so the controller must see it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

_cores = cache(cpu_count)


@cache
def _pools() -> list[Any]:
    """The thread pools of the BLAS libraries that our products may run on.

    Other packages bring their own: SCS one without threads, and FAISS one on OpenMP, whose limit
    belongs to a single thread. Such a pool counts only if there is no other.
    """
    pools = ThreadpoolController().select(user_api="blas").lib_controllers
    layers = [getattr(pool, "threading_layer", None) for pool in pools]
    for passed_over in ("disabled", "openmp"), ("disabled",):
        if kept := [p for p, layer in zip(pools, layers, strict=True) if layer not in passed_over]:
            return kept
    return []


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


class _BlasLimits:
    """BLAS belongs to the process, so it keeps to the lowest of the limits that threads hold.

    They end in any order, and the last to end gives back what the first one found.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: list[tuple[int, bool]] = []
        self._found: list[int] = []

    def allowed(self) -> int:
        """The threads that a `Workers` takes by default."""
        with self._lock:
            found = self._found if self._held else self._counts()
            return min([_cores(), *found, *(count for count, is_cap in self._held if is_cap)])

    def hold(self, count: int, *, is_cap: bool) -> None:
        with self._lock:
            if not self._held:
                self._found = self._counts()
            self._held.append((count, is_cap))
            self._apply()

    def release(self, count: int, *, is_cap: bool) -> None:
        with self._lock:
            self._held.remove((count, is_cap))
            self._apply()

    def _counts(self) -> list[int]:
        # Where BLAS cannot be asked, as with Apple's, OpenMP still shows the user's limit.
        return [pool.num_threads for pool in _pools() or _openmp().lib_controllers]

    def _apply(self) -> None:
        for pool, found in zip(_pools(), self._found, strict=False):
            if (count := min(self._held)[0] if self._held else found) != pool.num_threads:
                pool.set_num_threads(count)


_blas = _BlasLimits()


def _thread_count(n_jobs: int) -> int:
    return n_jobs if n_jobs > 0 else max(1, _blas.allowed() + 1 + n_jobs)


class Workers:
    """A context that runs tasks on `n_jobs` threads; None means all that threadpoolctl allows.

    The calling thread works too, so Ctrl-C is seen as soon as its current task ends.
    """

    def __init__(self, n_jobs: int | None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
        self._n_jobs = -1 if n_jobs is None else int(n_jobs)

    def __enter__(self) -> Self:
        self.count = _thread_count(self._n_jobs)
        self._pool = ThreadPoolExecutor(max(1, self.count - 1), "nearwise")
        _blas.hold(1, is_cap=False)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._pool.shutdown(cancel_futures=True)
        finally:
            _blas.release(1, is_cap=False)

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """Apply `function` to each task, and return the results in the tasks' order.

        `Executor.map` makes a future for each task and leaves this thread idle, which slows a fit.
        """
        queue = deque(enumerate(tasks))
        results: list[Any] = [None] * len(queue)

        def drain() -> None:
            try:
                while True:
                    try:
                        position, task = queue.popleft()
                    except IndexError:
                        return
                    results[position] = function(task)
            finally:
                queue.clear()  # An error or Ctrl-C in one thread stops them all.

        helpers = [self._pool.submit(drain) for _ in range(min(self.count, len(queue)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():  # Its thread may still be busy with a task for `later`.
                helper.result()
        return results

    def later(self, task: Callable[[], Result]) -> Callable[[], Result]:
        """Start `task` once a thread is free, and return a function that waits for its result.

        If no thread has started it by then, the waiting one runs it.
        """
        lock, once = threading.Lock(), cache(task)

        def result() -> Result:
            with lock:
                return once()

        if self.count > 1:
            self._pool.submit(result)
        return result


def spans(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@contextmanager
def thread_limit(n_jobs: int | None) -> Iterator[None]:
    """A context in which BLAS, and every `Workers` that is not told otherwise, keep to `n_jobs`."""
    if n_jobs is None:
        yield
        return
    _blas.hold(count := _thread_count(n_jobs), is_cap=True)
    try:
        with _openmp().limit(limits=count):  # This limit is the calling thread's own.
            yield
    finally:
        _blas.release(count, is_cap=True)


def one_openmp_thread() -> Any:
    """A context for scikit-learn's compiled loops in a task, whose threads would fight ours."""
    return _openmp().limit(limits=1)
