"""A prediction as a weighted sum of the training targets.

A kernel regression on landmarks gives the broad shape. The nearest rows' residuals then correct it
where the landmarks are too few. Both parts are linear in the targets, so each training row has an
exact weight.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise.core.workers import Workers, spans
from nearwise.engine.lookup import Lookup
from nearwise.learn.solvers import kernel_ridge
from nearwise.learn.solvers.kernel_ridge import Probe, kernel_features, kernel_product

# The neighbours correct only the local error, so a few do. Their kernel's width is tried at several
# multiples of a typical neighbour's distance, and its prior at several of a typical total weight.
# The first penalty only starts a search, and the pilot's fit only gives a Newton step its weights.
_NEIGHBOURS, _TYPICAL_NEIGHBOUR, _BLOCK_ROWS = 24, 5, 256
_WIDTHS, _PRIORS, _MOST_GAIN = (0.15, 0.3, 0.6, 1.2), (0.02, 0.1, 0.5, 2.0, 8.0), 2.0
_PILOT_PENALTY, _FIRST_PENALTY = 0.02, 0.6
_EVEN_SHARE = 0.25  # of a row's expected error, which is the same for all rows


class Near(NamedTuple):
    distances: np.ndarray
    rows: np.ndarray

    def take(self, rows: slice) -> "Near":
        return Near(self.distances[rows], self.rows[rows])


class Smoother(NamedTuple):
    """The first of its `rows` are the landmarks. The rest is as in `Ridge` and `_shares`."""

    rows: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    coefficients: np.ndarray
    whitener: np.ndarray
    penalty: float
    width: float = 1.0
    prior: float = 1.0
    gain: float = 0.0
    labels: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """The targets as the parts of a CSR matrix, if they stand in for the `residuals`."""

    @property
    def landmarks(self) -> np.ndarray:
        return self.rows[: len(self.coefficients) - 1]

    def nearest(self, E: np.ndarray) -> Near:
        return Near(*Lookup(self.rows, None).nearest(E, min(_NEIGHBOURS, len(self.rows))))

    def predict(self, E: np.ndarray, near: Near, workers: Workers) -> np.ndarray:
        if self.labels is None:
            broad = kernel_product(E, self.landmarks, self.coefficients, workers)
            return broad + self._shares(near) @ self.residuals
        targets = sparse.csr_array(self.labels, (len(self.rows), self.coefficients.shape[1]))

        def of_block(rows: slice) -> np.ndarray:
            features, shares = self._corrected(E[rows], near.take(rows))
            return features @ self.coefficients + shares @ targets

        return np.vstack(workers.map(of_block, spans(len(E), _BLOCK_ROWS)))

    def row_weights(self, E: np.ndarray, near: Near, workers: Workers) -> np.ndarray:
        """The matrix whose product with the targets is `predict`. Each row sums to 1."""
        features, shares = self._corrected(E, near)
        solved = self.whitener.T @ (self.whitener @ features.T)
        return self.weights * kernel_product(self.rows, self.landmarks, solved, workers).T + shares

    def with_labels(self, Y: np.ndarray) -> "Smoother":
        """Without the residuals, which are a number for every row and class. `Y` is mostly 0."""
        targets = sparse.csr_array(Y)
        labels = targets.data, targets.indices, targets.indptr
        return self._replace(residuals=np.empty((len(Y), 0)), labels=labels)

    def _corrected(self, E: np.ndarray, near: Near) -> tuple[np.ndarray, sparse.csr_array]:
        """The rows' kernel features less those of their neighbours, and the neighbours' shares."""
        shares, used = self._shares(near), np.unique(near.rows)
        around = shares[:, used] @ kernel_features(self.rows[used], self.landmarks)
        return kernel_features(E, self.landmarks) - around, shares

    def difficulty(self, near: Near) -> np.ndarray:
        """How large errors are around each row, where 1 is the average.

        The intervals in files of format version 1 were measured in this unit.
        """
        sizes = np.abs(self.residuals[:, 0]) + 1e-12
        local = np.average(sizes[near.rows], 1, self.weights[near.rows])
        return _EVEN_SHARE + (1 - _EVEN_SHARE) * local / np.average(sizes, weights=self.weights)

    def _shares(self, near: Near) -> sparse.csr_array:
        """A kernel of this `width`, shrunk toward 0 by the weight `prior`, times the `gain`."""
        kernel = self._kernel(near)
        shares = self.gain * kernel / (kernel.sum(axis=1, keepdims=True) + self.prior)
        return _as_matrix(shares, near, len(self.rows))

    def _kernel(self, near: Near) -> np.ndarray:
        return np.exp(-near.distances / self.width) * self.weights[near.rows]


def _as_matrix(values: np.ndarray, near: Near, n_rows: int) -> sparse.csr_array:
    starts = np.arange(0, values.size + 1, values.shape[1])
    return sparse.csr_array((values.ravel(), near.rows.ravel(), starts), (len(values), n_rows))


def as_log_odds(
    E: np.ndarray, shares: np.ndarray, weights: np.ndarray, n_landmarks: int, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """For two classes, the targets and weights on which a smoother predicts log odds.

    They are those of a Newton step from a kernel logistic regression on a few landmarks.
    """
    landmarks = E[:n_landmarks]
    _, log_odds = kernel_ridge.fit_log_odds(E, shares, weights, landmarks, workers, _PILOT_PENALTY)
    targets, curvature = kernel_ridge.newton_problem(log_odds, shares)
    return targets, weights * curvature / curvature.mean()


def tune_smoother(
    E: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    n_landmarks: int,
    probe: Probe,
    workers: Workers,
) -> Smoother:
    """The rows are distinct and in random order.

    A probe row is left out alone, unless its weight is 0, which leaves it out of the whole fit.
    """
    used = np.flatnonzero(weights)
    ridge, misses = kernel_ridge.fit_ridge(
        E, Y, weights, E[used[:n_landmarks]], workers, _FIRST_PENALTY, probe
    )
    rows = E[used]
    smoother = Smoother(rows, weights[used], Y[used] - ridge.predict(rows, workers), *ridge[1:])
    near = smoother.nearest(E[probe.rows])
    is_itself = used[near.rows] == probe.rows[:, None]
    near = near._replace(distances=np.where(is_itself, np.inf, near.distances))
    pulls = weights[probe.rows, None] * _leverages(smoother, E[probe.rows], near, workers)
    return _with_best_correction(smoother, near, probe, misses, pulls)


def _leverages(smoother: Smoother, E: np.ndarray, near: Near, workers: Workers) -> np.ndarray:
    """How far a unit of each row's target moves the broad shape at each of its neighbours."""

    def of_block(block: slice) -> np.ndarray:
        used, positions = np.unique(near.rows[block], return_inverse=True)
        solved = (
            kernel_features(E[block], smoother.landmarks) @ smoother.whitener.T @ smoother.whitener
        )
        around = kernel_features(smoother.rows[used], smoother.landmarks)
        by_rank = positions.reshape(len(solved), -1).T
        return np.column_stack([np.vecdot(around[rank], solved) for rank in by_rank])

    return np.vstack(workers.map(of_block, spans(len(E), _BLOCK_ROWS)))


