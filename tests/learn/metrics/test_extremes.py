"""Values near the ends of float64 give the usual result, or a clear error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics import r2_score

import nearwise as nw
from samples import hidden_classes


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_r_squared_does_not_depend_on_the_targets_unit(unit):
    X, y = hidden_classes(blur=0.4)
    model = nw.MLKR().fit(X, unit * y)
    expected = r2_score(y, model.predict(X) / unit)
    assert 0.5 < expected < 0.99
    assert model.score(X, unit * y) == pytest.approx(expected)


def test_distances_between_tiny_rows_do_not_round_to_zero():
    X, y = hidden_classes()
    metric, D = nw.PCA().fit(tiny := 1e-170 * X), cdist(X, X[::-1])
    assert_allclose(metric.pairwise_distances(tiny, tiny[::-1]), 1e-170 * D, atol=1e-182)
    assert_allclose(metric.paired_distances(tiny, tiny[::-1]), 1e-170 * D.diagonal())
    assert metric.score(tiny, y) == nw.PCA().fit(X).score(X, y)


@pytest.mark.parametrize("unit", [1e-170, 1e200])
@pytest.mark.parametrize("name", ["Isomap", "LaplacianEigenmaps", "MVU", "MDS", "ClassicalMDS"])
def test_an_embedding_refuses_squares_that_float64_cannot_hold(name, unit):
    X, _ = hidden_classes()
    with pytest.raises(ValueError, match=r"(over|under)flow"):
        getattr(nw, name)().fit(unit * X)
    if "MDS" in name:
        with pytest.raises(ValueError, match=r"(over|under)flow"):
            getattr(nw, name)(metric="precomputed").fit(unit * cdist(X, X))


def test_one_ordinary_row_among_tiny_ones_is_found():
    X = 1e-170 * np.random.default_rng(0).normal(size=(300, 3))
    X[1] = 1
    assert nw.Index().add(X).search([[1, 1, 2]], 1)[1] == 1
