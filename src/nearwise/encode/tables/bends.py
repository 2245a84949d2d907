"""Columns that bend: what each column, by itself, adds to the target.

A number becomes ramps from 0 to 1, one for each quantile bin (Gorishniy, Rubachev and Babenko
2022), and a category its own columns. One ridge regression on all of those gives each column's
effect. A column of very many categories is first replaced by its categories' mean targets.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearwise.encode.tables.mean_targets import fit_mean_targets, main_axis, mean_targets
from nearwise.learn.solvers.kernel_ridge import first_log_odds, newton_problem, whitener_of

Blocks = tuple[tuple[int, int], ...]
"""Where some runs of encoded columns start and stop."""

MOST_NUMBERS = 120  # More could not each have four of the `_MOST_RAMPS`.
EFFECT_WEIGHT = 4.0
"""How much more than a standardised column an effect counts, before any learning."""
_MOST_RAMPS, _MOST_ROWS = 480, 50_000  # The regression costs rows x ramps squared.
# Each update of the penalties is a solve. A weak prior keeps that of a useless column finite.
_STEPS, _USUAL_PENALTY, _PRIOR_WEIGHT = 4, 10.0, 0.3


class Layout(NamedTuple):
    """What the encoded columns are. A text's columns are none of these, and never bend."""

    numbers: tuple[int, ...]
    categories: Blocks = ()
    hashed: Blocks = ()
    """Categories that are too many for a column each."""

    @property
    def can_bend(self) -> bool:
        return any(self) and len(self.numbers) <= MOST_NUMBERS


STRAIGHT = Layout(())


