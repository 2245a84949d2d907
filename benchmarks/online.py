"""One pass of each online learner beside the same steps in a plain NumPy loop."""

import numpy as np
from scipy import sparse
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize, scale

import nearwise as nw
from nearwise.supervise.sampling import draw_triplets
from overheads import least_seconds
from problems import letter, random_pairs, whole
from tables import header, line

GAMMA, BOUNDS, ETA, C = 1.0, (0.3, 2.0), 0.05, 0.1


def pola(X, pairs):
    M, b = np.zeros((X.shape[1],) * 2), 1.0
    for z, sign in zip(np.subtract(*X[pairs.index.T]), 2.0 * pairs.similar - 1, strict=True):
        loss = sign * (z @ M @ z - b) + 1
        if loss > 0:
            step = sign * loss / ((z @ z) ** 2 + 1 + GAMMA)
            M -= step * np.outer(z, z)
            b = max(1.0, b + step)
            if sign > 0:
                spectrum, axes = np.linalg.eigh(M)
                M -= min(spectrum[0], 0) * np.outer(axes[:, 0], axes[:, 0])
    return M


def lego(X, pairs):
    M = np.eye(X.shape[1])
    for z, similar in zip(np.subtract(*X[pairs.index.T]), pairs.similar, strict=True):
        u, target = M @ z, BOUNDS[not similar]
        q = z @ u
        if q > 0 and (q > target) == similar:
            c = ETA * target * q - 1
            reached = 2 * q / (np.sqrt(c * c + 4 * ETA * q * q) - c)
            M += (reached - q) / q**2 * np.outer(u, u)
    return M


def oasis(X, triplets):
    X, W = normalize(X), np.eye(X.shape[1])
    for a, b, c in X[triplets.index]:
        gap = b - c
        loss = 1 - a @ W @ gap
        if loss > 0:
            W += min(C, loss / (gap @ gap)) * np.outer(a, gap)
    return W


JOBS = [
    (pola, lambda: nw.POLA(gamma=GAMMA, standardize=False, average=False)),
    (lego, lambda: nw.LEGO(bounds=BOUNDS, eta=ETA, average=False)),
    (oasis, lambda: nw.OASIS(C=C, standardize=False)),
]


def race(X, y, count):
    X = scale(X) / np.sqrt(2 * X.shape[1])
    pairs = nw.Pairs(*random_pairs(y, count), n_rows=len(X))
    pairs = pairs.subset(np.any(np.subtract(*X[pairs.index.T]), axis=1))
    drawn = [draw_triplets(y, np.random.RandomState(seed)) for seed in range(1 + count // len(y))]
    triplets = nw.Triplets(np.vstack(drawn)[:count], n_rows=len(X))
    for loop, make in JOBS:
        stream = triplets if loop is oasis else pairs
        model, expected = make().partial_fit(X, stream), loop(X, stream)
        matrix = model.matrix_ if loop is oasis else model.get_mahalanobis_matrix()
        ours = least_seconds(lambda: make().partial_fit(X, stream), 3)  # noqa: B023
        theirs = least_seconds(lambda: loop(X, stream), 1)  # noqa: B023
        line(
            type(model).__name__,
            X.shape[1],
            f"{1e6 * ours / count:.3g}",
            f"{theirs / ours:.3g}",
            f"{np.linalg.norm(matrix - expected) / np.linalg.norm(expected):.0e}",
        )


def mean_precision(similarities, y):
    others = ~np.eye(len(y), dtype=bool)
    lines = zip(y[:, None] == y, similarities, others, strict=True)
    return np.mean([average_precision_score(same[kept], row[kept]) for same, row, kept in lines])


def run(options):
    columns = "microseconds a step", "NumPy loop over ours", "difference in the result"
    header("Online learners", "learner", "columns", *columns)
    race(*letter(None)[:2], 100_000)
    if options.data is None:
        return
    race(*whole(options.data, "banking77_minilm"), 3000)

    X = sparse.load_npz(options.data / "news20_w1000_X.npz").astype(float)
    labels = np.load(options.data / "news20_w1000_y.npz")
    y, n = labels["y"], int(labels["n_train"])
    test, truth = normalize(X[n::3]), y[n::3]
    header("OASIS on news20_w1000", "similarity", "mean average precision")
    line("cosine", f"{mean_precision((test @ test.T).toarray(), truth):.3f}")
    learned = nw.OASIS().fit(X[:n], y[:n]).pairwise_similarities(test)
    line("OASIS", f"{mean_precision(learned, truth):.3f}")
