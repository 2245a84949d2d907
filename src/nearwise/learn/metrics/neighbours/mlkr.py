"""Metric learning for kernel regression (Weinberger and Tesauro 2007)."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from nearwise.core.devices import on_host
from nearwise.core.hints import (
    ColumnLike,
    Device,
    FilePath,
    MatrixLike,
    Seed,
    SupervisionLike,
    TableLike,
)
from nearwise.core.parameters import NOT_NEGATIVE
from nearwise.core.registry import estimator
from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.matrix import as_array, at_rows, each, summed
from nearwise.engine.interface import Engine
from nearwise.engine.opening import open_engine
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.anchors import softmax_estimate
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.problem import Problem, prepare, softmax_start, store
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, for_budget, for_search
from nearwise.learn.geometry.columns import Columns
from nearwise.learn.losses.softmax import MLKRLoss, closeness
from nearwise.learn.objectives.edges import Penalty
from nearwise.learn.objectives.softmax import EXACT_PAIRS, NeighbourLists, loss_over_all_rows
from nearwise.learn.solvers.lbfgs import Memory, new_memory
from nearwise.learn.solvers.progress import Progress
from nearwise.learn.solvers.working_set import Solution, minimise
from nearwise.supervise.base import Supervision
from nearwise.supervise.targets import Targets

# The pairs that one step may meet. A trial of alpha need only be rough.
_TRIAL_PAIRS, _FINAL_PAIRS = 1 << 22, 1 << 25
# From the first, a search is worth saving. The second is plenty to choose between two alphas.
_MANY_ROWS, _TRIAL_ROWS = 2000, 20_000
_PER_NOISE = 10.0  # The noisier the targets, the more a free map overfits.
_NARROWINGS = 1.0, 1.1, 1.25, 1.5, 2.0, 3.0  # Each costs a pass over the pairs, so there are few.


@estimator
class MLKR(RegressorMixin, LinearMetric):
    """Make targets predictable from near rows: metric learning for kernel regression.

    Use it to find rows that are alike in a measured quantity. It is also a regressor: `predict`
    averages the training targets under the learned kernel, and `score` is its R squared.

    Parameters
    ----------
    {n_components, units}
    alpha : "auto" or float
        The weight of the penalty on the size of the metric. 0 gives the published method, which
        overfits noisy targets. "auto" takes either 0 or ten times the unexplained fraction of the
        variance, whichever predicts a held-out quarter of the rows better.
    {init, max_iter, tol, time_budget, warm_start, random_state, exact, checkpoint_dir}
    {n_jobs, device, verbose}

    Attributes
    ----------
    {components_}
    alpha_ : float
        The weight of the penalty that the fit used.
    embedding_ : ndarray of shape (n_rows, n_components)
        The transformed training rows, over which `predict` averages. After a fit on a cluster it
        is a Dask array, which `predict` and `save` fetch.
    targets_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The targets of those rows.
    objective_ : float
        The first term of the objective, the squared error, in the units of y.
    {n_iter_, converged_, search_, n_anchors_, resumed_, n_features_in_, feature_names_in_}

    See Also
    --------
    NCA : The same idea for class labels.
    AutoRegressor : A regressor that chooses its own metric, and tests it on held-out rows.

    Notes
    -----
    **Objective.** A row's prediction h is the mean of the other rows' targets, weighted by
    ``exp(-D)``, where D is the squared learned distance. With ``M = L'L`` on scaled columns, the
    fit minimises::

        sum((h - y) ** 2) + alpha * var(y) * trace(M)

    Several targets are first scaled to their mean variance, so that each counts alike. A row with
    a missing target is left out. The problem is not convex, so the result depends on `init`.

    **Cost.** For n rows and p dimensions, a step takes O(n^2 p) time and O(n p) memory. Above
    about 5,800 rows, each row is compared only with its nearest rows, or with a sample of all.

    References
    ----------
    Weinberger and Tesauro (2007). Metric learning for kernel regression. International Conference
    on Artificial Intelligence and Statistics.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise import MLKR
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = np.sin(2 * X[:, 1])
    >>> mlkr = MLKR().fit(X[:150], y[:150])
    >>> int(mlkr.get_mahalanobis_matrix().diagonal().argmax())
    1
    >>> mlkr.score(X[150:], y[150:]) > 0.8
    True
    """

    _own_rules: ClassVar = {"alpha": NOT_NEGATIVE.or_("auto")}

    n_components: int | None = None
    units: str = "auto"
    alpha: float | str = "auto"
    init: str | MatrixLike = "auto"
    max_iter: int = 1000
    tol: float = 1e-5
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    exact: bool | str = "auto"
    checkpoint_dir: FilePath | None = None
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from real targets, and keep the rows for `predict`.

        {fit_on_targets}
        """
        with fitting(self, X) as run:
            data = check_data(self, X, y, needs="real")
            self.targets_, scaled = data.y.targets(), Columns(data.y.row_values)
            y = Targets(scaled.rows / np.sqrt(scaled.rows.shape[1]))
            cost = Cost(products=25, sweeps=40)
            problem = prepare(for_budget(for_search(replace(data, y=y), run), run, cost), run)
            L, error = self._solve(problem)
            with np.errstate(over="ignore"):
                store(self, problem, L, float(error * np.sum(scaled.spread**2)))
            L = self.components_
            if run.progress.screened:  # Most of its rows are 0, and would cost the most.
                step = partial(_padded_product, L[: problem.Z.shape[1]], len(L))
                self.embedding_ = as_array(each(data.X, step, width=len(L)))
            else:
                self.embedding_ = as_array(data.X @ L.T)
        return self

    def _solve(self, problem: Problem) -> Solution:
        Z, run, engine = problem.Z, problem.run, problem.engine(resolution=0.1)
        variance = float(summed(Z, lambda rows: np.vdot(rows, rows))) / Z.size
        loss, width = MLKRLoss(negligible=self.tol / 1000), min(problem.n_components, Z.shape[1])
        lists = _lists(engine, loss, width, _FINAL_PAIRS, exact=not run.settings.may_sample)
        resumed, memory = problem._resumed(), None
        # The trial for alpha begins with a search of its own, which can scale the start too.
        is_plain = isinstance(self.init, str) and width == Z.shape[1] and len(Z) >= _MANY_ROWS
        unscaled = is_plain and resumed is None and self.alpha == "auto"
        start = resumed
        if start is None:
            start = problem._initial() if unscaled else softmax_start(problem, lists)
        if self.alpha != "auto":
            self.alpha_ = float(self.alpha)
        elif resumed is None:
            self.alpha_, start, memory = _validated(problem, start, unscaled, variance)
        elif problem.checkpoint and problem.checkpoint.saved:
            self.alpha_ = float(problem.checkpoint.saved["alpha_"])
        lists.penalty = Penalty(self.alpha_ * variance)
        if len(Z) ** 2 <= _FINAL_PAIRS:  # The softmax usually ends too broad for lists.
            lists.give_up_lists()
        keep = partial(problem._keep, alpha_=self.alpha_)
        L, value = minimise(lists, start, run.progress, memory, keep)
        if len(Z) ** 2 <= _FINAL_PAIRS and not lists.is_sampled:
            return Solution(L, lists.loss_at(L, value))
        if lists.is_sampled and run.progress.seconds_left > 0:
            # All rows lie closer together than the sample did, and want a narrower kernel.
            share = engine.n_anchors / engine.n_rows

            def whole_value(L: np.ndarray) -> float:
                error = loss_over_all_rows(engine, L, loss, _FINAL_PAIRS)
                return share * error + lists.penalty.value(L)

            L = min((L * factor for factor in _NARROWINGS), key=whole_value)
        if problem.anchors is not None:
            return Solution(L, softmax_estimate(problem, L, loss))
        n_pairs = EXACT_PAIRS if self.time_budget is None else _FINAL_PAIRS
        return Solution(L, loss_over_all_rows(engine, L, loss, n_pairs))

    def predict(self, X: TableLike) -> np.ndarray:
        """Average the training targets, with weights that fall with the learned distance.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            The prediction for each row.
        """
        E = self._embed(X)
        return _kernel_means(E, np.asarray(self.embedding_), self.targets_, self.n_jobs)

    def score(
        self, X: TableLike, y: SupervisionLike, sample_weight: ColumnLike | None = None
    ) -> float:
        """Return the R squared of `predict`, over the rows that have their targets.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The true targets. NaN marks a row with no target.
        {sample_weight}

        Returns
        -------
        float
            The R squared, averaged over the targets. It is 1 for perfect predictions.
        """
        guesses = self.predict(X)
        y = Supervision.of(y, len(guesses), self, task="real")
        truth, known = y.targets(), y.is_known
        weights = None if sample_weight is None else np.asarray(on_host(sample_weight))[known]
        # Each target is brought near 1, so that no square overflows or rounds to 0.
        exponents = np.frexp(np.abs(truth[known]).max(axis=0, initial=0))[1]
        truth, guesses = (np.ldexp(values[known], -exponents) for values in (truth, guesses))
        return float(r2_score(truth, guesses, sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _padded_product(L: np.ndarray, width: int, rows: Any) -> np.ndarray:
    return np.pad(rows @ L.T, ((0, 0), (0, width - len(L))))


def _validated(
    problem: Problem, start: np.ndarray, unscaled: bool, variance: float
) -> tuple[float, np.ndarray, Memory | None]:
    Y, run = problem.y.targets(), problem.run
    rows = np.arange(len(Y))
    if len(Y) > _TRIAL_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _TRIAL_ROWS, replace=False))
    limits = Progress(min(run.settings.max_iter, 32), 2e-3, run.progress.seconds_left / 6)
    precise = problem._needs_float64(0.1)
    options = {"precise": precise, "n_jobs": run.settings.n_jobs, "device": run.device}
    choose = partial(_better_alpha, Y[rows], start, unscaled, variance, limits, options)
    return at_rows(problem.Z, rows, choose)


