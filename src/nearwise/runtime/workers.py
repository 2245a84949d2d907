"""Threads over blocks of work, each with one BLAS thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import scipy.linalg  # noqa: F401  (the kernels use SciPy's BLAS, so the controller must see it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

_cores = cache(cpu_count)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _allowed_threads() -> int:
    return min([_cores(), *(pool["num_threads"] for pool in _thread_pools().info())])


class Workers:
    """A context that runs tasks on `n_jobs` threads; None means all that threadpoolctl allows.

    The calling thread works too, so Ctrl-C is seen as soon as its current task ends.
    """

    # The BLAS limit belongs to the process: the first context in sets it, the last out lifts it.
    _lock: ClassVar = threading.Lock()
    _open: ClassVar[int] = 0
    _allowed: ClassVar[int] = 1
    _limit: ClassVar[Any] = None

    def __init__(self, n_jobs: int | None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
        self._n_jobs = -1 if n_jobs is None else int(n_jobs)

    def __enter__(self) -> Self:
        with Workers._lock:
            if not Workers._open:
                Workers._allowed = _allowed_threads()
                Workers._limit = _thread_pools().limit(limits=1, user_api="blas")
            Workers._open += 1
        n_jobs = self._n_jobs
        self.count = n_jobs if n_jobs > 0 else max(1, Workers._allowed + 1 + n_jobs)
        self._pool = ThreadPoolExecutor(max(1, self.count - 1), "nearwise")
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._pool.shutdown()
        finally:
            with Workers._lock:
                Workers._open -= 1
                if not Workers._open:
                    Workers._limit.restore_original_limits()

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
            helper.result()
        return results


def spans(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def thread_limit(n_jobs: int | None) -> Any:
    """A context in which BLAS, and every `Workers` that is not told otherwise, keep to `n_jobs`."""
    if n_jobs is None:
        return nullcontext()
    count = n_jobs if n_jobs > 0 else max(1, _allowed_threads() + 1 + n_jobs)
    return _thread_pools().limit(limits=count)
