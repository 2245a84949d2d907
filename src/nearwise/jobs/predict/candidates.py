"""What a predictor races: distances at their best number of rounds, and whether trees join them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearwise.core.workers import Workers
from nearwise.encode.tables.bends import MOST_NUMBERS
from nearwise.jobs.predict.judging import skill
from nearwise.jobs.predict.spaces import DIAGONAL_RFM, NETWORK, RFM, Method, Table, Training
from nearwise.judge.race import Entry, Race
from nearwise.supervise.validation import Scores

_LANDMARKS = 256  # Few suffice to rank the distances.
_MOST_ROUNDS, _NOISE = 5, 0.002  # A round of RFM that cuts the error by a lower share is the last.
_NETWORK_RACES, _NETWORK_LEADS = 6000, 10_000  # training rows. With fewer, a network overfits.
# Every leaf has a value for each class, and a tree looks at only a few of the columns.
_MOST_CLASSES, _MOST_COLUMNS = 64, 2000


class Fold(NamedTuple):
    training: Training
    held: np.ndarray


def methods_for(table: Table, n_rows: int) -> list[Method]:
    """The first is the likeliest to win, and is kept unless another beats it."""
    bends = table.layout.can_bend
    methods = [Method(table.view, bends, RFM), Method(table.view, bends, DIAGONAL_RFM)]
    if bends:
        methods.append(Method(table.view, False, RFM))
    methods.append(Method(table.view))
    if n_rows >= _NETWORK_RACES:
        methods.insert(1 if n_rows < _NETWORK_LEADS else 0, Method(table.view, bends, NETWORK))
    if len(table.data.unlabelled):  # Classes form clusters among embeddings, but not all tables.
        methods.insert(
            0 if table.data.vectors else 1, Method(table.view, learner=RFM, spreads=True)
        )
    return methods


def entry_of(table: Table, folds: list[Fold], method: Method, race: Race) -> Entry:
    """The method, at its best number of rounds."""

    n_landmarks = _LANDMARKS // 2 if suits_trees(table) else _LANDMARKS

    def scores_by_round(fold: Fold, workers: Workers) -> Iterator[Scores]:
        Z = None
        for space, centre, found in fold.training.rounds(
            method, n_landmarks, race.deadline, workers
        ):
            Z = space.inputs(table.X[fold.held]) - centre if Z is None else Z
            guesses = found.ridge.predict(Z @ found.L.T, workers)
            if len(table.data.unlabelled):
                guesses = _at_best_confidence(guesses, table.Y[fold.held])
            yield skill(table.data.validation, table.Y, fold.held, guesses)

    entries: list[Entry] = []
    with Workers(1) as workers:  # The methods run side by side.
        each_round = zip(*(scores_by_round(fold, workers) for fold in folds), strict=True)
        for count, scores in enumerate(each_round, 1):
            plan = replace(method, rounds=count if RFM in method.learner else 0)
            entries.append(Entry(plan, Scores.joined(scores)))
            errors = [1 - entry.merit for entry in entries[-2:]]
            if count > 1 and errors[1] > (1 - _NOISE) * errors[0]:
                entries.pop()
                break
            if count == _MOST_ROUNDS or race.budget.is_past(race.ends):
                break
    return entries[-1]


def _at_best_confidence(guesses: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Inferred labels make a model too sure and few make it unsure, which calibration mends."""
    centre = guesses.mean(axis=0)
    moves = guesses - centre
    return centre + moves * max(np.vdot(moves, Y - centre) / (np.vdot(moves, moves) or 1), 0)


def suits_trees(table: Table) -> bool:
    """The columns of an embedding or an image mean nothing alone."""
    most_columns = MOST_NUMBERS if table.data.vectors else _MOST_COLUMNS
    is_narrow = isinstance(table.X, np.ndarray) and table.X.shape[1] <= most_columns
    return is_narrow and table.targets.shape[1] <= _MOST_CLASSES
