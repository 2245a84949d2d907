"""Fits on a sample of anchors: the rows that they meet, the loss over all rows, and more steps."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.matrix import at_rows, by_block, with_memory
from nearwise.engine.interface import Array, Edges, Engine, Loss
from nearwise.learn.fitting.problem import Problem
from nearwise.learn.fitting.run import engine_for
from nearwise.learn.losses.softmax import MCMLLoss, MLKRLoss, NCALoss
from nearwise.learn.objectives.edges import EdgeObjective, Penalty
from nearwise.learn.solvers.progress import Progress
from nearwise.learn.solvers.working_set import minimise

# An estimate meets about this many pairs, from enough anchors to make its noise small.
_PAIRS, _FEWEST, _MOST = 1 << 28, 1024, 4096
_MOST_HEADS, _HEADS_PER_CLASS = 1 << 17, 1024  # of a thinned engine
_TILE_ROWS, _TILE_ANCHORS = 4096, 64  # so that a tile of distances stays in the cache

# Of the number of anchors: less would not repay the work, and more would outlast the fit.
_LEAST_GROWTH, _MOST_GROWTH = 4, 16
_MOST_CELLS = 512  # for each anchor of the fit so far, since their rows are held in memory
# Few heads and steps keep this stage cheap, and a few voters judge its result.
_HEADS, _MOST_STEPS, _VOTERS = 512, 16, 5


def fresh_anchors(problem: Problem, count: int) -> np.ndarray:
    """Rows drawn independently of the fit's anchors: no more than those, and fewer on a budget."""
    n, rng = len(problem.y), np.random.default_rng([problem.run.rng().randint(2**31), 1])
    count = min(count, n if problem.anchors is None else len(problem.anchors))
    count = count if problem.run.settings.time_budget is None else count // 4
    return np.sort(rng.choice(n, max(count, 1), replace=False))


def thinned_engine(problem: Problem) -> Engine:
    """The engine on the anchors and a sample of the other rows, if each class can spare them.

    Among so many rows, more of them bring the neighbours nearer, but hardly turn the best map.
    """
    labels, anchors = problem.y.classes(), problem.anchors
    count = max(_MOST_HEADS, _HEADS_PER_CLASS * (labels.max() + 1))
    if anchors is None or 1.5 * count > len(labels):
        return problem.engine(resolution=0.1)
    rng = np.random.default_rng([problem.run.rng().randint(2**31), 3])
    rows = np.union1d(anchors, rng.choice(len(labels), count, replace=False))
    options = {"precise": problem._needs_float64(0.1), "anchors": np.searchsorted(rows, anchors)}
    Z = problem.Z[rows]
    if 6 * len(rows) <= len(labels):  # So small a part of a memory map need not be read anew.
        Z = with_memory(Z)
    return engine_for(problem.run, Z, labels[rows], **options)


