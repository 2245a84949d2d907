import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score, ndcg_score

import nearwise as nw
from samples import overlapping_classes


def one_by_one(lines):
    scores = []
    for relevant, nearness in lines:
        if relevant.any():
            hits, R = relevant[np.argsort(-nearness)], relevant.sum()
            at_r = sum(hits[: i + 1].mean() for i in range(R) if hits[i]) / R
            whole = average_precision_score(relevant, nearness), ndcg_score([relevant], [nearness])
            scores.append([hits[0], hits[:4].mean(), at_r, *whole])
    return dict(zip(["P@1", "P@4", "MAP@R", "mAP", "nDCG"], np.mean(scores, axis=0), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_the_scores_are_scikit_learns_with_or_without_queries(seed):
    X, y = overlapping_classes(n=60, n_classes=5, seed=seed)
    y[0], y[59] = 7, 8
    lines = zip(y[:, None] == y, -cdist(X, X), ~np.eye(60, dtype=bool), strict=True)
    expected = one_by_one((same[others], near[others]) for same, near, others in lines)
    assert nw.retrieval_scores(X + 1e5, y, k=(1, 4)) == pytest.approx(expected)
    model = nw.OASIS().fit(X, y)
    lines = zip(y[40:, None] == y[:40], model.pairwise_similarities(X[40:], X[:40]), strict=True)
    ours = nw.retrieval_scores(X[:40], y[:40], X[40:], y[40:], metric=model, k=(1, 4))
    assert ours == pytest.approx(one_by_one(lines))


def test_no_table_of_all_distances_is_made():
    X, y = overlapping_classes(n=5000)
    tracemalloc.start()
    nw.retrieval_scores(X, y, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # The table would be 200 MB.