def refit_smoother(
    E: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    n_landmarks: int,
    tuned: Smoother,
    workers: Workers,
) -> Smoother:
    """The settings that were `tuned`, on other rows."""
    ridge, _ = kernel_ridge.fit_ridge(E, Y, weights, E[:n_landmarks], workers, tuned.penalty)
    residuals = Y - ridge.predict(E, workers)
    return tuned._replace(
        rows=E,
        weights=weights,
        residuals=residuals,
        coefficients=ridge.coefficients,
        whitener=ridge.whitener,
    )


def _with_best_correction(
    smoother: Smoother, near: Near, probe: Probe, misses: np.ndarray, pulls: np.ndarray
) -> Smoother:
    """Without a probe row, its neighbours' residuals would be larger by `pulls` times its miss."""
    radii = near.distances[:, min(_TYPICAL_NEIGHBOUR, near.rows.shape[1] - 1)]
    best, most, typical = smoother, 0.0, float(np.median(radii))
    for width in _WIDTHS if 0 < typical < np.inf else ():
        trial = smoother._replace(width=width * typical)
        kernel = trial._kernel(near)
        sums, totals = _as_matrix(kernel, near, len(trial.rows)) @ trial.residuals, kernel.sum(1)
        sums += np.vecdot(kernel, pulls)[:, None] * misses
        along, length = (probe.weights * np.vecdot(sums, other) for other in (misses, sums))
        for prior in np.multiply(_PRIORS, np.median(totals) + 1e-12):
            slope, size = along @ (1 / (totals + prior)), length @ (totals + prior) ** -2.0
            gain = float(np.clip(slope / (size or 1), 0, _MOST_GAIN))
            if (saved := gain * (2 * slope - gain * size)) > most:
                best, most = trial._replace(prior=float(prior), gain=gain), saved
    return best
