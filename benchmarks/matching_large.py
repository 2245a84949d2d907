"""Matching every day and at scale: added rows, reviews, Parquet folders and a cluster."""

import contextlib
import io
import os
import signal
import tempfile
import threading
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import pair_confusion_matrix

import nearwise as nw
from fit_once import peak_megabytes
from matching_entities import ENTITY_SETS, read_set
from matching_peer import entity_f1
from matching_people import many_people, read_febrl
from nearwise.cli import main
from processes import apart
from tables import header, line

FILE_ROWS, N_REVIEWS, N_CASES = 250_000, 20, 50


def people(data, n):
    return many_people(read_febrl(data / "matching", "4a").drop(columns="rec_id"), n)


def added_rows(data):
    header(
        "Adding 1% of rows", "set", "full run", "added", "share", "numbers kept",
        "F1 against a full run",
    )  # fmt: skip
    sets = {name: read_set(data, name)[0][0] for name in ("musicbrainz20k", "historical_50k")}
    sets |= {f"{n:,} people": people(data, n)[0] for n in (100_000, 1_000_000)}
    for name, table in sets.items():
        n, began = len(table) * 100 // 101, time.perf_counter()
        old = (matcher := nw.Matcher().fit(table[:n])).cluster(table[:n])
        full, previous = time.perf_counter() - began, np.r_[old, [-1] * (len(table) - n)]
        matcher.cluster(table, previous=previous)  # This loads the kernels.
        began = time.perf_counter()
        found, seconds = matcher.cluster(table, previous=previous), time.perf_counter() - began
        line(
            name, f"{full:.1f} s", f"{seconds:.2f} s", f"{seconds / full:.2f}",
            f"{np.mean(found[:n] == old):.2%}",
            f"{100 * entity_f1(found, matcher.cluster(table)):.1f}",
        )  # fmt: skip


def reviews(data):
    header(
        f"{N_REVIEWS} reviews of {N_CASES} cases", "set", "precision", "estimate", "covered",
        "recall", "estimate", "covered", "wrong among the 20 most doubtful", "among all",
    )  # fmt: skip
    for name in ENTITY_SETS:
        (left, *right), true = read_set(data, name)
        to, found, cells = next(iter(right), None), [], []
        entities = (matcher := nw.Matcher().fit(left, to=to)).cluster(left, to=to)
        for seed in range(N_REVIEWS):
            review = nw.Review(matcher, left, entities, to=to, random_state=seed)
            for _ in range(N_CASES):
                case = review.ask()
                review.tell(case.row, case.others[true[case.others] == true[case.row]])
            found.append([(own := review.accuracy()).precision, own.recall])
        (_, wrong), (missed, hits) = pair_confusion_matrix(true, entities)
        for errors, figures in zip((wrong, missed), np.moveaxis(found, 0, 2), strict=True):
            real, (_, lows, highs) = hits / (hits + errors), figures
            cells += [
                f"{100 * real:.1f}",
                "{:.1f} ({:.0f} to {:.0f})".format(*100 * figures.mean(axis=1)),
                np.sum((lows <= real) & (real <= highs)),
            ]
        doubtful = matcher.weakest_links(left, entities, to=to)["entity"]
        is_wrong = (pd.Series(true).groupby(entities).nunique() > 1)[doubtful]
        line(name, *cells, f"{is_wrong.iloc[:20].mean():.0%}", f"{is_wrong.mean():.0%}")


def write_people(data, n, folder):
    table, true = people(data, n)
    folder.mkdir()
    for first in range(0, n, FILE_ROWS):
        table[first : first + FILE_ROWS].to_parquet(folder / f"{first:09}.parquet", index=False)
    return true


def command(folder, *flags):
    """The entities and the seconds of the whole command, from Parquet to Parquet."""
    began = time.perf_counter()
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        main(["match", str(folder), "-o", f"{folder}_out", *flags])
    seconds = time.perf_counter() - began
    return pd.read_parquet(f"{folder}_out", columns=["entity"])["entity"].to_numpy(), seconds


def on_workers(folder, megabytes, kill_after):
    """Also the greatest peak of a worker that lasted."""
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    limits = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": int(megabytes * 1e6)}
    # Dask leaves a limit of one thread in the environment, which later processes would inherit.
    with (
        patch.dict(os.environ),
        LocalCluster(**limits, **local) as cluster,
        Client(cluster) as client,
    ):
        if kill_after:
            victim = next(iter(client.run(os.getpid).values()))
            threading.Timer(kill_after, os.kill, (victim, signal.SIGKILL)).start()
        found = command(folder, "--scheduler", cluster.scheduler_address)
        return *found, max(client.run(peak_megabytes).values())


def folders(data, sizes):
    header("From Parquet to Parquet", "rows", "where", "F1", "time", "MB", "the same entities")
    with tempfile.TemporaryDirectory() as root:
        for n in sizes:
            true = apart(write_people, data, n, folder := Path(root, str(n)))[0]
            (alone, seconds), megabytes = apart(command, folder)
            score = f"{100 * entity_f1(true, alone):.2f}"
            line(f"{n:,}", "one process", score, f"{seconds:.1f} s", f"{megabytes:.0f}", "")
            runs = [(0, "two workers"), (seconds * 1.1, "one of them killed")]
            for kill_after, where in runs if n == sizes[0] else runs[:1]:
                found, longer, peak = on_workers(folder, megabytes / 2, kill_after)
                line(f"{n:,}", where, "", f"{longer:.1f} s", f"{peak:.0f}", (alone == found).all())


def run(data, slow):
    added_rows(data)
    reviews(data)
    folders(data, [1_000_000, 10_000_000] if slow else [1_000_000])
