import itertools

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw
from nearwise.use.clustering import assign
from samples import hidden_classes, judged_pairs, overlapping_classes


@pytest.mark.filterwarnings("ignore:.*could not be kept apart")
@parametrize_with_checks([nw.ConstrainedKMeans(2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_with_no_answers_it_is_k_means():
    X, _ = overlapping_classes(n=200)
    best = KMeans(3, n_init=20, random_state=0).fit(X).inertia_
    assert nw.ConstrainedKMeans(3).fit(X).inertia_ == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_assignment_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    costs = rng.random((7, 3))
    apart = rng.permutation(list(itertools.combinations(range(7), 2)))[:14]

    def price(labels):
        labels = np.array(labels)
        return np.equal(*labels[apart.T]).sum(), round(costs[range(7), labels].sum(), 9)

    assert price(assign(costs, apart, exact=True)) == min(
        map(price, itertools.product(range(3), repeat=7))
    )


@pytest.mark.parametrize("seed", range(4))
def test_answers_that_can_all_be_honoured_are(seed):
    X, y = overlapping_classes(n=90, seed=seed)
    pairs = judged_pairs(y, m=50, seed=seed)
    labels = nw.ConstrainedKMeans(3).fit_predict(X, pairs)
    assert np.array_equal(np.equal(*labels[pairs.index.T]), pairs.similar)


def test_a_learner_turns_a_few_answers_into_the_right_clusters():
    X, y = hidden_classes(n=150)
    pairs = judged_pairs(y, m=20)
    assert adjusted_rand_score(y, nw.ConstrainedKMeans(3).fit_predict(X, pairs)) < 0.3
    model = nw.ConstrainedKMeans(3, learner=nw.MMC()).fit(X, pairs)
    assert adjusted_rand_score(y, model.labels_) == adjusted_rand_score(y, model.predict(X)) == 1


def test_answers_that_cannot_be_honoured_are_reported():
    X = np.arange(6.0)[:, None]
    with pytest.warns(UserWarning, match="rows 0 and 2 contradicts a chain"):
        model = nw.ConstrainedKMeans(2).fit(
            X, nw.Pairs([[0, 1], [1, 2], [0, 2]], [1, 1, 0], n_rows=6)
        )
    assert model.contradictions_.tolist() == [[0, 2]]
    with pytest.warns(UserWarning, match="pair of rows 0 and 1 could not be kept apart"):
        model = nw.ConstrainedKMeans(2).fit(X, ["a", "b", None, None, None, "c"])
    assert model.unmet_.tolist() == [[0, 1]]


def test_minus_one_marks_an_unlabelled_row_unless_there_is_one_other_label():
    X, model = [[0], [1], [8], [9]], nw.ConstrainedKMeans(2, learner=None)
    assert adjusted_rand_score(model.fit(X, [0, -1, -1, 1]).labels_, [0, 0, 1, 1]) == 1
    assert adjusted_rand_score(model.fit(X, [1, -1, -1, 1]).labels_, [0, 1, 1, 0]) == 1