def _better_alpha(
    Y: np.ndarray,
    start: np.ndarray,
    unscaled: bool,
    variance: float,
    limits: Progress,
    options: dict[str, Any],
    Z: np.ndarray,
) -> tuple[float, np.ndarray, Memory | None]:
    """The alpha that predicts a held-out quarter better, and where its rough fit ended."""
    held = np.random.default_rng(0).permutation(len(Z)) < min(len(Z) // 4, 2000)
    if held.sum() < 4:
        return 0.0, start, None

    def trial(alpha: float, L: np.ndarray) -> tuple[float, float, np.ndarray, Memory]:
        lists = _lists(engine, MLKRLoss(negligible=1e-6), len(L), _TRIAL_PAIRS)
        lists.penalty = Penalty(alpha * variance)
        if alpha:
            lists.give_up_lists()
        elif unscaled and L is start:
            L = lists.rescaled(L)
        memory = new_memory(30 if L.size < 10_000 else 10)
        L = minimise(lists, L, Progress(limits.max_iter, limits.tol, limits.time_budget), memory).L
        E = (Z @ L.T).astype(float if options["precise"] else np.float32)
        guesses = _kernel_means(E[held], E[~held], Y[~held].astype(E.dtype), options["n_jobs"])
        return float(np.sum((guesses - Y[held]) ** 2) / held.sum()), alpha, L, memory

    with open_engine(Z[~held], Y[~held], **options) as engine:
        free = trial(0.0, start)
        held_back = trial(_PER_NOISE * free[0], free[2])
    return min(free, held_back, key=lambda result: result[0])[1:]


def _lists(
    engine: Engine, loss: MLKRLoss, n_components: int, grid_pairs: int, *, exact: bool = False
) -> NeighbourLists:
    lists = NeighbourLists(engine, loss, n_components, grid_pairs, exact=exact)
    lists.floor /= 20  # A good fit leaves only a small share of the variance.
    return lists


def _kernel_means(
    queries: np.ndarray, rows: np.ndarray, targets: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    centre = np.median(rows[:: 1 + len(rows) // 128], axis=0)
    rows, queries = rows - centre, queries - centre
    squares = np.vecdot(rows, rows)

    def average(block: slice) -> np.ndarray:
        weights, _ = closeness(squares - 2 * queries[block] @ rows.T)
        return (weights / weights.sum(axis=1, keepdims=True)) @ targets

    with Workers(n_jobs) as workers:
        return np.concatenate(workers.map(average, spans(len(queries), 8 + (1 << 17) // len(rows))))
