"""Objectives and errors of a learned map, by plain formulas that share no code with nearwise."""

import numpy as np
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import gen_batches


def distance_blocks(E):
    for rows in gen_batches(len(E), 500):
        D = euclidean_distances(E[rows], E, squared=True)
        np.fill_diagonal(D[:, rows], np.inf)
        yield rows, D


def lmnn_objective(L, X, y, k=3):
    """Half pull and half push, with targets fixed in the input metric."""
    targets = np.empty((len(X), k), dtype=int)
    for label in np.unique(y):
        members = np.flatnonzero(y == label)
        for rows, D in distance_blocks(X[members]):
            targets[members[rows]] = members[np.argsort(D, axis=1, kind="stable")[:, :k]]
    total = 0.0
    for rows, D in distance_blocks(X @ L.T):
        pull = np.take_along_axis(D, targets[rows], axis=1)
        i, other = np.nonzero((pull.max(axis=1, keepdims=True) + 1 > D) & (y[rows, None] != y))
        total += pull.sum() + np.maximum(1 + pull[i] - D[i, other, None], 0).sum()
    return total / 2


def nca_objective(L, X, y):
    """Minus the expected number of rows whose softmax neighbour shares their class."""
    blocks = distance_blocks(X @ L.T)
    return -sum(softmax(-D, axis=1)[y[rows, None] == y].sum() for rows, D in blocks)


def knn_error(L, problem):
    """Distance-weighted 3-NN test error, in percent."""
    knn = KNeighborsClassifier(3, weights="distance", algorithm="brute")
    knn.fit(problem.X @ L.T, problem.y)
    return 100 * (1 - knn.score(problem.X_test @ L.T, problem.y_test))


OBJECTIVES = {"LMNN": lmnn_objective, "NCA": nca_objective}
