"""AutoMetric against the best of the raw, standardised and cosine distances, and on embeddings."""

import time

import numpy as np
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler, normalize

import nearwise as nw
from papers import error
from problems import letter, random_splits, standard_split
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
    unseen = np.random.default_rng(0).permutation(77)[:27]
    rows, asked = np.isin(y, unseen), np.isin(truth, unseen)
    report("27 unseen intents: cosine", None, rows, asked)
    metric, seconds = fitted(~rows, new_classes=True)
    report("27 unseen intents: `new_classes=True`", metric, rows, asked, seconds=seconds)


def run(options):
    if options.data is not None:
        accuracy_table(options.data)
        embeddings_table(options.data)
