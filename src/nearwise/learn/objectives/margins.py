"""What the large-margin methods share: target neighbours, and the objective over impostors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from nearwise.core.rows import Rows
from nearwise.core.workers import Workers
from nearwise.engine.interface import EdgeList, Edges, Engine, as_pairs, edge_scatter
from nearwise.engine.lookup import Lookup
from nearwise.learn.geometry.columns import Columns, Coordinates
from nearwise.learn.losses.margin import MarginLoss
from nearwise.learn.objectives.edges import Penalty
from nearwise.learn.solvers.working_set import Objective

_LEFT_DAMPING, _RIGHT_DAMPING = 1.0, 0.1  # shares of the mean eigenvalue

_START_LENGTH = 1.6  # the mean squared length of a target edge
FIRST_SMOOTHING = 0.3
_CURVED_ROUNDS = 2  # that measure the curvature afresh
_ROWS_PER_COLUMN, _ROWS_TO_DRAFT = 16, 1000

_MOST_IMPOSTORS = 32  # of one class, for one row


class Curvature(NamedTuple):
    """With S the scatter of the edges that bear a force, it is about ``G -> L S L' G S``.

    The fields are the inverses of the two factors, damped.
    """

    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, L: np.ndarray, moments: np.ndarray) -> Curvature | None:
        """From a square map and any multiple of ``L @ S``; None if rounding hides S."""
        inverse_metric = _damped_inverse(L.T @ L, 1e-9)
        if inverse_metric is None:
            return None
        left = _damped_inverse(moments @ L.T, _LEFT_DAMPING)
        right = _damped_inverse(inverse_metric @ (L.T @ moments), _RIGHT_DAMPING)
        if left is None or right is None:
            return None
        return cls(left.astype(np.float32), right.astype(np.float32))

    def undo(self, gradient: np.ndarray) -> np.ndarray:
        size = np.abs(gradient).max() or 1.0  # Divided out, as float32 is twice as quick.
        return size * (self.left @ (gradient / size).astype(np.float32) @ self.right).astype(float)


def _damped_inverse(A: np.ndarray, damping: float) -> np.ndarray | None:
    """Up to scale, or None unless the damped matrix is positive definite."""
    if not 0 < (mean := np.trace(A) / len(A)) < np.inf:
        return None
    factor, failed = lapack.dpotrf((A + A.T) / (2 * mean) + damping * np.eye(len(A)))
    if failed:
        return None
    root = lapack.dtrtri(factor)[0]
    return root @ root.T


def find_targets(
    X: Rows, labels: np.ndarray, k: int, engine_for: Callable[..., Engine], units: str
) -> EdgeList:
    """Join each row to the `k` nearest of its class. In its "own" `units`, X is as given."""
    columns = Columns(X)
    weights = columns.own_units if units == "own" else columns.weights(units, labels)
    Z = Coordinates(columns, weights).Z
    del columns
    k = min(k, np.bincount(labels).max() - 1)
    return engine_for(Z, labels).nearest(np.eye(Z.shape[1]), k, "same")


def whiten_targets(
    space: Coordinates, targets: EdgeList, engine: Engine, workers: Workers | None = None
) -> None:
    """Change coordinates so that the edges to the targets point every way alike."""
    n, d = engine.n_anchors, space.Z.shape[1]
    space.whiten(edge_scatter(engine, targets, d), max(1e-3, d / (n + d)), workers)


def usual_slack(n_components: int) -> float:
    # Distances crowd together in many dimensions, where a little slack takes in many rows.
    return min(0.5, 1.5 / np.sqrt(n_components))


class SmoothedMargins(Objective):
    """The loss on the targets and on the impostors found so far, with its hinge smoothed."""

    _smoothing_allowance = 3.0

    def __init__(self, engine: Engine, targets: EdgeList, loss: MarginLoss) -> None:
        self._engine, self._targets, self._exact = engine, targets, loss
        self._smooth = replace(loss, smoothing=FIRST_SMOOTHING)
        self._width, self._lowest = 1.0, np.inf
        self.n_targets = sum(len(block.heads) for block in targets)
        self.floor = 0.01 * self.n_targets

    def _search(self, L: np.ndarray) -> None:
        raise NotImplementedError

    def _value(self, L: np.ndarray, loss: MarginLoss) -> float:
        raise NotImplementedError

    def renew(self, L: np.ndarray) -> float:
        self._search(L)
        value = self._value(L, self._exact)
        if value < 0.9 * self._lowest:
            self._width = max(1.0, self._width / 1.5)
        self._lowest = min(value, self._lowest)
        return value

    def _unsmoothed(self, L: np.ndarray, value: float) -> float:
        return self._value(L, self._exact)

    def widen(self) -> None:
        self._width *= 1.5

    def sharpen(self, L: np.ndarray, error: float) -> bool:
        cost = self._value(L, self._smooth) - self._value(L, self._exact)
        # Most of that cost is the same for all maps nearby, and moves the optimum far less.
        if cost <= self._smoothing_allowance * error or self._smooth.smoothing < 1e-8:
            return False
        self._smooth = replace(self._smooth, smoothing=self._smooth.smoothing / 4)
        return True


class Margins(SmoothedMargins):
    """Under one map for all rows. With `is_rough_start`, the first steps see a sample."""

    def __init__(
        self, engine: Engine, targets: EdgeList, loss: MarginLoss, *, is_rough_start: bool = False
    ) -> None:
        super().__init__(engine, targets, loss)
        self._edges: EdgeList | None = None
        self._may_draft = is_rough_start and not loss.n_impostors
        self.penalty = Penalty()
        self._curvature: Curvature | None = None
        self._n_searches, self._is_new = 0, True

    def _draft(self, L: np.ndarray) -> float | None:
        is_large = self._engine.n_rows >= _ROWS_TO_DRAFT
        if not (self._may_draft and is_large and self._has_many_rows(L)):
            return None
        if not (edges := self._engine.some_impostors(L, self._targets, usual_slack(len(L)))):
            return None
        self._edges, self._n_searches = edges, 1
        return self._value(L, self._exact)

    def _precondition(self, gradient: np.ndarray) -> np.ndarray:
        return gradient if self._curvature is None else self._curvature.undo(gradient)

    def _has_many_rows(self, L: np.ndarray) -> bool:
        """With fewer, the optimum overfits, and a slow path toward it is worth having."""
        return self._engine.n_anchors >= _ROWS_PER_COLUMN * L.shape[1]

    def _measure_curvature(self, L: np.ndarray) -> None:
        loss = self._smooth  # The function may be sent to a worker, and `self` must stay here.
        _, moments = self._engine.evaluate(
            L, self._edges or [], lambda D, block: (0.0, abs(loss(D, block)[1]))
        )
        self._curvature = Curvature.of(L, moments) or self._curvature
        if self._curvature:  # Its steps gain steadily, so two show what is left.
            self.stall_steps, self.stall_factor, self._smoothing_allowance = 2, 3.0, 15.0

    def rescaled(self, L: np.ndarray) -> np.ndarray:
        total = self._engine.value(L, self._targets, lambda D, _: (float(D.sum()), D))
        return L * np.sqrt(_START_LENGTH * self.n_targets / total) if total else L

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        is_early, self._is_new = self._is_new and self._n_searches <= _CURVED_ROUNDS, False
        if is_early and len(L) == L.shape[1] and self._has_many_rows(L):
            self._measure_curvature(L)
        value, gradient = self._engine.evaluate(L, self._edges or [], self._smooth)
        if not self.penalty.strength:
            return value, gradient
        return value + self.penalty.value(L), gradient + self.penalty.gradient(L)

    def _search(self, L: np.ndarray) -> None:
        most = self._exact.n_impostors
        # Spares, since the steps change which impostors are the nearest.
        most = most and min(int((2 * most + 8) * min(self._width, 8)), self._engine.n_rows)
        slack = self._width * usual_slack(len(L))
        self._edges = self._engine.impostors(L, self._targets, slack, self._edges, most)
        self._n_searches, self._is_new = self._n_searches + 1, True

    def _value(self, L: np.ndarray, loss: MarginLoss) -> float:
        return self._engine.value(L, self._edges or [], loss) + self.penalty.value(L)

    @property
    def is_sampled(self) -> bool:
        """Whether the last search found too many impostors to keep them all."""
        return any(block.multiplicity.max() > 1 for block in self._edges or [])


class ClassMargins(SmoothedMargins):
    """Under one map for each class, which measures the edges that end in that class."""

    def __init__(
        self,
        engine: Any,
        targets: EdgeList,
        loss: MarginLoss,
        Z: np.ndarray,
        penalty: Penalty,
        n_jobs: int | None,
    ) -> None:
        super().__init__(engine, targets, loss)
        self._labels = engine.labels
        self._Z, self._penalty, self._n_jobs = Z, penalty, n_jobs
        self._target_pairs = np.vstack([as_pairs(block) for block in targets])

    def _adopt(self, pairs: np.ndarray) -> None:
        labels, n = self._labels, len(self._Z)
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        starts = np.searchsorted(pairs[:, 0], np.arange(n + 1))
        self._edges = Edges(0, starts, pairs[:, 1].copy(), np.ones(n), labels)
        ends = labels[pairs[:, 1]]
        cuts = np.cumsum(np.bincount(ends, minlength=labels[-1] + 1))[:-1]
        by_class = np.split(np.argsort(ends, kind="stable"), cuts)
        self._parts = [(part, pairs[part]) for part in by_class]

    def _lengths(self, maps: np.ndarray) -> np.ndarray:
        D = np.empty(len(self._edges.heads))
        for L, (part, pairs) in zip(maps, self._parts, strict=True):
            D[part] = self._engine.lengths(L, pairs)
        return D

    def _search(self, maps: np.ndarray) -> None:
        self._adopt(self._target_pairs)
        labels, found = self._labels, [self._target_pairs]
        bounds = np.full(len(labels), -np.inf)
        np.maximum.at(bounds, self._target_pairs[:, 0], 1 + self._lengths(maps))
        bounds *= 1 + self._width * usual_slack(maps.shape[1])
        for c, L in enumerate(maps):
            E, members = self._Z @ L.T, np.flatnonzero(labels == c)
            k, radii = min(_MOST_IMPOSTORS, len(members)), np.where(labels == c, -np.inf, bounds)
            distances, rows = Lookup(E[members], self._n_jobs).nearest(E, k, radii)
            near = np.isfinite(distances)
            found.append(np.column_stack([np.nonzero(near)[0], members[rows[near]]]))
        self._adopt(np.vstack(found).astype(np.int32))

    def _value(self, maps: np.ndarray, loss: MarginLoss) -> float:
        return loss(self._lengths(maps), self._edges)[0] + self._penalty.value(maps)

    def __call__(self, maps: np.ndarray) -> tuple[float, np.ndarray]:
        value, weights = self._smooth(self._lengths(maps), self._edges)
        gradient = self._penalty.gradient(maps)
        for c, (part, pairs) in enumerate(self._parts):
            active = np.flatnonzero(weights[part])
            gradient[c] += self._engine.gradient(maps[c], pairs[active], weights[part[active]])
        return value + self._penalty.value(maps), gradient
