"""A Dask cluster of small workers beside one process, on more rows than a worker may hold."""

import warnings
from functools import partial

import numpy as np
import psutil
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from measures import timed
from nearwise.engine.blocks.engine import BlockEngine
from problems import blobs
from tables import header, line

N_WORKERS, WORKER_BYTES = 4, 1_000_000_000
N_CHUNKS, CHUNK_ROWS, N_COLUMNS = 40, 25_000, 128
LEARNERS = {"LMNN": nw.LMNN, "NCA, 16 steps": partial(nw.NCA, max_iter=16)}


def chunk(seed):
    X, y = blobs(CHUNK_ROWS, N_COLUMNS, seed)
    return X.astype(float), y


def bytes_sent():
    """Everything that any process sends on the loopback, so also Dask's own heartbeats."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(count.bytes_sent for name, count in counters.items() if name.startswith("lo"))


def fit_counting_bytes(learner, X, y):
    steps, evaluate = [], BlockEngine.evaluate

    def counted(*arguments):
        before, result = bytes_sent(), evaluate(*arguments)
        steps.append(bytes_sent() - before)
        return result

    BlockEngine.evaluate, before = counted, bytes_sent()
    try:
        seconds = timed(learner.fit, X, y)[1]
    finally:
        BlockEngine.evaluate = evaluate
    return seconds, np.median(steps), bytes_sent() - before


def run(options):
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    X, y = (np.concatenate(parts) for parts in zip(*map(chunk, range(N_CHUNKS)), strict=True))
    shape = CHUNK_ROWS, N_COLUMNS
    pieces = [da.from_delayed(dask.delayed(chunk)(i)[0], shape, float) for i in range(N_CHUNKS)]
    title = f"{X.nbytes / 1e6:.0f} MB on {N_WORKERS} workers of {WORKER_BYTES / 1e6:.0f} MB"
    columns = "seconds", "over one process", "objective over its", "kB a step", "MB in all"
    header(title, "learner", *columns)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(
            n_workers=N_WORKERS, threads_per_worker=1, memory_limit=WORKER_BYTES, **local
        ) as cluster,
        Client(cluster),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        for name, learner in LEARNERS.items():
            for rows in X[:1200], da.from_array(X[:1200], 100):  # This loads the kernels.
                learner(n_components=16).fit(rows, y[:1200])
            alone, one = timed(learner(n_components=16).fit, X, y)
            spread = learner(n_components=16)
            seconds, step, whole = fit_counting_bytes(spread, da.concatenate(pieces), y)
            ratios = f"{seconds / one:.1f}", f"{spread.objective_ / alone.objective_:.4f}"
            line(
                name,
                f"{seconds:.0f}",
                *ratios,
                f"{step / 1e3:.0f}",
                f"{whole / 1e6:.0f}",
            )
