import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

import nearwise as nw
import plain
from samples import judged_triplets, overlapping_classes

PRICE = 0.05


def problem(seed):
    X, y = overlapping_classes(n=30, seed=seed)
    X, triplets = scale(X), judged_triplets(y, m=60, weighted=True)
    near, far = (plain.differences(X, triplets.index[:, [0, end]]) for end in (1, 2))
    return X, triplets, near, far


@pytest.mark.parametrize("seed", range(4))
def test_the_corrective_form_reaches_the_optimum_and_the_stagewise_form_comes_close(seed):
    X, triplets, near, far = problem(seed)
    M, shift = cp.Variable((3, 3), PSD=True), np.log(triplets.weights)
    loss = cp.log_sum_exp(shift + plain.squares(near, M) - plain.squares(far, M))
    optimum = plain.least(loss + PRICE * cp.trace(M))
    for corrective, excess in (True, 1e-6), (False, 0.1):
        metric = nw.BoostMetric(corrective=corrective, trace_weight=PRICE, tol=1e-10)
        M.value = metric.fit(X, triplets).get_mahalanobis_matrix()
        assert metric.objective_ == pytest.approx(loss.value + PRICE * np.trace(M.value))
        assert -1e-6 < metric.objective_ - optimum < excess


def test_the_first_round_takes_the_top_eigenvector_as_far_as_it_pays():
    X, triplets, near, far = problem(0)
    with pytest.warns(ConvergenceWarning):
        L = nw.BoostMetric(max_iter=1, trace_weight=PRICE).fit(X, triplets).components_
    weights = triplets.weights
    direction = np.linalg.eigh(far.T * weights @ far - near.T * weights @ near)[1][:, -1]
    gains, weight = (far @ direction) ** 2 - (near @ direction) ** 2, np.sum(L**2)
    assert np.sum((L @ direction) ** 2) == pytest.approx(weight)
    assert softmax(np.log(weights) - weight * gains) @ gains == pytest.approx(PRICE)


def test_labels_set_the_nearest_classmates_against_the_nearest_impostors():
    X, y = overlapping_classes(n=30)
    X = scale(X)
    metric = nw.BoostMetric(n_neighbors=2, trace_weight=0).fit(X, y)
    D, impostors = plain.gaps(metric.transform(X)), np.where(y[:, None] != y, plain.gaps(X), np.inf)
    terms = [
        D[i, j] - D[i, o] for i, j in plain.targets(X, y, 2) for o in np.argsort(impostors[i])[:2]
    ]
    assert metric.objective_ == pytest.approx(logsumexp(terms))


@pytest.mark.parametrize("corrective", [False, True])
def test_comparisons_that_no_metric_favours_are_reported(corrective):
    backwards = nw.Triplets([[0, 3, 1], [1, 3, 2]], n_rows=4)
    with pytest.warns(UserWarning, match="found no direction"):
        nw.BoostMetric(corrective=corrective).fit(np.arange(4.0)[:, None], backwards)
