"""The distances, compared by a small kernel regression on the same folds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearwise.core.workers import Workers
from nearwise.jobs.predict.judging import skill
from nearwise.jobs.predict.spaces import DIAGONAL_RFM, NETWORK, RFM, Method, Table, Training
from nearwise.judge.budget import Budget
from nearwise.judge.race import Entry, best_of, leads
from nearwise.supervise.validation import Scores

RACE_ENDS = 0.35
_LANDMARKS, _MOST_ROUNDS, _NOISE = 256, 5, 0.002
_NETWORK_RACES, _NETWORK_LEADS = 6000, 10_000  # training rows


class Fold(NamedTuple):
    training: Training
    held: np.ndarray


def methods_for(table: Table, n_rows: int) -> list[Method]:
    """The first is the likeliest to win, and is kept unless another leads it."""
    bends = table.layout.can_bend
    methods = [Method(table.view, bends, RFM), Method(table.view, bends, DIAGONAL_RFM)]
    methods += [Method(table.view, False, RFM)] * bends + [Method(table.view)]
    if n_rows >= _NETWORK_RACES:
        methods.insert(n_rows < _NETWORK_LEADS, Method(table.view, bends, NETWORK))
    return methods


def enter(table: Table, folds: list[Fold], method: Method, budget: Budget) -> Entry:
    """The method, at its best number of rounds."""

    def scores_by_round(fold: Fold, workers: Workers) -> Iterator[Scores]:
        Z, deadline = None, budget.deadline(RACE_ENDS)
        for space, centre, found in fold.training.rounds(method, _LANDMARKS, deadline, workers):
            Z = space.inputs(table.X[fold.held]) - centre if Z is None else Z
            guesses = found.ridge.predict(Z @ found.L.T, workers)
            yield skill(table.data.validation, table.Y, fold.held, guesses)

    entries: list[Entry] = []
    with Workers(1) as workers:  # The methods run side by side.
        each_round = zip(*(scores_by_round(fold, workers) for fold in folds), strict=True)
        for count, scores in enumerate(each_round, 1):
            plan = replace(method, rounds=count * (RFM in method.learner))
            entries.append(Entry(plan, Scores.joined(scores)))
            errors = [1 - entry.merit for entry in entries[-2:]]
            if count > 1 and errors[1] > (1 - _NOISE) * errors[0]:
                entries.pop()
                break
            if count == _MOST_ROUNDS or budget.is_past(RACE_ENDS):
                break
    budget.show(f"{entries[-1].scores.mean():7.2%}  {entries[-1].plan.name}")
    return entries[-1]


def choose(entries: list[Entry]) -> tuple[Method, str]:
    usual, best = entries[0], best_of(entries)
    if len(entries) == 1:
        return usual.plan, "There was time to try only one distance."
    if best is usual or leads(best, usual, doubt=0.0):
        return best.plan, f"Of the {len(entries)} distances tried, the one used here scored best."
    return usual.plan, (
        f"The default distance was kept. The candidate {best.plan.name!r} scored higher, but by "
        "no more than chance would explain."
    )
