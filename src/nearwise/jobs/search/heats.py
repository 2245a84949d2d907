"""The folds of a search's race, which must also show what happens to unseen documents."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.jobs.search.problem import Fold, Problem

FEW_QUERIES = 200
"""With so few, each query that a fold does not learn from costs it much."""
_PLENTY = 100  # queries with unseen documents, to tell what a mix costs those


class Heat(NamedTuple):
    """The held-out queries of all the folds, and which of them serve which purpose."""

    folds: list[Fold]
    rows: np.ndarray
    counts: np.ndarray
    """Those that are scored. A query whose documents were withheld is no fair sample."""
    are_unseen: np.ndarray


def heat_of(
    problem: Problem, given: list[Fold], rng: np.random.RandomState, *, new_documents: bool
) -> Heat:
    """Unless many queries have unseen documents, more folds withhold some from training."""
    validation, folds = problem.validation, given
    if len(given[0].train) + len(given[0].held) <= FEW_QUERIES and validation.info.times is None:
        folds = [half for fold in given for half in _halves(fold, validation.groups)]
    are_unseen = np.concatenate([problem.are_unseen(fold) for fold in folds])
    n_natural = len(are_unseen)
    if are_unseen.sum() < min(n_natural / 2, _PLENTY):
        made = (problem.with_unseen_documents(fold, rng) for fold in given)
        folds = folds + [fold for fold in made if len(fold.held)]
    rows = np.concatenate([fold.held for fold in folds])
    are_unseen = np.pad(are_unseen, (0, len(rows) - n_natural), constant_values=True)
    if new_documents and not are_unseen.any():
        raise ValueError(
            "new_documents needs queries whose documents can be withheld from training, but "
            "nearly all queries share theirs. Judge more different documents."
        )
    # A query that is unseen in both kinds of fold counts once.
    are_unseen[are_unseen] = ~pd.Index(rows[are_unseen]).duplicated()
    counts = are_unseen if new_documents else np.arange(len(rows)) < n_natural
    return Heat(folds, rows, counts, are_unseen)


def _halves(fold: Fold, groups: np.ndarray) -> list[Fold]:
    """Two folds that each hold out half as many groups, and so learn from more."""
    is_first = np.unique(groups[fold.held], return_inverse=True)[1] % 2 == 0
    halves = (own for own in (is_first, ~is_first) if own.any())
    return [Fold(np.union1d(fold.train, fold.held[~own]), fold.held[own]) for own in halves]
