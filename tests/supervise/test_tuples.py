import numpy as np
import pytest
from sklearn.model_selection import train_test_split

import nearwise as nw


@pytest.mark.parametrize(("kind", "width"), [(nw.Pairs, 2), (nw.Triplets, 3), (nw.Quadruplets, 4)])
def test_a_split_keeps_exactly_the_judgements_inside_each_part(kind, width):
    index = np.random.default_rng(0).integers(0, 30, (400, width))
    y = kind(index, n_rows=30, weights=np.arange(400))
    rows_a, rows_b, a, b = train_test_split(np.arange(30), y, test_size=0.5, random_state=0)
    for rows, part in (rows_a, a), (rows_b, b):
        inside = [line for line in range(400) if set(index[line]) <= set(rows)]
        assert part.shape == (15,)
        assert part.weights.tolist() == inside
        assert rows[part.index].tolist() == index[inside].tolist()


def test_chunks_split_with_their_rows():
    assert nw.Chunks([4, -1, 4, 2])[[3, 1]].ids.tolist() == [2, -1]


@pytest.mark.parametrize("similar", [[True, False], [1, 0], [1, -1], [1.0, -1.0]])
def test_each_spelling_of_similar_means_the_same(similar):
    assert nw.Pairs([[0, 1], [1, 2]], similar, n_rows=3).similar.tolist() == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"index": [[0, 1], [2, 5]]}, "pair 1, index 5 is outside the 5 rows"),
        ({"index": [[0, -1]]}, "index -1 is outside"),
        ({"index": [[0, 1.5]]}, "whole numbers"),
        ({"index": [[0, 1, 2]]}, r"shape \(m, 2\)"),
        ({"index": [[0, 1]], "similar": [2]}, "True/False"),
        ({"index": [[0, 1]], "similar": [1, 0]}, "each of the 1 pairs"),
        ({"index": [[0, 1]], "weights": [-1]}, "not negative"),
    ],
)
def test_bad_pairs_are_refused_with_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        nw.Pairs(**arguments, n_rows=5)
