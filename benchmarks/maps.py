"""The embeddings beside scikit-learn's, and MVU beside cvxpy."""

import warnings

import numpy as np
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist
from sklearn import manifold
from sklearn.datasets import make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph

import nearwise as nw
from measures import timed
from problems import whole
from processes import apart
from tables import header, line

K = 10
PATIENCE = 60  # seconds


def unroll(model, n):
    X, t = make_swiss_roll(n, random_state=0)
    sheet = np.column_stack([(t * np.hypot(1, t) + np.arcsinh(t)) / 2, X[:, 1]])
    Y, seconds = timed(model.fit_transform, X)
    quality = f"disparity {procrustes(sheet, Y)[2]:.4f}"
    if isinstance(model, nw.MVU):
        quality += f", squared edges {model.max_violation_:.1%} too long"
    return seconds, "" if isinstance(model, nw.LaplacianEigenmaps) else quality


def stress(library, folder, name):
    """Both libraries start from the principal components, and stop by their own defaults."""
    X = whole(folder, name)[0][:2000]
    start = PCA(2, svd_solver="full").fit_transform(X)
    if library == "nearwise":
        runs = [timed(nw.MDS(init=start).fit_transform, X) for _ in range(4)]
        Y, seconds = runs[0][0], np.median([seconds for _, seconds in runs[1:]])
    else:
        Y, seconds = timed(manifold.MDS(n_init=1, init="random").fit_transform, X, init=start)
    return seconds, f"raw stress {np.sum((pdist(X) - pdist(Y)) ** 2):.6g}"


def compare_stress(folder):
    for name in ("usps", "isolet", "letter"):
        libraries = "nearwise", "scikit-learn"
        compare(f"MDS, 2,000 {name}", *((each, stress, each, folder, name) for each in libraries))


def unfold(library):
    X = make_swiss_roll(200, random_state=0)[0] / 10
    if library == "nearwise":
        model, seconds = timed(nw.MVU(n_neighbors=6).fit, X)
        return seconds, f"objective {model.objective_:.6g}"
    import cvxpy as cp

    graph, G = kneighbors_graph(X, 6), cp.Variable((200, 200), PSD=True)
    i, j = np.triu((graph + graph.T).toarray()).nonzero()
    limits = [cp.sum(G) == 0, G[i, i] + G[j, j] - 2 * G[i, j] <= np.sum((X[i] - X[j]) ** 2, axis=1)]
    problem = cp.Problem(cp.Maximize(cp.trace(G)), limits)
    with warnings.catch_warnings(action="ignore"):
        best, seconds = timed(problem.solve, solver="SCS", time_limit_secs=PATIENCE)
    return seconds, f"objective {best:.6g}" + ", stopped unfinished" * (seconds >= PATIENCE)


def compare(job, *runs):
    ours = None
    for library, *call in runs:
        (seconds, quality), megabytes = apart(*call)
        ours = ours or seconds
        line(job, library, f"{seconds:.3g}", f"{seconds / ours:.3g}", f"{megabytes:.0f}", quality)


def run(options):
    header("Maps", "job", "library", "seconds", "time over ours", "peak MB", "quality")
    isomap, theirs = nw.Isomap(n_neighbors=K), manifold.Isomap(n_neighbors=K, n_jobs=-1)
    compare(
        "Isomap, 10,000",
        ("nearwise", unroll, isomap, 10_000),
        ("scikit-learn", unroll, theirs, 10_000),
    )
    compare("Isomap, 200,000", ("nearwise", unroll, isomap, 200_000))
    compare("Eigenmaps, 200,000", ("nearwise", unroll, nw.LaplacianEigenmaps(), 200_000))
    if options.data:
        compare_stress(options.data)
    compare("MVU, 200", *((name, unfold, name) for name in ("nearwise", "cvxpy, SCS")))
    compare(
        "MVU, 2,000",
        ("nearwise", unroll, nw.MVU(), 2000),
        ("scikit-learn's Isomap", unroll, theirs, 2000),
    )
    compare("MVU, 20,000", ("nearwise", unroll, nw.MVU(), 20_000))
