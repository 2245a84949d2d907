"""nearwise.compat.metric_learn beside the real metric-learn, on 2,000 rows of letter."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import measures
from fit_once import ITML_BOUNDS
from nearwise.compat.metric_learn import Constraints
from problems import letter, random_pairs
from processes import HERE, peers_python
from tables import header, line

N_ROWS, N_PAIRS = 2000, 2000
SAFE_BALANCE = 1e-5  # SDML has a minimum here, and none at its default.


def fit(library, name, params, *arguments, **options):
    with tempfile.TemporaryDirectory() as folder:
        job, result = Path(folder, "job"), Path(folder, "result.npz")
        job.write_bytes(pickle.dumps((name, params, arguments, options)))
        python = sys.executable if library == "nearwise" else peers_python()
        command = [python, "-W", "ignore", HERE / "drop_in_once.py", library, job, result]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with np.load(result) as saved:
            return dict(saved)


def jobs(X, y):
    """Each estimator, its parameters, what it is fitted on, and "equal" or its objective."""
    pairs, signs = random_pairs(y, N_PAIRS)
    quadruplets = np.hstack([pairs[signs > 0], pairs[signs < 0]])
    triplets, regression = Constraints(y).generate_knntriplets(X, 3, 10), (X[:500, 1:], X[:500, 0])
    on_pairs, drawn = (X[pairs], signs), {"n_constraints": N_PAIRS // 2}
    yield "Covariance", {}, (X,), "equal"
    yield "RCA", {}, (X, y), "equal"
    few = X[pairs[:200]], signs[:200], np.array(ITML_BOUNDS)
    yield "ITML", {"tol": 1e-9, "max_iter": 10_000}, few, "equal"
    yield "SDML", {"balance_param": SAFE_BALANCE}, on_pairs, "equal"
    yield "NCA", {}, (X, y), lambda L: measures.nca_objective(L, X, y)
    yield "MLKR", {}, regression, lambda L: measures.mlkr_objective(L, *regression)
    yield "LMNN", {}, (X, y), lambda L: measures.lmnn_objective(L, X, y)
    for params in {}, {"diagonal": True}:
        yield "MMC", params, on_pairs, lambda L: measures.mmc_objective(L, X, signs, pairs)
    yield "LSML", {}, (X[quadruplets],), lambda L: measures.lsml_objective(L, X, quadruplets)
    yield "SCML", {}, (X[triplets],), lambda L: measures.scml_objective(L, X, triplets)
    yield "LFDA", {}, (X, y), None
    for name in "ITML", "MMC", "LSML":
        yield f"{name}_Supervised", drawn, (X, y), None
    yield "SDML_Supervised", drawn | {"balance_param": SAFE_BALANCE}, (X, y), None
    yield "RCA_Supervised", {}, (X, y), None
    yield "SCML_Supervised", {}, (X, y), None


def agreement(check, ours, theirs):
    if check == "equal":
        M, expected = ours.T @ ours, theirs.T @ theirs
        return f"M within {np.linalg.norm(M - expected) / np.linalg.norm(expected):.0e}"
    return f"objective {check(ours):.6g} ({check(theirs):.6g})" if check else ""


def run(options):
    title = "The same program on both libraries, with metric-learn's figures in brackets"
    header(title, "estimator", "seconds", "time over ours", "result", "error %")
    problem = letter(None, N_ROWS)
    for name, params, arguments, check in jobs(problem.X, problem.y):
        ours, theirs = (fit(lib, name, params, *arguments) for lib in ("nearwise", "metric-learn"))
        label = f"`{name}`" + ", diagonal" * ("diagonal" in params)
        if "error" in theirs:
            line(label, f"{ours['seconds']:.2g}", "", f"({theirs['error']})", "")
            continue
        errors = (measures.knn_error(result["L"], problem) for result in (ours, theirs))
        line(
            label,
            f"{ours['seconds']:.3g} ({theirs['seconds']:.3g})",
            f"{theirs['seconds'] / ours['seconds']:.3g}",
            agreement(check, ours["L"], theirs["L"]),
            "" if name == "MLKR" else "{:.1f} ({:.1f})".format(*errors),
        )
