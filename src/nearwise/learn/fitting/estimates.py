"""The loss over all rows after a sampled fit, from anchors that the map was not fitted to."""

from functools import partial, reduce

import numpy as np

from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.matrix import at_rows, by_block
from nearwise.engine.interface import Loss
from nearwise.learn.fitting.problem import Problem
from nearwise.learn.losses.softmax import MCMLLoss, MLKRLoss, closeness

_PAIRS, _FEWEST, _MOST = 1 << 28, 1024, 4096  # and anchors
_TILE_ROWS, _TILE_ANCHORS = 4096, 64


def fresh_anchors(problem: Problem, count: int) -> np.ndarray:
    """Rows drawn independently of the fit's anchors: no more than those, and fewer on a budget."""
    n, rng = len(problem.y), np.random.default_rng([problem.run.rng().randint(2**31), 1])
    count = min(count, n if problem.anchors is None else len(problem.anchors))
    count = count if problem.run.settings.time_budget is None else count // 4
    return np.sort(rng.choice(n, max(count, 1), replace=False))


def softmax_estimate(problem: Problem, L: np.ndarray, loss: Loss) -> float:
    """An unbiased estimate of the loss of NCA, MCML or MLKR. Each anchor's softmax is exact."""
    y, n = problem.y.row_values, len(problem.y)
    assert y is not None
    anchors = fresh_anchors(problem, int(np.clip(_PAIRS // n, _FEWEST, _MOST)))
    places, own = at_rows(problem.Z, anchors, lambda rows: rows @ L.T), y[anchors]
    parts = by_block(problem.Z, partial(_sums, L, places, own, anchors), y, np.arange(n))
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
    places: np.ndarray,
    own: np.ndarray,
    anchors: np.ndarray,
    rows: np.ndarray,
    y: np.ndarray,
    numbers: np.ndarray,
) -> Sums:
    def tile(E: np.ndarray, y: np.ndarray, first: int, run: slice) -> Sums:
        D = left[run] @ E
        inside = np.flatnonzero((first <= anchors[run]) & (anchors[run] < first + len(y)))
        itself = inside, anchors[run][inside] - first
        same = (own[run, None] == y).astype(D.dtype) if y.ndim == 1 else None
        to_class = np.zeros(len(D)) if same is None else np.vecdot(D, same)
        D[itself] = 1e30
        weights, least = closeness(D)
        gains = weights @ y.astype(D.dtype) if same is None else np.vecdot(weights, same)
        return least[:, 0].astype(float), np.column_stack([weights.sum(axis=1), gains]), to_class

    squares, parts = np.vecdot(places, places), []
    dtype = np.float32 if squares.max() < 1e5 else np.float64  # Distances need two decimals.
    left = np.column_stack([-2 * places, squares, np.ones(len(places))]).astype(dtype)
    with Workers(1):
        for span in spans(len(rows), _TILE_ROWS):
            E = rows[span] @ L.T
            right = np.vstack([E.T, np.ones(len(E)), np.vecdot(E, E)]).astype(dtype)
            runs = spans(len(places), _TILE_ANCHORS)
            tiles = (tile(right, y[span], numbers[span.start], run) for run in runs)
            least, weighted, to_class = map(np.concatenate, zip(*tiles, strict=True))
            parts.append((least, weighted, to_class))
    return _merged(*parts)
