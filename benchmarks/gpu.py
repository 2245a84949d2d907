"""The torch engine beside the CPU engine: on CPU tensors, or on the device that --device names."""

import nearwise as nw
from measures import knn_error, timed
from problems import PROBLEMS, Problem, blobs
from tables import header, line


def generated(n):
    return Problem(*blobs(n, 128), *blobs(2000, 128, seed=1))


def run(options):
    device, both = options.device or "cpu", (nw.LMNN, nw.NCA)
    jobs = [("letter", lambda: PROBLEMS["letter"](None), both)]
    if options.data:
        jobs.append(("isolet", lambda: PROBLEMS["isolet"](options.data), both))
    if options.data and (options.slow or device != "cpu"):
        jobs.append(("MNIST", lambda: PROBLEMS["mnist"](options.data), both))
    if device.startswith("cuda"):
        jobs.append(("1,000,000 generated rows of 128", lambda: generated(1_000_000), [nw.LMNN]))
    columns = "seconds", "over the CPU engine's", "objective", "its", "error %", "its"
    header(f"The torch engine with device={device!r}", "data", "learner", *columns)
    for name, load, learners in jobs:
        problem = load()
        for learner in learners:
            fits, seconds = [learner(device=device), learner()], []
            for fit in fits:
                fit.fit(problem.X[:2000], problem.y[:2000])  # This loads the kernels.
                seconds.append(timed(fit.fit, problem.X, problem.y)[1])
            line(
                name,
                learner.__name__,
                f"{seconds[0]:.2f}",
                f"{seconds[0] / seconds[1]:.2f}",
                *(f"{fit.objective_:.6g}" for fit in fits),
                *(f"{knn_error(fit.components_, problem):.2f}" for fit in fits),
            )
