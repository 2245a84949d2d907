"""A local distance: rows are near if they share the leaves of boosted trees.

Once the splits are chosen, boosting on squared error is linear in the targets. So each training row
has an exact weight in each prediction, as it has in a kernel regression.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from nearwise.core import clock
from nearwise.core.workers import Workers, spans
from nearwise.encode.tables.bends import Layout
from nearwise.jobs.predict.binning import Binning, Sample, fit_binning
from nearwise.jobs.predict.tree_inputs import Draws, Targets
from nearwise.learn.solvers.kernel_ridge import newton_problem

# A leaf's number fits a byte. The most values bound the size of a model of many classes.
_DEPTHS, _MOST_TREES, _MOST_VALUES = (3, 8), 1000, 3_000_000
# By whether the loss is logistic. A yes or no says less than a number does, so those trees are
# shallower and learn more slowly.
_ROWS_A_LEAF, _RATES = {False: 8, True: 40}, {False: 0.07, True: 0.05}
# More columns for a split would cost time, and give trees that are no better together.
_MOST_CANDIDATES, _CANDIDATE_SHARE = 5, 0.35
_STEP, _PATIENCE = 20, 0.3  # trees between looks at the loss, and their share that may gain nothing
_ASKED_AT_ONCE, _BLOCK_ROWS = 16, 4096  # Both keep the work in the cache.


class Splits(NamedTuple):
    """Trees without their leaves, which were grown on `n_rows` rows."""

    binning: Binning
    columns: np.ndarray
    cuts: np.ndarray
    n_rows: int


class Trees(NamedTuple):
    binning: Binning
    columns: np.ndarray
    cuts: np.ndarray
    start: np.ndarray
    """The weighted mean of each target, to which the trees add their `values`."""
    values: np.ndarray
    bins: np.ndarray
    """Those of the training rows, which have these `weights`."""
    weights: np.ndarray
    rate: float

    def predict(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        from nearwise.jobs.predict import tree_kernels

        def of_block(rows: slice) -> np.ndarray:
            bins = self.binning.apply(X[rows])
            scores = np.repeat(self.start[:, None], bins.shape[1], axis=1)
            tree_kernels.add_trees(bins, self.columns, self.cuts, self.values, scores)
            return scores.T

        return np.vstack(workers.map(of_block, spans(len(X), _BLOCK_ROWS)))

    def row_weights(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        """The matrix whose product with the targets is `predict`. Each row sums to 1."""

        from nearwise.jobs.predict import tree_kernels

        def of_block(rows: slice) -> np.ndarray:
            facts = self.binning.apply(X[rows]), self.columns, self.cuts, self.weights, self.rate
            return tree_kernels.residual_weights(self.bins, *facts).T

        found = np.vstack(workers.map(of_block, spans(len(X), _ASKED_AT_ONCE)))
        return found + np.outer(1 - found.sum(axis=1), self.weights / self.weights.sum())


def stored_trees(parts: dict[str, Any]) -> Trees:
    """The kernels trust every index, and these parts may come from a file."""
    trees = Trees(**parts)._replace(binning=Binning(**parts["binning"]))
    binning, (count, depth) = trees.binning, trees.columns.shape
    n_columns = len(binning.numbers) + len(binning.categories)
    is_sound = (
        trees.cuts.shape == (count, depth)
        and trees.values.shape == (count, len(trees.start), 1 << depth)
        and trees.bins.shape == (len(binning.edges), len(trees.weights))
        and 0 <= trees.columns.min() <= trees.columns.max() < n_columns == len(binning.edges)
    )
    if not is_sound:
        raise ValueError("The trees of this model are damaged. Fit it again.")
    return trees


class Growth:
    """Trees that grow on some rows. Any rows `held` get `scores` too, and teach nothing."""

    def __init__(
        self, rows: Sample, layout: Layout, is_logistic: bool, seed: int, held: np.ndarray
    ) -> None:
        self._binning, bins = fit_binning(rows, layout, None)
        self._bins = np.hstack([bins, self._binning.apply(held)])
        self._n_bins = np.array([len(edges) + 1 for edges in self._binning.edges])
        self._rows, self._rng = _targets(rows, is_logistic), np.random.default_rng(seed)
        self._scores = _first_scores(self._rows, self._bins.shape[1])
        depth = int(np.clip(np.log2(len(rows.X) / _ROWS_A_LEAF[is_logistic]), *_DEPTHS))
        self.most = min(_MOST_TREES, _MOST_VALUES // (rows.Y.shape[1] << depth))
        self._columns = np.zeros((self.most, depth), np.int32)
        self._cuts = np.zeros((self.most, depth), np.uint8)
        self.count = 0

    def grow(self, count: int, deadline: float) -> None:
        """Until there are `count` trees. The `deadline` may leave fewer, but not none."""
        from nearwise.jobs.predict import tree_kernels

        while self.count < min(count, self.most) and (not self.count or clock.now() < deadline):
            new = slice(self.count, min(self.count + _STEP, count, self.most))
            draws, splits = self._draw(new.stop - new.start), (self._columns[new], self._cuts[new])
            tree_kernels.grow(self._bins, self._n_bins, self._rows, draws, *splits, self._scores)
            self.count = new.stop

    def _draw(self, n_trees: int) -> Draws:
        rng, n_columns, n_targets = self._rng, len(self._n_bins), len(self._rows.Y)
        shape = n_trees, self._columns.shape[1]
        # A column is tried more often once it has been of use, which matters in a wide table.
        uses = np.bincount(self._columns[: self.count].ravel(), minlength=n_columns)
        rates = (uses + uses.mean() + 1) * (self._n_bins > 1)
        order = np.argsort(-rates / rng.exponential(size=(*shape, n_columns)), kind="stable")
        count = min(int(np.ceil(_CANDIDATE_SHARE * np.count_nonzero(rates))), _MOST_CANDIDATES)
        candidates = order[..., : max(count, 1)].copy()
        mixes = rng.normal(size=(n_trees, n_targets))
        mixes /= np.linalg.norm(mixes, axis=1, keepdims=True)
        noise = rng.normal(size=candidates.shape)
        return Draws(mixes, candidates, noise)

    @property
    def scores(self) -> np.ndarray:
        return self._scores[:, len(self._rows.weights) :].T.copy()

    def splits(self, count: int) -> Splits:
        kept = slice(min(count, self.count))
        return Splits(self._binning, self._columns[kept], self._cuts[kept], len(self._rows.weights))


def losses(scores: np.ndarray, Y: np.ndarray, is_logistic: bool) -> np.ndarray:
    """Each row's log loss, given its log odds, or else its squared error."""
    if is_logistic:
        return (np.logaddexp(0, scores) - Y * scores)[:, 0]
    return np.sum((scores - Y) ** 2, axis=1)


