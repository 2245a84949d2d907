"""Measure nearwise beside its peers, and print the results as Markdown."""

import argparse
from pathlib import Path

import auto
import classical
import cluster
import drop_in
import few_labels
import gpu
import images
import index
import maps
import matching
import neighbours
import noise
import online
import overheads
import papers
import prediction
import questions
import scale
import search
import serve
import shapes
import values

SPEED = neighbours, classical, drop_in, online, overheads, maps, scale, index, serve, cluster, gpu
QUALITY = (
    papers,
    auto,
    few_labels,
    prediction,
    search,
    matching,
    noise,
    questions,
    shapes,
    images,
    values,
)
SUITES = {suite.__name__: suite for suite in SPEED + QUALITY}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the data folder; without it, only letter runs")
    parser.add_argument("--slow", action="store_true", help="add peers that take many minutes")
    parser.add_argument("--device", help="also fit on this PyTorch device, such as cuda")
    parser.add_argument("--only", choices=SUITES, help="run one suite")
    options = parser.parse_args()
    for name in [options.only] if options.only else SUITES:
        SUITES[name].run(options)
