"""After sampling, `objective_` estimates the plain formula over all rows."""

from contextlib import contextmanager

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

import nearwise as nw
import plain
from nearwise.base import check_data, fitting, prepare
from nearwise.engine.blocks import checks as blocks
from nearwise.engine.blocks import matrix
from nearwise.learn.fitting import anchors, sampling
from nearwise.learn.losses.softmax import MCMLLoss, MLKRLoss, NCALoss
from nearwise.learn.metrics.neighbours import lmnn
from samples import overlapping_classes


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    for module in blocks, sampling:
        monkeypatch.setattr(module, "TALL", 300)
    for name in "_FEWEST_ROWS", "_MOST_ROWS":
        monkeypatch.setattr(matrix, name, 200)
    monkeypatch.setattr(sampling, "N_ANCHORS", 40)
    monkeypatch.setattr(anchors, "_TILE_ROWS", 90)


@contextmanager
def problem_of(X, y, needs, seed=0):
    with fitting(learner := nw.NCA(random_state=seed), X) as run:
        yield prepare(sampling.for_search(check_data(learner, X, y, needs=needs), run), run)
        run.progress.converged = True


@pytest.mark.parametrize("loss", [NCALoss(), MCMLLoss(), MLKRLoss()], ids=repr)
def test_with_every_row_an_anchor_the_softmax_estimate_is_exact(loss, monkeypatch):
    monkeypatch.setattr(sampling, "N_ANCHORS", 500)
    X, y = overlapping_classes(n=500, d=4)
    L, is_real = np.random.default_rng(0).normal(size=(3, 4)), isinstance(loss, MLKRLoss)
    with problem_of(X, np.sin(X[:, :2]) if is_real else y, "real" if is_real else None) as problem:
        found, E = anchors.softmax_estimate(problem, L, loss), matrix.loaded(problem.Z) @ L.T
    logs = log_softmax(-cdist(E, E, "sqeuclidean") - 1e9 * np.eye(500), axis=1)
    same = (y[:, None] == y) & ~np.eye(500, dtype=bool)
    even = (same / same.sum(axis=1, keepdims=True))[same]
    formulas = {
        NCALoss: -np.exp(logs)[same].sum(),
        MCMLLoss: even @ (np.log(even) - logs[same]),
        MLKRLoss: np.sum((np.exp(logs) @ np.sin(X[:, :2]) - np.sin(X[:, :2])) ** 2),
    }
    assert found == pytest.approx(formulas[type(loss)], rel=1e-4)


def test_lmnn_reports_the_whole_objective_and_not_that_of_its_fitted_anchors(monkeypatch):
    X, y = overlapping_classes(n=400, d=8)
    monkeypatch.setattr(lmnn, "fresh_anchors", lambda *_: np.arange(400))
    metric = nw.LMNN(targets="euclidean").fit(X, y)
    truth = plain.lmnn_objective(plain.gaps(metric.transform(X)), y, plain.targets(X, y, 3))
    assert metric.n_anchors_ == 40
    assert metric.objective_ == pytest.approx(truth, rel=1e-4)


def test_fresh_anchors_meet_the_fitted_ones_only_by_chance():
    (X, y), shared, drawn = overlapping_classes(n=400), [], []
    for seed in range(30):
        with problem_of(X, y, "classes", seed) as problem:
            drawn.append(anchors.fresh_anchors(problem, 1000))
            shared.append(np.isin(drawn[-1], problem.anchors).mean())
    assert np.mean(shared) == pytest.approx(40 / 400, abs=0.03)
    assert np.mean(drawn) == pytest.approx(200, abs=10)
