import numpy as np
import pytest

import nearwise as nw
from nearwise.fitting import sampling
from nearwise.learners.neighbours import nca


@pytest.fixture(autouse=True)
def few_anchors(monkeypatch):
    monkeypatch.setattr(sampling, "N_ANCHORS", 500)


def test_more_anchors_take_weight_off_columns_of_noise(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8000, 12)), rng.integers(8, size=8000)
    X[:, :3] = 0.6 * X[:, :3] + rng.normal(size=(8, 3))[y]

    def noise():
        L = nw.NCA(exact=False).fit(X, y).components_ * X.std(axis=0)
        return np.linalg.norm(L[:, 3:]) / np.linalg.norm(L[:, :3])

    with_more = noise()
    monkeypatch.setattr(nca, "on_more_anchors", lambda problem, penalty, L: L)
    assert with_more < 0.7 * noise()


def test_more_anchors_do_not_trade_fine_structure_for_coarse(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((10_000, 5))
    y = np.floor(16 * X[:, :2]).sum(axis=1) % 2
    X[:, 2] += 0.3 * y  # All that a few hundred rows can see.
    init = np.diag([120, 120, 1, 1, 1.0])

    def score():
        return nw.NCA(exact=False, init=init).fit(X[:8000], y[:8000]).score(X[8000:], y[8000:])

    with_more = score()
    monkeypatch.setattr(nca, "on_more_anchors", lambda problem, penalty, L: L)
    assert with_more >= score() > 0.8
