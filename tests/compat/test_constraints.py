import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from nearwise.compat.metric_learn import Constraints
from nearwise.compat.metric_learn.constraints import wrap_pairs

rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 3)) * [1, 5, 0.2], rng.permutation(np.arange(60) % 5 - 2)


def test_pairs_are_distinct_and_true_to_the_known_labels():
    a, b, c, d = drawn = Constraints(y).positive_negative_pairs(100, random_state=0)
    assert len({*zip(a, b, strict=True), *zip(c, d, strict=True)}) == 200
    assert ((y[a] == y[b]) & (a != b) & (y[c] != y[d])).all()
    assert y[np.array(drawn)].min() == 0
    pairs, signs = wrap_pairs(X, drawn)
    assert_array_equal(pairs[[0, 100]], X[[[a[0], b[0]], [c[0], d[0]]]])
    assert signs.tolist() == [1] * 100 + [-1] * 100


def test_too_few_pairs_warn():
    with pytest.warns(UserWarning, match="Only generated 2 positive"):
        drawn = Constraints([0, 0, 1, 2]).positive_negative_pairs(5, True, 0)
    assert [len(rows) for rows in drawn] == [2] * 4


def test_triplets_are_the_nearest_known_rows_of_the_whole_table():
    D, expected = cdist(X, X), set()
    for i in np.flatnonzero(y >= 0):
        order = [j for j in np.argsort(D[i])[1:] if y[j] >= 0]
        near, far = ([j for j in order if (y[j] == y[i]) == same] for same in (True, False))
        expected |= {(i, j, k) for j in near[:2] for k in far[:3]}
    found = Constraints(y).generate_knntriplets(X, 2, 3)
    assert sorted(map(tuple, found)) == sorted(expected)


def test_small_classes_give_the_triplets_they_have():
    with pytest.warns(UserWarning, match="too few rows"):
        assert len(Constraints([0, 0, 1, 1, 1]).generate_knntriplets(X[:5], 2, 3)) == 6 + 12


def test_chunks_come_from_every_class():
    chunks = Constraints(y).chunks(6, 3, random_state=0)
    assert np.bincount(chunks + 1).tolist() == [42] + [3] * 6
    assert sorted(y[chunks == n].tolist() for n in range(6)) == [[n // 2] * 3 for n in range(6)]
    with pytest.raises(ValueError, match="only 12 chunks"):
        Constraints(y).chunks(13, 3)
