"""Whether a few dozen simulated answers turn "similar" images into those alike in one way."""

import operator

import numpy as np

import nearwise as nw
from nearwise.cli.arguments.exploring import Serve
from nearwise.cli.serve_input import read_dataset
from nearwise.io.answer_file import Judgement, judged, resumed
from tables import header, line

NETWORK = "facebook/dinov2-small"
N_QUESTIONS, N_RUNS, N_RANDOM_RUNS, FIT_EVERY = 40, 5, 60, 4


def by_trait(labels, rows):
    """Of a triplet, it is a skip unless just one of the two has the first row's trait."""
    agree = (labels[list(rows[1:])] == labels[rows[0]]).tolist()
    if len(rows) == 2:
        return Judgement(rows, agree[0])
    row, first, second = rows
    order = (row, first, second) if agree[0] else (row, second, first)
    return Judgement(order, True if agree[0] != agree[1] else None)


def lesson(folder, labels, kind, seed, fit_every=FIT_EVERY):
    """The fit that picks the questions lags behind the answers, as it does on the page."""
    dataset, answers = read_dataset(Serve(data=folder, encoder=NETWORK, seed=seed)), ()
    fit = dataset.start
    for count in range(1, N_QUESTIONS + 1):
        answers += (by_trait(labels, resumed(fit.questions, answers, kind).ask()),)
        if count % fit_every == 0 and judged(answers):
            fit = dataset.teacher.fit(answers, operator.call)
    unasked = np.setdiff1d(np.arange(len(labels)), [answer.rows for answer in answers])
    before, after = (precision(own.ranking.E, labels, unasked) for own in (dataset.start, fit))
    return before, after, len(judged(answers)), fit.verdict and fit.verdict.outcome


def precision(E, labels, rows):
    nearest = nw.Index().add(E).search(E[rows], 11)[1][:, 1:]
    return np.mean(labels[nearest] == labels[rows, None])


def run(folder, truth):
    header(
        f"Share of 10 neighbours that are alike, after {N_QUESTIONS} questions",
        *("alike by", "questions", "not skipped", "plain", "learned", "worst run", "said helped"),
    )
    for kind in "pairs", "triplets":
        for trait, labels in truth.items():
            runs = [lesson(folder, labels.to_numpy(), kind, seed) for seed in range(N_RUNS)]
            before, after, counts, outcomes = zip(*runs, strict=True)
            shares = (f"{share:.0%}" for share in (np.mean(before), np.mean(after), min(after)))
            helped = f"{outcomes.count('helped')} of {N_RUNS}"
            line(trait, kind, f"{np.mean(counts):.0f}", *shares, helped)
    draws = np.random.default_rng(0).integers(2, size=(N_RANDOM_RUNS, len(truth)))
    outcomes = [lesson(folder, y, "pairs", seed, 20)[-1] for seed, y in enumerate(draws)]
    print(
        f"\nOn labels drawn at random, {outcomes.count('helped')} of {N_RANDOM_RUNS} verdicts "
        f"said helped, and {outcomes.count('harmed')} harmed."
    )
