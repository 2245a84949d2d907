"""Fit one library on one saved problem, in this process, and save what it learned and cost.

Runs in the project's environment and in the peers', so each library is imported on demand.
"""

import resource
import sys
import time
import types
from pathlib import Path

import numpy as np

ITML_BOUNDS = 50.0, 350.0


def nearwise(method, X, y, pairs=None):
    import nearwise as nw

    learner, params = getattr(nw, method), {"bounds": ITML_BOUNDS} if method == "ITML" else {}
    y = y if pairs is None else nw.Pairs(pairs, y, n_rows=len(X))
    # One untimed fit on part of the rows loads or compiles the kernels.
    learner(random_state=0, max_iter=2, **params).fit(X[:3000], y[:3000])
    return lambda: learner(random_state=0, **params).fit(X, y).components_


def metric_learn(method, X, y, pairs=None):
    import metric_learn

    learner = getattr(metric_learn, method)(random_state=0)
    params = {"bounds": np.array(ITML_BOUNDS)} if method == "ITML" else {}
    return lambda: learner.fit(X if pairs is None else X[pairs], y, **params).components_


def pylmnn(method, X, y):
    # PyLMNN 1.6.4 predates today's NumPy and SciPy. None of this touches its algorithm.
    sys.modules["pylmnn.bayesopt"] = types.SimpleNamespace(find_hyperparams=None)
    vars(np).update(int=int, float=float)
    from pylmnn import lmnn

    minimize = lmnn.minimize
    lmnn.minimize = lambda x0, **options: minimize(x0=x0.ravel(), **options)
    model = lmnn.LargeMarginNearestNeighbor(n_neighbors=3, random_state=0, n_jobs=-1)
    return lambda: model.fit(X, y).components_


def mlpack(method, X, y):
    from mlpack import lmnn

    labels = np.unique(y, return_inverse=True)[1]
    options = {"k": 3, "optimizer": "lbfgs", "max_iterations": 50, "seed": 1}
    # mlpack stores points as columns, so its matrix comes back transposed.
    return lambda: lmnn(input_=X.copy(), labels=labels, **options)["output"].T


def scikit_learn(method, X, y):
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    return lambda: NeighborhoodComponentsAnalysis(random_state=0).fit(X, y).components_


def self_search(method, X, y):
    from sklearn.neighbors import NearestNeighbors

    def search():
        NearestNeighbors(n_neighbors=3, algorithm="brute", n_jobs=-1).fit(X).kneighbors()
        return np.eye(X.shape[1])

    return search


LIBRARIES = {
    "nearwise": nearwise,
    "metric-learn": metric_learn,
    "PyLMNN": pylmnn,
    "mlpack": mlpack,
    "scikit-learn": scikit_learn,
    "self-search": self_search,
}


def peak_megabytes():
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage also counts the parent's peak before the exec.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(library, method, problem, result):
    fit = LIBRARIES[library](method, **np.load(problem))
    seconds = []
    while len(seconds) < 5 and sum(seconds) < 8:
        start = time.perf_counter()
        L = fit()
        seconds.append(time.perf_counter() - start)
    np.savez(result, L=L, seconds=np.median(seconds), megabytes=peak_megabytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
