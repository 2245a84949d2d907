import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw
import plain
from samples import hidden_classes, overlapping_classes

ROWS, LABELS = overlapping_classes(n=136, n_classes=4)
X, y, NEW = ROWS[:36], LABELS[:36], ROWS[36:]
CLASSIFIERS = [nw.MetricClassifier(), nw.MetricClassifier(rule="energy"), nw.MultiMetricLMNN()]


@parametrize_with_checks(CLASSIFIERS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("k", [1, 3, 6])
def test_the_vote_is_a_majority_and_the_nearest_settles_a_tie(k):
    model = nw.MetricClassifier(nw.NCA(), n_neighbors=k).fit(X, y)
    expected = plain.nearest_vote(model.learner_.pairwise_distances(NEW, X), y, k)
    assert_array_equal(model.predict(NEW), expected)
    assert_array_equal(model.predict_proba(NEW).argmax(axis=1), expected)


@pytest.mark.parametrize("pull_weight", [0.5, 0.1])
def test_the_energy_rule_picks_the_label_that_adds_least_to_the_objective(pull_weight):
    model = nw.MetricClassifier(nw.LMNN(pull_weight=pull_weight), rule="energy").fit(X, y)
    fixed, expected = plain.targets(X / X.std(axis=0), y, 3), []
    for query in NEW:
        D = plain.gaps(model.learner_.transform(np.vstack([X, query])))
        energies = []
        for label in range(4):
            own = [(36, j) for j in np.argsort(np.where(y == label, D[36, :36], np.inf))[:3]]
            energies.append(plain.lmnn_objective(D, np.append(y, label), fixed + own, pull_weight))
        expected.append(np.argmin(energies))
    assert_array_equal(model.predict(NEW), expected)


def test_the_energy_rule_needs_a_margin():
    with pytest.raises(ValueError, match="the learner is NCA"):
        nw.MetricClassifier(nw.NCA(), rule="energy").fit(X, y)


def test_one_metric_per_class_reaches_the_joint_optimum_and_votes_with_it():
    M, loss = [cp.Variable((3, 3), PSD=True) for _ in range(4)], 0
    for i, j in plain.targets(X / X.std(axis=0), y, 2):
        pull = (X[i] - X[j]) @ M[y[j]] @ (X[i] - X[j])
        others = (plain.squares(X[i] - X[y == c], M[c]) for c in range(4) if c != y[i])
        loss += pull / 2 + sum(cp.sum(cp.pos(1 + pull - D)) for D in others) / 2
    optimum = plain.least(loss)
    model = nw.MultiMetricLMNN(alpha=0, n_neighbors=2, tol=1e-9, max_iter=10_000).fit(X, y)
    for variable, L in zip(M, model.components_, strict=True):
        variable.value = L.T @ L
    assert model.objective_ == pytest.approx(loss.value)
    assert model.objective_ == pytest.approx(optimum, rel=1e-4)
    assert optimum < nw.LMNN(n_neighbors=2).fit(X, y).objective_
    D = np.hstack(
        [cdist(NEW, [x], "mahalanobis", VI=M[c].value) for x, c in zip(X, y, strict=True)]
    )
    assert_array_equal(model.predict(NEW), plain.nearest_vote(D, y, 2))


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_named_lone_and_missing_labels_survive_a_save(model, tmp_path):
    X, y = hidden_classes(n=150)
    names = np.array(["yew", "elm", "oak"])[y].tolist()
    X[2, 0] = 7
    nw.save(model.fit(X[:90], [None, np.nan, "ash", *names[3:90]]), tmp_path / "model.nw")
    loaded = nw.load(tmp_path / "model.nw")
    assert loaded.classes_.tolist() == ["ash", "elm", "oak", "yew"]
    assert loaded.predict(X[90:]).tolist() == names[90:]
    assert loaded.score(X[90:], [None, *names[91:]]) == 1
