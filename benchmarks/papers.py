"""The papers' protocols, rerun. Each cell is ours, then the published figure in brackets."""

import warnings
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import rand_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit
from sklearn.preprocessing import FunctionTransformer

import nearwise as nw
from nearwise.supervise.sampling import linked_groups
from problems import Problem, delve, random_pairs, random_splits, standard_split, whole
from tables import header, line

SETS = "letter", "isolet", "yaleb", "orl", "balance", "wine", "iris"
published_lmnn = partial(nw.LMNN, targets="euclidean")
LMNN_PAPER = {
    "Euclidean": (FunctionTransformer(), [4.68, 8.60, 10.79, 2.80, 18.33, 25.00, 4.87]),
    "LDA": (nw.LDA(), [4.63, 5.90, 4.80, 10.01, 10.82, 2.17, 4.00]),
    "RCA": (nw.RCA(), [4.34, 5.71, 4.83, 10.02, 12.31, 2.28, 3.71]),
    "MMC": (nw.MMC(), [None, None, None, 15.91, 15.66, 30.96, 3.55]),
    "NCA": (nw.NCA(), [None, None, None, 2.60, 5.33, 28.67, 4.32]),
    "LMNN": (published_lmnn(), [3.60, 4.36, 5.90, 3.28, 11.16, 8.72, 4.37]),
    "energy rule": (
        nw.MetricClassifier(published_lmnn(), rule="energy"),
        [2.67, 3.40, 10.11, 3.16, 9.14, 7.67, 3.68],
    ),
    "`n_passes=5`": (published_lmnn(n_passes=5), [2.80, 4.30, 5.52, 4.83, 5.86, 7.59, 4.26]),
    "`n_impostors=3`": (published_lmnn(n_impostors=3), [None] * 7),
    "multi-metric": (nw.MultiMetricLMNN(units="own"), [3.06, 4.04, 4.05, 3.11, 10.72, 8.72, 4.66]),
    "BoostMetric": (nw.BoostMetric(), [3.06, None, 6.91, None, 10.11, 3.08, 3.18]),
    "corrective": (nw.BoostMetric(corrective=True), [2.82, None, 7.13, None, 10.22, 4.23, 3.18]),
    "GBLMNN": (nw.GBLMNN(units="own"), [1.9, None, None, None, None, None, None]),
}
ITML_PAPER = {"wine": 3.6, "ionosphere": 14.6, "balance": 9.6, "iris": 4.3}
MLKR_PAPER = {"kin8nm": 0.16, "kin8fh": 0.27, "puma8nh": 0.33, "puma8nm": 0.05}
MMC_PAPER = {
    "iris": [0.87, 0.94, 0.96, 0.94, 0.96],
    "wine": [0.56, 0.88, 0.88, 0.90, 0.90],
    "ionosphere": [0.59, 0.65, 0.72, 0.68, 0.73],
    "balance": [0.58, 0.56, 0.66, 0.57, 0.69],
}


def cell(ours, theirs, digits=2):
    return f"{np.mean(ours):.{digits}f}" + (f" ({theirs:.2f})" if theirs else "")


def lmnn_splits(folder, name):
    if name == "isolet":
        yield standard_split(folder, name, dimensions=172)
        return
    count = {"letter": 10, "yaleb": 10, "orl": 20}.get(name, 100)
    for X, y, X_test, y_test in random_splits(folder, name, count):
        if kept := {"yaleb": slice(5, 305), "orl": slice(200)}.get(name):
            pca = PCA(kept.stop, random_state=0).fit(X)
            X, X_test = pca.transform(X)[:, kept], pca.transform(X_test)[:, kept]
        yield Problem(X, y, X_test, y_test)


def error(learner, problem, k=3):
    model = learner if hasattr(learner, "predict") else nw.MetricClassifier(learner, n_neighbors=k)
    return 100 * (1 - model.fit(problem.X, problem.y).score(problem.X_test, problem.y_test))


