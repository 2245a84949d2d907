import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import plain
from nearwise.engine.opening import open_engine
from nearwise.learn.losses.softmax import MCMLLoss, MLKRLoss, NCALoss


def problem(loss, n, p, d):
    rng = np.random.default_rng(0)
    Z, L = rng.normal(size=(n, d)), 3 * rng.normal(size=(p, d)) / np.sqrt(p * d)
    Z[0] *= 30  # The nearest row of this one is far enough for exp to underflow.
    Z = Z[np.argsort(Z[:, 0])]
    edges = [-1, 0, 1, Z[-1, 0]]  # The last row is alone in its class.
    return Z, L, np.sin(3 * Z[:, :1]) if loss is MLKRLoss else np.digitize(Z[:, 0], edges)


@pytest.mark.parametrize("loss", [NCALoss, MLKRLoss])
def test_the_compiled_losses_are_their_formulas(loss):
    Z, L, y = problem(loss, 150, 2, 3)

    def formula(L):
        if loss is NCALoss:
            return plain.nca_objective(Z @ L.T, y)
        return np.sum((softmax(-plain.gaps(Z @ L.T), axis=1) @ y - y) ** 2)

    slope = plain.slope(formula, L)
    with open_engine(Z, y, n_jobs=1, precise=False) as engine:
        for edges in engine.grids(150), engine.nearest(L, 149):
            assert engine.value(L, edges, loss()) == pytest.approx(formula(L), rel=1e-5)
            gradient = engine.evaluate(L, edges, loss())[1]
            assert_allclose(gradient, slope, atol=1e-3 * np.abs(slope).max())


@pytest.mark.parametrize("loss", [NCALoss, MLKRLoss, MCMLLoss])
@pytest.mark.parametrize(
    ("n_heads", "p", "d"), [(1501, 5, 8), (400, 1, 7), (65, 4, 4), (400, 3, 70)]
)
def test_float32_agrees_with_float64_on_sampled_heads_of_any_width(loss, n_heads, p, d):
    Z, L, y = problem(loss, 1501, p, d)
    results = []
    for precise in True, False:
        with open_engine(Z, y, n_jobs=1, precise=precise) as engine:
            results.append(engine.evaluate(L, engine.grids(n_heads), loss()))
    (value, gradient), (rough_value, rough_gradient) = results
    assert rough_value == pytest.approx(value, rel=1e-5)
    assert_allclose(rough_gradient, gradient, atol=1e-3 * np.abs(gradient).max())
