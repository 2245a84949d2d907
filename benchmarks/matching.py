"""Record matching: on judged pairs, with few answers, with none, and on a million records."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, precision_recall_curve

import matching_entities
import matching_large
import nearwise as nw
from matching_peer import beside_splink, peer_header, timed_entities
from matching_people import many_people, read_febrl
from nearwise.jobs.match.applying import linker_of
from tables import header, line

# Ditto's F1, from Li et al. (2020).
DITTO = {
    "abt_buy": 88.9,
    "amazon_google": 74.1,
    "walmart_amazon": 85.8,
    "dblp_acm": 99.0,
    "dirty_walmart_amazon": 82.6,
}
SIZES = 100_000, 1_000_000
N_ANSWERS = 100


def read_set(folder):
    left, right, train, valid, test = (
        pd.read_csv(folder / f"{name}.csv.gz")
        for name in ("tableA", "tableB", "train", "valid", "test")
    )
    return left, right, pd.concat([train, valid]).to_numpy(), test.to_numpy()


def links_of(judged, left, right):
    return nw.Links(judged[:, :2], right, judged[:, 2], n_rows=len(left))


def cosine_f1(left, right, train, test):
    texts = [
        table.drop(columns="id").astype("string").fillna("").agg(" ".join, axis=1)
        for table in (left, right)
    ]
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit(pd.concat(texts))
    A, B = map(vectorizer.transform, texts)
    known, new = (A[pairs[:, 0]].multiply(B[pairs[:, 1]]).sum(axis=1).A1 for pairs in (train, test))
    precision, recall, cuts = precision_recall_curve(train[:, 2], known)
    cut = cuts[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])]
    return f1_score(test[:, 2], new >= cut)


def whole_f1(matcher, left, right, judged):
    """Over every pair of the two tables. One that nobody judged counts as different."""
    matcher.answers_ = matcher.answers_ | {"same": []}  # or the answers would score themselves
    found = {*map(tuple, matcher.match(left, to=right)[["left", "right"]].to_numpy().tolist())}
    true = {*map(tuple, judged[judged[:, 2] == 1, :2].tolist())}
    return 2 * len(found & true) / (len(found) + len(true))


def kept_shares(matcher, left, right, judged):
    """Of the matches: among the left record's 10 candidates, and among those of either record."""
    linker = linker_of(matcher, left, right)
    candidates = linker.scorer.candidates
    pairs = linker.records.of_rows[judged[judged[:, 2] == 1, :2] + [0, len(left)]]
    return (candidates.of(pairs[:, 0]) == pairs[:, 1:]).any(axis=1).mean(), candidates.hold(
        pairs
    ).mean()


def judged_pairs(data):
    header(
        "Matching with judged pairs", "set", "TF-IDF cosine", "nearwise", "Ditto, published",
        "fit", "kept by left", "kept by either", "whole tables",
    )  # fmt: skip
    for name, published in DITTO.items():
        left, right, train, test = read_set(data / name)
        if name == "abt_buy":  # This loads or compiles the kernels.
            nw.Matcher().fit(left[:50], to=right[:50])
        began = time.perf_counter()
        matcher = nw.Matcher().fit(left, links_of(train, left, right))
        seconds, judged = time.perf_counter() - began, np.vstack([train, test])
        score = matcher.score(left, links_of(test, left, right))
        line(
            name, f"{100 * cosine_f1(left, right, train, test):.1f}", f"{100 * score:.1f}",
            published, f"{seconds:.1f} s",
            *(f"{share:.1%}" for share in kept_shares(matcher, left, right, judged)),
            f"{100 * whole_f1(matcher, left, right, judged):.1f}",
        )  # fmt: skip


def answered(left, right, train, test, if_unjudged):
    """The training labels answer the questions. One about a test pair is skipped."""
    answers = {(first, second): bool(same) for first, second, same in train.tolist()}
    answers |= {(first, second): None for first, second, _ in test.tolist()}
    questions = nw.Questions(left, to=right)
    while len(questions.answers.index) < N_ANSWERS:
        pair = questions.ask()
        questions.tell(*pair, answers.get(pair, if_unjudged))
    return questions.answers


def few_answers(data):
    header(
        "Matching with few answers", "set", "none", "all", f"{N_ANSWERS}, unjudged skipped",
        f"{N_ANSWERS}, unjudged different",
    )  # fmt: skip
    for name in DITTO:
        left, right, train, test = tables = read_set(data / name)
        few = (answered(*tables, if_unjudged) for if_unjudged in (None, False))
        none, full, *scores = (
            100 * nw.Matcher().fit(left, y, to=right).score(left, links_of(test, left, right))
            for y in (None, links_of(train, left, right), *few)
        )
        line(name, f"{none:.1f}", f"{full:.1f}", *(f"{f1:.1f} ({f1 / full:.0%})" for f1 in scores))


def people(data):
    peer_header("Matching people, with no answers")
    table = pd.read_csv(data / "fake_1000.csv", dtype="string")
    beside_splink("fake_1000", "tutorial", [table.drop(columns="cluster")], table["cluster"])
    for setup, names in ("febrl3", ["3"]), ("febrl4", ["4a", "4b"]):
        tables = [read_febrl(data, name) for name in names]
        true = pd.concat([table.pop("rec_id") for table in tables]).str.split("-").str[1]
        beside_splink(setup, setup, tables, true)


def scale(data):
    peer_header("Matching many people, with no answers")
    timed_entities(many_people(read_febrl(data, "4a"), SIZES[0])[0])  # This compiles the kernels.
    for n in SIZES:
        table, true = many_people(read_febrl(data, "4a").drop(columns="rec_id"), n)
        beside_splink(f"{n:,}", "large", [table], true)


def run(options):
    if options.data:
        warnings.filterwarnings("ignore", "The answers call")  # Three in Walmart-Amazon clash.
        for part in judged_pairs, few_answers, people, scale:
            part(options.data / "matching")
        matching_entities.run(options.data)
        matching_large.run(options.data, options.slow)
