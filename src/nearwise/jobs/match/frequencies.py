"""What the frequencies of a column's values show: its placeholders, its scale and its worth."""

import numpy as np

from nearwise.jobs.match.columns import Column
from nearwise.jobs.match.sheets import Sheet

_QUANTILES = np.linspace(0, 1, 101)
_MOST_MAJOR = 24  # columns
_MOST_PLACEHOLDERS, _FEWEST_HOLDERS, _GAP = 4, 8, 3
_RARELY = 0.01  # The share of pairs that agree in a column which nearly identifies a row.


def with_frequencies(sheet: Sheet, columns: list[Column]) -> list[Column]:
    rows = sheet.distinct()[0]
    places = [cells.places[rows] for cells in sheet.cells]
    values = [bags[own] for bags, own in zip(sheet.bags, places, strict=True)]
    counted = [np.unique(own[own != 0], return_counts=True) for own in values]
    suspects = [_far_commoner(*own) for own in counted]
    rests = [
        counts[~np.isin(keys, odd)] for (keys, counts), odd in zip(counted, suspects, strict=True)
    ]
    chances = np.array([chance_of_agreeing(counts) for counts in rests])
    worth = -np.log(chances) * [counts.sum() for counts in rests]
    is_minor = np.zeros(len(columns), bool)
    is_minor[np.argsort(-worth, kind="stable")[_MOST_MAJOR:]] = True
    telling = np.flatnonzero((chances < max(_RARELY, 4 / len(rows))) & ~is_minor)
    found = []
    for number, (column, cells) in enumerate(zip(columns, sheet.cells, strict=True)):
        own, others = values[number], [values[other] for other in telling if other != number]
        odd = [
            key
            for key in suspects[number]
            if number in telling and _are_strangers(own == key, others)
        ]
        amounts = cells.amounts[places[number][~np.isin(own, odd)]]
        amounts = amounts[np.isfinite(amounts)]
        quantiles = np.quantile(amounts, _QUANTILES, method="nearest") if len(amounts) else amounts
        found.append(
            column._replace(
                quantiles=tuple(quantiles.tolist()),
                placeholders=tuple(map(int, odd)),
                is_minor=bool(is_minor[number]),
            )
        )
    return found


def chance_of_agreeing(counts: np.ndarray) -> float:
    """For two records with a value, from how many have each. One more pair keeps it above 0."""
    total = float(counts.sum())
    return (float(counts @ (counts - 1.0)) + 1) / (total * (total - 1) + 1)


def _far_commoner(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The few values that a wide gap in their counts parts from all the others."""
    order = np.argsort(-counts, kind="stable")[: _MOST_PLACEHOLDERS + 1]
    top = counts[order]
    (gaps,) = np.nonzero((top[:-1] >= _GAP * top[1:]) & (top[:-1] >= _FEWEST_HOLDERS))
    return keys[order[: gaps.max(initial=-1) + 1]]


def _are_strangers(holds: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether these records share little in two telling columns, and in a third of them all.

    The records of one large entity have a common value too, but they also agree elsewhere.
    """
    n_varied = 0
    for values in others:
        counts = np.unique(values[holds & (values != 0)], return_counts=True)[1]
        n_varied += counts.sum() >= _FEWEST_HOLDERS and chance_of_agreeing(counts) < 0.05
    return n_varied >= max(2, len(others) / 3)
