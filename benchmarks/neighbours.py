"""LMNN and NCA beside their peers."""

import processes
from measures import OBJECTIVES, knn_error
from problems import PROBLEMS
from tables import header, line

# Each job's method and problem, then its quick peers and those that take many minutes.
JOBS = [
    ("LMNN", "letter", ["PyLMNN", "mlpack"], []),
    ("LMNN", "isolet", ["PyLMNN"], []),
    ("LMNN", "mnist", ["self-search"], ["PyLMNN"]),
    ("NCA", "letter5000", ["scikit-learn"], []),
    ("NCA", "letter", [], ["scikit-learn"]),
    ("NCA", "mnist", ["self-search"], []),
]


def run(options):
    columns = "seconds", "time over ours", "peak MB", "objective", "error %"
    header("LMNN and NCA", "job", "library", *columns)
    for method, name, peers, slow_peers in JOBS:
        if options.data is None and not name.startswith("letter"):
            continue
        problem, ours = PROBLEMS[name](options.data), None
        for library in ["nearwise", *peers, *(slow_peers if options.slow else [])]:
            result = processes.fit(library, method, X=problem.X, y=problem.y)
            ours, L = ours or result["seconds"], result["L"]
            objective = OBJECTIVES[method](L, problem.X, problem.y) if "self" not in library else 0
            line(
                f"{method}, {name}",
                library,
                f"{result['seconds']:.2f}",
                f"{result['seconds'] / ours:.3g}",
                f"{result['megabytes']:.0f}",
                f"{objective:.0f}" if objective else "",
                f"{knn_error(L, problem):.2f}",
            )
