"""LMNN with one metric for each class (Weinberger and Saul 2009)."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from nearwise.engine.interface import EdgeList, Edges, as_pairs
from nearwise.engine.lookup import Lookup
from nearwise.engine.memory import require_memory
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.inputs import check_rows, check_size
from nearwise.learners.neighbours.margins import (
    SmoothedMargins,
    find_targets,
    usual_slack,
    whiten_targets,
)
from nearwise.learners.nonlinear.gblmnn import linear_start
from nearwise.learners.stepwise import Stepwise
from nearwise.losses.margin import MarginLoss
from nearwise.solvers.working_set import minimise
from nearwise.supervision.labels import rows_by_class
from nearwise.tasks.voting import NeighbourClassifier, vote, vote_shares

_MOST_IMPOSTORS = 32  # of one class, for one row


class MultiMetricLMNN(NeighbourClassifier, Stepwise):
    """A nearest-neighbour classifier that measures the way to a row in its class's own metric.

    All the maps start at `LMNN`'s, L0, and together minimise its objective plus::

        alpha * n_components * sum(|L_c - L0|^2) / |L0|^2

    in coordinates that whiten the target edges. Only a row's 32 nearest impostors of each class
    count. The distance is not symmetric, so there is no `transform`.

    Parameters
    ----------
    alpha : float
        The pull toward the shared metric. 0 is the published method, which overfits quickly.
    n_neighbors : int
        The targets of each row, and the voters.
    pull_weight : float
        As for `LMNN`.
    n_components, max_iter, tol, time_budget, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_classes, n_components, n_features)
    classes_ : array
    objective_, n_iter_, converged_
        The objective is LMNN's part alone.
    """

    def __init__(
        self,
        *,
        alpha: float = 10.0,
        n_neighbors: int = 3,
        pull_weight: float = 0.5,
        n_components: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        time_budget: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.n_neighbors = n_neighbors
        self.pull_weight = pull_weight
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, X: Any, y: Any) -> None:
        with self._stepping() as progress:
            X = check_rows(X, self, reset=True)
            labels = self._read_labels(y, X.shape[0])
            n_classes, (n, d) = len(self.classes_), X.shape
            size = n_classes * (self.n_components or min(n, d)) * (d + 30 * min(n, d))
            require_memory(
                8 * size, f"One map for each of {n_classes} classes", "Set n_components lower."
            )
            shared = linear_start(self, X[labels >= 0], labels[labels >= 0]).components_
            order = rows_by_class(labels)
            X, labels = X[order], labels[order]
            self.components_ = np.repeat(shared[None], n_classes, axis=0)
            kept = self._rows_to_search(X, labels)
            rows = slice(None) if kept is None else kept
            present, parts = np.unique(labels[rows], return_inverse=True)
            progress.converged = False
            self.components_[present] = self._solve(Columns(X[rows]), parts, shared)
            self.labels_ = labels
            self.embedding_ = np.vstack(
                [X[labels == c] @ L.T for c, L in enumerate(self.components_)]
            )

    def _solve(self, columns: Columns, labels: np.ndarray, shared: np.ndarray) -> list[np.ndarray]:
        targets = find_targets(columns, labels, self.n_neighbors, self._open)
        space = Coordinates(columns, columns.better_units(labels))
        whiten_targets(space, targets, self._open, precise=True)
        rest, precise = space.from_input(shared), self._needs_float64(space.Z, 1.0)
        with self._open(space.Z, labels, precise=precise) as engine:
            loss = MarginLoss(self.n_neighbors, self.pull_weight)
            objective = _ClassMargins(engine, targets, loss, space.Z, rest, self)
            start = np.repeat(rest[None], labels.max() + 1, axis=0)
            maps, value = minimise(objective, start, self._progress)
        self.objective_ = value - objective.penalty(maps)
        return [space.to_input(L, len(shared)) for L in maps]

    def _voters(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        X, k = check_rows(X, self), min(self.n_neighbors, len(self.labels_))
        best, voters = np.full((X.shape[0], k), np.inf), np.zeros((X.shape[0], k), np.intp)
        for c, L in enumerate(self.components_):
            check_size(queries := X @ L.T.astype(float))
            rows = self.embedding_[self.labels_ == c]
            found, _ = Lookup(rows, self.n_jobs).nearest(
                queries, min(k, len(rows)), best[:, -1] ** 2
            )
            best, voters = np.hstack([best, found]), np.hstack([voters, np.full(found.shape, c)])
            order = np.argsort(best, axis=1, kind="stable")[:, :k]
            best, voters = (np.take_along_axis(table, order, axis=1) for table in (best, voters))
        return voters

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of each row. The nearest row settles a tied vote."""
        winners = vote(self._voters(X))
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the share of the votes for each of `classes_`."""
        return vote_shares(self._voters(X), len(self.classes_))


class _ClassMargins(SmoothedMargins):
    """Under one map for each class, which measures the edges that end in that class."""

    def __init__(
        self,
        engine: Any,
        targets: EdgeList,
        loss: MarginLoss,
        Z: np.ndarray,
        rest: np.ndarray,
        settings: MultiMetricLMNN,
    ) -> None:
        super().__init__(engine, targets, loss)
        self._labels = engine.labels
        self._Z, self._rest, self._n_jobs = Z, rest, settings.n_jobs
        self._strength = settings.alpha * len(rest) / float(np.sum(rest**2))
        self._target_pairs = np.vstack([as_pairs(block) for block in targets])

    def penalty(self, maps: np.ndarray) -> float:
        return self._strength * float(np.sum((maps - self._rest) ** 2))

    def _adopt(self, pairs: np.ndarray) -> None:
        labels, n = self._labels, len(self._Z)
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        starts = np.searchsorted(pairs[:, 0], np.arange(n + 1))
        self._edges = Edges(0, starts, pairs[:, 1].copy(), np.ones(n), labels)
        ends = labels[pairs[:, 1]]
        cuts = np.cumsum(np.bincount(ends, minlength=labels[-1] + 1))[:-1]
        self._parts = [
            (part, pairs[part]) for part in np.split(np.argsort(ends, kind="stable"), cuts)
        ]

    def _lengths(self, maps: np.ndarray) -> np.ndarray:
        D = np.empty(len(self._edges.heads))
        for L, (places, pairs) in zip(maps, self._parts, strict=True):
            D[places] = self._engine.lengths(L, pairs)
        return D

    def _search(self, maps: np.ndarray) -> None:
        self._adopt(self._target_pairs)
        labels, found = self._labels, [self._target_pairs]
        bounds = np.full(len(labels), -np.inf)
        np.maximum.at(bounds, self._target_pairs[:, 0], 1 + self._lengths(maps))
        bounds *= 1 + self._width * usual_slack(maps.shape[1])
        for c, L in enumerate(maps):
            E, members = self._Z @ L.T, np.flatnonzero(labels == c)
            k, reach = min(_MOST_IMPOSTORS, len(members)), np.where(labels == c, -np.inf, bounds)
            distances, rows = Lookup(E[members], self._n_jobs).nearest(E, k, reach)
            near = np.isfinite(distances)
            found.append(np.column_stack([np.nonzero(near)[0], members[rows[near]]]))
        self._adopt(np.vstack(found).astype(np.int32))

    def _value(self, maps: np.ndarray, loss: MarginLoss) -> float:
        return loss(self._lengths(maps), self._edges)[0] + self.penalty(maps)

    def __call__(self, maps: np.ndarray) -> tuple[float, np.ndarray]:
        value, weights = self._smooth(self._lengths(maps), self._edges)
        gradient = 2 * self._strength * (maps - self._rest)
        for c, (places, pairs) in enumerate(self._parts):
            active = np.flatnonzero(weights[places])
            gradient[c] += self._engine.gradient(maps[c], pairs[active], weights[places[active]])
        return value + self.penalty(maps), gradient
