"""Slow, obvious formulas to check nearwise against. They share no code with it."""

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax


def gaps(E):
    """All squared distances, with each row infinitely far from itself."""
    return cdist(E, E, "sqeuclidean") + np.diag(np.full(len(E), np.inf))


def nearest_accuracy(E, y):
    return np.mean(y[gaps(E).argmin(axis=1)] == y)


def targets(X, y, k):
    D = np.where(y[:, None] == y, gaps(X), np.inf)
    order = np.argsort(D, axis=1, kind="stable")[:, :k]
    return [(i, j) for i in range(len(X)) for j in order[i] if np.isfinite(D[i, j])]


def lmnn_objective(D, y, pairs, pull_weight=0.5):
    pull = sum(D[i, j] for i, j in pairs)
    push = sum(np.maximum(1 + D[i, j] - D[i, y != y[i]], 0).sum() for i, j in pairs)
    return pull_weight * pull + (1 - pull_weight) * push


def nca_objective(E, y):
    return -softmax(-gaps(E), axis=1)[y[:, None] == y].sum()


def slope(function, x, step=1e-6):
    """The gradient by central differences."""
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([function(x + e) - function(x - e) for e in nudges], x.shape) / (2 * step)


def squares(Z, M):
    """z'Mz for each line of `Z`, as a cvxpy expression."""
    return cp.sum(cp.multiply(Z @ M, Z), axis=1)


def lmnn_optimum(X, y, pairs, pull_weight=0.5):
    M = cp.Variable((X.shape[1],) * 2, PSD=True)
    a, b = np.transpose(pairs)
    i, j, other = np.transpose([(i, j, o) for i, j in pairs for o in np.flatnonzero(y != y[i])])
    push = cp.sum(cp.pos(1 + squares(X[i] - X[j], M) - squares(X[i] - X[other], M)))
    loss = pull_weight * cp.sum(squares(X[a] - X[b], M)) + (1 - pull_weight) * push
    return cp.Problem(cp.Minimize(loss)).solve(solver="CLARABEL")


def differences(X, index):
    return X[index[:, 0]] - X[index[:, 1]]


def lengths(Z, M):
    return np.einsum("ij,jk,ik->i", Z, M, Z)


def scatter(X, pairs, kind):
    Z = differences(X, pairs.index[kind])
    return Z.T * pairs.weights[kind] @ Z


def least(loss, *constraints):
    return cp.Problem(cp.Minimize(loss), list(constraints)).solve(solver="CLARABEL")


def nearest_vote(D, y, k=3):
    """The commonest label among each query's nearest, and of those that tie, the nearest."""
    return np.array([max(line, key=line.count) for line in y[np.argsort(D)[:, :k]].tolist()])
