"""What each column added to a pair's log-odds, or took away."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise.jobs.match.columns import columns_of
from nearwise.jobs.match.distance import Features, Scorer, features, level_evidence, unshared_words
from nearwise.jobs.match.similarities import FOUND, HELD, Comparison, compare


def explanations(
    scorer: Scorer, tables: list[pd.DataFrame], pairs: np.ndarray
) -> list[pd.DataFrame]:
    """`pairs` are of rows, with those of a second table after the first's."""
    columns, rows = scorer.records.columns, pairs - scorer.records.row_shift
    sides = columns_of(tables[0], columns, 0), columns_of(tables[-1], columns, len(tables) - 1)
    frames = []
    for pair, effects in zip(rows, _effects(scorer, scorer.records.of_rows[pairs]).T, strict=True):
        left, right = (
            [*(None if cells is None else cells.iloc[row] for cells in side), None, None]
            for side, row in zip(sides, pair, strict=True)
        )
        names = [*(column.label for column in columns), "(rivals)", "(prior)"]
        frame = pd.DataFrame({"left": left, "right": right}, names, dtype=object)
        frames.append(frame.assign(effect=effects.astype(float)))
    return frames


def _effects(scorer: Scorer, pairs: np.ndarray) -> np.ndarray:
    """The log-odds, taken apart: a row for each column, for the rivals and for the prior."""
    distance, records, words = scorer.distance, scorer.records, scorer.words
    found, rivals = compare(records, pairs), np.zeros(len(pairs))
    if distance.ranking is None:
        evidence = level_evidence(distance.evidence, found)
        return np.vstack([evidence, rivals, rivals + distance.prior])
    weights = distance.weights[scorer.sides]
    measured = features(records, distance.evidence, pairs)
    from_words = 0 if words is None else unshared_words(words, pairs) @ weights.words
    effects = _by_column(measured, weights.measures, from_words, found)
    if scorer.sides:
        # A margin is the pair's own rank less a rival's, so the columns have a part in it.
        _, ranks, from_margins = scorer.with_rivals(pairs)
        rivals = from_margins(np.full(len(pairs), distance.ranking[0]))
        parts = _by_column(measured, distance.ranking, 0, found)
        rise = parts.sum(axis=0)
        effects += parts * (from_margins(ranks) - rivals) / np.where(rise == 0, 1, rise)
    return np.vstack([effects, rivals, np.full(len(pairs), weights.measures[0])])


def _by_column(
    measured: Features, weights: np.ndarray, from_words: Any, found: Comparison
) -> np.ndarray:
    """What the whole records agree or differ in goes to the columns in which they do so."""
    terms, owners, width = measured.values * weights, measured.columns, len(found.levels)
    effects = np.array([terms[:, owners == number].sum(axis=1) for number in range(width)])
    whole = terms[:, owners == width]
    gain, loss = whole.clip(0).sum(axis=1), whole.clip(max=0).sum(axis=1) + from_words
    held, agreed = found.trigrams[HELD, :-1].sum(axis=0), found.trigrams[FOUND, :-1].sum(axis=0)
    for amount, shares in (gain, agreed), (loss, held - agreed):
        shares = shares.clip(0) + 1e-4 * held
        effects += amount * shares / shares.sum(axis=0).clip(1e-30)
    return effects
