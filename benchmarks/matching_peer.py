"""The entities of nearwise and of Splink for the same tables, each in a fresh process."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import pair_confusion_matrix

import nearwise as nw
from processes import HERE, apart, peers_python
from tables import header, line


def entity_f1(true, found):
    (_, wrong), (missed, right) = pair_confusion_matrix(true, found)
    return 2 * right / (2 * right + wrong + missed)


def splink(setup, tables, folder):
    paths, first = [], 0
    for table in tables:
        paths.append(Path(folder, f"{first}.parquet"))
        table.assign(unique_id=first + np.arange(len(table))).to_parquet(paths[-1])
        first += len(table)
    command = [peers_python(), HERE / "matching_splink.py", setup, Path(folder, "out.npz"), *paths]
    if (done := subprocess.run(command, capture_output=True, text=True, cwd=folder)).returncode:
        sys.exit(done.stderr[-2000:])
    return dict(np.load(command[3])), paths


def ours(paths):
    return timed_entities(*(pd.read_parquet(path).drop(columns="unique_id") for path in paths))


def timed_entities(left, right=None):
    nw.Matcher().fit(left[:50]).cluster(left[:50])
    began, used = time.perf_counter(), time.process_time()
    found = nw.Matcher().fit(left, to=right).cluster(left, to=right)
    return found, time.perf_counter() - began, time.process_time() - used


def beside_splink(name, setup, tables, true):
    with tempfile.TemporaryDirectory() as folder:
        peer, paths = splink(setup, tables, folder)
        (found, seconds, used), megabytes = apart(ours, paths)
    line(
        name, f"{100 * entity_f1(true, found):.2f}",
        f"{100 * max(entity_f1(true, own) for own in peer['entities']):.2f}",
        f"{seconds:.1f} s", f"{peer['seconds']:.1f} s", f"{seconds / peer['seconds']:.2f}",
        f"{used / peer['used']:.2f}",
        f"{megabytes:.0f} MB", f"{peer['megabytes']:.0f} MB",
    )  # fmt: skip


def peer_header(title):
    header(
        title, "set", "F1", "Splink", "time", "Splink", "ratio", "of CPU time", "memory", "Splink"
    )
