"""Measure nearwise beside its peers, and print the results as Markdown."""

import argparse
from importlib import import_module
from pathlib import Path

# Each is imported when it runs. A child process imports this file again, and its peak memory
# would otherwise include the peers of every suite.
SUITES = [
    "neighbours", "classical", "drop_in", "online", "overheads", "maps", "scale", "index", "serve",
    "cluster", "gpu", "papers", "auto", "few_labels", "prediction", "search", "matching", "noise",
    "questions", "shapes", "images", "values",
]  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the data folder; without it, only letter runs")
    parser.add_argument("--slow", action="store_true", help="add peers that take many minutes")
    parser.add_argument("--device", help="also fit on this PyTorch device, such as cuda")
    parser.add_argument("--only", choices=SUITES, help="run one suite")
    options = parser.parse_args()
    for name in [options.only] if options.only else SUITES:
        import_module(name).run(options)
