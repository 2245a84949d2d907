import threading
from contextlib import ExitStack
from itertools import permutations

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import nearwise as nw
from nearwise.core import workers as module
from nearwise.core.workers import Workers, thread_limit


def threads_used(n_jobs):
    with Workers(n_jobs) as workers:
        meeting = threading.Barrier(workers.count, timeout=20)
        return len(
            set(workers.map(lambda _: (meeting.wait(), threading.get_ident())[1], range(12)))
        )


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_n_jobs_sets_the_number_of_threads(n_jobs):
    assert threads_used(n_jobs) == n_jobs


def test_threadpoolctl_limits_the_default():
    with threadpool_limits(1), Workers(None) as workers:
        assert workers.count == 1


def test_an_error_reaches_the_caller_and_blas_gets_its_threads_back():
    before = threadpool_info()
    with pytest.raises(ZeroDivisionError), Workers(2) as workers:
        workers.map(lambda task: 1 / task, range(-50, 50))
    assert threadpool_info() == before


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_limits_may_end_in_any_order(order):
    def blas():
        return [p["num_threads"] for p in threadpool_info() if "scipy" in p["prefix"]]

    with threadpool_limits(2):
        before, stacks = blas(), [ExitStack() for _ in order]
        for stack, limit in zip(stacks, [Workers(2), thread_limit(1), Workers(1)], strict=True):
            stack.enter_context(limit)
        for turn in order:
            assert set(blas()) <= {1}
            stacks[turn].close()
        assert blas() == before


def test_an_approximate_search_that_outlasts_a_fit_leaves_blas_alone(monkeypatch):
    pytest.importorskip("faiss")
    X, other_fit = np.random.default_rng(0).normal(size=(90, 3)), ExitStack()
    index = nw.Index(approximate=True, n_probes=1).add(X)
    index.search(X)
    rows = index._contents.segments[0].lookup._rows
    narrow = rows.narrow
    monkeypatch.setattr(rows, "narrow", lambda E: (other_fit.close(), narrow(E))[1])
    with threadpool_limits(2):
        before = threadpool_info()
        other_fit.enter_context(Workers(1))
        index.search(X)
        assert threadpool_info() == before


def test_another_packages_blas_without_threads_sets_no_limit(monkeypatch):
    pytest.importorskip("scs")
    monkeypatch.setattr(module, "_cores", lambda: 2)
    module._pools.cache_clear()
    with threadpool_limits(2), Workers(None) as workers:
        assert workers.count == 2


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_task_for_later_runs_once_and_does_not_hold_up_a_map(n_jobs):
    mapped, calls = threading.Event(), []

    def slow():
        calls.append(mapped.wait(30))
        return "done"

    with Workers(n_jobs) as workers:
        result, failure = workers.later(slow), workers.later(lambda: 1 / 0)
        assert workers.map(abs, [-1, -2, -3]) == [1, 2, 3]
        mapped.set()
        assert (result(), result(), calls) == ("done", "done", [True])
        with pytest.raises(ZeroDivisionError):
            failure()
