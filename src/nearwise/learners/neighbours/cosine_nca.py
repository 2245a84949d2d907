"""NCA for embeddings: by cosine, within minibatches."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from nearwise.engine.workers import Workers, spans
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.directions import within_groups
from nearwise.learners.inputs import Rows, labelled_rows, random_stream
from nearwise.learners.iterative import IterativeMetric
from nearwise.learners.thinning import without_bulk_repeats
from nearwise.losses.cosine import cosine_loss
from nearwise.solvers.working_set import Objective, minimise
from nearwise.supervision.conversions import deal_batches


class CosineNCA(IterativeMetric):
    """Learn a linear map after which cosine similarity finds a row's classmates.

    The rows are dealt once into batches. Within its batch, row i picks row j with a chance in
    proportion to ``exp(cosine / temperature)``, and p_i is its chance to pick a classmate. With
    L0 the start, the fit minimises::

        -sum(log(p_i)) + alpha * n_components * |L - L0|^2 / |L0|^2

    Time grows only in proportion to the rows. `transform` centres, maps and scales to length 1,
    so Euclidean distance on its output ranks rows as the learned cosine does.

    Parameters
    ----------
    temperature : float
        Lower attends to the nearest rows alone, and higher gathers whole classes.
    alpha : float
        The pull toward the start.
    batch_size : int
    n_components, init, max_iter, tol, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    mean_ : array of shape (n_features,)
    objective_ : float
        Both terms.
    n_iter_, converged_
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        temperature: float = 0.1,
        alpha: float = 5.0,
        batch_size: int = 1024,
        init: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-2,
        time_budget: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.temperature = temperature
        self.alpha = alpha
        self.batch_size = batch_size
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count, d = self._count_components(X), X.shape[1]
        X, labels = labelled_rows(X, y, self)
        if count < 2:
            warnings.warn("In one dimension, a cosine is only a sign. Use NCA.", stacklevel=5)
        if (kept := without_bulk_repeats(X, labels)) is not None:
            X, labels = X[kept], labels[kept]
        self.mean_ = np.asarray(X.astype(float).mean(axis=0)).ravel()
        columns = Columns(X)
        space = Coordinates(columns, columns.better_units(labels))
        del X, columns
        residuals = within_groups(space.Z, labels)
        space.whiten(residuals.T @ residuals / len(labels), shrinkage=0.5)
        del residuals
        rest = self._given_start(space, count, d)
        rest = self._named_start(space, labels, count) if rest is None else rest
        start = self._warm_start(space, count, d)
        Z = space.Z if self._needs_float64(space.Z, 0.1) else space.Z.astype(np.float32)
        batches = deal_batches(labels, self.batch_size, random_stream(self.random_state))
        with Workers(self.n_jobs) as workers:
            objective = _Batches([(Z[rows], labels[rows]) for rows in batches], rest, self, workers)
            L, self.objective_ = minimise(
                objective, rest if start is None else start, self._progress
            )
        return space.to_input(L, count)

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return normalize(super()._embed(X) - self.components_ @ self.mean_)


class _Batches(Objective):
    def __init__(
        self,
        batches: list[tuple[np.ndarray, np.ndarray]],
        rest: np.ndarray,
        settings: CosineNCA,
        workers: Workers,
    ) -> None:
        self._batches, self._rest, self._workers = batches, rest, workers
        self._temperature = float(settings.temperature)
        self._strength = settings.alpha * len(rest) / float(np.sum(rest**2))
        self.floor = 0.1 * sum(len(labels) for _, labels in batches)
        self._last: tuple[np.ndarray | None, float, np.ndarray] = None, 0.0, rest

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        if L is not self._last[0]:
            value = self._strength * float(np.sum((L - self._rest) ** 2))
            gradient = 2 * self._strength * (L - self._rest)
            narrow = L.astype(self._batches[0][0].dtype)
            for group in spans(len(self._batches), 32):
                for part, slope in self._workers.map(
                    lambda batch: cosine_loss(narrow, *batch, self._temperature),
                    self._batches[group],
                ):
                    value, gradient = value + part, gradient + slope
            self._last = L, value, gradient
        return self._last[1:]
