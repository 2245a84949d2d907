"""Metric learning for kernel regression (Weinberger and Tesauro 2007)."""

from __future__ import annotations

from functools import partial
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from nearwise.engine.blocks import as_array, at_rows, summed
from nearwise.engine.interface import Engine
from nearwise.engine.opening import open_engine
from nearwise.engine.workers import Workers, spans
from nearwise.learners.block_input import unblocked_if_short
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.inputs import Rows, check_given, refuse
from nearwise.learners.neighbours.scalable import ScalableMetric
from nearwise.learners.neighbours.softmax import (
    EXACT_PAIRS,
    NeighbourLists,
    better_narrow_start,
    loss_over_all_rows,
)
from nearwise.learners.parameters import NOT_NEGATIVE
from nearwise.losses.softmax import MLKRLoss, closeness
from nearwise.solvers.lbfgs import Memory, new_memory
from nearwise.solvers.progress import Progress
from nearwise.solvers.working_set import minimise
from nearwise.supervision.labels import real_targets
from nearwise.supervision.tuples import Judgements

_TRIAL_PAIRS, _FINAL_PAIRS = 1 << 22, 1 << 25
_TRIAL_ROWS = 20_000
_PER_NOISE = 10.0
_NARROWINGS = 1.0, 1.1, 1.25, 1.5, 2.0, 3.0


class MLKR(RegressorMixin, ScalableMetric):
    """Make each row's real target predictable from its neighbours' targets.

    A row's prediction h is the mean of the other rows' targets, weighted by ``exp(-D)``, where D
    is the squared learned distance. On scaled columns, the fit minimises::

        sum((h - y) ** 2) + alpha * var(y) * tr(M)

    Several targets are first scaled to their mean variance, so that each counts alike. A row with
    a missing target is left out. The problem is not convex. `score` is the R squared of `predict`.

    Parameters
    ----------
    alpha : "auto" or float
        0 is the published method, which overfits noisy targets. "auto" is 0 or ten times the
        unexplained share of the variance, whichever predicts a held-out quarter better.
    n_components, init, max_iter, tol, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.
    exact, checkpoint_dir, device
        For many rows; see docs/scale.md, which also has `search_`, `n_anchors_` and `resumed_`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    alpha_ : float
    embedding_, targets_ : arrays
        The training rows that `predict` averages over. After a fit on a cluster, the first is a
        Dask array, which `predict` and `save` fetch.
    objective_, n_iter_, converged_
        The objective is the squared error alone.
    """

    _own_rules: ClassVar = {"alpha": NOT_NEGATIVE.or_("auto")}

    def __init__(
        self,
        *,
        n_components: int | None = None,
        alpha: float | str = "auto",
        init: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-5,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        exact: bool | str = "auto",
        checkpoint_dir: str | PathLike[str] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.exact = exact
        self.checkpoint_dir = checkpoint_dir
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        check_given(y, self)
        if isinstance(y, Judgements):
            refuse(y, self, "real targets")
        count, y = self._count_components(X), real_targets(y, X.shape[0])
        known = ~np.isnan(y).reshape(len(y), -1).any(axis=1)
        X, self.targets_ = X[known], y[known]
        Y = self.targets_.reshape(X.shape[0], y.size // len(y))
        if len(Y) < 3 or not np.ptp(Y, axis=0).any():
            raise ValueError(
                f"MLKR needs at least 3 targets that vary, but got {len(Y)} sample(s) with "
                f"{len(np.unique(Y, axis=0))} different value(s)."
            )
        targets = Columns(Y)
        kept = self._rows_to_search(X, np.zeros(len(Y), int))
        rows, Y = (X, targets.rows) if kept is None else (X[kept], targets.rows[kept])
        self._choose_anchors(len(Y))
        L, error = self._solve(Columns(unblocked_if_short(rows)), Y / np.sqrt(Y.shape[1]), count)
        with np.errstate(over="ignore"):
            self.objective_ = float(error * np.sum(targets.spread**2))
        self.embedding_ = as_array(X @ L.T)
        return L

    def _solve(self, columns: Columns, Y: np.ndarray, count: int) -> tuple[np.ndarray, float]:
        space, d = Coordinates(columns, columns.better_units(Y)), columns.n_features
        Z, precise = space.Z, self._needs_float64(space.Z, 0.1)
        variance = float(summed(Z, lambda rows: np.vdot(rows, rows))) / Z.size
        with self._open(Z, Y, precise=precise) as engine:
            loss, width = MLKRLoss(negligible=self.tol / 1000), min(count, Z.shape[1])
            lists = _lists(engine, loss, width, _FINAL_PAIRS, exact=not self._may_sample)
            start = self._warm_start(space, count, d)
            goes_on, memory = start is not None, None
            if start is None:
                start = self._given_start(space, count, d)
            if start is None:
                start = self._named_start(space, None, count)
                if self.init == "auto":
                    start = better_narrow_start(start, Z, engine, loss, self._progress)
                start = lists.rescaled(start)
            if self.alpha != "auto":
                self.alpha_ = float(self.alpha)
            elif not goes_on:
                self.alpha_, start, memory = self._validated(Z, Y, start, variance)
            lists.pull_toward_zero(self.alpha_ * variance)
            if len(Z) ** 2 <= _FINAL_PAIRS:  # The softmax usually ends too broad for lists.
                lists.give_up_lists()
            L, _ = minimise(lists, start, self._progress, memory)
            if lists.is_sampled and self._progress.seconds_left > 0:
                # All rows lie closer together than the sample did, and want a narrower kernel.
                share = engine.n_anchors / engine.n_rows
                L = min(
                    (L * factor for factor in _NARROWINGS),
                    key=lambda L: (
                        share * loss_over_all_rows(engine, L, loss, _FINAL_PAIRS) + lists.penalty(L)
                    ),
                )
            n_pairs = EXACT_PAIRS if self.time_budget is None else _FINAL_PAIRS
            return space.to_input(L, count), loss_over_all_rows(engine, L, loss, n_pairs)

    def _validated(
        self, Z: Rows, Y: np.ndarray, start: np.ndarray, variance: float
    ) -> tuple[float, np.ndarray, Memory | None]:
        rows = np.arange(len(Y))
        if len(Y) > _TRIAL_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, _TRIAL_ROWS, replace=False))
        limits = Progress(min(self.max_iter, 32), 2e-3, self._progress.seconds_left / 6)
        options = {
            "precise": self._needs_float64(Z, 0.1),
            "n_jobs": self.n_jobs,
            "device": self._device,
        }
        return at_rows(Z, rows, partial(_better_alpha, Y[rows], start, variance, limits, options))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Average the training targets, with weights that fall with the learned distance."""
        E = self._embed(X)
        return _kernel_means(E, np.asarray(self.embedding_), self.targets_, self.n_jobs)

    def score(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the R squared of `predict`, over the rows that have their targets."""
        guesses = self.predict(X)
        y = real_targets(y, len(guesses))
        known = ~np.isnan(y).reshape(len(y), -1).any(axis=1)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(y[known], guesses[known], sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _better_alpha(
    Y: np.ndarray,
    start: np.ndarray,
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
        lists.pull_toward_zero(alpha * variance)
        if alpha:
            lists.give_up_lists()
        memory = new_memory(30 if L.size < 10_000 else 10)
        L = minimise(lists, L, Progress(limits.max_iter, limits.tol, limits.time_budget), memory).L
        E = Z @ L.T
        guesses = _kernel_means(E[held], E[~held], Y[~held], options["n_jobs"])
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
