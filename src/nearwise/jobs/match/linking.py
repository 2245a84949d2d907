"""A fitted distance and its answers, applied to one or two tables."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from nearwise.core.memory import require_memory
from nearwise.jobs.match.answers import NO_ANSWERS, Known, known_from
from nearwise.jobs.match.candidates import Candidates, distinct_pairs, positions_among
from nearwise.jobs.match.distance import USUAL_THRESHOLD, Distance, Scorer
from nearwise.jobs.match.entities import (
    average_linkage,
    implied_pairs,
    one_partner_each,
    pairs_within,
    votes,
)
from nearwise.jobs.match.records import Records, Sheet, records_of
from nearwise.jobs.match.similarities import cosines_of
from nearwise.supervise.sampling import linked_groups

_ANSWERED = 1000.0  # in log-odds, which no distance reaches, and a probability of exactly 1
_FULL = 0.7  # of a record's candidates, which if they match may hide more matches
_MOST_ROUNDS, _MOST_SCOUTS = 8, 200  # of the search for those, and of the records of one group

_MOST_PARTNERS = 10  # among the copies of one record, or their pairs would grow quadratically
# In log-odds. Equal rows must be far rarer than chance, and an answer still outranks them.
_DOUBT, _SUREST = 3.0, 30.0


def check_one_to_one(one_to_one: bool, has_two_tables: bool) -> None:
    if one_to_one and not has_two_tables:
        raise ValueError("One-to-one matching needs two tables, but only one was given.")


class Scored(NamedTuple):
    pairs: np.ndarray
    scores: np.ndarray

    def take(self, kept: np.ndarray) -> "Scored":
        return Scored(self.pairs[kept], self.scores[kept])


class Linkage(NamedTuple):
    scored: Scored
    """All the pairs of records that were compared."""
    links: Scored
    """The pairs of rows that match and lie within an entity."""
    entities: np.ndarray
    """Of each row."""

    def summary(self, sizes: list[int], titles: list[str]) -> str:
        """`sizes` and `titles` are those of the tables."""
        counts = np.bincount(self.entities)
        if len(sizes) == 1:
            return (
                f"The {sizes[0]:,} rows are {len(counts):,} entities. {(counts > 1).sum():,} of "
                f"those have more than one row, and the largest has {counts.max():,}."
            )
        left, right = np.split(counts[self.entities] > 1, sizes[:1])
        return (
            f"{len(self.links.pairs):,} matches join {left.sum():,} of the {len(left):,} rows of "
            f"{titles[0]} with {right.sum():,} of the {len(right):,} rows of {titles[1]}."
        )


@dataclass(frozen=True)
class Linker:
    """It compares records. Only its matches and its entities are those of rows."""

    scorer: Scorer
    known: Known
    threshold: float
    """In log-odds."""

    @property
    def records(self) -> Records:
        return self.scorer.records

    def log_odds(self, pairs: np.ndarray) -> np.ndarray:
        """An answer overrules the distance."""
        scores = with_equals(self.records, pairs, self.scorer.log_odds(pairs))
        if self.known.entities.max() >= 0:
            scores[self.known.differ(pairs)] = -_ANSWERED
            scores[self.known.agree(pairs)] = _ANSWERED
        return scores

    def ranked(self, row: int, *, by_cosine: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """A row's candidates and copies, the likeliest first, with probabilities or cosines.

        The rows of a second table are numbered after those of the first.
        """
        records, record = self.records, self.records.of_rows[row]
        listed = np.append(self.scorer.candidates.of(np.array([record])), record)
        rows = np.flatnonzero(np.isin(records.of_rows, listed))
        rows = rows[(rows != row) & (rows >= records.row_shift[1])]
        if not len(rows):
            return rows, np.empty(0)
        others, positions = np.unique(records.of_rows[rows], return_inverse=True)
        pairs = np.column_stack([np.full_like(others, record), others])
        scores = (
            cosines_of(records, pairs) if by_cosine else expit(self.log_odds(pairs).astype(float))
        )
        order = np.argsort(-scores[positions], kind="stable")
        return rows[order], scores[positions[order]]

    def scored_pairs(self, rows: np.ndarray | None = None) -> Scored:
        """The candidates of these records or of all, judged matches, and what their links imply."""
        records, n = self.records, len(self.records)
        rows = np.arange(n, dtype=np.int32) if rows is None else rows
        pairs = self.scorer.candidates.pairs(rows)
        scored = self._grown(self._with(self.known.links, Scored(pairs, self.log_odds(pairs))))
        links = scored.take(scored.scores >= self.threshold)
        more = [implied_pairs(*links, n, steps=len(records.sizes) + 1)]
        if not records.offset:  # A record's pair with itself stands for those of its copies.
            copied = rows[records.n_copies[rows] > 1]
            more += [pairs_within(linked_groups(links.pairs, n)), np.column_stack([copied, copied])]
        return self._with(np.vstack(more), scored)

    def _grown(self, scored: Scored) -> Scored:
        """A record whose candidates are mostly matches looks for more, outside its own group."""
        candidates, n = self.scorer.candidates, len(self.records)
        n_links = np.bincount(scored.pairs[scored.scores >= self.threshold].ravel(), minlength=n)
        full, sizes = np.flatnonzero(n_links >= _FULL * candidates.count), np.zeros(n, int)
        for _ in range(_MOST_ROUNDS if len(full) else 0):
            groups = linked_groups(scored.pairs[scored.scores >= self.threshold], n)
            before, sizes = sizes, np.bincount(groups)[groups]
            rows = full[sizes[full] > before[full]]
            if not len(rows := rows[rows % (1 + sizes[rows] // _MOST_SCOUTS) == 0]):
                break
            scored = self._with(candidates.outside(rows, groups), scored)
        return scored

    def _with(self, more: np.ndarray, scored: Scored) -> Scored:
        more = distinct_pairs(*more.T)
        more = more[positions_among(scored.pairs, *more.T) < 0]
        if not len(more):
            return scored
        merged = distinct_pairs(*np.vstack([scored.pairs, more]).T)
        scores = np.empty(len(merged), np.float32)
        scores[positions_among(merged, *scored.pairs.T)] = scored.scores
        scores[positions_among(merged, *more.T)] = self.log_odds(more)
        return Scored(merged, scores)

    def matches(self, scored: Scored, one_to_one: bool) -> Scored:
        """As pairs of rows."""
        links = scored.take(scored.scores >= self.threshold)
        rows, origins = _row_pairs(self.records, links.pairs)
        links = Scored(rows, links.scores[origins])
        if not one_to_one:
            return links
        return links.take(one_partner_each(rows, links.scores - self.threshold))

    def record_entities(self, scored: Scored) -> np.ndarray:
        leads = votes(scored.scores, self.threshold, self.scorer.distance.prior)
        return average_linkage(scored.pairs, leads, self.known)

    def entities(self, scored: Scored, one_to_one: bool) -> np.ndarray:
        """Of each row, numbered in the order of their first rows."""
        if one_to_one:
            return self._partners(self.matches(scored, True))
        records, entities = self.records, self.record_entities(scored)
        # Copies that say too little to match each other, or anything else, stay apart.
        is_whole = np.bincount(entities)[entities] > 1
        is_self_match = np.equal(*scored.pairs.T) & (scored.scores >= self.threshold)
        is_whole[scored.pairs[is_self_match, 0]] = True
        rows, alone = records.of_rows, len(records) + np.arange(len(records.of_rows))
        return pd.factorize(np.where(is_whole[rows], entities[rows], alone))[0]

    def _partners(self, links: Scored) -> np.ndarray:
        return pd.factorize(linked_groups(links.pairs, len(self.records.of_rows)))[0]

    def link(self, one_to_one: bool) -> Linkage:
        scored = self.scored_pairs()
        links = self.matches(scored, one_to_one)
        entities = self._partners(links) if one_to_one else self.entities(scored, False)
        return Linkage(scored, links.take(np.equal(*entities[links.pairs.T])), entities)


def plain_linker(distance: Distance, records: Records, candidates: Candidates) -> Linker:
    """One that knows no answer."""
    scorer = Scorer(distance, records, candidates, 2)
    return Linker(scorer, known_from(NO_ANSWERS, len(records)), USUAL_THRESHOLD)


def with_copies_apart(plain: Linker, sheet: Sheet, known: Known) -> Linker:
    """Where these answers about rows say different things of equal ones."""
    records = plain.records
    if len(sheet.distinct(known.entities)[0]) == len(records):
        return plain
    records = records_of(sheet, records.columns, records.counts, known.entities)
    candidates = Candidates(records, plain.scorer.candidates.count)
    return plain_linker(plain.scorer.distance, records, candidates)


def with_equals(records: Records, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Equal records match unless they could be so by chance. Empty ones match nothing."""
    keys = records.keys[pairs]
    (equal,) = np.nonzero(np.equal(*keys.T))
    scores = np.where((keys == 0).any(axis=1), -_ANSWERED, scores).astype(np.float32)
    equal = equal[keys[equal, 0] != 0]
    scores[equal] = np.maximum(scores[equal], _log_odds_of_equals(records, pairs[equal, 0]))
    return scores


