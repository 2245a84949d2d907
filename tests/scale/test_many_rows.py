"""Blocks and sampled anchors, with their limits lowered so that few rows reach them."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
import plain
from nearwise.engine import edge_lists
from nearwise.engine.blocks import checks as block_input
from nearwise.engine.blocks import engine as block_engine
from nearwise.engine.blocks import matrix as blocks
from nearwise.jobs.metric import job
from nearwise.learn.fitting import anchors, sampling
from samples import hidden_classes, overlapping_classes

NEIGHBOURS = ["LMNN", "NCA", "MCML", "MLKR"]


@pytest.fixture
def lower_limits(monkeypatch):
    def lower(tall=1000, n_anchors=600, block=700):
        for module in block_input, sampling:
            monkeypatch.setattr(module, "TALL", tall)
        monkeypatch.setattr(sampling, "N_ANCHORS", n_anchors)
        for name in "_FEWEST_ROWS", "_MOST_ROWS":
            monkeypatch.setattr(blocks, name, block)

    return lower


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_past_the_limit_anchors_are_sampled_unless_told_otherwise(name, lower_limits):
    lower_limits()
    X, y = hidden_classes(n=2400, blur=0.15)
    sampled, exact = (
        getattr(nw, name)(exact=way).fit(X[:1600], y[:1600]) for way in ("auto", True)
    )
    assert (sampled.search_, sampled.n_anchors_) == ("sampled", 600)
    assert (exact.search_, exact.n_anchors_) == ("exact", 1600)
    assert plain.nearest_accuracy(sampled.transform(X[1600:]), y[1600:]) > 0.98


def test_nca_learns_as_well_among_a_sample_of_the_rows(lower_limits, monkeypatch):
    lower_limits(n_anchors=300)
    X, y = hidden_classes(n=4000, blur=0.15)
    among_all = nw.NCA().fit(X[:3200], y[:3200])
    monkeypatch.setattr(anchors, "_MOST_HEADS", 600)
    monkeypatch.setattr(anchors, "_HEADS_PER_CLASS", 50)
    thinned = nw.NCA().fit(X[:3200], y[:3200])
    assert not np.allclose(thinned.components_, among_all.components_)
    assert plain.nearest_accuracy(thinned.transform(X[3200:]), y[3200:]) > 0.98


def test_the_sampled_objective_estimates_the_whole_one(lower_limits):
    X, y = overlapping_classes(n=3000, d=4)
    exact = nw.NCA().fit(X, y)
    lower_limits(n_anchors=1500)
    sampled = nw.NCA().fit(X, y)
    assert plain.nca_objective(sampled.transform(X), y) == pytest.approx(exact.objective_, rel=0.02)
    assert sampled.objective_ == pytest.approx(exact.objective_, rel=0.04)


@pytest.mark.parametrize("name", ["PCA", "LDA", "RCA", "GMML"])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, lambda X: X * [1, 1e-6, 1, 1, 1]])
def test_formulas_give_the_same_in_blocks(name, wrap, lower_limits):
    X, y = hidden_classes(n=2000)
    X, y = wrap(np.round(10 * X[np.argsort(y, kind="stable")]) + 1e3), np.sort(y)
    whole = getattr(nw, name)(n_components=2).fit(X, y).transform(X[:99])
    lower_limits()
    parts = getattr(nw, name)(n_components=2).fit(X, y).transform(X[:99])
    assert_allclose(pdist(parts), pdist(whole), rtol=1e-6)


@pytest.mark.parametrize("name", ["LMNN", "NCA", "LDA", "PCA"])
@pytest.mark.filterwarnings("ignore:.*max_iter=6")
def test_a_memory_map_is_never_copied_whole(name, lower_limits, tmp_path, monkeypatch):
    lower_limits(n_anchors=200, block=1000)
    monkeypatch.setattr(block_engine, "_LOW_MEMORY_CELLS", 1 << 15)
    monkeypatch.setattr(block_engine, "_MOST_HEADS", 1000)
    monkeypatch.setattr(edge_lists, "IMPOSTORS_IN_ALL", 0)
    monkeypatch.setattr(edge_lists, "IMPOSTORS_PER_ROW", 50)
    X, y = hidden_classes(n=40_000, d=64, blur=0.02)
    X[:, 1:] /= 25
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    # Each thread has buffers of its own, which would rival so small an X.
    limits = {"max_iter": 6, "n_jobs": 1} if name in NEIGHBOURS else {}
    metric = getattr(nw, name)(n_components=2, **limits)
    metric.fit(X[:1100], y[:1100])
    tracemalloc.start()
    E = metric.fit(X, y).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * X.nbytes
    assert plain.nearest_accuracy(E[:500], y[:500]) > 0.98


def test_a_bad_cell_in_a_late_block_is_named(lower_limits):
    lower_limits()
    X, y = hidden_classes(n=2000)
    X[1777, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 1777, column 3"):
        nw.NCA().fit(X, y)


def test_threads_do_not_change_a_sampled_fit(lower_limits):
    lower_limits()
    X, y = hidden_classes(n=2500, blur=0.3)
    assert_array_equal(*(nw.LMNN(n_jobs=n).fit(X, y).components_ for n in (1, 3)))


@pytest.mark.parametrize(("exact", "outcome"), [("auto", ("sampled", 150)), (True, ("exact", 240))])
def test_auto_metric_says_whether_it_left_rows_out(exact, outcome, monkeypatch):
    monkeypatch.setattr(job, "_FIT_ROWS", 150)
    metric = nw.AutoMetric(learner=nw.NCA(), exact=exact).fit(*hidden_classes(n=240))
    assert (metric.search_, metric.n_rows_) == outcome


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_a_fit_resumes_from_its_own_checkpoint_alone(name, tmp_path):
    X, y = hidden_classes(n=150, blur=0.4)
    y = X[:, 0] ** 2 + np.sin(X[:, 1]) if name == "MLKR" else y

    def fit(X, **params):
        return getattr(nw, name)(checkpoint_dir=tmp_path / "kept", **params).fit(X, y)

    with pytest.warns(ConvergenceWarning):
        first, second = fit(X, max_iter=2), fit(X, max_iter=2)
    assert (first.resumed_, second.resumed_) == (False, True)
    assert second.objective_ < first.objective_
    assert not fit(X + np.eye(150, 5)).resumed_
    assert fit(X).resumed_
    assert not list((tmp_path / "kept").iterdir())


def test_approximate_search_reports_its_true_recall():
    X, _ = overlapping_classes(n=4200, d=12, n_classes=30)
    rows, queries = X[:4000] * 1e30, X[4000:] * 1e30
    _, truth = nw.Index().add(rows).search(queries, 10)
    for n_probes, least, most in (1, 0.2, 0.9), (None, 0.9, 1):
        index = nw.Index(approximate=True, n_probes=n_probes).add(rows)
        distances, found = index.search(queries, 10)
        assert_allclose(distances, np.linalg.norm(rows[found] - queries[:, None], axis=2))
        share = np.mean([np.isin(a, b) for a, b in zip(found, truth, strict=True)])
        assert least < index.recall(queries, 10) == pytest.approx(share)
        assert share <= most


def test_an_approximate_index_always_gives_k_rows_and_can_be_saved(tmp_path):
    X, _ = overlapping_classes(n=400)
    nw.save(nw.Index(approximate=True, n_probes=1).add(X), tmp_path / "index.nw")
    index = nw.load(tmp_path / "index.nw")
    assert index.approximate
    assert all(len(set(line)) == 300 for line in index.search(X[:3], 300)[1])
