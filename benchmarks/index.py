"""The index beside bare FAISS on a million clustered rows, and one row of a data frame."""

import itertools
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import psutil

import nearwise as nw
from measures import timed
from processes import apart
from tables import header, line

K = 10


def clustered(n_rows, n_columns=128):
    """1,000 overlapping clusters, whose spread falls from axis to axis as an embedding's does."""
    rng, spread = np.random.default_rng(0), (1 + np.arange(n_columns)) ** -0.75
    centres = rng.standard_normal((1000, n_columns), np.float32)
    rows = rng.standard_normal((n_rows, n_columns), np.float32)
    rows += centres[rng.integers(1000, size=n_rows)]
    turn = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0]
    return rows @ (spread[:, None] * turn).astype(np.float32)


def one_by_one(searches, queries):
    """Each search's median milliseconds. They take turns, so that the machine's drift cancels."""
    times = np.empty((len(queries), len(searches)))
    for turn in np.array_split(np.arange(len(queries)), 10):
        for place, search in enumerate(searches):
            for row in turn:
                query, began = queries[row : row + 1], time.perf_counter()
                search(query)
                times[row, place] = time.perf_counter() - began
    return 1000 * np.median(times, axis=0)


def recall(found, truth):
    return np.mean([np.isin(own, true) for own, true in zip(found, truth, strict=True)])


def exact_table(rows, queries):
    header("Exact search", "index", "seconds for 1,000 queries", "ms for one")
    ours, bare = nw.Index().add(rows), faiss.IndexFlatL2(rows.shape[1])
    bare.add(rows)
    ours.search(queries[:1], K)
    singles = one_by_one([lambda q: ours.search(q, K), lambda q: bare.search(q, K)], queries[:20])
    for name, index, single in zip(("nearwise", "FAISS flat"), (ours, bare), singles, strict=True):
        (_, truth), seconds = timed(index.search, queries, K)
        line(name, f"{seconds:.2f}", f"{single:.0f}")
    return truth


def opened(path, query):
    before = psutil.Process().memory_info().rss
    index, seconds = timed(lambda: nw.load(path, mmap=True))
    megabytes = (psutil.Process().memory_info().rss - before) / 1e6
    return seconds, megabytes, timed(index.lookup, query)[1]


def approximate_table(rows, queries, truth):
    """FAISS gets the narrowest search that reaches 0.95 on the test queries themselves."""
    header("Approximate search", "index", "seconds to build", "recall", "ms for one", "over FAISS")
    numbers = np.arange(len(rows))
    ids, shops = [f"item-{number}" for number in numbers], {"shop": numbers % 100}
    ours = nw.Index(approximate=True).add(rows, ids, shops)
    bare = faiss.IndexHNSWFlat(rows.shape[1], 32)
    builds = timed(ours.search, queries[:1], K)[1], timed(bare.add, rows)[1]
    bare.hnsw.efSearch = K
    while recall(bare.search(queries, K)[1], truth) < 0.95:
        bare.hnsw.efSearch += 1
    counter = itertools.count(1)

    def anew(low, high):
        """The same rows, by a range that the index has not met."""
        return slice(low, high + 0.5 / next(counter))

    searches = {
        "FAISS HNSW": lambda q: bare.search(q, K),
        "nearwise, `search`": lambda q: ours.search(q, K),
        "`lookup`": lambda q: ours.lookup(q, K),
        "`lookup`, half the rows pass": lambda q: ours.lookup(q, K, where={"shop": slice(0, 49)}),
        "`lookup`, 1% pass": lambda q: ours.lookup(q, K, where={"shop": 7}),
        "half pass, a new filter": lambda q: ours.lookup(q, K, where={"shop": anew(0, 49)}),
        "1% pass, a new filter": lambda q: ours.lookup(q, K, where={"shop": anew(7, 7)}),
    }
    times = one_by_one(searches.values(), queries)
    shares = [f"{recall(index.search(queries, K)[1], truth):.3f}" for index in (bare, ours)]
    facts = [*zip((f"{s:.0f}" for s in builds[::-1]), shares, strict=True), *[("", "")] * 5]
    for name, own, ms in zip(searches, facts, times, strict=True):
        line(name, *own, f"{ms:.2f}", f"{ms / times[0]:.2f}")

    header("A saved index", "MB", "seconds to open", "MB read", "seconds for the first lookup")
    with tempfile.TemporaryDirectory() as folder:
        nw.save(ours, path := Path(folder, "index.nw"))
        (seconds, read, first), _ = apart(opened, path, queries[:1])
        line(f"{path.stat().st_size / 1e6:.0f}", f"{seconds:.3f}", f"{read:.0f}", f"{first:.2f}")


def frame_table():
    header("One row of a data frame, among 20,000", "table", "ms, `search`", "ms, `lookup`")
    for name, target in ("letter", "letter"), ("houses", "price"):
        X = pd.read_csv(files("nearwise") / "data" / f"{name}.csv")
        y, facts = X.pop(target), X.iloc[:, :3]
        metric = nw.AutoMetric(task="auto" if name == "letter" else "real").fit(X[:1500], y[:1500])
        rows = np.arange(20_000) % len(X)
        index = nw.Index(metric).add(X.iloc[rows], metadata=facts.iloc[rows])
        line(name, *(f"{ms:.2f}" for ms in one_by_one([index.search, index.lookup], X[:500])))


def run(options):
    frame_table()
    rows, queries = np.split(clustered((n := 1_000_000 if options.slow else 100_000) + 1000), [n])
    approximate_table(rows, queries, exact_table(rows, queries))