def _log_odds_of_equals(records: Records, numbers: np.ndarray) -> np.ndarray:
    """For rows that equal these records, by how many would be expected to do so by chance."""
    n, n_tables = max(records.counts["records"], 2), len(records.sizes)
    expected = np.full(len(numbers), np.log(n))
    for values in records.values:
        ids = values.ids[numbers]
        others = (values.counts[ids] - n_tables).clip(1e-3)
        expected += np.log(others / n) * (ids > 0)
    return (-expected - _DOUBT).clip(max=_SUREST)


def _row_pairs(records: Records, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows that pairs of records stand for, in order, and the pair that each is from.

    If both records have many copies, each copy is paired with only a few of the other's.
    """
    counts = records.n_copies
    by_record, starts = np.argsort(records.of_rows, kind="stable"), np.cumsum(counts) - counts
    a, b = counts[pairs.T]
    longer = np.maximum(a, b)
    sizes = longer * np.minimum(a, b).clip(max=_MOST_PARTNERS)
    require_memory(100 * int(sizes.sum()), f"A list of {sizes.sum():,} matches", "Use cluster.")
    origins = np.repeat(np.arange(len(pairs)), sizes)
    within = np.arange(len(origins)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # Each step goes once through the copies of the commoner record, with the other's shifted.
    step, turn = np.divmod(within, longer[origins])
    a, b = a[origins], b[origins]
    turns = np.column_stack([(turn + step * (a < b)) % a, (turn + step * (a >= b)) % b])
    rows = np.sort(by_record[starts[pairs[origins]] + turns], axis=1)
    kept = np.unique(rows[:, 0] << 32 | rows[:, 1], return_index=True)[1]
    kept = kept[np.not_equal(*rows[kept].T)]
    return rows[kept], origins[kept]
