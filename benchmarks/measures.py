"""Objectives and errors of a learned map, by plain formulas that share no code with nearwise."""

import time

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import gen_batches

from fit_once import ITML_BOUNDS


def timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def distance_blocks(E):
    squares, ones = np.sum(E**2, axis=1), np.ones(len(E))
    left, right = np.column_stack([-2 * E, squares, ones]), np.vstack([E.T, ones, squares])
    for rows in gen_batches(len(E), 64):
        D = left[rows] @ right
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
        i, near = np.divmod(np.flatnonzero(pull.max(axis=1, keepdims=True) + 1 > D), len(X))
        hinges = np.maximum(1 + pull[i] - D[i, near, None], 0)
        total += pull.sum() + hinges[y[rows][i] != y[near]].sum()
    return total / 2


def nca_objective(L, X, y):
    """Minus the expected number of rows whose softmax neighbour shares their class."""
    total = 0.0
    for rows, D in distance_blocks(X @ L.T):
        # The floor keeps exp from underflowing, which is slow.
        weights = np.exp(np.maximum(D.min(axis=1, keepdims=True) - D, -60))
        total -= np.sum(np.vecdot(weights, y[rows, None] == y) / weights.sum(axis=1))
    return total


def mcml_objective(L, X, y):
    total = 0.0
    for rows, D in distance_blocks(X @ L.T):
        same = (y[rows, None] == y) & np.isfinite(D)
        Q = np.repeat(1 / same.sum(axis=1), same.sum(axis=1))
        total += Q @ (np.log(Q) - log_softmax(-D, axis=1)[same])
    return total


def mlkr_objective(L, X, y):
    blocks = distance_blocks(X @ L.T)
    return sum(np.sum((softmax(-D, axis=1) @ y - y[rows]) ** 2) for rows, D in blocks)


def pair_lengths(L, X, pairs):
    return np.sum(((X[pairs[:, 0]] - X[pairs[:, 1]]) @ L.T) ** 2, axis=1)


def divergence(L):
    return np.sum(L**2) - np.linalg.slogdet(L.T @ L)[1] - L.shape[1]


def itml_objective(L, X, y, pairs):
    """With the identity as prior, gamma 1, and the best slack for this map."""
    ratios = pair_lengths(L, X, pairs) / np.where(y > 0, *ITML_BOUNDS)
    missed = ratios[(ratios > 1) == (y > 0)]
    return divergence(L) + np.sum(missed - np.log(missed) - 1)


def mmc_objective(L, X, y, pairs):
    """Minus the dissimilar pairs' summed distance, at the scale that gives the similar ones 1."""
    D = pair_lengths(L, X, pairs)
    return -np.sqrt(D[y < 0] / D[y > 0].sum()).sum()


def lsml_objective(L, X, quadruplets):
    """With the identity as prior, and equal weights that sum to 1."""
    near, far = (np.sqrt(pair_lengths(L, X, ends)) for ends in np.hsplit(quadruplets, 2))
    return divergence(L) + np.mean(np.maximum(near - far, 0) ** 2)


def scml_objective(L, X, triplets, beta=1e-5):
    """On directions of length 1, the weights sum to the trace of M."""
    near, far = (pair_lengths(L, X, triplets[:, ends]) for ends in ([0, 1], [0, 2]))
    return np.mean(np.maximum(1 + near - far, 0)) + beta * np.sum(L**2)


def regression_error(L, problem):
    """The squared test error of kernel regression, over the targets' variance."""
    D = euclidean_distances(problem.X_test @ L.T, problem.X @ L.T, squared=True)
    return np.mean((softmax(-D, axis=1) @ problem.y - problem.y_test) ** 2) / problem.y_test.var()


def knn_error(L, problem):
    """Distance-weighted 3-NN test error, in percent."""
    knn = KNeighborsClassifier(3, weights="distance", algorithm="brute")
    knn.fit(problem.X @ L.T, problem.y)
    return 100 * (1 - knn.score(problem.X_test @ L.T, problem.y_test))


OBJECTIVES = {
    "ITML": itml_objective,
    "LMNN": lmnn_objective,
    "MCML": mcml_objective,
    "MLKR": mlkr_objective,
    "MMC": mmc_objective,
    "NCA": nca_objective,
}
