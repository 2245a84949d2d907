"""Sparse determinant metric learning (Qi, Tang, Zha, Chua and Zhang 2009)."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, cholesky, eigh

from nearwise.base import LinearMetric, TrainingSet, fitting
from nearwise.engine.interface import pair_scatter
from nearwise.fitting.data import usable
from nearwise.fitting.problem import store_map
from nearwise.fitting.screening import Cost, for_budget
from nearwise.geometry.columns import Columns
from nearwise.geometry.directions import leading
from nearwise.geometry.priors import root_of
from nearwise.geometry.shrinkage import invertible_covariance
from nearwise.registry import estimator
from nearwise.runtime.memory import require_within
from nearwise.solvers.graphical_lasso import sparse_inverse
from nearwise.solvers.progress import Progress
from nearwise.validation.parameters import NOT_NEGATIVE, count_map_rows
from nearwise.validation.rows import check_rows, densified

_MOST_COLUMNS = 2000
_NEARLY = 0.98  # So no direction gains more than 50 times its weight in the prior.


class UnboundedError(ValueError):
    """The dissimilar pairs outweigh the prior."""


@estimator
class SDML(LinearMetric):
    """Learn a metric in which few columns interact: M has many zeros off its diagonal.

    With z each pair's difference, y +1 if it is similar and -1 if not, and
    ``K = inv(M0) + balance_param * sum(w * y * outer(z, z))``, the fit minimises::

        tr(K M) - logdet(M) + sparsity_param * sum(|M_ij|, i != j)

    It is convex, and takes labels, `Chunks` or `Pairs`, of up to 2,000 columns.

    Parameters
    ----------
    balance_param : "auto" or float
        Too large a value leaves the problem without a minimum, and the error then names a safe
        one. "auto" is 98% of the value at which the pairs match the prior in some direction.
    sparsity_param : float
    prior : "auto", "identity", "covariance" or a positive definite matrix
        M0. "covariance" is the inverse covariance. "auto" is the identity: on X itself if
        `balance_param` is given, and otherwise the whole problem is set on the scaled columns.
    n_components : int, optional
        Keep only the directions in which the embedded rows vary most. By default, all.
    tol : float
        The fit stops once it has proved that the objective is within this much for each column.
    max_iter, units, time_budget, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    balance_param_ : float
    objective_, n_iter_, converged_
    """

    _takes_dask = False
    _own_rules: ClassVar = {
        "balance_param": NOT_NEGATIVE.or_("auto"),
        "sparsity_param": NOT_NEGATIVE,
    }

    balance_param: float | str = "auto"
    sparsity_param: float = 0.01
    prior: Any = "auto"
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 10_000
    tol: float = 1e-10
    time_budget: float | None = None
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with fitting(self) as run:
            d = (X := check_rows(X, self, reset=True)).shape[1]
            job, remedy = f"SDML on {d:,} columns", "Reduce the columns first, or use ITML."
            require_within(d, _MOST_COLUMNS, "columns", 80 * d * d, job, remedy)
            count, data = (
                count_map_rows(self.n_components, X.shape, square=True),
                usable(self, X, y),
            )
            if self._scales_columns():
                data = for_budget(data, run, Cost(products=20))
            Z, to_input = self._working_rows(data)
            (pairs,) = data.pairs(run.rng()).edges()
            signs = np.where(pairs.y, pairs.weights, -pairs.weights)
            pull = pair_scatter(run._engine(Z), pairs.pairs, signs, Z.shape[1])
            M, self.objective_ = self._solve(pull, self._inverse_prior(Z), run.progress)
            L = leading(cholesky(M), Z, count) @ to_input
            store_map(self, np.pad(L, ((0, count - len(L)), (0, 0))))
        return self

    def _solve(
        self, pull: np.ndarray, inverse: np.ndarray, progress: Progress
    ) -> tuple[np.ndarray, float]:
        low, high = eigh(pull, inverse, eigvals_only=True)[[0, -1]]
        safe = _NEARLY / (max(-low, (1 - _NEARLY) * high) or 1.0)
        self.balance_param_ = safe if self.balance_param == "auto" else float(self.balance_param)
        K = inverse + self.balance_param_ * pull
        if (solution := sparse_inverse(K, self.sparsity_param, progress)) is None:
            raise UnboundedError(
                f"With balance_param={self.balance_param_:g}, SDML's objective has no minimum. "
                f"Use {0.99 * safe:.3g} or less, or 'auto'."
            )
        return solution

    def _scales_columns(self) -> bool:
        return isinstance(self.prior, str) and self.prior == "auto" == self.balance_param

    def _working_rows(self, data: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
        """Centred rows, and the matrix that takes a map of them to a map of X."""
        X = densified(data.X)
        columns, identity = Columns(X), np.eye(X.shape[1])
        if not self._scales_columns():
            return X - X.mean(axis=0, dtype=float), identity
        units = columns.weights(self.units, data.y.labels)
        return columns.rows * units, identity[columns.kept] * (units / columns.spread)[:, None]

    def _inverse_prior(self, Z: np.ndarray) -> np.ndarray:
        identity = np.eye(Z.shape[1])
        if not isinstance(self.prior, str):
            return cho_solve((root_of(self.prior, len(identity)), True), identity)
        return invertible_covariance(Z) if self.prior == "covariance" else identity
