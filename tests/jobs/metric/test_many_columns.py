"""The shortcuts that a race takes among many columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.neighbors import KNeighborsClassifier

import nearwise as nw
from nearwise.judge.plans import Plan, Views
from nearwise.learn.geometry.columns import unit_rows
from nearwise.learn.geometry.directions import main_axes
from nearwise.supervise.labels import Labels


def classes_in_noise(n, d, seed=0):
    """Eight classes, whose rows also vary strongly along ten directions that say nothing."""
    rng = np.random.default_rng(seed)
    y = rng.integers(8, size=n)
    noise = rng.normal(size=(n, 10)) @ rng.normal(size=(10, d)) + rng.normal(size=(n, d))
    return 0.3 * rng.normal(size=(8, d))[y] + noise, y


@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (900, 1000), (1000, 900)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_main_axes_hold_as_much_as_the_singular_vectors_do(shape, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) / np.arange(1, shape[1] + 1)
    axes = main_axes(form(X), 20)
    assert_allclose(axes @ axes.T, np.eye(20), atol=1e-4)
    most = np.sum(np.linalg.svd(X, compute_uv=False)[:20] ** 2)
    assert_allclose(np.sum((X @ axes.T) ** 2), most, rtol=1e-3)


@pytest.mark.parametrize("learner", [nw.LDA(), nw.RCA(shrinkage=0.5)])
def test_a_plan_learns_the_same_distance_on_the_principal_coordinates(learner):
    X, y = classes_in_noise(500, 250)
    views, plan = Views(X[:400], None), Plan("raw", learner, 40)
    direct = views.fit(plan, Labels(y[:400]), {}).map.apply(X[400:])
    coordinates = views.reduced("raw", None).apply(X[400:])
    shared = views.principal("raw").fit(plan, Labels(y[:400]), {}).map.apply(coordinates)
    assert_allclose(pdist(shared), pdist(direct), rtol=1e-4)


@pytest.mark.parametrize(
    "X", [np.uint8([[30, 40]]), np.float32([[3e-22, 4e-22]]), np.array([[3.0, 4]])]
)
def test_rows_of_any_type_are_scaled_to_length_one(X):
    assert_allclose(unit_rows(X), [[0.6, 0.8]], rtol=1e-6)


def test_a_first_round_drops_most_candidates_and_keeps_a_good_one():
    X, y = classes_in_noise(1800, 450)
    model = nw.AutoMetric().fit(X[:1200], y[:1200])
    dropped = {name for name, why in model.skipped_.items() if "first round" in why}
    raced = {entry["method"] for entry in model.race_}
    assert len(dropped) > len(raced) / 2
    assert not dropped & raced
    assert model.verdict_.outcome == "helped"

    def accuracy(E):
        return KNeighborsClassifier(3).fit(E[:1200], y[:1200]).score(E[1200:], y[1200:])

    assert accuracy(X) < 0.7
    assert accuracy(model.transform(X)) > 0.95
