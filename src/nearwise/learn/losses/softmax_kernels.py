"""The softmax losses, compiled for float32.

NCA's and MLKR's are a function of each anchor's mean gain under its softmax. A head's gain is its
target if the targets are real, and otherwise 1 if it has the anchor's class.
"""

import numpy as np

from nearwise.core.jit import kernel, summing_kernel
from nearwise.engine.cpu.lanes import (
    LANES,
    equal,
    exp2,
    load,
    minimum,
    spread,
    store,
    total,
    vectors,
)

_F = np.float32
_LOG2_E = _F(np.log2(np.e))
_RUN = 64  # heads, whose weights stay in the nearest cache
CLASSES, REAL, LOG_SUM = range(3)  # the kinds of `grid_loss`


@summing_kernel
def list_loss(
    D: np.ndarray,
    own: np.ndarray,
    theirs: np.ndarray,
    is_real: bool,
    negligible: float,
    weights: np.ndarray,
) -> float:
    """The loss on a row of distances for each anchor, with the derivatives written to `weights`.

    `theirs` holds the heads' `y`, in a row for each anchor or in one that they all share.
    """
    value, cut, gains = 0.0, _F(negligible), np.empty(D.shape[1], _F)
    for a in range(len(D)):
        row, label, least = min(a, len(theirs) - 1), own[a], np.int32(2**31 - 1)
        for j in range(D.shape[1]):
            # Floats above 0 have the order of their bits, and a minimum of integers vectorises.
            least = min(least, _F(D[a, j]).view(np.int32))
            gains[j] = theirs[row, j] if is_real else _F(theirs[row, j] == label)
        nearest, mass, mean = np.int32(least).view(_F), _F(0), _F(0)
        for j in range(D.shape[1]):
            weights[a, j] = weight = exp2(min((nearest - D[a, j]) * _LOG2_E, _F(58)))
            mass += weight
            mean += weight * gains[j]
        mean /= mass
        value += float((mean - label) ** 2 if is_real else -mean)
        rate = (_F(2) * (mean - label) if is_real else _F(-1)) / mass
        for j in range(D.shape[1]):
            slope = weights[a, j] * (rate * (mean - gains[j]))
            weights[a, j] = slope if abs(slope) > cut else _F(0)
    return value


