import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import nearwise as nw
import plain
from nearwise.engine.opening import open_engine
from nearwise.learn.losses.margin import MarginLoss
from nearwise.learn.metrics.nonlinear.gblmnn import as_arrays, outputs
from samples import overlapping_classes, rings


def test_no_trees_is_lmnn():
    X, y = overlapping_classes()
    assert_array_equal(nw.GBLMNN(n_trees=0).fit_transform(X, y), nw.LMNN().fit_transform(X, y))


def test_the_forces_on_the_rows_match_finite_differences():
    E, y = overlapping_classes()
    E, y = E[np.argsort(y)], np.sort(y)
    with open_engine(E, y, n_jobs=1) as engine:
        edges = engine.impostors(np.eye(3), engine.nearest(np.eye(3), 3, "same"), 0.1)
        _, forces = engine.forces(np.eye(3), edges, MarginLoss(3, 0.5))
    targets = plain.targets(E, y, 3)
    slope = plain.slope(lambda E: plain.lmnn_objective(plain.gaps(E), y, targets), E)
    assert_allclose(2 * forces, slope, atol=1e-5)


def test_trees_as_arrays_predict_as_scikit_learns():
    X = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    tree = DecisionTreeRegressor(min_samples_leaf=9).fit(X[:200], np.sin(X[:200, :3]))
    assert_allclose(outputs(as_arrays(tree), X), tree.predict(X), atol=1e-6)


def test_it_parts_rings_in_one_dimension_and_reports_the_exact_objective():
    (X, y), (new, truth) = rings(), rings(seed=1)
    metric = nw.GBLMNN(n_components=1).fit(X, y)
    assert metric.linear_.score(new, truth) < 0.8
    assert metric.score(new, truth) > 0.95
    exact = plain.lmnn_objective(plain.gaps(metric.transform(X)), y, plain.targets(X, y, 3))
    assert metric.objective_ == pytest.approx(exact)
