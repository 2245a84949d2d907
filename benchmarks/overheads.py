"""The search kernel beside a bare matrix product, and the cost of starting up."""

import os
import subprocess
import sys
import tempfile
import timeit

import numpy as np

from nearwise.engine.lookup import Lookup
from tables import header, line

IRIS = "from sklearn.datasets import load_iris; {}().fit(*load_iris(return_X_y=True))"
OURS = IRIS.format("import nearwise; nearwise.NCA")
OURS_LMNN = IRIS.format("import nearwise; nearwise.LMNN")
PEER = IRIS.format("from sklearn import neighbors; neighbors.NeighborhoodComponentsAnalysis")
EVERY_KERNEL = """
import numpy as np, nearwise as nw
for n in 100, 4000:
    y = np.arange(n) % 4
    X = np.random.default_rng(0).normal(size=(n, 8)) + 4 * np.eye(8)[y]
    nw.LMNN().fit(X, y).score(X, y), nw.NCA().fit(X, y)
"""


def least_seconds(action, repeat=5):
    return min(timeit.repeat(action, number=1, repeat=repeat))


def process_seconds(code, repeat=5, **environment):
    command, env = [sys.executable, "-c", code], os.environ | environment
    return least_seconds(
        lambda: subprocess.run(command, check=True, env=env, capture_output=True), repeat
    )


def kernel_share(d):
    """Random rows, on which no pair can be skipped, against a large square product."""
    rng = np.random.default_rng(0)
    square, X = rng.normal(size=(3000, 3000)).astype(np.float32), rng.normal(size=(40_000, d))
    product_rate = 3000**3 / least_seconds(lambda: square @ square)
    lookup, queries = Lookup(X, None), rng.normal(size=(8192, d))
    search_rate = 8192 * X.size / least_seconds(lambda: lookup.nearest(queries, 3))
    return f"{search_rate / product_rate:.0%} of {2 * product_rate / 1e9:.0f} GFLOP/s"


def run(options):
    header("Overheads", "measure", "result")
    for d in 16, 164:
        line(f"search kernel over float32 matrix product, {d} columns", kernel_share(d))
    peer = process_seconds(PEER)
    for name, code in ("NCA", OURS), ("LMNN", OURS_LMNN):
        ours = process_seconds(code)
        result = f"{ours:.2f} s, {ours / peer:.2f} times scikit-learn's NCA"
        line(f"whole process, {name} on iris", result)
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (process_seconds(EVERY_KERNEL, 1, NUMBA_CACHE_DIR=cache) for _ in range(2))
    line("compiling the kernels of LMNN, NCA and search, once", f"{cold - warm:.1f} s")