def softmax_estimate(problem: Problem, L: np.ndarray, loss: Loss) -> float:
    """An unbiased estimate of the loss of NCA, MCML or MLKR. Each anchor's softmax is exact."""
    y, n = problem.y.row_values, len(problem.y)
    assert y is not None
    anchors = fresh_anchors(problem, int(np.clip(_PAIRS // n, _FEWEST, _MOST)))
    embedded, own = at_rows(problem.Z, anchors, lambda rows: rows @ L.T), y[anchors]
    parts = by_block(problem.Z, partial(_sums, L, embedded, own, anchors), y, np.arange(n))
    nearest, weighted, to_class = reduce(_merged, parts)
    total, means = weighted[:, 0], weighted[:, 1:] / weighted[:, :1]
    if isinstance(loss, MLKRLoss):
        losses = np.sum((means - own) ** 2, axis=1)
    elif isinstance(loss, MCMLLoss):
        others = np.bincount(y)[own] - 1
        count = np.maximum(others, 1)
        losses = (others > 0) * (to_class / count + np.log(total / count) - nearest)
    else:
        losses = -means[:, 0]
    return float(n * losses.mean())


Sums = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each anchor: its least squared distance; the sums of ``exp(least - D)``, alone and times the
rows' targets or their being of its class; and the sum of the squared distances to its class."""


def _merged(*parts: Sums) -> Sums:
    least, weighted, to_class = map(np.array, zip(*parts, strict=True))
    factors = np.exp(least.min(axis=0) - least)[:, :, None]
    return least.min(axis=0), np.sum(factors * weighted, axis=0), to_class.sum(axis=0)


def _sums(
    L: np.ndarray,
    embedded: np.ndarray,
    own: np.ndarray,
    anchors: np.ndarray,
    rows: np.ndarray,
    y: np.ndarray,
    numbers: np.ndarray,
) -> Sums:
    def tile(E: np.ndarray, y: np.ndarray, first: int, run: slice) -> Sums:
        shape = run.stop - run.start, len(y)
        D, same = (own_cells[: shape[0] * shape[1]].reshape(shape) for own_cells in cells)
        np.matmul(left[run], E, out=D)
        inside = np.flatnonzero((first <= anchors[run]) & (anchors[run] < first + len(y)))
        to_class = np.zeros(len(D))
        if y.ndim == 1:
            to_class = np.vecdot(D, np.equal(own[run, None], y, out=same))
        D[inside, anchors[run][inside] - first] = 1e30
        least = D.min(axis=1, keepdims=True)
        # The floor keeps float32 clear of subnormal numbers, which are very slow.
        weights = np.exp(np.maximum(np.subtract(least, D, out=D), floor[: len(y)], out=D), out=D)
        gains = np.vecdot(weights, same) if y.ndim == 1 else weights @ y.astype(D.dtype)
        return least[:, 0].astype(float), np.column_stack([weights.sum(axis=1), gains]), to_class

    squares, parts = np.vecdot(embedded, embedded), []
    dtype = np.float32 if squares.max() < 1e5 else np.float64  # Distances need two decimals.
    left = np.column_stack([-2 * embedded, squares, np.ones(len(embedded))]).astype(dtype)
    # All tiles share this memory, since a Dask worker gets each new array afresh from the system.
    cells, floor = np.empty((2, _TILE_ANCHORS * _TILE_ROWS), dtype), np.full(_TILE_ROWS, -40, dtype)
    with Workers(1):
        for span in spans(len(rows), _TILE_ROWS):
            E = rows[span] @ L.T
            right = np.vstack([E.T, np.ones(len(E)), np.vecdot(E, E)]).astype(dtype)
            runs = spans(len(embedded), _TILE_ANCHORS)
            tiles = (tile(right, y[span], numbers[span.start], run) for run in runs)
            least, weighted, to_class = map(np.concatenate, zip(*tiles, strict=True))
            parts.append((least, weighted, to_class))
    return _merged(*parts)


def on_more_anchors(problem: Problem, penalty: Penalty, L: np.ndarray) -> np.ndarray:
    """Go on from `L` with a softmax over a few sampled rows, which needs no search.

    More anchors fit less noise, but so few heads see only the coarse shape of the classes. So other
    anchors choose between the two maps.
    """
    (n, d), progress = problem.Z.shape, problem.run.progress
    before = n if problem.anchors is None else len(problem.anchors)
    count = min(n, _MOST_GROWTH * before, _MOST_CELLS * before // d)
    has_time = progress.seconds_left >= (progress.time_budget or 0) / 2
    if count < _LEAST_GROWTH * before or not progress.converged or not has_time:
        return L
    rng = np.random.default_rng([problem.run.rng().randint(2**31), 2])
    engine = _engine_on(problem, rng.choice(n, count, replace=False))
    objective = EdgeObjective(engine, engine.grids(_HEADS), NCALoss(), penalty, floor=count)
    steps = Progress(_MOST_STEPS, problem.run.settings.tol, progress.seconds_left / 4)
    coarse = minimise(objective, L, steps).L
    judges = _engine_on(problem, fresh_anchors(problem, before // 4))
    return min(L, coarse, key=lambda L: judges.value(L, judges.nearest(L, _VOTERS), _even_vote))


def _engine_on(problem: Problem, anchors: np.ndarray) -> Engine:
    return replace(problem, anchors=anchors).engine(resolution=0.1)


def _even_vote(D: Array, edges: Edges) -> tuple[float, Array]:
    """NCA's loss with all listed neighbours equally near, so that a map's scale does not count."""
    return NCALoss()(0 * D, edges)
