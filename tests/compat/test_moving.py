"""What a program meets when it moves from metric-learn: imports, subclasses and results."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import plain
from nearwise.compat import metric_learn as ml

X, y = load_iris(return_X_y=True)
PAGE = (Path(__file__).parents[2] / "docs" / "metric-learn.md").read_text()
IMPORTS = dict(re.findall(r"(?m)^\| `(.*import .*)` \| `(.*)` \|$", PAGE))
USES = {
    "import metric_learn": "metric_learn.LMNN",
    "import metric_learn as ml": "ml.LMNN",
    "from metric_learn import LMNN, NCA": "NCA",
    "from metric_learn import *": "ITML_Supervised",
    "from metric_learn.constraints import wrap_pairs": "wrap_pairs",
    "import metric_learn.constraints": "metric_learn.constraints.Constraints",
    "import metric_learn.exceptions as errors": "errors.NonPSDError",
}
SETTINGS = {
    "Covariance": {},
    "ITML_Supervised": {"gamma": 0.01, "random_state": 1},
    "LFDA": {"embedding_type": "plain", "n_components": 3},
    "LMNN": {"n_neighbors": 7, "n_components": 2},
    "LSML_Supervised": {"prior": "random", "random_state": 1},
    "MLKR": {"init": "random", "random_state": 1, "tol": 1e-2},
    "MMC_Supervised": {"diagonal": True, "random_state": 1},
    "NCA": {"n_components": 1},
    "RCA_Supervised": {"n_chunks": 9, "n_components": 2, "random_state": 1},
    "SCML_Supervised": {"n_basis": 12, "random_state": 1},
    "SDML_Supervised": {"balance_param": 1e-5, "random_state": 1},
}


@pytest.mark.parametrize("old", USES | IMPORTS)
def test_each_import_in_the_manual_gives_the_name_that_the_old_one_gave(old):
    exec(IMPORTS[old], names := {})
    assert eval(USES[old], names).__module__.startswith(ml.__name__)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_subclass_may_have_any_constructor(name):
    kind, settings = getattr(ml, name), SETTINGS[name]

    class Fixed(kind):
        def __init__(self, note="kept"):
            self.note = note
            super().__init__(**settings)

    class Forwarding(kind):
        def __init__(self, callback, *args, **kwargs):
            super().__init__(*args, **kwargs)

    expected = kind(**settings).fit(X, y).components_
    for model in clone(Fixed()), Forwarding(print, **settings):
        assert_array_equal(model.fit(X, y).components_, expected)


def test_a_subclass_may_use_the_arguments_of_other_estimators_for_itself():
    class Own(ml.Covariance):
        def __init__(self, n_components=1, k=2, n_neighbors=3):
            self.n_components, self.k, self.n_neighbors = n_components, k, n_neighbors
            super().__init__()

    assert Own().fit(X).components_.shape == (4, 4)
    assert Own().get_params() == {"n_components": 1, "k": 2, "n_neighbors": 3}


class TwoChunks(ml.RCA_Supervised):
    def __init__(self, n_components=None, random_state=None):
        super().__init__(n_components, n_chunks=2, random_state=random_state)


@pytest.mark.filterwarnings("ignore")
def test_a_subclass_passes_scikit_learns_checks():
    results = check_estimator(TwoChunks(), on_fail=None)
    assert [r["check_name"] for r in results if r["status"] == "failed"] == []


def accuracy(model):
    splits = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    return cross_val_score(make_pipeline(model, KNeighborsClassifier(3)), X, y, cv=splits).mean()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_nca_is_as_accurate_as_the_published_method_from_the_same_start():
    theirs = NeighborhoodComponentsAnalysis(2, max_iter=100, tol=1e-9)
    assert accuracy(ml.NCA(n_components=2)) >= accuracy(theirs) - 1.1 / 300


def test_mlkr_ends_at_the_optimum_that_lies_downhill_of_the_identity():
    rows, targets = X[::3], X[::3, 0] * X[::3, 3] / 10

    def loss(L):
        E = rows[:, 1:3] @ L.reshape(2, 2).T
        P = softmax(-cdist(E, E, "sqeuclidean") - np.diag(np.full(len(E), np.inf)), axis=1)
        return np.sum((P @ targets - targets) ** 2)

    L = minimize(loss, np.eye(2).ravel(), jac=lambda L: approx_fprime(L, loss), method="L-BFGS-B").x
    ours = ml.MLKR().fit_transform(rows[:, 1:3], targets)
    assert_allclose(pdist(ours), pdist(rows[:, 1:3] @ L.reshape(2, 2).T), rtol=0.05, atol=0.05)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [ml.NCA, ml.MLKR])
def test_the_start_is_in_the_units_of_the_points(kind):
    named, given = (kind(init=init, max_iter=1).fit(X, y) for init in ("identity", np.eye(4)))
    assert_array_equal(named.components_, given.components_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [ml.NCA, ml.MLKR])
@pytest.mark.parametrize("factor", [1e-6, 1e-3, 1e3])
def test_a_start_that_would_stall_is_replaced(kind, factor):
    rows, labels = load_wine(return_X_y=True)
    assert plain.nearest_accuracy(kind().fit_transform(factor * rows, labels), labels) > 0.97


def test_nca_starts_where_classes_have_no_spread_of_their_own():
    rows = np.random.default_rng(0).normal(size=(12, 30))
    rows[:, 0] = labels = np.arange(12) % 3
    assert plain.nearest_accuracy(ml.NCA(n_components=2).fit_transform(rows, labels), labels) == 1


def test_a_small_k_does_not_harm_lfda():
    assert accuracy(ml.LFDA(k=2, n_components=2)) >= 0.963  # metric-learn has 0.967 here.
    assert not np.allclose(*(ml.LFDA(k=k).fit(X, y).components_ for k in (7, 20)))
    with pytest.raises(ValueError, match="k must be"):
        ml.LFDA(k=0).fit(X, y)
