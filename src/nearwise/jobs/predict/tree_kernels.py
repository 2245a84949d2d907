"""Compiled loops for boosted oblivious trees, in which all the nodes of a level share one split.

`bins` has a row for each column of the table. A tree is a row of `columns` and one of `cuts`: at
each level, a table's row goes right if its bin in that column is above the cut.
"""

import numpy as np

from nearwise.core.jit import kernel, summing_kernel
from nearwise.jobs.predict.tree_inputs import MOST_BINS, Draws, Targets

PENALTY = 2.0
"""The weight of a residual of 0 in every leaf. Saved models depend on it."""
# Noise on a split's gain, in units of the gain that chance gives, makes the trees differ.
_NOISE = 3.0


@kernel
def _descend(leaves: np.ndarray, column: np.ndarray, cut: int) -> None:
    for i in range(len(leaves)):
        leaves[i] = leaves[i] + leaves[i] + np.uint8(column[i] > cut)


@kernel
def _find_leaves(bins: np.ndarray, columns: np.ndarray, cuts: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = 0
    for level in range(len(columns)):
        _descend(out, bins[columns[level]], cuts[level])


@summing_kernel
def _best_cut(
    column: np.ndarray, leaves: np.ndarray, terms: np.ndarray, histogram: np.ndarray, n_leaves: int
) -> tuple[float, int]:
    """The largest gain, and its cut. `terms` has each row's gradient and then its curvature."""
    width, two, one = 2 * n_leaves, np.uint64(2), np.uint64(1)  # Unsigned, so never wrapped.
    for cell in range(len(histogram)):
        histogram[cell] = 0
    for i in range(len(column)):
        at = np.uint64(column[i]) * np.uint64(width) + two * np.uint64(leaves[i])
        histogram[at] += terms[i, 0]
        histogram[at + one] += terms[i, 1]
    n_cuts = len(histogram) // width - 1
    for cut in range(n_cuts):
        below, above = histogram[cut * width :], histogram[(cut + 1) * width :]
        for cell in range(width):
            above[cell] += below[cell]
    whole, penalty, most, best = histogram[n_cuts * width :], np.float32(PENALTY), -1.0, 0
    for cut in range(n_cuts):
        below, gain = histogram[cut * width :], np.float32(0)
        for leaf in range(n_leaves):
            left, right = below[2 * leaf], whole[2 * leaf] - below[2 * leaf]
            on_left = below[2 * leaf + 1] + penalty
            on_right = abs(whole[2 * leaf + 1] - below[2 * leaf + 1]) + penalty
            gain += (left * left * on_right + right * right * on_left) / (on_left * on_right)
        if gain > most:
            most, best = np.float64(gain), cut
    return most, best


@summing_kernel
def _choose_splits(
    bins: np.ndarray,
    n_bins: np.ndarray,
    terms: np.ndarray,
    candidates: np.ndarray,
    noise: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
) -> None:
    """Fill one tree, from the rows that have `terms`. Each level has a row of `candidates`."""
    squares = curvature = 0.0
    for i in range(len(terms)):
        squares += terms[i, 0] * terms[i, 0]
        curvature += terms[i, 1]
    n_rows, chance = len(terms), _NOISE * squares / (curvature + PENALTY)
    leaves = np.zeros(len(terms), np.uint8)
    histogram = np.empty(MOST_BINS << len(columns), np.float32)
    for level in range(len(columns)):
        most, n_leaves = -np.inf, 1 << level
        for rank in range(candidates.shape[1]):
            column = candidates[level, rank]
            cells = histogram[: 2 * n_leaves * n_bins[column]]
            gain, cut = _best_cut(bins[column][:n_rows], leaves, terms, cells, n_leaves)
            gain += chance * noise[level, rank]
            if gain > most:
                most, columns[level], cuts[level] = gain, column, cut
        _descend(leaves, bins[columns[level]][:n_rows], cuts[level])


@summing_kernel
def _fit_leaves(
    bins: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    gradients: np.ndarray,
    curvatures: np.ndarray,
    rate: float,
    scores: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fill one tree's `values` by a Newton step, and add them to the `scores`.

    These and the `gradients` have a row for each target. Rows past the gradients only follow.
    """
    leaves = np.empty(bins.shape[1], np.uint8)
    _find_leaves(bins, columns, cuts, leaves)
    totals = np.zeros(values.shape[1])
    for i in range(len(curvatures)):
        totals[leaves[i]] += curvatures[i]
    for target in range(len(values)):
        sums = np.zeros(len(totals))
        for i in range(len(curvatures)):
            sums[leaves[i]] += gradients[target, i]
        for leaf in range(len(sums)):
            values[target, leaf] = sums[leaf] = rate * sums[leaf] / (totals[leaf] + PENALTY)
        for i in range(len(leaves)):
            scores[target, i] += sums[leaves[i]]


@summing_kernel
def _differentiate(
    rows: Targets, scores: np.ndarray, gradients: np.ndarray, curvatures: np.ndarray
) -> None:
    Y, weights = rows.Y, rows.weights
    if rows.is_logistic:
        for i in range(len(weights)):
            chance = 1 / (1 + np.exp(-np.float32(scores[0, i])))
            gradients[0, i] = weights[i] * (Y[0, i] - chance)
            curvatures[i] = weights[i] * chance * (1 - chance)
        return
    for target in range(len(Y)):
        for i in range(len(weights)):
            gradients[target, i] = weights[i] * (Y[target, i] - scores[target, i])


@summing_kernel
def grow(
    bins: np.ndarray,
    n_bins: np.ndarray,
    rows: Targets,
    draws: Draws,
    columns: np.ndarray,
    cuts: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill some more trees, and add them to the `scores`."""
    gradients, curvatures = np.empty(rows.Y.shape), rows.weights.copy()
    terms = np.empty((len(curvatures), 2), np.float32)
    values = np.empty((len(scores), 1 << columns.shape[1]), np.float32)
    for tree in range(len(columns)):
        _differentiate(rows, scores, gradients, curvatures)
        for i in range(len(terms)):
            terms[i, 0], terms[i, 1] = 0, curvatures[i]
        for target in range(len(scores)):
            own, mix = gradients[target], draws.mixes[tree, target]
            for i in range(len(terms)):
                terms[i, 0] += mix * own[i]
        tried, noise = draws.candidates[tree], draws.noise[tree]
        _choose_splits(bins, n_bins, terms, tried, noise, columns[tree], cuts[tree])
        _fit_leaves(
            bins, columns[tree], cuts[tree], gradients, curvatures, rows.rate, scores, values
        )


@kernel
def refit(
    bins: np.ndarray, rows: Targets, columns: np.ndarray, cuts: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """The values of these trees' leaves, which are also added to the `scores`."""
    gradients, curvatures = np.empty(rows.Y.shape), rows.weights.copy()
    values = np.empty((len(columns), len(scores), 1 << columns.shape[1]), np.float32)
    for tree in range(len(columns)):
        _differentiate(rows, scores, gradients, curvatures)
        _fit_leaves(
            bins, columns[tree], cuts[tree], gradients, curvatures, rows.rate, scores, values[tree]
        )
    return values


@kernel
def add_trees(
    bins: np.ndarray, columns: np.ndarray, cuts: np.ndarray, values: np.ndarray, scores: np.ndarray
) -> None:
    leaves = np.empty(bins.shape[1], np.uint8)
    for tree in range(len(columns)):
        _find_leaves(bins, columns[tree], cuts[tree], leaves)
        for target in range(len(scores)):
            own = values[tree, target]
            for i in range(len(leaves)):
                scores[target, i] += own[leaves[i]]


@summing_kernel
def residual_weights(
    bins: np.ndarray,
    asked: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    weights: np.ndarray,
    rate: float,
) -> np.ndarray:
    """How far each training row's first residual moves the score of each `asked` row.

    A tree adds its leaf's residuals to the asked row, and takes them from the residuals that
    later trees see. Going from the last tree to the first accounts for both.
    """
    n_rows, n_asked, n_leaves = bins.shape[1], asked.shape[1], 1 << columns.shape[1]
    found = np.zeros((n_rows, n_asked))
    leaves, asked_leaves = np.empty(n_rows, np.uint8), np.empty(n_asked, np.uint8)
    for tree in range(len(columns) - 1, -1, -1):
        _find_leaves(bins, columns[tree], cuts[tree], leaves)
        _find_leaves(asked, columns[tree], cuts[tree], asked_leaves)
        steps, totals = np.zeros((n_leaves, n_asked)), np.zeros(n_leaves)
        for j in range(n_asked):
            steps[asked_leaves[j], j] = 1
        for i in range(n_rows):
            leaf = leaves[i]
            totals[leaf] += weights[i]
            for j in range(n_asked):
                steps[leaf, j] -= found[i, j]
        for i in range(n_rows):
            leaf = leaves[i]
            share = rate * weights[i] / (totals[leaf] + PENALTY)
            for j in range(n_asked):
                found[i, j] += share * steps[leaf, j]
    return found