def stopped_early(learner, name):
    """Where the paper does so, choose LMNN's number of steps on 30% of the training rows."""
    model = learner if hasattr(learner, "predict") else nw.MetricClassifier(learner)
    steps = "learner__max_iter" if hasattr(model, "learner") else "max_iter"
    if name not in ("yaleb", "orl", "iris") or "LMNN" not in repr(model):
        return model
    validation = StratifiedShuffleSplit(1, test_size=0.3, random_state=0)
    return GridSearchCV(model, {steps: [1, 3, 10, 100]}, cv=validation)


def lmnn_table(folder):
    header("The LMNN family and BoostMetric: 3-NN error %", "method", *SETS)
    splits = [list(lmnn_splits(folder, name)) for name in SETS]
    for method, (learner, published) in LMNN_PAPER.items():
        # Trees are slow on the wide sets, for which there is no figure to compare with.
        cells = (
            cell([error(stopped_early(learner, name), problem) for problem in problems], figure)
            if figure or method != "GBLMNN"
            else ""
            for name, problems, figure in zip(SETS, splits, published, strict=True)
        )
        line(method, *cells)


def itml_error(problem, seed):
    """Bounds at the 1st and 99th percentiles, 200 pairs a class, gamma by cross-validation."""
    X, y = problem.X, problem.y
    pairs = nw.Pairs(*random_pairs(y, 200 * len(set(y)), seed), n_rows=len(X))
    D = np.sum((X[:, None] - X) ** 2, axis=2)
    itml = nw.ITML(gamma=1.0, bounds=tuple(np.percentile(D[D > 0], [1, 99])), tol=1e-4)
    search = GridSearchCV(itml, {"gamma": np.logspace(-2, 3, 6)}, cv=2).fit(X, pairs)
    embedded = problem._replace(X=search.transform(X), X_test=search.transform(problem.X_test))
    return error(FunctionTransformer(), embedded, k=10)


def itml_table(folder):
    header("ITML: 10-NN error %, five runs of two folds", *ITML_PAPER)
    cells = []
    for name, published in ITML_PAPER.items():
        X, y = whole(folder, name)
        errors = []
        for seed in range(5):
            for train, test in StratifiedKFold(2, shuffle=True, random_state=seed).split(X, y):
                train = np.random.default_rng(seed).permutation(train)
                errors.append(itml_error(Problem(X[train], y[train], X[test], y[test]), seed))
        cells.append(cell(errors, published))
    line(*cells)


def mlkr_table(folder):
    header("MLKR: squared error over variance, four training sets of 1024", *MLKR_PAPER)
    cells = []
    for name, published in MLKR_PAPER.items():
        problems = (delve(folder, name, slice(1024 * i, 1024 * (i + 1))) for i in range(4))
        errors = [1 - nw.MLKR().fit(p.X, p.y).score(p.X_test, p.y_test) for p in problems]
        cells.append(cell(errors, published, 3))
    line(*cells)


def mmc_pairs(y, share, seed):
    """Similar pairs until `share` of the rows' groups are left; all others count as dissimilar."""
    every = np.column_stack(np.triu_indices(len(y), 1))
    order = np.random.default_rng(seed).permutation(np.flatnonzero(np.equal(*y[every.T])))
    count = int((1 - share) * len(y))
    while linked_groups(every[order[:count]], len(y)).max() + 1 > share * len(y):
        count += 1
    return nw.Pairs(every, np.isin(np.arange(len(every)), order[:count]), n_rows=len(y))


def mmc_table(folder):
    columns = "diagonal, little", "full, little", "diagonal, much", "full, much"
    header("MMC: pairwise accuracy of k-means, 20 draws of pairs", "set", "plain", *columns)
    for name, published in MMC_PAPER.items():
        X, y = whole(folder, name)
        views = [[X] * 20] + [
            [
                nw.MMC(diagonal=diagonal).fit_transform(X, mmc_pairs(y, share, seed))
                for seed in range(20)
            ]
            for share in (0.9, 0.7)
            for diagonal in (True, False)
        ]
        scores = [
            [
                rand_score(y, KMeans(len(set(y)), random_state=i).fit_predict(E))
                for i, E in enumerate(runs)
            ]
            for runs in views
        ]
        line(name, *map(cell, scores, published))


def run(options):
    if options.data is None:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for table in lmnn_table, itml_table, mlkr_table, mmc_table:
            table(options.data)