@kernel
def grid_loss(
    own: np.ndarray,
    theirs: np.ndarray,
    kind: int,
    A: np.ndarray,
    B: np.ndarray,
    positions: np.ndarray,
    factors: tuple[np.ndarray, ...],
) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss on every edge from the rows `A` to the rows `B`, without a matrix of them all.

    `positions` says where each anchor is among the heads, or is -1. With W the derivatives, it also
    returns W times each of the `factors`, side by side and then W's sums by anchor, and W's sums
    by head. Each anchor has a lane, so a softmax needs no sum across lanes.

    `LOG_SUM` is the log of the softmax's denominator, less the anchor's own squared norm, and
    times its entry of `own`. No entry of `theirs` may then equal one of those.
    """
    is_real = kind == REAL
    value, (n_anchors, p), n_heads, width = 0.0, A.shape, len(B), 0
    for factor in factors:
        width += factor.shape[1]
    products, by_head = np.zeros((n_anchors, width + 1), _F), np.zeros(n_heads, _F)
    W, anchors, partial, spare = vectors(n_heads), vectors(p), vectors(width + 1), vectors(4)
    norms = np.zeros(n_heads, _F)
    for j in range(n_heads):
        for k in range(p):
            norms[j] += _LOG2_E * B[j, k] * B[j, k]

    for first in range(0, n_anchors, LANES):
        count, highest = min(LANES, n_anchors - first), -1
        for a in range(first, first + count):
            highest = max(highest, positions[a])
        for lane in range(LANES):
            a = first + min(lane, count - 1)
            for k in range(p):
                anchors[k, lane] = -2 * _LOG2_E * A[a, k]
            spare[0, lane], spare[1, lane] = own[a], positions[a] - highest

        # An anchor's own squared norm would cancel in its softmax.
        nearest = spread(1e37)
        for j in range(n_heads):
            distance = spread(norms[j])
            for k in range(np.uint64(p)):
                distance += load(anchors, k) * B[j, k]
            if 0 <= highest - j < LANES:
                distance += equal(load(spare, 1), j - highest) * 1e37
            store(W, j, distance)
            nearest = minimum(nearest, distance)

        labels, mass, gained = load(spare, 0), spread(0), spread(0)
        for start in range(0, n_heads, _RUN):  # Sums in runs lose less to rounding.
            run_mass, run_gained = spread(0), spread(0)
            for j in range(start, min(start + _RUN, n_heads)):
                weight = exp2(nearest - load(W, j))
                store(W, j, weight)
                run_mass += weight
                run_gained += weight * (spread(theirs[j]) if is_real else equal(labels, theirs[j]))
            mass, gained = mass + run_mass, gained + run_gained
        store(spare, 1, gained)
        store(spare, 2, mass)
        store(spare, 3, nearest)
        for lane in range(LANES):
            mean, counts = spare[1, lane] / spare[2, lane], lane < count
            if kind == LOG_SUM:
                share = counts * spare[0, lane]
                value += share * (np.log(spare[2, lane]) - spare[3, lane] / _LOG2_E)
                spare[1, lane], spare[2, lane] = 1, -share / spare[2, lane]
                continue
            error = mean - spare[0, lane]
            value += counts * (error * error if is_real else -mean)
            spare[1, lane] = mean
            spare[2, lane] = counts * (2 * error if is_real else -1) / spare[2, lane]
        if not width:
            continue

        means, rates = load(spare, 1), load(spare, 2)
        for k in range(len(partial)):
            store(partial, k, spread(0))
        for start in range(0, n_heads, _RUN):
            run, one = range(np.uint64(start), np.uint64(min(start + _RUN, n_heads))), spread(0)
            for j in run:
                gains = spread(theirs[j]) if is_real else equal(labels, theirs[j])
                slope = load(W, j) * (rates * (means - gains))
                store(W, j, slope)
                by_head[j] += total(slope)
                one += slope
            store(partial, width, load(partial, width) + one)
            offset = 0
            for factor in factors:
                last = factor.shape[1] - 1
                for k in range(0, last + 1, 2):
                    one, two, left, right = spread(0), spread(0), k, min(k + 1, last)
                    for j in run:
                        slope = load(W, j)
                        one += slope * factor[j, np.uint64(left)]
                        two += slope * factor[j, np.uint64(right)]
                    one += load(partial, offset + left)
                    two += load(partial, offset + right)
                    store(partial, offset + left, one)
                    store(partial, offset + right, two)
                offset += last + 1
        for lane in range(count):
            for k in range(width + 1):
                products[first + lane, k] = partial[k, lane]
    return value, products, by_head


@summing_kernel
def cosine_loss(
    D: np.ndarray, own: np.ndarray, theirs: np.ndarray, width: float, slopes: np.ndarray
) -> float:
    """`CosineLoss`, with the derivatives written to `slopes`. The labels are `own` and `theirs`."""
    value, rate = 0.0, _F(-np.log2(np.e) / width)
    for a in range(len(D)):
        label, right, total = own[a], _F(0), _F(0)
        for j in range(D.shape[1]):
            weight = exp2(rate * min(D[a, j], _F(4))) * _F(D[a, j] < _F(1e37))
            slopes[a, j] = weight
            total += weight
            right += weight * _F(theirs[j] == label)
        if right == 0:
            slopes[a] = 0
            continue
        value += np.log(np.float64(total) / right)
        other = _F(-1 / (width * total))
        same = _F(1 / (width * right)) + other
        for j in range(D.shape[1]):
            slopes[a, j] *= same if theirs[j] == label else other
    return value
