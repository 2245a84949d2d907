"""How often each job says that learning helped, where there is nothing to learn."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.jobs.metric.few_answers import learn_from_answers
from tables import header, line

N_FITS, N_ROWS = 200, 300


def rows(rng, n_columns=6):
    return rng.normal(size=(N_ROWS, n_columns))


def names(rng):
    """Records of which many look alike."""
    sounds = [a + b for a in "bdfgklmnprst" for b in "aeiou"]
    words = ["".join(rng.choice(sounds, 3)) for _ in range(150)]
    return pd.DataFrame(rng.choice(words, (N_ROWS, 3)), columns=["first", "last", "town"])


def metric_of_classes(rng):
    return nw.AutoMetric().fit(rows(rng), rng.integers(3, size=N_ROWS)).verdict_


def metric_of_targets(rng):
    return nw.AutoMetric().fit(rows(rng), rng.normal(size=N_ROWS)).verdict_


def classifier(rng):
    return nw.AutoClassifier().fit(rows(rng), rng.integers(2, size=N_ROWS)).verdict_


def regressor(rng):
    return nw.AutoRegressor().fit(rows(rng), rng.normal(size=N_ROWS)).verdict_


def search(rng):
    index = np.column_stack([np.arange(N_ROWS), rng.integers(100, size=N_ROWS)])
    links = nw.Links(index, rows(rng, 16)[:100], n_rows=N_ROWS)
    return nw.SearchAdapter().fit(rows(rng, 16), links).verdict_


def matcher_of_labels(rng):
    return nw.Matcher().fit(names(rng), rng.permutation(N_ROWS) // 2).verdict_


def matcher_of_pairs(rng):
    """Each record has one partner with its last name, and a coin says whether they match."""
    left = names(rng)
    index = np.column_stack([np.arange(N_ROWS)] * 2)
    right, same = names(rng).assign(last=left["last"]), rng.integers(2, size=N_ROWS)
    return nw.Matcher().fit(left, nw.Links(index, right, same, n_rows=N_ROWS)).verdict_


def page(rng):
    Z, index = rows(rng), rng.permutation(N_ROWS)[:120].reshape(-1, 2)
    pairs = nw.Pairs(index, rng.permutation(60) < 30, n_rows=N_ROWS)
    return learn_from_answers(Z, pairs, pairs, "plain", 0)[1]


JOBS = (
    metric_of_classes, metric_of_targets, classifier, regressor, search, matcher_of_labels,
    matcher_of_pairs, page,
)  # fmt: skip


def run(options):
    header(f"{N_FITS} verdicts on noise", "job", "helped", "harmed")
    for job in JOBS:
        with warnings.catch_warnings(action="ignore"):
            outcomes = Counter(job(np.random.default_rng(seed)).outcome for seed in range(N_FITS))
        shares = (f"{outcomes[outcome] / N_FITS:.1%}" for outcome in ("helped", "harmed"))
        line(job.__name__.replace("_", " "), *shares)
