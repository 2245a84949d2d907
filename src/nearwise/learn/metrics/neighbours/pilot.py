"""A quick metric from a sample of the rows, in which LMNN can choose its targets."""

from functools import partial

import numpy as np
from scipy.linalg import eigh
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.notices import quiet
from nearwise.engine.blocks.matrix import at_rows
from nearwise.engine.lookup import Lookup
from nearwise.learn.fitting.problem import Problem
from nearwise.learn.fitting.sampling import some_rows
from nearwise.learn.geometry.directions import within_groups
from nearwise.learn.geometry.shrinkage import shrunk
from nearwise.learn.metrics.neighbours.nca import NCA

_ROWS = 12_288
_LEAST_SHARE = 1e-3  # of the best direction's weight, as no step could revive one that had none


def pilot_map(problem: Problem) -> np.ndarray:
    """A map on ``problem.Z``. The sample is fixed, so that a resumed fit finds the same targets."""
    labels, seconds = problem.y.classes(), problem.run.progress.seconds_left
    count = _ROWS if problem.anchors is None else min(_ROWS, len(problem.anchors))
    rows = some_rows(labels, count, np.random.RandomState(0))
    rows = np.arange(len(labels)) if rows is None else rows
    rows = rows[np.argsort(labels[rows], kind="stable")]
    nca = NCA(
        n_components=min(problem.n_components, problem.Z.shape[1]),
        units="own",
        tol=0.01,
        time_budget=None if seconds == np.inf else max(seconds / 4, 1e-3),
        n_jobs=problem.run.settings.n_jobs,
    )
    own = np.unique(labels[rows], return_inverse=True)[1]
    return at_rows(problem.Z, rows, partial(_better_map, nca, own))


def _better_map(nca: NCA, labels: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """NCA follows classes of any shape. LDA is less noisy where each class is one cloud."""
    held = (np.arange(len(labels)) - np.searchsorted(labels, labels)) % 3 == 2
    known, y = Z[~held], labels[~held]
    with quiet(ConvergenceWarning):
        flexible = nca.fit(known, y).components_
    if not held.any():
        return flexible

    def errors(L: np.ndarray) -> int:
        _, nearest = Lookup(known @ L.T, nca.n_jobs).nearest(Z[held] @ L.T, 1)
        return int(np.sum(y[nearest[:, 0]] != labels[held]))

    return min(flexible, _weighted_discriminants(known, y)[: len(flexible)], key=errors)


def _weighted_discriminants(Z: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """LDA's directions, best first, each weighted by the share of its variance between classes."""
    (n, d), residuals = Z.shape, within_groups(Z, labels)
    means = Z - residuals - Z.mean(axis=0)
    ratios, axes = eigh(means.T @ means, shrunk(residuals.T @ residuals, d / (n + d)))
    shares = ratios / (1 + ratios)
    return (axes * np.sqrt(np.maximum(shares, _LEAST_SHARE * (shares[-1] or 1.0)))).T[::-1]
