"""The recursive feature machine (Radhakrishnan, Beaglehole, Pandit and Belkin 2024)."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import MatrixLike, Seed, SupervisionLike, TableLike
from nearwise.core.parameters import COUNT, FINITE, one_of
from nearwise.core.registry import estimator
from nearwise.engine.blocks.matrix import loaded
from nearwise.engine.hashes import duplicate_groups
from nearwise.learn.base import LinearMetric, score_metric
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.problem import Problem, prepare, store
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, for_budget, some_rows
from nearwise.learn.geometry.directions import principal_directions, with_fixed_signs
from nearwise.learn.solvers.kernel_ridge import FeatureMachine, Round, scale_for_kernel
from nearwise.learn.solvers.progress import Progress
from nearwise.supervise.targets import merge_copies, regressands
from nearwise.supervise.task import guess_task

_MOST_ROWS = 100_000  # Each round passes over them all, and more add little to a few landmarks.
_MOST_COLUMNS = 1024  # Each round finds all eigenvectors, in cubic time.
_MOST_HELD, _PROBE_ROWS = 2000, 1024  # rows that are plenty to choose a round, and a penalty


@estimator
class RFM(LinearMetric):
    """Stretch the directions on which the target depends, by a recursive feature machine.

    It learns from classes or from real targets. It finds the few directions that matter even if the
    target depends on them in a nonlinear way. The learned map itself is linear.

    Parameters
    ----------
    {n_components, units}
    task : {"auto", "classes", "real"}
        What a `y` of numbers holds. "auto" decides as `AutoMetric` does.
    diagonal : bool
        Whether to learn only a weight for each column, which needs fewer rows.
    power : float
        The power to which the mean outer product of the gradients is raised. 1 gives the published
        method, and 0.5 keeps more of the weak directions.
    n_landmarks : int
        The number of rows on which the kernel is centred. With no more rows than this, the
        regression is exact.
    max_iter : int
        The largest number of rounds. A fit that stops there warns.
    tol : float
        The fit stops when a round lowers the held-out error by less than this fraction of it.
    {time_budget, random_state, n_jobs, verbose}

    Attributes
    ----------
    {components_}
    task_ : {"classes", "real"}
        What `y` was taken to hold.
    search_ : {"exact", "sampled"}
        Whether the fit used all rows, or a sample of 100,000.
    objective_ : float
        The best round's squared error on the held-out rows, over the variance of the target.
    n_iter_ : int
        The number of rounds that the fit took.
    {converged_, n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** Each round fits a function f to the target by kernel ridge regression, with the
    kernel ``exp(-distance)`` under the current metric. The ridge penalty is chosen by leave-one-out
    error. The round then sets M = L'L, up to a scale, to::

        mean(outer(gradient of f at x, gradient of f at x)) ** power

    The mean runs over rows x, and the power is a matrix power. A fifth of the rows, but at most
    2,000, are held out, and the rounds end when the squared error on them stops falling. The best
    round is then repeated with all rows.

    **Cost.** For n rows, a round takes about O(n n_landmarks^2) time, in memory that is linear in
    n. The fit samples 100,000 rows of a longer table, and keeps 1,024 principal components of a
    wider one.

    References
    ----------
    Radhakrishnan, Beaglehole, Pandit and Belkin (2024). Mechanism for feature learning in neural
    networks and backpropagation-free machine learning models. Science 383.

    Examples
    --------
    The target depends only on column 2, and the metric finds that column.

    >>> import numpy as np
    >>> from nearwise import RFM
    >>> X = np.random.default_rng(0).normal(size=(150, 4))
    >>> metric = RFM().fit(X, np.sin(2 * X[:, 2]))
    >>> int(metric.get_mahalanobis_matrix().diagonal().argmax())
    2
    """

    _own_rules: ClassVar = {
        "task": one_of("auto", "classes", "real"),
        "power": FINITE,
        "n_landmarks": COUNT,
    }

    n_components: int | None = None
    units: str = "auto"
    task: str = "auto"
    diagonal: bool = False
    power: float = 1.0
    n_landmarks: int = 512
    max_iter: int = 30
    tol: float = 1e-2
    time_budget: float | None = None
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from rows and their classes or real targets.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The class label or the real targets of each row. None or NaN marks a row with none.

        Returns
        -------
        self
            The fitted estimator.
        """
        with fitting(self) as run:
            self.task_ = self.task
            if self.task == "auto":
                self.task_ = guess_task(y, X)
            data = check_data(self, X, y, needs=self.task_, tall=True)
            kinds = np.zeros(len(data.y), int) if data.y.labels is None else data.y.labels
            rows = some_rows(kinds, _MOST_ROWS, run.rng())
            self.search_ = "exact" if rows is None else "sampled"
            data = data if rows is None else data.take(rows)
            data = for_budget(replace(data, X=loaded(data.X)), run, Cost(products=12, sweeps=2))
            problem = prepare(data, run)
            store(self, problem, *self._solve(problem, duplicate_groups(data.X)))
        return self

    def _solve(self, problem: Problem, copies: np.ndarray) -> tuple[np.ndarray, float]:
        run, Z, axes = problem.run, problem.Z, None
        keys = run.rng().random_sample(len(Z))
        merged = merge_copies(copies, regressands(problem.y), np.ones(len(Z)), keys)
        if self.diagonal and Z.shape[1] >= len(Z) - 1:
            raise ValueError(
                "With diagonal=True, RFM needs more rows than columns. Pass diagonal=False."
            )
        if Z.shape[1] > _MOST_COLUMNS and not self.diagonal:
            axes = principal_directions(Z, _MOST_COLUMNS)
        Z = Z[merged.rows] if axes is None else Z[merged.rows] @ axes.T
        whole = FeatureMachine(
            Z, merged.Y, merged.weights, self.n_landmarks, run.workers, _PROBE_ROWS
        )
        before, error = self._best_round(whole, run.progress)
        last = whole.fit(before.L, before.ridge.penalty)
        L = whole.next_map(last, self.power, diagonal=self.diagonal)
        if problem.n_components < len(L):  # The rows that spread the data most are kept.
            L = L[np.argsort(-(Z @ L.T).var(axis=0), kind="stable")[: problem.n_components]]
        L = with_fixed_signs(L * scale_for_kernel(Z @ L.T))
        return L if axes is None else L @ axes, error

    def _best_round(self, whole: FeatureMachine, progress: Progress) -> tuple[Round, float]:
        """The round whose gradients gave the best map, and the held-out error under that map."""
        Z, Y, weights = whole[:3]
        cut = len(Z) - min(len(Z) // 5, _MOST_HELD)
        if cut == len(Z) or not np.ptp(Y[:cut], axis=0).any():  # Too few rows to hold any out.
            cut, held = len(Z), slice(None)
        else:
            held = slice(cut, None)
        machine = whole._replace(Z=Z[:cut], Y=Y[:cut], weights=weights[:cut])
        last = best = machine.fit(np.eye(Z.shape[1]))
        least, rounds = np.inf, machine.rounds(last, self.power, diagonal=self.diagonal)
        while not progress.converged and progress.may_step():
            before, last = last, next(rounds)
            misses = Y[held] - last.ridge.predict(Z[held] @ last.L.T, whole.workers)
            error = np.average(np.vecdot(misses, misses), weights=weights[held]) / Y.var(0).sum()
            progress.record(error)
            progress.converged = bool(error >= (1 - self.tol) * least)
            if error < least:
                best, least = before, float(error)
        return best, least

    def score(self, X: TableLike, y: SupervisionLike) -> float:
        """Measure how well the learned distance agrees with `y`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score on. For a fair score, use rows that the fit has not seen.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The class labels or the real targets of those rows, as in the fit.

        Returns
        -------
        float
            For classes, the fraction of rows whose nearest other row is in the same class. For real
            targets, the R squared of predicting each row from its 5 nearest other rows.
        """
        check_is_fitted(self)
        return score_metric(self, X, y, self.task_)
