"""The precision and recall of some entities, from a review of a few rows that are drawn at random.

This is the estimator of Binette and others (2024), with the rows drawn by their share of the pairs.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from nearwise.core.hints import ColumnLike, Seed, TableLike
from nearwise.core.rows import random_stream
from nearwise.core.workers import thread_limit
from nearwise.jobs.match.applying import columns_in, linker_of
from nearwise.jobs.match.asking import evenly_drawn
from nearwise.jobs.match.candidates import stable_order
from nearwise.jobs.match.columns import frames_of
from nearwise.jobs.match.large.hashing import in_hashes
from nearwise.jobs.match.large.sample import neighbours_of
from nearwise.jobs.match.linking import Linker, Scored
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.stable import read_entities
from nearwise.jobs.match.verdict import binomial_interval, with_interval

USUAL_COUNT = 50
"""So many cases give intervals that are 10 to 40 points wide."""
_N_DRAWS = 400
# Of the draws: by the pairs that a row has, by those that it may lack, and evenly.
_FOR_PRECISION, _FOR_RECALL, _FOR_SURPRISES = 0.6, 0.35, 0.05
# A case shows so many rows of its entity, so many other entities, and so many rows of each.
_MOST_MEMBERS, _MOST_OTHERS, _MOST_OF_ANOTHER = 8, 6, 2
_WIDE = 30  # rows from a second search by words, and as many by each column of amounts
_NO_ESTIMATE = 1.0, 0.0, 1.0


class Case(NamedTuple):
    row: int
    others: np.ndarray
    """The rows to compare it with. Those of its entity come first."""
    is_member: np.ndarray
    stands_for: np.ndarray
    """The rows that each of the others stands for, itself included."""


@dataclass(frozen=True)
class Accuracy:
    """Each measure has its value and the ends of its 95% interval."""

    precision: tuple[float, float, float]
    recall: tuple[float, float, float]
    n_reviewed: int

    def __str__(self) -> str:
        if not self.n_reviewed:
            return "No entity has been reviewed yet."
        return (
            f"From {self.n_reviewed} reviewed case(s), precision is "
            f"{with_interval(*self.precision)} and recall is {with_interval(*self.recall)}, with "
            "95% intervals."
        )


class Review:
    """Estimate the precision and recall of entities, by having a person check a few of them.

    Each case is a row that was drawn at random, with other rows of its entity and the likeliest
    rows outside it. The reviewer says which of them are the same thing as that row. About 50 cases
    give intervals that are 10 to 40 points wide.

    Parameters
    ----------
    matcher : Matcher
        A fitted matcher.
    X : data frame, list of dict, list of str or the result of open_parquet
        The records.
    entities : array-like of int or None
        The entity of each row of `X`, and then of each row of `to`. None takes the matcher's own.
    to : data frame, list of dict, list of str or None
        A second table. Its rows are numbered after those of `X`.
    random_state : int, RandomState or None
        The seed of the draws.

    Attributes
    ----------
    answers : dict of int to list of int or None
        For each reviewed row, the rows that are the same as it, or None if it was skipped.
    entities : ndarray of int
        The entities under review.

    Notes
    -----
    Both measures count pairs of rows. A match that neither the matcher nor a second search brings
    up is counted as missed only if the reviewer finds it, so recall may be somewhat too high.

    References
    ----------
    Binette, Baek, Engineer, Jones, Dasylva and Reiter (2024). How to evaluate entity resolution
    systems: an entity-centric framework with application to inventor name disambiguation.

    Examples
    --------
    >>> from importlib.resources import files
    >>> import pandas as pd
    >>> from nearwise import Matcher, Review
    >>> people = pd.read_csv(files("nearwise") / "data" / "people.csv")
    >>> truth = people.pop("cluster").to_numpy()
    >>> review = Review(Matcher().fit(people), people)
    >>> for _ in range(50):
    ...     case = review.ask()
    ...     review.tell(case.row, case.others[truth[case.others] == truth[case.row]])
    >>> review.accuracy().precision[1] > 0.8
    True
    """

    def __init__(
        self,
        matcher: Matcher,
        X: TableLike,
        entities: ColumnLike | None = None,
        *,
        to: TableLike | None = None,
        random_state: Seed = 0,
    ) -> None:
        columns, rng = columns_in(matcher), random_stream(random_state)
        with thread_limit(matcher.n_jobs):
            linker = linker_of(matcher, X, to)
            scored, records = linker.scored_pairs(), linker.records
            given = linker.entities(scored, False) if entities is None else entities
            self.entities = read_entities(given, len(records.of_rows), "entities", allow_none=False)
            self._groups = groups = pd.factorize(self.entities)[0]
            self._sizes = sizes = np.bincount(groups)
            self._by_group, self._starts = stable_order(groups), np.cumsum(sizes) - sizes
            near = _nearest_outside(linker, scored, groups)
            self._draws, self._chances = self._drawn(near, rng)
            rows, tables = np.unique(self._draws), in_hashes(frames_of(X, to, columns), columns)
            found = neighbours_of(tables, records, rows, _WIDE)
            self._found = _likeliest_first(linker, np.vstack([found, _by_amounts(linker, rows)]))
        self._near = near[near["group"].isin(groups[rows])]
        self._seed = int(rng.randint(2**31))
        self.answers: dict[int, list[int] | None] = {}

    @property
    def fingerprint(self) -> str:
        """A hash of the entities and the draws, to which alone the answers apply."""
        return blake2b(np.r_[self._groups, self._draws, self._seed], digest_size=8).hexdigest()

    def _drawn(self, near: pd.DataFrame, rng: np.random.RandomState) -> tuple[np.ndarray, ...]:
        """Rows, and the chance of each at a draw."""
        groups, sizes = self._groups, self._sizes
        at_stake = np.sqrt(expit(near["score"].to_numpy(float))) * sizes[near["other"]]
        lacking = np.bincount(near["group"], at_stake, len(sizes))
        parts = (_FOR_PRECISION, sizes - 1), (_FOR_RECALL, lacking), (_FOR_SURPRISES, sizes > 0)
        chances = np.sum([share * own / max(own @ sizes, 1e-300) for share, own in parts], axis=0)
        chances = chances[groups] / (chances @ sizes)
        # Like rows lie together, so that even a few draws have their share of each sort.
        order = np.lexsort((rng.random(len(groups)), (lacking / sizes)[groups], sizes[groups] > 1))
        draws = order[evenly_drawn(chances[order], _N_DRAWS, rng)]
        return draws, chances[draws]

    def ask(self) -> Case | None:
        """Give the next case.

        Returns
        -------
        Case or None
            Its `row`, the `others` to compare that with, and whether each `is_member` of its
            entity. None means that no case is left.
        """
        left = (row for row in self._draws.tolist() if row not in self.answers)
        return next(map(self._case, left), None)

    def _case(self, row: int) -> Case:
        rng, group = np.random.default_rng([self._seed, row]), self._groups[row]
        members, counts = self._some_of(group, row, _MOST_MEMBERS, rng)
        found = self._found[self._found[:, 0] == row, 1]
        near = self._near.loc[self._near["group"] == group, "row"].to_numpy()
        heads = np.r_[near[: _MOST_OTHERS // 2], found[self._groups[found] != group], near]
        heads = heads[~pd.Series(self._groups[heads]).duplicated().to_numpy()][:_MOST_OTHERS]
        rows, weights = [members], [counts]
        for head in heads:
            mates, counts = self._some_of(self._groups[head], head, _MOST_OF_ANOTHER - 1, rng)
            rows.append(np.r_[head, mates])
            weights.append(np.r_[1, counts])
        others = np.concatenate(rows)
        return Case(row, others, self._groups[others] == group, np.concatenate(weights))

    def _some_of(
        self, group: int, but: int, most: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Random rows of a group, and how many each stands for."""
        rows = self._by_group[self._starts[group] :][: self._sizes[group]]
        rows = rows[rows != but]
        some = np.sort(rng.choice(rows, min(most, len(rows)), replace=False))
        return some, np.full(len(some), len(rows) / max(len(some), 1))

    def tell(self, row: int, same: Iterable[int] | None) -> None:
        """Record the answer to a case.

        Parameters
        ----------
        row : int
            The `row` of the case.
        same : iterable of int or None
            The rows that are the same thing as that one. They may include rows of other entities
            that the case did not show. None skips the case.
        """
        if row not in self._draws:
            raise ValueError(f"Row {row} is not that of a case. Take the cases from ask().")
        rows = None if same is None else sorted({int(own) for own in same} - {row})
        if rows and not 0 <= rows[0] <= rows[-1] < len(self._groups):
            raise ValueError(f"The rows are numbered from 0 to {len(self._groups) - 1}.")
        if same is not None and np.asarray(same).dtype == bool:
            raise ValueError("Give the numbers of the rows that are the same, not True and False.")
        self.answers[int(row)] = rows

    def accuracy(self) -> Accuracy:
        """Estimate the precision and the recall from the answers so far.

        Returns
        -------
        Accuracy
            Its `precision` and `recall` each hold the estimate and the ends of its 95% confidence
            interval. Print it to read it.
        """
        is_asked = np.isin(self._draws, list(self.answers))
        count = int(np.append(is_asked, False).argmin())  # Later repeats would favour common rows.
        draws = zip(self._draws[:count].tolist(), self._chances[:count], strict=True)
        tallies = [
            self._tally(row) / chance for row, chance in draws if self.answers[row] is not None
        ]
        hits, claimed, wanted = np.array(tallies).reshape(-1, 3).T
        n_reviewed = sum(same is not None for same in self.answers.values())
        return Accuracy(_share(hits, claimed), _share(hits, wanted), n_reviewed)

    def _tally(self, row: int) -> np.ndarray:
        """The row's true partners in its entity, all its partners there, and all its true ones."""
        case, same = self._case(row), np.array(self.answers[row], int)
        found = case.stands_for * np.isin(case.others, same)
        unshown = ~np.isin(self._groups[same], self._groups[[row, *case.others]])
        hits, claimed = found @ case.is_member, case.stands_for @ case.is_member
        return np.array([hits, claimed, found.sum() + unshown.sum()])


