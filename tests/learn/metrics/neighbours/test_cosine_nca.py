import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics.pairwise import cosine_similarity

import nearwise as nw
import plain
from nearwise.engine.interface import Grid
from nearwise.learn.losses.softmax import CosineLoss
from samples import overlapping_classes


def loss(E, y, temperature):
    logits = cosine_similarity(E) / temperature - np.diag(np.full(len(E), np.inf))
    chances = (softmax(logits, axis=1) * (y[:, None] == y)).sum(axis=1)
    return -np.log(chances[chances > 0]).sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_loss_and_its_gradient_are_the_plain_formulas(seed, engine_for):
    (Z, y), L = overlapping_classes(d=4, seed=seed), np.random.default_rng(seed).normal(size=(3, 4))
    y[0] = 9
    order = np.random.default_rng(seed).permutation(24)
    grids = [
        Grid(part, np.sort(order[part]), cosine=True) for part in (slice(0, 14), slice(14, 24))
    ]

    def formula(L):
        return sum(loss(Z[grid.heads] @ L.T, y[grid.heads], 0.2) for grid in grids)

    with engine_for(Z, y, anchors=order) as engine:
        assert engine.value(L, grids, CosineLoss(0.2)) == pytest.approx(formula(L))
        value, gradient = engine.evaluate(L, grids, CosineLoss(0.2))
    assert value == pytest.approx(formula(L))
    assert_allclose(gradient, plain.slope(formula, L), atol=1e-5)


def test_in_one_batch_the_objective_is_the_loss_of_the_unit_output():
    X, y = overlapping_classes(n=90)
    metric = nw.CosineNCA(alpha=0).fit(X + 40, y)
    assert_allclose(np.linalg.norm(metric.transform(X + 40), axis=1), 1)
    assert metric.objective_ == pytest.approx(loss(metric.transform(X + 40), y, 0.1))


def test_small_batches_learn_even_from_classes_of_two_rows():
    rng, y = np.random.default_rng(0), np.arange(1600) // 2
    X = rng.normal(size=(800, 16))[y] + rng.normal(size=(1600, 16)) * ([0.1] * 8 + [3] * 8)
    metric = nw.CosineNCA(batch_size=32, alpha=0.1).fit(X[:1200], y[:1200])
    assert metric.score(X[1200:], y[1200:]) > 0.9


def test_its_matrix_comes_with_a_warning_and_gives_the_cosine():
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2
    metric = nw.CosineNCA().fit(X, y)
    with pytest.warns(UserWarning, match="does not give its distance"):
        M = metric.get_mahalanobis_matrix()
    a, b = X[:2] - metric.mean_
    cosine = a @ M @ b / np.sqrt(a @ M @ a * (b @ M @ b))
    assert metric.paired_distances(X[:1], X[1:2])[0] == pytest.approx(np.sqrt(2 - 2 * cosine))


@pytest.mark.parametrize("temperature", [0.05, 0.5])
def test_the_compiled_loss_is_that_of_the_arrays(temperature):
    rng = np.random.default_rng(0)
    y, D = np.append(rng.integers(4, size=59), 9), rng.uniform(0, 4, (60, 60))
    np.fill_diagonal(D, np.finfo(np.float32).max / 4)
    grid = Grid(slice(0, 60), np.arange(60), y=y, cosine=True)
    (rough, slopes), (value, exact) = (
        CosineLoss(temperature)(D.astype(kind), grid) for kind in (np.float32, float)
    )
    assert rough == pytest.approx(value, rel=1e-4)
    assert_allclose(slopes, exact, atol=1e-3)
