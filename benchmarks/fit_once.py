"""Fit one library on one saved problem, in this process, and save what it learned and cost.

Runs in the project's environment and in the peers', so each library is imported on demand.
"""

import json
import resource
import sys
import time
import types
from pathlib import Path

import numpy as np

ITML_BOUNDS = 50.0, 350.0
STEP_LIMITS = 1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128, 256, 512
_steps = []  # The time and the map after each step of a peer that reports them


def _note_step(flat_map, _):
    _steps.append((time.perf_counter(), flat_map.copy()))


def nearwise(method, X, y, pairs=None, **params):
    import nearwise as nw

    # The peers and the measured objectives have these bounds and targets.
    shared = {"ITML": {"bounds": ITML_BOUNDS}, "LMNN": {"targets": "euclidean"}}
    params = {"random_state": 0} | shared.get(method, {}) | params
    y = y if pairs is None else nw.Pairs(pairs, y, n_rows=len(X))

    def learner(**limits):
        return getattr(nw, method)(**params | limits)

    # One untimed fit on part of the rows loads or compiles the kernels.
    learner(max_iter=2).fit(X[:3000], y[:3000])
    return lambda **limits: learner(**limits).fit(X, y).components_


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
    model.callback = _note_step
    return lambda: model.fit(X, y).components_


def mlpack(method, X, y):
    from mlpack import lmnn

    labels = np.unique(y, return_inverse=True)[1]
    options = {"k": 3, "optimizer": "lbfgs", "max_iterations": 50, "seed": 1}
    # mlpack stores points as columns, so its matrix comes back transposed.
    return lambda: lmnn(input_=X.copy(), labels=labels, **options)["output"].T


def scikit_learn(method, X, y):
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    model = NeighborhoodComponentsAnalysis(random_state=0, callback=_note_step)
    return lambda: model.fit(X, y).components_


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


def median_time(fit, most_runs, enough_seconds, **limits):
    """The map, the median seconds, and the moment at which the last run began."""
    seconds = []
    while len(seconds) < most_runs and sum(seconds) < enough_seconds:
        _steps.clear()
        began = time.perf_counter()
        L = fit(**limits)
        seconds.append(time.perf_counter() - began)
    return L, np.median(seconds), began


def shorter_fits(fit, final):
    """Whole fits that `max_iter` cuts short, so that each pays for its own start and end."""
    for limit in STEP_LIMITS:
        L, seconds, _ = median_time(fit, 3, 0.5, max_iter=limit)
        if np.array_equal(L, final):
            return
        yield seconds, L


def main(library, method, problem, result, options):
    params, wants_path = json.loads(options)
    fit = LIBRARIES[library](method, **np.load(problem), **params)
    L, seconds, began = median_time(fit, 5, 4)
    megabytes, path = peak_megabytes(), []
    if wants_path and library == "nearwise":
        path = list(shorter_fits(fit, L))
    elif wants_path:
        steps = [_steps[limit - 1] for limit in STEP_LIMITS[::2] if limit < len(_steps)]
        path = [(moment - began, flat.reshape(L.shape)) for moment, flat in steps]
    times, maps = zip(*path, (seconds, L), strict=True)
    np.savez(result, L=L, seconds=seconds, megabytes=megabytes, times=times, maps=maps)


if __name__ == "__main__":
    main(*sys.argv[1:])