def _nearest_outside(linker: Linker, scored: Scored, groups: np.ndarray) -> pd.DataFrame:
    """For each group, the likeliest others in order, each with its nearest row and that score."""
    rows = linker.records.rows[scored.pairs]
    (kept,) = np.nonzero(np.not_equal(*groups[rows.T]))
    rows, scores = np.vstack([rows[kept], rows[kept, ::-1]]), np.tile(scored.scores[kept], 2)
    ends = {"group": groups[rows[:, 0]], "other": groups[rows[:, 1]], "row": rows[:, 1]}
    near = pd.DataFrame(ends | {"score": scores}).sort_values(
        "score", ascending=False, kind="stable"
    )
    return near.drop_duplicates(["group", "other"]).groupby("group").head(_MOST_OTHERS)


def _by_amounts(linker: Linker, rows: np.ndarray) -> np.ndarray:
    """Each of these rows with those of the nearest amounts, which need share no digit with it."""
    pairs, records = [np.empty((0, 2), int)], linker.records
    sides = np.split(np.arange(len(records.of_rows)), records.row_sizes[:-1])
    for values in records.values if isinstance(records, Records) else ():
        amounts = values.amounts[values.ids[records.of_rows]].real
        filled = [own[np.isfinite(amounts[own])] for own in sides]
        for own, others in zip(filled, filled[::-1], strict=True):
            own, others = (
                np.intersect1d(rows, own),
                others[np.argsort(amounts[others], stable=True)],
            )
            if len(own) and len(others):
                places = np.searchsorted(amounts[others], amounts[own])[:, None] - _WIDE // 2
                near = others.take(places + np.arange(_WIDE), mode="clip")
                pairs.append(np.column_stack([own.repeat(_WIDE), near.ravel()]))
    return np.vstack(pairs)


def _likeliest_first(linker: Linker, pairs: np.ndarray) -> np.ndarray:
    pairs = np.unique(pairs, axis=0)
    scores = linker.log_odds(np.sort(linker.records.of_rows[pairs], axis=1))
    return pairs[np.argsort(-scores, kind="stable")]


def _share(parts: np.ndarray, wholes: np.ndarray) -> tuple[float, float, float]:
    """A ratio of sums, with a binomial interval for as many cases as would vary this much."""
    if not wholes.any():
        return _NO_ESTIMATE
    value = min(float(parts.sum() / wholes.sum()), 1.0)
    variance = np.sum((parts - value * wholes) ** 2) / wholes.sum() ** 2
    # A case may go wrong as a whole, though none of these did.
    n = wholes.sum() ** 2 / (wholes @ wholes)
    return binomial_interval(
        value, min(n, value * (1 - value) / variance) if variance > 1e-12 else n
    )
