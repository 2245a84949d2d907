"""The trees, against boosting that is written out with matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearwise.core.workers import Workers
from nearwise.encode.tables.bends import STRAIGHT, Layout
from nearwise.jobs.predict import tree_kernels
from nearwise.jobs.predict.binning import Sample, fit_binning
from nearwise.jobs.predict.trees import Growth, fit_trees, stored_trees


def grown(seed, n_targets=1, count=30):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(140, 4))
    Y = np.sin(X @ rng.normal(size=(4, n_targets))) + 0.1 * rng.normal(size=(140, n_targets))
    rows = Sample(X[:120], Y[:120], rng.uniform(0.5, 3, 120), np.arange(120))
    growth = Growth(rows, STRAIGHT, False, seed, X[120:])
    growth.grow(count, np.inf)
    return rows, X[120:], growth, fit_trees(growth.splits(count), rows, STRAIGHT, False)


@pytest.mark.parametrize(("seed", "n_targets"), [(0, 1), (1, 1), (2, 3)])
def test_the_weights_are_those_of_boosting_by_matrices(seed, n_targets):
    rows, new, growth, trees = grown(seed, n_targets)
    X, w = np.vstack([rows.X, new]), rows.weights
    smoother = np.tile(w / w.sum(), (140, 1))
    for columns, cuts in zip(trees.columns, trees.cuts, strict=True):
        sides = X[:, columns] > [
            trees.binning.edges[j][c] for j, c in zip(columns, cuts, strict=True)
        ]
        shared = (sides[:, None] == sides[:120]).all(axis=2) * w
        means = shared / (shared.sum(axis=1, keepdims=True) + tree_kernels.PENALTY)
        smoother = smoother + trees.rate * means @ (np.eye(120) - smoother[:120])
    with Workers(2) as workers:
        assert_allclose(trees.row_weights(new, workers), smoother[120:], atol=1e-10)
        assert_allclose(trees.predict(new, workers), smoother[120:] @ rows.Y, atol=1e-6)
    assert_allclose(growth.scores, smoother[120:] @ rows.Y, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_cut_is_the_best_that_trying_all_finds(seed):
    rng = np.random.default_rng(seed)
    column, leaves = rng.integers(9, size=200, dtype="u1"), rng.integers(4, size=200, dtype="u1")
    terms = np.column_stack([rng.normal(size=200), rng.uniform(size=200)]).astype("f")

    def gain(cut):
        cells = 2 * leaves + (column > cut)
        sums, totals = (np.bincount(cells, own) for own in terms.T)
        return np.sum(sums**2 / (totals + tree_kernels.PENALTY))

    found, cut = tree_kernels._best_cut(column, leaves, terms, np.empty(72, "f"), 4)
    assert cut == max(range(8), key=gain)
    assert found == pytest.approx(gain(cut), rel=1e-4)


def test_a_category_of_one_row_does_not_show_the_trees_its_target():
    rng = np.random.default_rng(0)
    X, Y = rng.choice([-1.0, 1.0], (400, 32)), rng.normal(size=(400, 1))
    rows = Sample(X, Y, np.ones(400), np.arange(400))
    assert not fit_binning(rows, Layout((), (), ((0, 32),)), None)[1].any()


def test_a_value_that_fills_most_rows_leaves_the_bins_to_the_others():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((4000, 1)) < 0.9, 0, rng.exponential(size=(4000, 1)))
    bins = fit_binning(Sample(X, X, np.ones(4000), np.arange(4000)), STRAIGHT, None)[1][0]
    assert len(np.unique(bins)) > 200
    assert (np.diff(bins[np.argsort(X[:, 0])].astype(int)) >= 0).all()


def test_damaged_trees_never_reach_the_kernels():
    trees = grown(0)[-1]
    parts = trees._asdict() | {"binning": trees.binning._asdict()}
    assert stored_trees(parts).rate == trees.rate
    for change in (
        {"columns": trees.columns + 1},
        {"values": trees.values[..., :2]},
        {"bins": trees.bins[:, :5]},
    ):
        with pytest.raises(ValueError, match="damaged"):
            stored_trees(parts | change)
