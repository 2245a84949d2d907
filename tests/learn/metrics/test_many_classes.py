import numpy as np
import pytest

import nearwise as nw

y = np.repeat(np.arange(300), 3)
learners = pytest.mark.parametrize("learner", [nw.ITML, nw.LSML, nw.POLA, nw.LEGO])


def along_a_line(seed):
    X = 2 * np.random.default_rng(seed).normal(size=(900, 5))
    X[:, 0] = y + X[:, 0] / 20
    return X


def in_a_hidden_plane(seed):
    fixed, X = np.random.default_rng(9), np.random.default_rng(seed).normal(size=(900, 8))
    X[:, :2] = fixed.normal(size=(300, 2))[y] + X[:, :2] / 100
    return X @ np.linalg.qr(fixed.normal(size=(8, 8)))[0]


@learners
@pytest.mark.parametrize("rows", [along_a_line, in_a_hidden_plane])
def test_random_pairs_among_many_small_classes_still_part_the_nearest(learner, rows):
    assert learner().fit(rows(0), y).score(rows(1), y) > 0.85


@learners
def test_a_constant_column_and_a_lone_row_change_nothing_of_that(learner):
    X, new = (np.column_stack([along_a_line(seed), np.full(900, 7)]) for seed in (0, 1))
    metric = learner(n_components=2).fit(X[2:], y[2:])
    assert metric.components_.shape == (2, 6)
    assert metric.score(new, y) > 0.95


def test_a_stream_takes_its_coordinates_from_its_first_batch():
    metric = nw.POLA().partial_fit(along_a_line(0), y).partial_fit(along_a_line(1)[:9], y[:9])
    assert metric.score(along_a_line(2), y) > 0.95
