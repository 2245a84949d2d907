import numpy as np
import pytest

import nearwise as nw

LINE = np.array([[0.0], [1.0], [3.0], [7.0]])


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (["a", "a", "b", "b"], 3 / 4),
        (nw.Chunks([0, -1, 0, 1]), 2 / 3),
        (nw.Pairs([[0, 1], [2, 3], [1, 2], [0, 3]], [1, 1, 0, 0], n_rows=4), 3 / 4),
        (nw.Triplets([[0, 1, 2], [2, 3, 1]], n_rows=4, weights=[4, 1]), 4 / 5),
        (nw.Quadruplets([[0, 1, 2, 3], [0, 3, 1, 2], [0, 1, 1, 0]], n_rows=4), 1 / 2),
    ],
)
def test_scores_match_a_count_by_hand(y, expected):
    assert nw.PCA().fit(LINE).score(LINE, y) == pytest.approx(expected)
