"""LMNN and NCA beside their peers, and a picture of their quality and ITML's against time."""

from functools import partial
from pathlib import Path

import numpy as np
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from measures import knn_error, nca_objective, timed
from problems import PROBLEMS, Problem, is_at_hand, random_pairs, random_splits
from reach import compare, comparison_header, draw
from tables import header, line

PICTURE = Path(__file__).parents[1] / "docs" / "pictures" / "quality-against-time.png"
DRAWN = "LMNN, letter", "NCA, letter5000", "ITML, letter"

# Each job's method, problem and peers.
JOBS = [
    ("LMNN", "letter", ["PyLMNN", "mlpack"]),
    ("LMNN", "isolet", ["PyLMNN"]),
    ("LMNN", "satimage", ["PyLMNN"]),
    ("NCA", "letter5000", ["scikit-learn"]),
    ("ITML", "letter", ["metric-learn"]),
]
SLOW_JOBS = [
    ("LMNN", "mnist", ["self-search", "PyLMNN"]),
    ("NCA", "letter", ["scikit-learn"]),
    ("NCA", "mnist", ["self-search"]),
]


def measure(method, name, peers, folder, *, path):
    problem = PROBLEMS[name](folder)
    arrays, error = {"X": problem.X, "y": problem.y}, partial(knn_error, problem=problem)
    if method == "ITML":
        arrays["pairs"], arrays["y"] = random_pairs(problem.y, 4000)
    published = {"NCA": {"alpha": 0}, "ITML": {"gamma": 1}}.get(method)
    return compare(
        f"{method}, {name}", method, arrays, error, peers, published=published, path=path
    )


def nca_over_splits(folder):
    """One split's test error is too noisy to rank two fits of the same method."""
    columns = "mean seconds", "time over ours", "mean objective", "mean error %", "each split"
    header("NCA on standardised satimage, five splits", "library", *columns)
    problems, ours = [], None
    for X, y, X_test, y_test in random_splits(folder, "satimage", 5):
        scale = StandardScaler().fit(X).transform  # scikit-learn's NCA errs more without it.
        problems.append(Problem(scale(X), y, scale(X_test), y_test))
    nw.NCA().fit(problems[0].X, problems[0].y)  # It loads the kernels.
    for library, learner in ("nearwise", nw.NCA), ("scikit-learn", NeighborhoodComponentsAnalysis):
        rows = []
        for problem in problems:
            model, seconds = timed(learner(random_state=0).fit, problem.X, problem.y)
            L = model.components_
            rows.append((seconds, nca_objective(L, problem.X, problem.y), knn_error(L, problem)))
        seconds, objective, error = np.mean(rows, axis=0)
        ours, each = ours or seconds, ", ".join(f"{row[2]:.2f}" for row in rows)
        line(
            library,
            f"{seconds:.3g}",
            f"{seconds / ours:.3g}",
            f"{objective:.0f}",
            f"{error:.2f}",
            each,
        )


def run(options):
    comparison_header("LMNN, NCA and ITML", "error %")
    curves = {
        f"{method}, {name}": measure(method, name, peers, options.data, path=name != "mnist")
        for method, name, peers in JOBS + SLOW_JOBS * options.slow
        if is_at_hand(options.data, name)
    }
    print(
        "\nPyLMNN and scikit-learn stop at their default of 50 iterations. mlpack's L-BFGS is "
        "capped at 50 iterations too, which is not its default."
    )
    draw({job: curves[job] for job in DRAWN}, PICTURE)
    if is_at_hand(options.data, "satimage"):
        nca_over_splits(options.data)
