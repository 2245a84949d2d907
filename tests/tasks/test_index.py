import copy
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

import nearwise as nw
from nearwise.engine.lookup import Lookup
from samples import hidden_classes


def test_search_matches_brute_force_across_additions_and_a_refit():
    X, y = hidden_classes(n=300)
    metric = nw.LDA().fit(X, y)
    D = cdist(X[:20], X[20:], "mahalanobis", VI=metric.get_mahalanobis_matrix())
    index = nw.Index(metric).add(X[20:100])
    index.search(X[:1])
    metric.fit(X[::-1], y)
    distances, rows = index.add(X[100:]).search(X[:20], k=7)
    assert_array_equal(rows, np.argsort(D, axis=1)[:, :7])
    assert_allclose(distances, np.sort(D, axis=1)[:, :7])


@pytest.mark.parametrize(
    ("queries", "k", "message"),
    [([[0, 0]], 3, "more than the 2 rows"), ([[0]], 1, "1 columns"), ([[0, np.nan]], 1, "NaN")],
)
def test_bad_searches_name_the_cause(queries, k, message):
    with pytest.raises(ValueError, match=message):
        nw.Index().add(np.eye(2)).search(queries, k)


def test_an_unfitted_metric_is_refused():
    with pytest.raises(NotFittedError):
        nw.Index(nw.NCA())


def test_a_row_added_while_a_search_prepares_is_kept(monkeypatch):
    index, prepare = nw.Index().add(np.eye(2)), Lookup.__init__
    adder = threading.Thread(target=index.add, args=([[5, 5]],))

    def prepare_while_adding(*arguments, **options):
        monkeypatch.undo()
        adder.start()
        adder.join(0.2)
        prepare(*arguments, **options)

    monkeypatch.setattr(Lookup, "__init__", prepare_while_adding)
    index.search([[0, 0]], 1)
    adder.join()
    for same in index, copy.deepcopy(index), pickle.loads(pickle.dumps(index)):
        assert same.add([[9, 9]]).search([[5, 5], [9, 9]], 1)[1].tolist() == [[2], [3]]


@pytest.mark.parametrize("job", ["search", "rerank"])
def test_rows_whose_distances_would_underflow_are_refused(job):
    index = nw.Index().add(X := 1e-170 * hidden_classes()[0])
    with pytest.raises(ValueError, match="underflow"):
        index.search(X) if job == "search" else index.rerank(X[:1], [[1, 2]], 1)


def test_an_index_says_what_it_holds_and_how_to_search_texts():
    assert repr(nw.Index().add([[0], [1]])) == "<Index of 2 rows under Euclidean distance>"
    with pytest.raises(ValueError, match="TextEncoder"):
        nw.Index().add(["red apple", "green pear"])