class Bends(NamedTuple):
    """The numbers are those of the layout, and then the mean target of each hashed column."""

    numbers: tuple[int, ...]
    categories: Blocks
    hashed: Blocks
    keys: list[np.ndarray]
    means: list[np.ndarray]
    """For each hashed column, a mean for each of its sorted `keys`. Any other key has 0."""
    knots: list[np.ndarray]
    effects: list[np.ndarray]
    """For each number a value at each knot, and then for each category one for each column."""

    def values(self, X: np.ndarray) -> np.ndarray:
        columns = [X[:, list(self.numbers)]]
        for block, keys, means in zip(self.hashed, self.keys, self.means, strict=True):
            columns.append(mean_targets(X, block, keys, means))
        return np.column_stack(columns)

    def apply(self, X: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each column's effect. Beyond the last knot it stays level."""
        columns = [*map(np.interp, values.T, self.knots, self.effects)]
        rest = zip(self.categories, self.effects[len(columns) :], strict=True)
        return np.column_stack(columns + [X[:, slice(*block)] @ effect for block, effect in rest])


def ramps(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Divided so that a column weighs the same, whatever its number of bins."""
    rises = np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    return (rises / np.sqrt(len(knots))).astype(np.float32)


def fit_bends(
    X: np.ndarray, Y: np.ndarray, weights: np.ndarray, groups: np.ndarray, layout: Layout
) -> tuple[Bends, np.ndarray]:
    """Return the bends, and the `values` of these rows, whose mean targets are out of fold.

    The rows are in random order. One column of `Y` within 0 and 1 is taken for two classes.
    """
    encodings = [fit_mean_targets(X, block, Y, weights, groups) for block in layout.hashed]
    keys, means, held_out = ([found[part] for found in encodings] for part in range(3))
    values = np.column_stack([X[:, list(layout.numbers)], *held_out])
    n_bins = int(np.clip(min(np.sqrt(len(X)) / 3, _MOST_RAMPS / (values.shape[1] or 1)), 4, 128))
    rows = slice(_MOST_ROWS)
    knots = [_knots(column, n_bins) for column in values[rows].T]
    bases = [*map(_basis_at_knots, values[rows].T, knots)]
    parts = [
        _interpolation(column, its_knots) @ basis
        for column, its_knots, basis in zip(values[rows].T, knots, bases, strict=True)
    ]
    parts += [X[rows, slice(*block)] for block in layout.categories]
    # A number's two trends have a penalty of their own, apart from its ramps'.
    sizes = [size for basis in bases for size in (2, basis.shape[1] - 2)]
    sizes += [stop - start for start, stop in layout.categories]
    design = np.hstack(parts, dtype=np.float32)
    coefficients = _additive_fit(design, sizes, Y[rows], weights[rows])
    pieces = np.split(coefficients, np.cumsum([part.shape[1] for part in parts])[:-1])
    if Y.shape[1] > 1:  # Each column keeps the one mix of the targets that it moves most.
        pieces = [W @ main_axis(part @ W) for part, W in zip(parts, pieces, strict=True)]
    spreads = np.array([(part @ W).var() for part, W in zip(parts, pieces, strict=True)])
    # A column that matters as much as is usual gets a variance of 1.
    scale = np.sqrt(spreads.sum() / (spreads @ spreads)) if spreads.any() else 0.0
    effects = [basis @ W for basis, W in zip(bases, pieces, strict=False)]
    effects = [scale * effect.ravel() for effect in effects + pieces[len(bases) :]]
    return Bends(*layout, keys, means, knots, effects), values


def _knots(column: np.ndarray, n_bins: int) -> np.ndarray:
    """Quantiles of the rows. Where one value fills many, quantiles of the different values too."""
    ordered = np.sort(column)
    if len(distinct := np.unique(ordered)) <= n_bins:
        return distinct

    def spaced(values: np.ndarray, count: int) -> np.ndarray:
        return values[np.linspace(0, len(values) - 1, count).round().astype(int)]

    knots = np.unique(spaced(ordered, n_bins + 1))
    spare = n_bins + 1 - len(knots)
    return np.union1d(knots, spaced(distinct, spare)) if spare > 0.3 * n_bins else knots


def _basis_at_knots(column: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The number itself and its rank, both standardised, and then the ramps."""
    trends = np.column_stack([(knots - knots[0]) / (np.ptp(knots) or 1), np.arange(len(knots))])
    spreads = [np.interp(column[:2000], knots, trend).std() for trend in trends.T]
    return np.column_stack([trends / np.maximum(spreads, 0.02), ramps(knots, knots)])


def _interpolation(column: np.ndarray, knots: np.ndarray) -> sparse.csr_array:
    """The matrix that takes values at the knots to values at the rows."""
    position = np.interp(column, knots, np.arange(len(knots)))
    ends = np.column_stack([np.floor(position), np.ceil(position)]).astype(np.int32)
    shares = np.column_stack([1 - position % 1, position % 1])
    starts = np.arange(0, ends.size + 1, 2)
    return sparse.csr_array((shares.ravel(), ends.ravel(), starts), (len(column), len(knots)))


def _additive_fit(
    design: np.ndarray, sizes: list[int], Y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Ridge regression, logistic for two classes, with a penalty for each run of `sizes` columns.

    The penalties follow MacKay's (1992) updates, which raise the marginal likelihood.
    """
    design -= design.mean(axis=0)
    design = np.column_stack([design, np.ones(len(design), np.float32)])
    runs = np.repeat(np.arange(len(sizes) + 1), [*sizes, 1])
    is_binary = Y.shape[1] == 1 and Y.min() >= 0 and Y.max() <= 1
    usual = _USUAL_PENALTY / (1 if is_binary else Y.var() or 1)
    penalties, noise = np.append(np.full(len(sizes), usual), 1e-4), 0.3 * (Y.var() or 1)
    fitted, targets, step_weights = first_log_odds(Y) if is_binary else Y, Y, weights
    for step in range(_STEPS + 2 * is_binary):
        if is_binary:
            targets, curvature = newton_problem(fitted, Y)
            step_weights, noise = weights * curvature, 1.0
        if is_binary or not step:
            root = np.sqrt(step_weights, dtype=np.float32)[:, None]
            scaled = design * root
            gram, right = scaled.T @ scaled, scaled.T @ (root * targets.astype(np.float32))
            rounding = 1e-5 * gram.diagonal()  # of float32, which could outweigh a light penalty
        whitener = whitener_of(gram / noise + np.diag(penalties[runs] + rounding / noise))
        coefficients = whitener.T @ (whitener @ right) / noise
        fitted = design @ coefficients.astype(np.float32)
        used = np.bincount(runs, 1 - penalties[runs] * np.sum(whitener**2, axis=0)).clip(0)
        lengths = np.bincount(runs, np.mean(coefficients**2, axis=1))
        penalties[:-1] = ((used + _PRIOR_WEIGHT) / (lengths + _PRIOR_WEIGHT / usual / 10))[:-1]
        error = weights @ np.mean((Y - fitted) ** 2, axis=1) / max(len(Y) - used.sum(), 1)
        noise = max(error, 1e-3 * (Y.var() or 1))
    return coefficients[:-1]
