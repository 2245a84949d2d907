"""AutoMetric against the best of the raw, standardised and cosine distances, and on embeddings."""

import sys
import tempfile
import time
import warnings
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler, normalize

import nearwise as nw
from measures import timed
from nearwise.cli import main
from papers import error
from prediction import REAL, TABLES, split
from problems import blobs, letter, random_splits, standard_split
from processes import apart
from scale import error_of
from tables import header, line

SPLITS = {"ionosphere": 10, "balance": 10, "wine": 10, "orl": 5, "yaleb": 2}
SETS = "ionosphere", "balance", "wine", "usps", "isolet", "orl", "yaleb", "letter"


def problems_of(folder, name):
    if name in SPLITS:
        return list(random_splits(folder, name, SPLITS[name]))
    return [letter(folder) if name == "letter" else standard_split(folder, name)]


def accuracy_table(folder):
    columns = "splits", "plain error %", "AutoMetric error %", "cut", "seconds a fit"
    header("AutoMetric: 3-NN test error", "set", *columns)
    cuts = []
    for name in SETS:
        problems = problems_of(folder, name)
        plain = min(
            np.mean([error(view, problem) for problem in problems])
            for view in (FunctionTransformer(), StandardScaler(), Normalizer())
        )
        began = time.perf_counter()
        ours = np.mean([error(nw.AutoMetric(), problem) for problem in problems])
        seconds = (time.perf_counter() - began) / len(problems)
        cuts.append(1 - ours / plain)
        line(
            name, len(problems), f"{plain:.2f}", f"{ours:.2f}", f"{cuts[-1]:.0%}", f"{seconds:.1f}"
        )
    line("mean", "", "", "", f"{np.mean(cuts):.0%}", "")


def speed_table(folder):
    columns = "rows", "CPU seconds", "plain error %", "AutoMetric error %", "chosen"
    header("AutoMetric on tables, with its verdict", "table", *columns)
    for name in "letter", *TABLES:
        X, y, X_test, y_test = (
            letter(folder, 5000) if name == "letter" else split(folder, name, 5000)
        )
        metric = nw.AutoMetric(task="real" if name in REAL else "classes", n_jobs=1)
        with warnings.catch_warnings(action="ignore"):
            if name in ("letter", TABLES[0]):  # These two load the kernels.
                metric.fit(X, y)
            began = time.process_time()
            metric.fit(X, y)
            seconds = time.process_time() - began
            verdict = nw.evaluate(metric, X, y, X_test, y_test)
        errors = (f"{100 * (1 - score):.1f}" for score in (verdict.baseline, verdict.score))
        line(name, len(y), f"{seconds:.1f}", *errors, _chosen(metric))


def _chosen(metric):
    return "an average" if metric.plan_["parts"] else type(metric.plan_["learner"]).__name__


def fit_folder(folder, flags):
    model = folder.with_suffix(".nw")
    with suppress(SystemExit), redirect_stdout(sys.stderr):
        main(["fit", str(folder), "--target", "kind", "-o", str(model), *flags])
    return nw.load(model)


def parquet_table():
    columns = "seconds", "peak MB", "rows learned from", "method", "error %", "plain"
    header("nearwise fit on 10,000,000 rows of 32 columns in Parquet", "flags", *columns)
    with tempfile.TemporaryDirectory() as top:
        (folder := Path(top, "rows")).mkdir()
        for part in range(10):
            X, y = blobs(1_000_000, 32, part)
            table = pd.DataFrame(X).add_prefix("c").assign(kind=np.array([*"abcdefghij"])[y])
            table.to_parquet(folder / f"{part}.parquet")
        X, y = blobs(105_000, 32, 10)
        for flags in [], ["--method", "lda"]:
            (model, peak), seconds = timed(apart, fit_folder, folder, flags)
            errors = (
                f"{error_of(metric, rows, y, rows[100_000:], y[100_000:]):.1f}"
                for metric, rows in ((model, pd.DataFrame(X).add_prefix("c")), (None, X))
            )
            sizes = f"{seconds:.0f}", f"{peak:.0f}", f"{model.n_rows_:,}"
            line(" ".join(flags) or "none", *sizes, model.method_, *errors)


def embeddings_table(folder):
    header("banking77_minilm, with time_budget=30", "metric", "P@1", "MAP@R", "seconds")
    X, y, queries, truth = standard_split(folder, "banking77_minilm")

    def report(name, metric, rows=slice(None), asked=slice(None), noise=0.0, seconds=""):
        embed = normalize if metric is None else metric.transform
        noisy = queries + np.random.default_rng(0).normal(0, noise, queries.shape)
        scores = nw.retrieval_scores(
            embed(X[rows]), y[rows], embed(noisy[asked]), truth[asked], k=1
        )
        line(name, f"{100 * scores['P@1']:.1f}", f"{100 * scores['MAP@R']:.1f}", seconds)

    def fitted(rows=slice(None), **options):
        began = time.perf_counter()
        metric = nw.AutoMetric(time_budget=30, **options).fit(X[rows], y[rows])
        return metric, f"{time.perf_counter() - began:.0f}"

    report("cosine", None)
    metric, seconds = fitted()
    report("AutoMetric", metric, seconds=seconds)
    report("the same, with query noise of 1e-4", metric, noise=1e-4)
    metric, seconds = fitted(n_components=32)
    report("`n_components=32`", metric, seconds=seconds)
    metric, seconds = fitted(n_components=32, measure="MAP@R")
    report('`n_components=32, measure="MAP@R"`', metric, seconds=seconds)
    unseen = np.random.default_rng(0).permutation(77)[:27]
    rows, asked = np.isin(y, unseen), np.isin(truth, unseen)
    report("27 unseen intents: cosine", None, rows, asked)
    metric, seconds = fitted(~rows, new_classes=True)
    report("27 unseen intents: `new_classes=True`", metric, rows, asked, seconds=seconds)


def run(options):
    if options.slow:
        parquet_table()
    if options.data is not None:
        speed_table(options.data)
        accuracy_table(options.data)
        embeddings_table(options.data)
