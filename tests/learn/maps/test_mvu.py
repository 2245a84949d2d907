import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import kneighbors_graph

import nearwise as nw
from samples import swiss_roll

solvers = pytest.mark.parametrize(("solver", "tolerance"), [("exact", 1e-4), ("basis", 1e-2)])


def edges_of(X, k):
    i, j = kneighbors_graph(X, k).nonzero()
    return i, j, np.sum((X[i] - X[j]) ** 2, axis=1)


@solvers
@pytest.mark.parametrize("seed", range(2))
def test_it_reaches_cvxpys_optimum(solver, tolerance, seed):
    X = swiss_roll(30, seed)[0] / 10
    (i, j, squares), K = edges_of(X, 5), cp.Variable((30, 30), PSD=True)
    limits = [cp.sum(K) == 0, K[i, i] + K[j, j] - 2 * K[i, j] <= squares]
    best = cp.Problem(cp.Maximize(cp.trace(K)), limits).solve(solver="SCS", eps=1e-7)
    model = nw.MVU(n_neighbors=5, n_components=12, solver=solver).fit(X)
    Y = model.embedding_
    assert np.sum(Y**2) == pytest.approx(best, rel=tolerance)
    assert model.objective_ == pytest.approx(best, rel=tolerance)
    worst = np.max(np.sum((Y[i] - Y[j]) ** 2, axis=1) / squares) - 1
    assert model.max_violation_ == pytest.approx(max(worst, 0), abs=1e-4)
    assert model.max_violation_ <= tolerance


@solvers
def test_a_bent_path_straightens(solver, tolerance):
    # Edges that lengthen a little along the path make each row's nearest the one before it.
    steps = np.exp(0.4j * np.sin(np.arange(20))) * (1 + 1e-7 * np.arange(20))
    X = np.cumsum(steps).view(float).reshape(-1, 2)
    model = nw.MVU(n_neighbors=1, solver=solver).fit(X)
    assert model.objective_ == pytest.approx(20 * (20**2 - 1) / 12, rel=tolerance)


@solvers
def test_a_crumpled_ring_becomes_a_regular_polygon(solver, tolerance):
    angles = np.arange(24) * np.pi / 12
    X = np.column_stack([np.cos(angles), np.sin(angles), 0.08 * (-1) ** np.arange(24)])
    model = nw.MVU(n_neighbors=2, solver=solver).fit(X / np.linalg.norm(X[0] - X[1]))
    assert model.objective_ == pytest.approx(24 / (4 * np.sin(np.pi / 24) ** 2), rel=tolerance)


def test_rows_that_nearly_coincide_do_not_stop_the_exact_solver():
    X = swiss_roll(50)[0]
    model = nw.MVU().fit(np.vstack([X, X[:5] + 1e-9]))
    assert model.objective_ == pytest.approx(model.upper_bound_, rel=1e-4)


@pytest.mark.parametrize("solver", ["exact", "basis"])
def test_a_fit_cut_short_says_so(solver):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = nw.MVU(solver=solver, max_iter=2).fit(swiss_roll(60)[0])
    assert (model.n_iter_, model.converged_) == (2, False)


def test_too_many_edges_for_the_exact_solver_are_refused():
    with pytest.raises(ValueError, match="solver='basis'"):
        nw.MVU(solver="exact").fit(swiss_roll(4000)[0])
