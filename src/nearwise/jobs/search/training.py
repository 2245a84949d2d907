"""The loss of an adapter, and the maps that minimise it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise.core import clock
from nearwise.core.workers import Workers, spans
from nearwise.jobs.search.maps import Maps
from nearwise.jobs.search.vectors import COSINE, Measure, best_rows, unit_and_lengths
from nearwise.learn.solvers.lbfgs import LBFGS, new_memory
from nearwise.use.votes import keys_of

TEMPERATURE = 0.05  # as sentence embeddings are usually trained with
MOST_UNMINED = 6000
"""Up to this many documents, all are every query's negatives, which costs less than a search."""
# A batch shares its queries' negatives, so few of each are enough. A tile bounds the memory.
_NEGATIVES, _BATCH, _TILE = 12, 256, 1 << 23
# A small problem takes as many steps as these products buy, while each gains this share.
_FEWEST_STEPS, _MOST_STEPS, _CHEAP_STEPS, _TOLERANCE = 4, 30, 2e9, 0.01
# A part's penalty is divided by the square of its scale.
_MOVE_SCALE, _DOCUMENT_SCALE = 2.0, 0.5


@dataclass(frozen=True)
class Method:
    """The queries are always mapped, unless there is no `penalty`, and so no learning."""

    penalty: float | None = None
    maps_documents: bool = False
    moves_documents: bool = False
    n_components: int | None = None
    measure: Measure = COSINE


class Examples(NamedTuple):
    """Queries to learn from, and a row for each in matrices over the `documents`."""

    queries: np.ndarray
    weights: np.ndarray
    documents: np.ndarray
    relevant: sparse.csr_array
    refused: sparse.csr_array
    """Judged not to be relevant."""
    ignored: sparse.csr_array
    """Neither positives nor negatives."""


class _Batch(NamedTuple):
    queries: slice
    positives: tuple[np.ndarray, np.ndarray]
    weights: np.ndarray
    ignored: tuple[np.ndarray, np.ndarray]


