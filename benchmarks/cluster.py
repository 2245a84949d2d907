"""A Dask cluster of small workers beside one process, on more rows than a worker may hold.

The one process is given its rows in memory, while the cluster has to compute them first.
"""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import numpy as np
import psutil
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from measures import knn_error, timed
from problems import Problem, blobs
from tables import header, line

N_WORKERS, WORKER_BYTES = 2, 1_000_000_000
N_CHUNKS, CHUNK_ROWS, N_COLUMNS, N_TEST = 40, 25_000, 128, 2000
LEARNERS = {"LMNN": nw.LMNN(n_components=16), "NCA, 16 steps": nw.NCA(n_components=16, max_iter=16)}


def chunk(seed):
    X, y = blobs(CHUNK_ROWS, N_COLUMNS, seed)
    return X.astype(float), y


def bytes_sent():
    """Everything that any process sends on the loopback, so also Dask's own heartbeats."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(count.bytes_sent for name, count in counters.items() if name.startswith("lo"))


def spilled(dask_worker):
    """The bytes that Dask itself has written to disk for want of memory."""
    return dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0)


@contextmanager
def peaks(pids, folder):
    """Yield the most memory that any of these processes took, and the most bytes in files."""
    most, done, processes = np.zeros(2), Event(), [*map(psutil.Process, pids)]

    def watch():
        while not done.wait(0.2):
            with suppress(FileNotFoundError):
                on_disk = sum(path.stat().st_size for path in folder.glob("**/nearwise-*"))
                memory = max(process.memory_info().rss for process in processes)
                np.maximum(most, [memory, on_disk], out=most)

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield most
        finally:
            done.set()
        watching.result()


def fit_on_cluster(learner, y, warm_up):
    """The seconds that the fit takes, and that making its lazy rows takes by itself.

    Then come the bytes moved, spilled, in a worker's memory and in files of rows.
    """
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    shape = CHUNK_ROWS, N_COLUMNS
    pieces = [da.from_delayed(dask.delayed(chunk)(i)[0], shape, float) for i in range(N_CHUNKS)]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    sizes = {"n_workers": N_WORKERS, "threads_per_worker": 1, "memory_limit": WORKER_BYTES}
    with (
        TemporaryDirectory() as folder,
        LocalCluster(local_directory=folder, **sizes, **local) as cluster,
        Client(cluster) as client,
    ):
        warm_up(partial(da.from_array, chunks=600))
        making = timed(da.concatenate(pieces).max().compute)[1]
        before = bytes_sent()
        with peaks(client.run(os.getpid).values(), Path(folder)) as most:
            seconds = timed(learner.fit, da.concatenate(pieces), y)[1]
        return seconds, making, bytes_sent() - before, sum(client.run(spilled).values()), *most


def run(options):
    X, y = (np.concatenate(parts) for parts in zip(*map(chunk, range(N_CHUNKS)), strict=True))
    problem = Problem(X, y, *blobs(N_TEST, N_COLUMNS, N_CHUNKS))
    title = f"{X.nbytes / 1e6:.0f} MB on {N_WORKERS} workers of {WORKER_BYTES / 1e6:.0f} MB"
    columns = "seconds", "over one process", "without making the rows"
    quality = "objective", "its", "error %", "its"
    megabytes = "MB moved", "MB spilled", "peak MB of a worker", "peak MB in files"
    header(title, "learner", *columns, *quality, *megabytes)
    for name, learner in LEARNERS.items():

        def load_kernels(wrap, learner=learner):
            clone(learner).set_params(max_iter=2).fit(wrap(X[:1200]), y[:1200])

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            load_kernels(np.asarray)
            alone, one = timed(clone(learner).fit, X, y)
            seconds, making, *counts = fit_on_cluster(spread := clone(learner), y, load_kernels)
        line(
            name,
            f"{seconds:.0f}",
            f"{seconds / one:.2f}",
            f"{(seconds - making) / one:.2f}",
            *(f"{fit.objective_:.5g}" for fit in (spread, alone)),
            *(f"{knn_error(fit.components_, problem):.1f}" for fit in (spread, alone)),
            *(f"{count / 1e6:.0f}" for count in counts),
        )
