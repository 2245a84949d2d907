"""The search kernel beside a bare matrix product, and the cost of starting up."""

import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial

import numpy as np

from nearwise.engine.lookup import Lookup
from tables import header, line

IRIS = "from sklearn.datasets import load_iris; {}().fit(*load_iris(return_X_y=True))"
OURS = IRIS.format("import nearwise; nearwise.NCA")
OURS_LMNN = IRIS.format("import nearwise; nearwise.LMNN")
PEER = IRIS.format("from sklearn import neighbors; neighbors.NeighborhoodComponentsAnalysis")
QUICK = {
    "import nearwise": ["-c", "import nearwise"],
    "nearwise --help": ["-m", "nearwise", "--help"],
    "nearwise fit --help": ["-m", "nearwise", "fit", "--help"],
    "nearwise --version": ["-m", "nearwise", "--version"],
}


def least_seconds(action, repeat=5):
    return min(timeit.repeat(action, number=1, repeat=repeat))


def process_seconds(*commands, repeat=5, **environment):
    """The least time of each Python command. They take turns, so a slow spell hits them all."""
    env = os.environ | environment

    def seconds(arguments):
        command = [sys.executable, *arguments]
        start = partial(subprocess.run, command, check=True, env=env, capture_output=True)
        return least_seconds(start, 1)

    return np.min([[*map(seconds, commands)] for _ in range(repeat)], axis=0)


def kernel_share(d):
    """Random rows, on which no pair can be skipped, against a large square product."""
    rng = np.random.default_rng(0)
    square, X = rng.normal(size=(3000, 3000)).astype(np.float32), rng.normal(size=(40_000, d))
    product_rate = 3000**3 / least_seconds(lambda: square @ square)
    lookup, queries = Lookup(X, None), rng.normal(size=(8192, d))
    search_rate = 8192 * X.size / least_seconds(lambda: lookup.nearest(queries, 3))
    return f"{search_rate / product_rate:.0%} of {2 * product_rate / 1e9:.0f} GFLOP/s"


def demo_twice():
    with tempfile.TemporaryDirectory() as cache:
        return process_seconds(*[["-m", "nearwise", "demo"]] * 2, repeat=1, NUMBA_CACHE_DIR=cache)


def run(options):
    header("Overheads", "measure", "result")
    for d in 16, 164:
        line(f"search kernel over float32 matrix product, {d} columns", kernel_share(d))
    for name, seconds in zip(QUICK, process_seconds(*QUICK.values()), strict=True):
        line(f"whole process, `{name}`", f"{seconds:.2f} s")
    peer, *ours = process_seconds(*(["-c", code] for code in (PEER, OURS, OURS_LMNN)), repeat=7)
    for name, seconds in zip(("NCA", "LMNN"), ours, strict=True):
        result = f"{seconds:.2f} s, {seconds / peer:.2f} times scikit-learn's NCA"
        line(f"whole process, {name} on iris", result)
    first, second = np.median([demo_twice() for _ in range(3)], axis=0)
    line("`nearwise demo`, on a new machine and again", f"{first:.1f} s and {second:.1f} s")
