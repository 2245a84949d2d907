"""Sparse determinant metric learning (Qi, Tang, Zha, Chua and Zhang 2009)."""

from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cho_solve, cholesky, eigh

from nearwise.core.hints import MatrixLike, Seed, SupervisionLike
from nearwise.core.memory import require_within
from nearwise.core.parameters import NOT_NEGATIVE, count_map_rows
from nearwise.core.registry import estimator
from nearwise.core.rows import check_rows
from nearwise.engine.interface import pair_scatter
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import TrainingSet, usable
from nearwise.learn.fitting.run import engine_for, fitting
from nearwise.learn.fitting.sampling import Cost, for_budget
from nearwise.learn.geometry.columns import Columns
from nearwise.learn.geometry.directions import invertible_covariance, leading
from nearwise.learn.geometry.priors import root_of
from nearwise.learn.solvers.convex import sparse_inverse
from nearwise.learn.solvers.progress import Progress

_MOST_COLUMNS = 2000  # Every step finds all eigenvectors, in cubic time.
_NEARLY = 0.98  # So no direction gains more than 50 times its weight in the prior.


class UnboundedError(ValueError):
    """The dissimilar pairs outweigh the prior."""


@estimator
class SDML(LinearMetric):
    """Learn a metric in which few columns interact: sparse determinant metric learning.

    The matrix M = L'L gets many zeros off its diagonal, which makes it easier to read and harder to
    overfit. It learns from pairs, which it draws at random if it is given labels or `Chunks`.

    Parameters
    ----------
    balance_param : "auto" or float
        The weight of the pairs against the prior. If it is too large the problem has no minimum,
        and the error names a safe value. "auto" is 98% of the value at which the pairs would cancel
        the prior in some direction.
    sparsity_param : float
        The weight of the L1 penalty. A larger one gives more zeros.
    prior : {"auto", "identity", "covariance"} or array of shape (n_features, n_features)
        The positive definite matrix M0 that the metric stays close to. "covariance" is the inverse
        of the covariance of X. "auto" is the identity: on X itself if `balance_param` is a number,
        and otherwise on the scaled columns.
    n_components : int or None
        The number of dimensions of the learned space. The fit learns the whole metric, and then
        keeps the directions in which the mapped rows vary most. By default it keeps all.
    units : {"auto", "equal", "own"}
        How the columns are scaled if both `prior` and `balance_param` are "auto". "equal"
        standardises them, and "own" keeps their proportions. "auto" standardises them unless there
        are 32 or more of similar spread; clear evidence from the labels overrules either choice.
    {max_iter}
    tol : float
        The fit stops once it has proved that the objective is within `tol` times the number of
        columns of its minimum.
    {time_budget, random_state, n_jobs, verbose}

    Attributes
    ----------
    {components_}
    balance_param_ : float
        The value of `balance_param` that was used.
    {objective_, n_iter_, converged_, n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** Let z be the difference between the rows of a pair, w its weight, and s be +1 if
    it is similar and -1 if not. With ``K = inv(M0) + balance_param * sum(w * s * outer(z, z))``,
    the fit minimises::

        trace(K M) - log(det(M)) + sparsity_param * sum(|M_ij| for i != j)

    The problem is convex. It is the graphical lasso with K in place of a covariance.

    **Cost.** For m pairs and d columns, forming K takes O(m d^2) time, and each step takes O(d^3).
    X may have at most 2,000 columns.

    References
    ----------
    Qi, Tang, Zha, Chua and Zhang (2009). An efficient sparse metric learning in high-dimensional
    space via L1-penalized log-determinant regularization. ICML.

    Examples
    --------
    A strong penalty leaves only the diagonal of M.

    >>> from sklearn.datasets import load_iris
    >>> from nearwise import SDML
    >>> X, y = load_iris(return_X_y=True)
    >>> M = SDML(sparsity_param=10).fit(X, y).get_mahalanobis_matrix()
    >>> M.shape, int((abs(M) > 1e-9).sum())
    ((4, 4), 4)
    """

    takes_dask = False
    _own_rules: ClassVar = {
        "balance_param": NOT_NEGATIVE.or_("auto"),
        "sparsity_param": NOT_NEGATIVE,
    }

    balance_param: float | str = "auto"
    sparsity_param: float = 0.01
    prior: str | MatrixLike = "auto"
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 10_000
    tol: float = 1e-10
    time_budget: float | None = None
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from similar and dissimilar pairs of rows.

        {fit_on_chunks}
        """
        with fitting(self) as run:
            d = (X := check_rows(X, self, reset=True)).shape[1]
            job, remedy = f"SDML on {d:,} columns", "Reduce the columns first, or use ITML."
            require_within(d, _MOST_COLUMNS, "columns", 80 * d * d, job, remedy)
            count = count_map_rows(self.n_components, X.shape, square=True)
            data = usable(self, X, y)
            if self._scales_columns():
                data = for_budget(data, run, Cost(products=20))
            Z, to_input = self._working_rows(data)
            (pairs,) = data.pairs(run.rng()).edges()
            signs = np.where(pairs.y, pairs.weights, -pairs.weights)
            pull = pair_scatter(engine_for(run, Z), pairs.pairs, signs, Z.shape[1])
            M, self.objective_ = self._solve(pull, self._inverse_prior(Z), run.progress)
            L = leading(cholesky(M), Z, count) @ to_input
            self.components_ = np.pad(L, ((0, count - len(L)), (0, 0)))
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
        X = data.dense_rows()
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
