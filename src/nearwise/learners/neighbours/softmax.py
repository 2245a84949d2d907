"""The objective of methods that let each row pick a neighbour by softmax."""

from __future__ import annotations

import numpy as np
from array_api_compat import array_namespace

from nearwise.engine.interface import Array, EdgeList, Edges, Engine, Loss
from nearwise.losses.softmax import neighbour_probabilities
from nearwise.solvers.working_set import Objective

import os
_T = lambda name, default: float(os.environ.get(name, default))
_FIRST_LENGTH = int(_T("K", 32))
_ALL_PAIRS_UP_TO = 400  # rows
_MOST_EDGES = 16_000_000
_NEAREST_AT_START = _T("NN", 8.0)  # a squared distance


class NeighbourLists(Objective):
    """A softmax loss over each row's nearest rows, plus a pull toward the start.

    The lists double in length while their far ends hold more than a trace of the probability.
    """

    def __init__(self, engine: Engine, loss: Loss) -> None:
        self._engine, self._loss = engine, loss
        self._n_rows = n = engine.labels.shape[0]
        self._length = n - 1 if n <= _ALL_PAIRS_UP_TO else _FIRST_LENGTH
        self._longest = min(n - 1, max(_FIRST_LENGTH, _MOST_EDGES // n))
        self._edges: EdgeList | None = None
        self._searched_at: np.ndarray | None = None
        self._tail = 0.0
        self.floor = float(n)
        self.pull_toward(np.zeros(()), 0.0)

    def pull_toward(self, L: np.ndarray, strength: float) -> None:
        self._rest, self._strength = L, strength

    def penalty(self, L: np.ndarray) -> float:
        return self._strength * float(np.sum((L - self._rest) ** 2))

    def rescaled(self, L: np.ndarray) -> np.ndarray:
        """Scale `L` so that a typical row's choice is neither certain nor spread over all."""
        edges = self._search(L)
        count = self._engine.value(L, edges, lambda D, block: _sum_nearest(D, block, log=False))
        if count:
            logs = self._engine.value(L, edges, lambda D, block: _sum_nearest(D, block, log=True))
            self._searched_at = L = L * np.sqrt(_NEAREST_AT_START / np.exp(logs / count))
        return L

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        assert self._edges is not None
        value, gradient = self._engine.evaluate(L, self._edges, self._loss)
        return value + self.penalty(L), gradient + 2 * self._strength * (L - self._rest)

    def renew(self, L: np.ndarray) -> float:
        return self._engine.value(L, self._search(L), self._loss) + self.penalty(L)

    def _search(self, L: np.ndarray) -> EdgeList:
        complete = self._length == self._n_rows - 1
        if self._edges is None or not (complete or L is self._searched_at):
            self._edges = self._engine.nearest(L, self._length, "all", self._edges)
            self._searched_at = L
        return self._edges

    def tail(self, L):
        return self._engine.value(L, self._edges, _tail_mass) / self._n_rows


def _sum_nearest(D: Array, edges: Edges, *, log: bool) -> tuple[float, Array]:
    """Count the anchors that have a neighbour other than a copy, or add up its log distance."""
    xp = array_namespace(D)
    lists = xp.reshape(D, (edges.starts.shape[0] - 1, -1))
    nearest = xp.min(xp.where(lists > 1e-8 * xp.max(D), lists, xp.inf), axis=1)
    nearest = nearest[xp.isfinite(nearest)]
    return float(xp.sum(xp.log(nearest))) if log else nearest.shape[0], D


def _tail_mass(D: Array, edges: Edges) -> tuple[float, Array]:
    """A bound on the probability that as many neighbours again would take."""
    xp = array_namespace(D)
    P = neighbour_probabilities(xp.reshape(D, (edges.starts.shape[0] - 1, -1)))
    return float(xp.sum(xp.min(P, axis=1))) * P.shape[1], D
