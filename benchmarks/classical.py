"""ITML, MMC, MLKR and MCML beside metric-learn."""

from functools import partial

from measures import knn_error, regression_error
from problems import PROBLEMS, random_pairs
from reach import compare, comparison_header

# The last item holds the parameters that give the published problem, where the default does not.
# On kin8nm, MLKR chooses no penalty by itself.
JOBS = [
    ("ITML", "letter", ["metric-learn"], {"gamma": 1}),
    ("MMC", "letter", ["metric-learn"], None),
    ("MLKR", "kin8nm", ["metric-learn"], None),
    ("MCML", "letter", [], None),
]


def run(options):
    comparison_header("Beside metric-learn", "test error")
    for method, name, peers, published in JOBS:
        if options.data is None and name != "letter":
            continue
        problem = PROBLEMS[name](options.data)
        arrays = {"X": problem.X, "y": problem.y}
        if method in ("ITML", "MMC"):
            arrays["pairs"], arrays["y"] = random_pairs(problem.y, 4000)
        error = partial(regression_error if method == "MLKR" else knn_error, problem=problem)
        compare(f"{method}, {name}", method, arrays, error, peers, published=published)
