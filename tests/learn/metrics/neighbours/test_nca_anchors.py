import numpy as np
import pytest

import nearwise as nw
from nearwise.learn.fitting import anchors, sampling
from nearwise.learn.metrics.neighbours import nca
from nearwise.learn.solvers.working_set import Solution
from samples import hidden_classes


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


def test_a_coarser_map_that_gives_worse_neighbours_is_not_kept(monkeypatch):
    X, y = hidden_classes(n=3000, blur=0.15)
    blind = []

    def without_the_first_column(objective, L, progress):
        blind.append(L * (np.arange(X.shape[1]) > 0))
        return Solution(blind[0], -np.inf)

    monkeypatch.setattr(anchors, "minimise", without_the_first_column)
    assert nw.NCA(exact=False).fit(X[:2500], y[:2500]).score(X[2500:], y[2500:]) > 0.95
    assert len(blind) == 1
