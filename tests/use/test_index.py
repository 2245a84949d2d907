import copy
import multiprocessing
import pickle
import sys
import threading

import numpy as np
import pandas as pd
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


@pytest.mark.parametrize("keep_rows", [False, True])
def test_without_a_metric_columns_are_matched_by_name(keep_rows, tmp_path):
    table = pd.DataFrame(hidden_classes(n=60)[0]).add_prefix("c")
    turned, everyone = table.iloc[:, ::-1].assign(note="x"), list(range(60))
    nw.save(nw.Index(keep_rows=keep_rows).add(table[:30]), tmp_path / "index.nw")
    index = nw.load(tmp_path / "index.nw").add(turned[30:])
    for same in index, index.rebuild(None):
        for queries in table, turned, table.to_numpy(), turned.to_dict("records"):
            assert same.search(queries, 1)[1].ravel().tolist() == everyone
        with pytest.raises(ValueError, match="'c1' is needed"):
            same.search(table.rename(columns={"c1": "other"}))
    assert index.rebuild(nw.PCA().fit(table)).search(table, 1)[1].ravel().tolist() == everyone


def test_a_loaded_index_is_checked_and_no_longer_needs_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr("nearwise.io.model.file.SMALLEST_MAPPED", 100)
    X, path = hidden_classes(n=300)[0], tmp_path / "index.nw"
    nw.save(nw.Index().add(X), path)
    index = nw.load(path)
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(X[100].tobytes()))
        file.write(bytes(400))
    assert_array_equal(index.search(X, 1)[1].ravel(), np.arange(300))
    with pytest.raises(ValueError, match="damaged"):
        nw.load(path)


@pytest.mark.skipif(sys.platform != "linux", reason="Only there is it safe to fork.")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("n_probes", [None, 3])
def test_a_forked_child_searches_and_extends_an_approximate_index(n_probes):
    pytest.importorskip("faiss")
    X = np.random.default_rng(0).normal(size=(3200, 4))
    index = nw.Index(approximate=True, n_probes=n_probes, n_jobs=2).add(X)
    expected = index.search(X[:40])[1]

    def work():
        assert_array_equal(index.search(X[:1])[1], expected[:1])
        assert_array_equal(index.search(X[:40])[1], expected)
        assert index.add(X + 50).search(X[:2] + 50, 1)[1].ravel().tolist() == [3200, 3201]

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    assert code == 0
