"""LMNN's objective with one map for each class."""

from typing import Any

import numpy as np

from nearwise.engine.interface import EdgeList, Edges, as_pairs
from nearwise.engine.lookup import Lookup
from nearwise.learn.losses.margin import MarginLoss
from nearwise.learn.objectives.edges import Penalty
from nearwise.learn.objectives.margins import SmoothedMargins, usual_slack

_MOST_IMPOSTORS = 32  # of one class, for one row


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
        return loss(self._lengths(maps), self._edges)[0] + self._penalty.value(maps)

    def __call__(self, maps: np.ndarray) -> tuple[float, np.ndarray]:
        value, weights = self._smooth(self._lengths(maps), self._edges)
        gradient = self._penalty.gradient(maps)
        for c, (places, pairs) in enumerate(self._parts):
            active = np.flatnonzero(weights[places])
            gradient[c] += self._engine.gradient(maps[c], pairs[active], weights[places[active]])
        return value + self._penalty.value(maps), gradient
