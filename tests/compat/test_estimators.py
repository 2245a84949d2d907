"""The estimators, as programs written for metric-learn use them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.metrics import fbeta_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline

import plain
from nearwise.compat import metric_learn as ml
from nearwise.compat.metric_learn.exceptions import NonPSDError, PreprocessorError

pytestmark = pytest.mark.filterwarnings("ignore:With balance_param")

X, y = load_iris(return_X_y=True)
a, b, c, d = ml.Constraints(y).positive_negative_pairs(60, random_state=0)
PAIRS, SIGNS = np.block([[a, c], [b, d]]).T, np.repeat([1, -1], 60)
TRIPLETS = ml.Constraints(y).generate_knntriplets(X, 1, 2)
QUADRUPLETS = np.column_stack([a, b, c, d])
ON_PAIRS = ["ITML", "MMC", "SDML"]
JOBS = dict.fromkeys(ON_PAIRS, (PAIRS, SIGNS)) | {"SCML": (TRIPLETS,), "LSML": (QUADRUPLETS,)}
NAMES = [name for name in ml.__all__ if name not in ("Constraints", "__version__")]
every_estimator = pytest.mark.parametrize("name", NAMES)


def make(name, **params):
    model = getattr(ml, name)(**({"n_chunks": 30} if name == "RCA_Supervised" else {}) | params)
    return model.set_params(**{"random_state": 0} if hasattr(model, "random_state") else {})


def job(name):
    return JOBS.get(name, (np.arange(len(X)), y))


def fitted(name, **params):
    index, *rest = job(name)
    return make(name, **params).fit(X[index], *rest)


@every_estimator
def test_every_view_of_the_metric_agrees(name):
    model = fitted(name)
    L, gaps = model.components_, X[a] - X[c]
    expected = np.sqrt(np.einsum("ij,jk,ik->i", gaps, model.get_mahalanobis_matrix(), gaps))
    pairs, metric = np.stack([X[a], X[c]], axis=1), model.get_metric()
    assert (L.shape, model.n_features_in_, model.preprocessor_) == ((4, 4), 4, None)
    assert_allclose(model.transform(sparse.csr_matrix(X)), X @ L.T)
    assert_allclose(model.pair_distance(pairs), expected, atol=1e-6)
    assert_allclose(model.pair_score(pairs), -expected, atol=1e-6)
    with pytest.warns(FutureWarning):
        assert_allclose(model.score_pairs(pairs), expected, atol=1e-6)
    L *= 2
    assert_allclose([metric(u, v, squared=True) for u, v in pairs], expected**2, atol=1e-6)
    assert plain.nearest_accuracy(X @ L.T, y) >= 0.9
    assert hasattr(model, "fit_transform") == (name not in JOBS)


@every_estimator
@pytest.mark.parametrize("preprocessor", [X, X.tolist(), X.__getitem__], ids=type)
def test_indicators_stand_for_their_rows(name, preprocessor):
    model, expected = make(name, preprocessor=preprocessor).fit(*job(name)), fitted(name)
    assert_allclose(model.components_, expected.components_)
    for points in a, X[a]:
        assert_allclose(model.transform(points), expected.transform(X[a]))
    assert_allclose(model.pair_distance(PAIRS), expected.pair_distance(X[PAIRS]))
    with pytest.raises(PreprocessorError, match="IndexError"):
        model.transform([150])


@every_estimator
def test_it_survives_pickling_and_cloning(name):
    model = pickle.loads(pickle.dumps(make(name, preprocessor=X).fit(*job(name))))
    assert_array_equal(clone(model).fit(*job(name)).transform(a), model.transform(a))
    with pytest.raises(NotFittedError):
        clone(model).transform(X)
    with pytest.raises(ValueError, match="3 features"):
        model.transform(X[:, :3])


@pytest.mark.parametrize("name", JOBS)
def test_tuple_learners_cross_validate(name):
    assert cross_val_score(make(name, preprocessor=X), *job(name), cv=3).mean() > 0.7


def test_a_grid_search_runs_in_a_pipeline():
    pipeline = make_pipeline(ml.LMNN(), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"lmnn__n_neighbors": [1, 3]}, cv=3, error_score="raise")
    assert search.fit(*load_wine(return_X_y=True)).best_score_ > 0.9


@pytest.mark.parametrize("name", ON_PAIRS)
def test_pair_learners_predict_by_their_threshold(name):
    model = fitted(name)
    gaps = model.pair_distance(X[PAIRS])
    assert_array_equal(model.decision_function(X[PAIRS]), -gaps)
    assert model.score(X[PAIRS], SIGNS) == roc_auc_score(SIGNS, -gaps)
    assert model.set_threshold(gaps[7]) is model
    assert_array_equal(model.predict(X[PAIRS]), np.where(gaps <= gaps[7], 1, -1))
    with pytest.raises(ValueError, match=r"\+1 for similar"):
        model.fit(X[PAIRS], SIGNS > 0)
    with pytest.raises(ValueError, match=r"shape \(m, 2"):
        model.predict(X[TRIPLETS])


def rates(said):
    return said[SIGNS > 0].mean(), 1 - said[SIGNS < 0].mean()


@pytest.mark.parametrize(
    ("params", "merit"),
    [
        ({}, lambda said: np.mean(said == (SIGNS > 0))),
        ({"strategy": "f_beta", "beta": 0.3}, lambda s: fbeta_score(SIGNS > 0, s, beta=0.3)),
        ({"strategy": "max_tpr", "min_rate": 0.97}, lambda s: rates(s)[0] * (rates(s)[1] >= 0.97)),
        ({"strategy": "max_tnr", "min_rate": 0.99}, lambda s: rates(s)[1] * (rates(s)[0] >= 0.99)),
    ],
)
def test_no_threshold_beats_the_calibrated_one(params, merit):
    model = ml.ITML().fit(X[PAIRS], SIGNS, calibration_params=params)
    gaps = model.pair_distance(X[PAIRS])
    assert merit(model.predict(X[PAIRS]) > 0) == max(merit(gaps <= cut) for cut in gaps)


def test_comparisons_are_scored_by_their_order():
    triplets, quadruplets = fitted("SCML"), fitted("LSML")
    p, q, r, s = [0, 0, 0, 0], [1, 0, 0, 0], [3, 0, 0, 0], [4, 0, 0, 0]
    assert triplets.predict([[p, q, r], [p, r, q], [p, q, q]]).tolist() == [1, -1, -1]
    assert triplets.score([[p, q, r], [p, r, q]]) == 0.5
    tied = [[p, q, p, r], [p, r, p, q], [p, q, r, s], [p, q, p, s]]
    assert quadruplets.predict(tied).tolist() == [1, -1, 0, 1]
    assert quadruplets.score(tied) == 0.625


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("LMNN", "k", "n_neighbors"),
        ("ITML", "convergence_threshold", "tol"),
        ("MMC_Supervised", "num_constraints", "n_constraints"),
        ("RCA_Supervised", "num_chunks", "n_chunks"),
    ],
)
def test_an_old_name_warns_and_works(name, old, new):
    with pytest.warns(FutureWarning, match=new) as caught:
        model = getattr(ml, name)(**{old: 5})
    assert caught[0].filename == __file__
    assert getattr(clone(model), new) == 5


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("_Supervised")])
def test_negative_labels_are_unknown(name):
    wild, partly = np.vstack([X, 50 * X[::5]]), np.r_[y, -1 - y[::5]]
    assert_allclose(make(name).fit(wild, partly).components_, fitted(name).components_, atol=1e-9)


@pytest.mark.parametrize("name", ["LMNN", "NCA", "LFDA"])
def test_other_learners_take_any_labels(name):
    expected = fitted(name, n_components=2).components_
    for labels in y - 1, np.array(["a", "b", "c"])[y]:
        assert_allclose(make(name, n_components=2).fit(X, labels).components_, expected)


@pytest.mark.parametrize(
    "init", ["auto", "pca", "lda", "identity", "random", np.eye(4)[2:]], ids=str
)
@pytest.mark.parametrize("name", ["LMNN", "NCA"])
def test_every_start(name, init):
    model = fitted(name, init=init, n_components=2 if isinstance(init, str) else None)
    assert model.components_.shape == (2, 4)
    assert plain.nearest_accuracy(model.transform(X), y) >= 0.93


@pytest.mark.parametrize("name", ["ITML", "SDML", "LSML"])
def test_priors(name):
    inverse = np.linalg.inv(np.cov(np.unique(X[job(name)[0].ravel()], axis=0).T))
    M = [fitted(name, prior=p).get_mahalanobis_matrix() for p in ("covariance", inverse, "random")]
    assert_allclose(M[0], M[1], rtol=1e-4, atol=1e-6)
    assert not np.allclose(M[0], M[2])
    with pytest.raises(NonPSDError):
        fitted(name, prior=np.diag([1, 1, 1, -1]))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        fitted(name, prior=np.diag([1, 1, 1, 0]))


def test_the_scales_are_metric_learns():
    assert_allclose(fitted("Covariance").get_mahalanobis_matrix(), np.linalg.inv(np.cov(X.T)))
    residuals = X - np.array([X[y == label].mean(axis=0) for label in y])
    L = fitted("RCA").components_
    assert_allclose(L @ L, np.linalg.inv(residuals.T @ residuals / len(X)))
    budget = np.sum(fitted("MMC").pair_distance(X[PAIRS[:60]]) ** 2)
    assert budget == pytest.approx(np.sum((X[a] - X[b]) ** 2) / 100)


def test_nca_does_as_well_as_scikit_learns():
    def expected_right(model):
        D = np.sum((model.transform(X)[:, None] - model.transform(X)) ** 2, axis=2)
        np.fill_diagonal(D, np.inf)
        P = np.exp(D.min(axis=1, keepdims=True) - D)
        return np.sum(P * (y[:, None] == y) / P.sum(axis=1, keepdims=True))

    theirs = NeighborhoodComponentsAnalysis(random_state=0).fit(X, y)
    assert expected_right(fitted("NCA")) >= expected_right(theirs) - 1.01


def test_weights_are_normalised_in_a_copy():
    weights = np.arange(60.0)
    assert_allclose(ml.LSML().fit(X[QUADRUPLETS], weights).w_, np.arange(60) / 1770)
    assert weights[-1] == 59


def test_sdml_lowers_a_balance_that_has_no_minimum():
    with pytest.warns(UserWarning, match="has no minimum"):
        model = ml.SDML_Supervised(random_state=0).fit(*load_wine(return_X_y=True))
    assert np.linalg.eigvalsh(model.get_mahalanobis_matrix())[0] > 0
