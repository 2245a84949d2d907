"""A learner from outside nearwise is as good a citizen as one of its own."""

import ast
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from sklearn.datasets import load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

import nearwise as nw
import plain
from custom_learner import PCCA
from nearwise import base
from nearwise.core.registry import registered_in
from samples import hidden_classes, judged_pairs

X, y = hidden_classes(n=240, blur=0.3)
PAIRS = judged_pairs(y, m=200, weighted=True)


def test_the_example_is_short_and_imports_only_public_names():
    text = (Path(__file__).parents[1] / "examples/custom_learner.py").read_text()
    imports = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)]
    assert {node.module for node in imports if "nearwise" in node.module} == {"nearwise"}
    assert len(text.splitlines()) <= 40


@parametrize_with_checks([PCCA()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_reaches_the_optimum_that_scipy_finds():
    def loss(L):
        D = np.sum((plain.differences(X, PAIRS.index) @ L.reshape(5, 5).T) ** 2, axis=1)
        return PAIRS.weights @ np.logaddexp(0, 3 * np.where(PAIRS.similar, D - 1, 1 - D)) / 3

    metric = PCCA(tol=1e-9).fit(X, PAIRS)
    assert metric.objective_ == pytest.approx(loss(metric.components_))
    assert metric.objective_ == pytest.approx(minimize(loss, np.eye(5).ravel()).fun, rel=1e-4)


def test_it_runs_on_a_device(device, monkeypatch):
    from nearwise.engine.cpu.engine import CpuEngine

    usual = PCCA().fit(X, PAIRS)
    monkeypatch.delattr(CpuEngine, "lengths")
    metric = PCCA().fit(pytest.importorskip("torch").tensor(X, device=device), PAIRS)
    assert metric.objective_ == pytest.approx(usual.objective_, rel=1e-6)


def test_it_enters_the_race_and_can_win(monkeypatch, tmp_path):
    monkeypatch.setattr("nearwise.jobs.metric.candidates.CandidateSearch._classes", lambda _: None)
    rows, labels = hidden_classes(n=240, d=12, blur=0.2)
    nw.save(nw.AutoMetric(candidates=[PCCA()]).fit(rows, labels), tmp_path / "model.nw")
    metric = nw.load(tmp_path / "model.nw")
    assert ("PCCA" in metric.method_, metric.verdict_.outcome) == (True, "helped")


def test_a_saved_one_loads_only_where_its_class_is_registered(tmp_path):
    nw.save(metric := PCCA(beta=2).fit(X, y), path := tmp_path / "model.nw")
    loaded = nw.load(path)
    assert (type(loaded), loaded.beta) == (PCCA, 2)
    assert_array_equal(loaded.transform(X), metric.transform(X))
    code = "import sys, nearwise; nearwise.load(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert "holds a PCCA, which is not part of nearwise" in result.stderr


class EqualRanges(base.LinearMetric):
    def __init__(self, *, n_components=None):
        self.n_components = n_components

    def fit(self, X, y=None):
        with base.fitting(self):
            data = base.check_data(self, X, y, needs="nothing")
            self.components_ = np.diag(1 / np.ptp(data.dense_rows(), axis=0))[: data.n_components]
        return self


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_formula_needs_no_solver_and_is_not_saved_unless_registered(form, tmp_path):
    rows, labels = load_wine(return_X_y=True)
    metric = EqualRanges(n_components=3).fit(form(rows), labels)
    assert not hasattr(metric, "converged_")
    assert_allclose(metric.transform(rows), (rows / np.ptp(rows, axis=0))[:, :3])
    with pytest.raises(TypeError, match="register"):
        nw.save(metric, tmp_path / "model.nw")


def test_a_formula_that_overflows_is_refused_and_changes_nothing():
    before = (metric := EqualRanges().fit(X)).components_
    with np.errstate(divide="ignore"), pytest.raises(ValueError, match="overflows"):
        metric.fit(X[:, :3] * [1, 0, 1])
    assert metric.components_ is before
    assert metric.n_features_in_ == 5


def test_a_formula_keeps_all_of_the_blas_threads():
    before = threadpool_info()
    with base.fitting(EqualRanges()):
        assert threadpool_info() == before


def test_a_learner_without_max_iter_that_solves_reports_its_steps():
    with base.fitting(metric := EqualRanges()) as run:
        problem = base.prepare(base.check_data(metric, X, PAIRS), run)
        objective = base.EdgeObjective(problem.engine(), PAIRS.edges(), PCCA().loss)
        base.store(metric, problem, *base.solve(problem, objective))
    assert (metric.n_iter_, metric.converged_) == (PCCA().fit(X, PAIRS).n_iter_, True)


def test_a_registered_class_cannot_take_one_of_our_names(tmp_path):
    base.register(type("LDA", (EqualRanges,), {"__module__": "elsewhere"}))
    nw.save(nw.LDA().fit(X, y), tmp_path / "model.nw")
    assert type(nw.load(tmp_path / "model.nw")) is nw.LDA


@pytest.mark.parametrize(
    "kind", [k for k in registered_in("nearwise").values() if hasattr(k, "fit")]
)
def test_an_estimator_has_one_line_of_our_base_classes_and_none_of_them_is_a_method(kind):
    ours = [above for above in kind.__mro__[1:] if above.__module__.startswith("nearwise")]
    assert all(issubclass(lower, upper) for lower, upper in pairwise(ours))
    assert 1 <= len(ours) <= 3
    assert not set(ours) & set(registered_in("nearwise").values())


@pytest.mark.parametrize("name", ["NCA", "LDA", "RCA", "ITML", "LSML", "BoostMetric", "CosineNCA"])
def test_in_own_units_a_rotation_changes_nothing_and_in_equal_units_a_scaling(name):
    def distances(rows, units):
        options = {"shrinkage": 0.5} if name in ("LDA", "RCA") else {"max_iter": 5000}
        return pdist(getattr(nw, name)(units=units, **options).fit_transform(rows, y)[:40])

    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
    scaled = X * [1, 3, 0.2, 1, 2]
    own, equal = distances(X, "own"), distances(X, "equal")
    assert_allclose(distances(X @ turn, "own"), own, atol=0.01 * own.max())
    assert_allclose(distances(scaled, "equal"), equal, atol=1e-4 * equal.max())
    assert not np.allclose(own, equal, atol=1e-3 * own.max())
