"""ITML, MMC, MLKR and MCML beside metric-learn."""

import processes
from measures import OBJECTIVES, knn_error, regression_error
from problems import PROBLEMS, random_pairs
from tables import header, line

JOBS = [
    ("ITML", "letter", ["metric-learn"]),
    ("MMC", "letter", ["metric-learn"]),
    ("MLKR", "kin8nm", ["metric-learn"]),
    ("MCML", "letter", []),
]


def run(options):
    columns = "seconds", "time over ours", "peak MB", "objective", "test error"
    header("Beside metric-learn", "job", "library", *columns)
    for method, name, peers in JOBS:
        if options.data is None and name != "letter":
            continue
        problem, ours = PROBLEMS[name](options.data), None
        arrays = {"X": problem.X, "y": problem.y}
        if method in ("ITML", "MMC"):
            arrays["pairs"], arrays["y"] = random_pairs(problem.y, 4000)
        for library in ["nearwise", *peers]:
            result = processes.fit(library, method, **arrays)
            ours, L = ours or result["seconds"], result["L"]
            is_real = method == "MLKR"
            line(
                f"{method}, {name}",
                library,
                f"{result['seconds']:.3g}",
                f"{result['seconds'] / ours:.4g}",
                f"{result['megabytes']:.0f}",
                f"{OBJECTIVES[method](L, **arrays):.6g}",
                f"{regression_error(L, problem):.3f}"
                if is_real
                else f"{knn_error(L, problem):.2f}%",
            )
