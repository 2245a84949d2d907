import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nearwise.runtime.workers import Workers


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
