import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import plain
from nearwise.engine.edge_lists import joined
from nearwise.engine.interface import Edges
from nearwise.learn.losses.margin import MarginLoss
from nearwise.learn.losses.pairwise import (
    HingeLoss,
    RankingLoss,
    SlackLoss,
    residual_loss,
    spread_loss,
)
from nearwise.learn.losses.softmax import NCALoss
from samples import judged_pairs, judged_triplets


@pytest.fixture(params=range(3))
def problem(request, engine_for):
    rng = np.random.default_rng(request.param)
    labels = np.repeat(np.arange(4), [14, 1, 2, 23])
    Z, L = rng.normal(size=(40, 4)), rng.normal(size=(2 + request.param, 4))
    with engine_for(Z, labels) as engine:
        yield engine, Z, labels, L


def margin_edges(engine, L):
    return engine.impostors(L, engine.nearest(np.eye(4), 3, "same"), 0.5)


def test_margin_loss_is_the_sum_over_triplets(problem):
    engine, Z, labels, L = problem
    pairs = plain.targets(Z, labels, 3)

    def formula(L):
        return plain.lmnn_objective(plain.gaps(Z @ L.T), labels, pairs, 0.3)

    value, gradient = engine.evaluate(L, margin_edges(engine, L), MarginLoss(3, 0.3))
    assert value == pytest.approx(formula(L), rel=1e-12)
    assert_allclose(gradient, plain.slope(formula, L), rtol=1e-6)


def test_smoothed_margin_gradient_matches_finite_differences(problem):
    engine, _, _, L = problem
    edges, loss = margin_edges(engine, L), MarginLoss(3, 0.5, smoothing=0.4)
    expected = plain.slope(lambda L: engine.value(L, edges, loss), L)
    assert_allclose(engine.evaluate(L, edges, loss)[1], expected, rtol=1e-6)


def test_only_the_nearest_impostors_count_with_n_impostors(problem):
    engine, Z, labels, L = problem
    pairs = plain.targets(Z, labels, 3)

    def formula(L):
        D = plain.gaps(Z @ L.T)
        near = np.sort(np.where(labels[:, None] != labels, D, np.inf), axis=1)[:, :2]
        return sum(
            0.3 * D[i, j] + 0.7 * np.maximum(1 + D[i, j] - near[i], 0).sum() for i, j in pairs
        )

    value, gradient = engine.evaluate(L, margin_edges(engine, L), MarginLoss(3, 0.3, n_impostors=2))
    assert value == pytest.approx(formula(L), rel=1e-12)
    assert_allclose(gradient, plain.slope(formula, L), rtol=1e-6)


@pytest.mark.parametrize("form", ["lists", "grids"])
def test_nca_loss_is_the_expected_number_right(problem, form):
    engine, Z, labels, L = problem
    edges = engine.nearest(L, 39) if form == "lists" else engine.grids(40)
    value, gradient = engine.evaluate(L, edges, NCALoss())
    assert value == pytest.approx(plain.nca_objective(Z @ L.T, labels), rel=1e-12)
    expected = plain.slope(lambda L: plain.nca_objective(Z @ L.T, labels), L)
    assert_allclose(gradient, expected, atol=1e-7)


def test_gradient_over_sampled_heads_matches_finite_differences(engine_for):
    rng = np.random.default_rng(0)
    Z, labels, L = rng.normal(size=(1500, 3)), np.arange(1500) // 500, rng.normal(size=(2, 3))
    with engine_for(Z, labels) as engine:
        edges, loss = engine.grids(400), NCALoss()
        assert len(edges) > 1
        expected = plain.slope(lambda L: engine.value(L, edges, loss), L)
        assert_allclose(engine.evaluate(L, edges, loss)[1], expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["margin", "smooth margin", "nca"])
def test_losses_give_the_same_in_another_array_library(problem, kind):
    engine, _, labels, L = problem
    edges = joined(engine.nearest(L, 8) if kind == "nca" else margin_edges(engine, L))
    edges = edges._replace(multiplicity=np.arange(40) % 3 + 1.0, y=labels)
    D = np.random.default_rng(0).uniform(0, 3, len(edges.heads))

    def loss():
        return NCALoss() if kind == "nca" else MarginLoss(3, 0.4, 0.3 * (" " in kind))

    foreign = Edges(edges.first_row, *map(xp.asarray, edges[1:]))
    value, weights = loss()(xp.asarray(D), foreign)
    assert value == pytest.approx(loss()(D, edges)[0])
    assert_allclose(np.from_dlpack(weights), loss()(D, edges)[1], atol=1e-12)


def lengths(E, index):
    return np.linalg.norm(plain.differences(E, index), axis=1)


def slack(d, similar, w):
    ratios = d**2 / 2
    return w @ ((ratios - 1 - np.log(ratios)) * ((ratios > 1) == similar))


ON_PAIRS = [(spread_loss, lambda d, _, w: -w @ d), (SlackLoss(np.array(2.0)), slack)]
ON_COMPARISONS = [
    (residual_loss, lambda near, far, w: w @ np.maximum(near - far, 0) ** 2),
    (HingeLoss(1e-30), lambda near, far, w: w @ np.maximum(1 + near**2 - far**2, 0)),
    (
        lambda D, edges: RankingLoss(np.log(edges.weights))(D, edges),
        lambda near, far, w: np.log(w @ np.exp(near**2 - far**2)),
    ),
]


def assert_is_the_formula(engine, L, edges, loss, formula):
    for _ in range(2):  # The second time, an engine may use rows that it kept.
        value, gradient = engine.evaluate(L, edges, loss)
        assert value == pytest.approx(formula(L)) == engine.value(L, edges, loss)
        assert_allclose(gradient, plain.slope(formula, L), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("loss", "formula"), ON_PAIRS)
def test_a_loss_on_pairs_is_its_formula_on_every_engine(problem, loss, formula):
    engine, Z, labels, L = problem
    y = judged_pairs(labels, weighted=True)
    assert_is_the_formula(
        engine,
        L,
        y.edges(),
        loss,
        lambda L: formula(lengths(Z @ L.T, y.index), y.similar, y.weights),
    )


@pytest.mark.parametrize(("loss", "formula"), ON_COMPARISONS)
def test_a_loss_on_triplets_is_its_formula_on_every_engine(problem, loss, formula):
    engine, Z, labels, L = problem
    y = judged_triplets(labels, weighted=True)

    def whole(L):
        near, far = (lengths(Z @ L.T, y.index[:, [0, end]]) for end in (1, 2))
        return formula(near, far, y.weights / y.weights.sum())

    assert_is_the_formula(engine, L, y.edges(), loss, whole)
