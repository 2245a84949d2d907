"""Many rows on one machine: sampled anchors, memory maps and sparse rows."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.stats import mode
from sklearn.neighbors import KNeighborsClassifier

import nearwise as nw
import processes
from measures import knn_error, timed
from problems import PROBLEMS, blobs, loud_columns
from tables import header, line

LEARNERS = "LMNN", "NCA", "MCML", "MLKR", "AutoMetric"
LOUD_LEARNERS = {
    "LMNN": nw.LMNN(),
    'LMNN, targets="euclidean"': nw.LMNN(targets="euclidean"),
    "NCA": nw.NCA(),
}
N_TEST = 5000


def error_of(model, X, y, X_test, y_test):
    """1-NN test error in percent, among the first 100,000 rows, so that sizes compare."""
    found = nw.Index(model).add(X[:100_000]).search(X_test, 1)[1][:, 0]
    return 100 * np.mean(y[found] != y_test)


def fit_blobs(name, n, **options):
    X, y = blobs(n + N_TEST, 32)
    learner, target = getattr(nw, name)(**options), y * 1.0 if name == "MLKR" else y
    getattr(nw, name)(**options).fit(X[:2000], target[:2000])
    model, seconds = timed(learner.fit, X[:n], target[:n])
    return seconds, error_of(model, X, y, X[n:], y[n:]), error_of(None, X, y, X[n:], y[n:])


def growth():
    columns = "seconds, 100,000", "seconds, 1,000,000", "ratio", "peak MB", "error %", "plain"
    header("Generated rows of 32 columns", "learner", *columns)
    for name in LEARNERS:
        (small, *_), _ = processes.apart(fit_blobs, name, 100_000)
        (large, *errors), peak = processes.apart(fit_blobs, name, 1_000_000)
        sizes = f"{small:.1f}", f"{large:.1f}", f"{large / small:.1f}", f"{peak:.0f}"
        line(name, *sizes, *(f"{error:.1f}" for error in errors))


def fit_loud(name, n=1_000_000):
    X, y = loud_columns(n + N_TEST)
    L, seconds = np.eye(32)[: 8 if name == "the generating metric" else 32], 0
    if name in LOUD_LEARNERS:
        model, seconds = timed(LOUD_LEARNERS[name].fit, X[:n], y[:n])
        L = model.components_
    votes = y[nw.Index().add(X[:n] @ L.T).search(X[n:] @ L.T, 11)[1]]
    return seconds, *(100 * np.mean(mode(votes[:, :k], axis=1).mode != y[n:]) for k in (1, 11))


def loud():
    columns = "seconds", "peak MB", "1-NN error %", "11-NN error %"
    header("1,000,000 rows, with 20 classes in 8 of 32 columns", "metric", *columns)
    for name in "Euclidean", "the generating metric", *LOUD_LEARNERS:
        (seconds, *errors), peak = processes.apart(fit_loud, name)
        line(name, f"{seconds:.1f}", f"{peak:.0f}", *(f"{error:.1f}" for error in errors))


def memory_map():
    X, y = blobs(1_000_000, 128)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), X)
        X = np.load(path, mmap_mode="r")
        nw.NCA().fit(X[:2000], y[:2000])
        tracemalloc.start()
        seconds = timed(nw.NCA(n_components=16).fit, X, y)[1]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    print(
        f"\nNCA on a memory map of {X.nbytes / 1e6:.0f} MB: {seconds:.0f} s, {peak / 1e6:.0f} MB."
    )


def anchors(folder):
    header("MNIST", "learner", "search", "seconds", "error %")
    problem = PROBLEMS["mnist"](folder)
    for learner in nw.LMNN, nw.NCA:
        learner().fit(problem.X[:3000], problem.y[:3000])
        for exact in "auto", False:
            model, seconds = timed(learner(exact=exact).fit, problem.X, problem.y)
            error = knn_error(model.components_, problem)
            line(learner.__name__, model.search_, f"{seconds:.1f}", f"{error:.2f}")


def fit_news(folder, name):
    X = sparse.load_npz(folder / "news20_wide_X.npz")
    y = np.load(next(folder.glob("news20_wide_y.*")))
    y = y if isinstance(y, np.ndarray) else y["y"]
    train = np.random.default_rng(0).permutation(len(y)) < 0.7 * len(y)
    E, seconds, metric = X, 0, "cosine"
    if name != "cosine":
        model, seconds = timed(getattr(nw, name)(n_components=100).fit, X[train], y[train])
        E, metric = model.transform(X), "euclidean"
    knn = KNeighborsClassifier(3, weights="distance", metric=metric).fit(E[train], y[train])
    return seconds, 100 * (1 - knn.score(E[~train], y[~train]))


def wide(folder):
    header("20 Newsgroups, 62,060 sparse columns to 100", "metric", "seconds", "peak MB", "error %")
    for name in "cosine", "NCA", "LMNN", "CosineNCA", "AutoMetric":
        (seconds, error), peak = processes.apart(fit_news, folder, name)
        line(name, f"{seconds:.0f}", f"{peak:.0f}", f"{error:.1f}")


def run(options):
    growth()
    loud()
    memory_map()
    if options.data:
        anchors(options.data)
        wide(options.data)
