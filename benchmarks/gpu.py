"""The torch engine beside the CPU engine. It runs only with --device."""

import nearwise as nw
from measures import timed
from problems import PROBLEMS, blobs
from tables import header, line


def run(options):
    if options.device is None:
        return
    jobs = {"letter": lambda: PROBLEMS["letter"](None)[:2]}
    if options.data:
        jobs["MNIST"] = lambda: PROBLEMS["mnist"](options.data)[:2]
    if options.device.startswith("cuda"):
        jobs["1,000,000 generated rows of 128"] = lambda: blobs(1_000_000, 128)
    columns = "seconds", "CPU engine's time over it", "objective over the CPU engine's"
    header(f"LMNN with device={options.device!r}", "job", *columns)
    for name, load in jobs.items():
        (X, y), fits = load(), []
        for device in options.device, None:
            nw.LMNN(device=device).fit(X[:2000], y[:2000])
            fits.append(timed(nw.LMNN(device=device).fit, X, y))
        (ours, seconds), (usual, usual_seconds) = fits
        ratios = f"{usual_seconds / seconds:.2f}", f"{ours.objective_ / usual.objective_:.4f}"
        line(name, f"{seconds:.2f}", *ratios)