def start_map(queries: np.ndarray, documents: np.ndarray, n_components: int | None) -> Any:
    """The main directions of both sides, about the origin, since products are taken there."""
    if n_components is None:
        return None
    sides = queries[:: 1 + len(queries) // 10_000], documents[:: 1 + len(documents) // 10_000]
    moments = sum((X.T @ X).astype(float) / max(len(X), 1000 * (X is sides[0])) for X in sides)
    return np.ascontiguousarray(np.linalg.eigh(moments)[1][:, ::-1].T[:n_components], np.float32)


def solve(examples: Examples, method: Method, deadline: float, earlier: Maps | None = None) -> Maps:
    """A few preconditioned steps do: more lower the loss, but not the held-out error.

    Fewer do from an `earlier` map of the queries, which was learned from a part of these.
    """
    (n, d), n_documents = examples.queries.shape, len(examples.documents)
    work = (n + d * (1 + 2 * method.maps_documents)) * d * (d + n_documents)
    fewest = _FEWEST_STEPS * 3 // 2 if method.maps_documents else _FEWEST_STEPS
    n_steps = int(np.clip(_CHEAP_STEPS / work, fewest, _MOST_STEPS))
    with Workers(None) as workers:
        objective = Objective(examples, method, workers)
        x = objective.start
        if earlier and earlier.queries is not None and not method.maps_documents:
            x, n_steps = earlier.queries.ravel(), max(n_steps // 2, _FEWEST_STEPS - 1)
        objective.mine(x)
        solver = LBFGS(objective, x, new_memory(4), objective.preconditioner())
        for step in range(n_steps):
            if step and step % 3 == 0 and n_documents > MOST_UNMINED:
                objective.mine(solver.x)
                solver.follow(objective, solver.x)
            before = solver.value
            if not solver.step() or clock.now() > deadline:
                break
            if step > 2 and before - solver.value < _TOLERANCE * before:
                break
    return objective.maps(solver.x).balanced(examples.queries)


class Objective:
    """Each positive's softmax against its query's negatives, and a penalty on leaving the start.

    A query's positives share its weight by their grades, and never compete with each other.
    """

    def __init__(self, examples: Examples, method: Method, workers: Workers) -> None:
        self._examples, self._penalty, self._workers = examples, method.penalty or 0.0, workers
        d, self._measure = examples.queries.shape[1], method.measure
        self._base = start_map(examples.queries, examples.documents, method.n_components)
        self._first = np.eye(d, dtype=np.float32) if self._base is None else self._base
        self._moved = np.unique(examples.relevant.indices[: None if method.moves_documents else 0])
        self._move_of = np.full(len(examples.documents), -1)
        self._move_of[self._moved] = np.arange(len(self._moved))
        self._ends = np.cumsum([1, method.maps_documents]) * self._first.size
        self.start = np.zeros(self._ends[1] + len(self._moved) * len(self._first), np.float32)
        self.start[: self._ends[0]] = self._first.ravel()

    def _parts(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        p, d = self._first.shape
        queries, documents, moves = np.split(x, self._ends)
        return queries.reshape(p, d), documents.reshape(-1, d), moves.reshape(-1, p)

    def maps(self, x: np.ndarray) -> Maps:
        queries, change, moves = self._parts(x)
        documents = self._first + _DOCUMENT_SCALE * change if len(change) else self._base
        keeps_lengths = self._measure.keeps_lengths
        if not len(moves):
            return Maps(queries.copy(), documents, keeps_lengths=keeps_lengths)
        keys = keys_of(self._examples.documents[self._moved])
        return Maps(queries.copy(), documents, _MOVE_SCALE * moves, keys, keeps_lengths)

    def preconditioner(self) -> Callable[[np.ndarray], np.ndarray]:
        """The loss curves most along the directions, and at the documents, that are most used."""
        Q, weights, D, relevant, *_ = self._examples
        uses = ((weights / relevant.sum(axis=1)) @ relevant).astype(np.float32)
        d, penalty = Q.shape[1], self._penalty
        # Roughly the variance of the scores as a query moves in any one direction.
        curvature = 1 / (d * TEMPERATURE**2)

        def inverse(X: np.ndarray, counts: np.ndarray) -> np.ndarray:
            step = 1 + len(X) // (8 * d)  # A sample shows the directions well enough.
            sample = X[::step] * np.sqrt(step * curvature * counts[::step, None], dtype=np.float32)
            return np.linalg.inv(sample.T @ sample + np.float32(penalty) * np.eye(d, dtype="f"))

        for_queries, used = inverse(Q, weights), np.flatnonzero(uses)
        has_map = self._ends[1] > self._ends[0]
        for_documents = (
            inverse(D[used], _DOCUMENT_SCALE**2 * uses[used]) if has_map else for_queries
        )
        for_moves = 1 / (penalty + 2.5 * _MOVE_SCALE**2 * curvature * uses[self._moved, None])

        def apply(gradient: np.ndarray) -> np.ndarray:
            A, change, moves = self._parts(gradient)
            return np.concatenate(
                [A @ for_queries, change @ for_documents, moves * for_moves], None
            )

        return apply

    def mine(self, x: np.ndarray) -> None:
        """Batches of queries share their columns, so that their scores are a matrix product."""
        examples, n = self._examples, len(self._examples.queries)
        self._groups: list[tuple[Any, list[_Batch]]] = []
        if len(examples.documents) <= MOST_UNMINED:
            size = -(-n // (2 * (1 + n * len(examples.documents) // _TILE)))
            self._groups = [(slice(None), [self._batch(s, slice(None)) for s in spans(n, size)])]
            return
        maps = self.maps(x)
        depth = _NEGATIVES + int(min(np.median(np.diff(examples.relevant.indptr)), 20))
        queries, measure = maps.of_queries(examples.queries), self._measure.unchanged
        found = best_rows(queries, examples.documents, depth, maps.of_documents, measure)
        for span in spans(n, _BATCH):
            judged = (matrix[span].indices for matrix in (examples.relevant, examples.refused))
            columns = np.unique(np.concatenate([found[span].ravel(), *judged]))
            self._groups.append((columns, [self._batch(span, columns)]))

    def _batch(self, span: slice, columns: Any) -> _Batch:
        examples = self._examples
        links = examples.relevant[span][:, columns].tocoo()
        shares = links.data / np.bincount(links.row, links.data)[links.row]
        weights = (shares * examples.weights[span][links.row]).astype(np.float32)
        ignored = examples.ignored[span][:, columns].nonzero()
        return _Batch(span, (links.row, links.col), weights, ignored)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = self._penalty * (x - self.start)
        value = float(np.vdot(gradient, x - self.start)) / 2
        (A, change, moves), (to_A, to_change, to_moves) = self._parts(x), self._parts(gradient)
        B = self._first + _DOCUMENT_SCALE * change if len(change) else self._base
        learns_documents = bool(len(change) or len(moves))
        keeps_lengths = self._measure.keeps_lengths

        def of_batch(batch: _Batch, V: np.ndarray) -> tuple[float, np.ndarray, Any]:
            Q = self._examples.queries[batch.queries]
            U, lengths = unit_and_lengths(Q @ A.T)
            scores = (U / np.float32(TEMPERATURE)) @ V.T
            loss, slopes = softmax_loss(_bounded(scores, batch) if keeps_lengths else scores, batch)
            forces = _before_unit(slopes @ V, U, lengths * np.float32(TEMPERATURE))
            return loss, forces.T @ Q, slopes.T @ U if learns_documents else 0

        def forward(D: np.ndarray, moved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            E = D.copy() if B is None else D @ B.T
            E[moved >= 0] += _MOVE_SCALE * moves[moved[moved >= 0]]
            return (E, np.ones_like(E[:, :1])) if keeps_lengths else unit_and_lengths(E)

        def of_group(group: tuple[Any, list[_Batch]], each: Any) -> tuple[Any, ...]:
            D, moved = self._examples.documents[group[0]], self._move_of[group[0]]
            V, blocks = D, spans(len(D), 2 * _BATCH)
            if learns_documents or B is not None:
                mapped = each(lambda block: forward(D[block], moved[block]), blocks)
                V, lengths = map(np.concatenate, zip(*mapped, strict=True))
            losses, on_A, on_V = zip(*each(lambda b: of_batch(b, V), group[1]), strict=True)
            if not learns_documents:
                return sum(losses), sum(on_A), 0, moved[:0], moves

            def backward(block: slice) -> tuple[Any, np.ndarray]:
                forces = sum(part[block] for part in on_V)
                sizes = lengths[block] * np.float32(TEMPERATURE)
                forces = forces / sizes if keeps_lengths else _before_unit(forces, V[block], sizes)
                return forces.T @ D[block] if len(change) else 0, forces[moved[block] >= 0]

            on_B, on_moves = zip(*each(backward, blocks), strict=True)
            return sum(losses), sum(on_A), sum(on_B), moved[moved >= 0], np.concatenate(on_moves)

        for span in spans(len(self._groups), 4):  # A few at a time, as each result is large.
            groups = self._groups[span]
            results = (
                [of_group(groups[0], self._workers.map)]
                if len(groups) == 1
                else self._workers.map(lambda group: of_group(group, map), groups)
            )
            for loss, on_A, on_B, moved, on_moves in results:
                value += loss
                to_A += on_A
                to_change += _DOCUMENT_SCALE * on_B
                to_moves[moved] += _MOVE_SCALE * on_moves
        return value, gradient


def _bounded(scores: np.ndarray, batch: _Batch) -> np.ndarray:
    """Scores of the same loss whose exponentials cannot overflow: each best negative is at 0."""
    own = scores[batch.positives]
    scores[batch.positives] = scores[batch.ignored] = -np.inf
    best = scores.max(axis=1, initial=-1e30)
    scores -= best[:, None]
    scores[batch.positives] = np.minimum(own - best[batch.positives[0]], 40)  # No loss is left.
    return scores


def softmax_loss(scores: np.ndarray, batch: _Batch) -> tuple[float, np.ndarray]:
    """The loss, and its slope in each score. `scores` are at most 40, and are overwritten."""
    rows, own = batch.positives[0], scores[batch.positives].astype(float)
    odds = np.exp(scores, out=scores)
    odds[batch.positives] = odds[batch.ignored] = 0
    totals = odds.sum(axis=1)[rows] + np.exp(own)
    odds *= np.bincount(rows, batch.weights / totals, len(odds)).astype(odds.dtype)[:, None]
    odds[batch.positives] = batch.weights * (np.exp(own) / totals - 1)
    return float(batch.weights @ (np.log(totals) - own)), odds


def _before_unit(forces: Any, U: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return (forces - U * np.einsum("ij,ij->i", forces, U)[:, None]) / lengths