def grow_while_it_helps(
    growth: Growth, Y: np.ndarray, weights: np.ndarray, is_logistic: bool, deadline: float
) -> list[tuple[int, np.ndarray]]:
    """For each row of `weights` on the held rows, the best count of trees and its scores of `Y`."""
    least, best = np.full(len(weights), np.inf), [(0, Y)] * len(weights)
    while growth.count <= (1 + _PATIENCE) * max(count for count, _ in best) + _STEP:
        growth.grow(growth.count + _STEP, np.inf)
        scores = growth.scores
        for index, loss in enumerate(weights @ losses(scores, Y, is_logistic)):
            if loss < least[index]:
                least[index], best[index] = loss, (growth.count, scores)
        if growth.count == growth.most or clock.now() > deadline:
            break
    return best


def fit_trees(splits: Splits, rows: Sample, layout: Layout, is_logistic: bool) -> Trees:
    """Fit the leaves on these rows.

    Log loss is not linear in the targets, so its fit only sets a Newton step's targets and weights.
    """
    from nearwise.jobs.predict import tree_kernels

    binning, bins = fit_binning(rows, layout, splits.binning)
    targets = _targets(rows, is_logistic)
    if is_logistic:
        scores = _first_scores(targets, len(rows.X))
        tree_kernels.refit(bins, targets, splits.columns, splits.cuts, scores)
        Y, curvatures = newton_problem(scores.T, rows.Y)
        targets = Targets(Y.T.copy(), targets.weights * curvatures, False, targets.rate)
    scores = _first_scores(targets, len(rows.X))
    start = scores[:, 0].copy()
    values = tree_kernels.refit(bins, targets, splits.columns, splits.cuts, scores)
    return Trees(
        binning, splits.columns, splits.cuts, start, values, bins, targets.weights, targets.rate
    )


def _targets(rows: Sample, is_logistic: bool) -> Targets:
    return Targets(rows.Y.T.copy(), rows.weights.astype(float), is_logistic, _RATES[is_logistic])


def _first_scores(targets: Targets, n_rows: int) -> np.ndarray:
    means = np.average(targets.Y, 1, targets.weights)
    start = logit(means.clip(1e-4, 1 - 1e-4)) if targets.is_logistic else means
    return np.repeat(start[:, None], n_rows, axis=1)
