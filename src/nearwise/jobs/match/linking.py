"""A fitted distance and its answers, applied to one or two tables."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from nearwise.core.memory import require_memory
from nearwise.jobs.match.answers import NO_ANSWERS, Known, known_from
from nearwise.jobs.match.bars import CERTAIN, Rules, no_rules
from nearwise.jobs.match.candidates import (
    Candidates,
    distinct_pairs,
    pair_keys,
    positions_among,
    stable_order,
)
from nearwise.jobs.match.distance import USUAL_THRESHOLD, Distance, Scorer
from nearwise.jobs.match.entities import (
    average_linkage,
    implied_pairs,
    one_partner_each,
    pairs_within,
    votes,
)
from nearwise.jobs.match.records import Numbering, Records, Sheet, records_of
from nearwise.supervise.sampling import linked_groups, links_to_first

if TYPE_CHECKING:
    from nearwise.jobs.match.large.batches import BatchScorer
    from nearwise.jobs.match.large.joins import KeyPairs

_FULL = 0.7  # of a record's candidates, which if they match may hide more matches
_MOST_ROUNDS, _MOST_SCOUTS = 8, 200  # of the search for those, and of the records of one group

_MOST_PARTNERS = 10  # among the copies of one record, or their pairs would grow quadratically


def check_one_to_one(one_to_one: bool, has_two_tables: bool) -> None:
    if one_to_one and not has_two_tables:
        raise ValueError("One-to-one matching needs two tables, but only one was given.")


class Scored(NamedTuple):
    pairs: np.ndarray
    scores: np.ndarray

    def take(self, kept: np.ndarray | slice) -> "Scored":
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
        entities = pd.factorize(self.entities)[0]
        counts = np.bincount(entities)
        if len(sizes) == 1:
            return (
                f"The {sizes[0]:,} rows are {len(counts):,} entities. {(counts > 1).sum():,} of "
                f"those have more than one row, and the largest has {counts.max():,}."
            )
        left, right = np.split(counts[entities] > 1, sizes[:1])
        return (
            f"{len(self.links.pairs):,} matches join {left.sum():,} of the {len(left):,} rows of "
            f"{titles[0]} with {right.sum():,} of the {len(right):,} rows of {titles[1]}."
        )


@dataclass(frozen=True)
class Linker:
    """It compares records. Only its matches and its entities are those of rows."""

    scorer: "Scorer | BatchScorer"
    known: Known
    rules: Rules
    threshold: float
    """In log-odds."""
    blocked: "KeyPairs | None" = None
    """Candidates in place of the scorer's own."""

    @property
    def records(self) -> Numbering:
        return self.scorer.records

    @property
    def whole(self) -> Scorer:
        """The scorer, where the tables were read whole."""
        assert isinstance(self.scorer, Scorer)
        return self.scorer

    @property
    def candidates(self) -> "Candidates | KeyPairs":
        return self.blocked or self.scorer.candidates

    def log_odds(self, pairs: np.ndarray) -> np.ndarray:
        """An answer or a rule overrules the distance."""
        scores = self.rules.overruled(pairs, self.scorer.log_odds(pairs))
        if self.known.entities.max() >= 0:
            scores[self.known.differ(pairs)] = -CERTAIN
            scores[self.known.agree(pairs)] = CERTAIN
        return scores

    def ranked(self, row: int, *, by_cosine: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """A row's candidates and copies, the likeliest first, with probabilities or cosines.

        The rows of a second table are numbered after those of the first.
        """
        records, record = self.records, self.records.of_rows[row]
        listed = np.append(self.whole.candidates.of(np.array([record])), record)
        if (settled := self.rules.settled[record]) >= 0:
            listed = np.append(listed, np.flatnonzero(self.rules.settled == settled))
        rows = np.flatnonzero(np.isin(records.of_rows, listed))
        rows = rows[(rows != row) & (rows >= records.row_shift[1])]
        if not len(rows):
            return rows, np.empty(0)
        others, positions = np.unique(records.of_rows[rows], return_inverse=True)
        pairs = np.column_stack([np.full_like(others, record), others])
        scores = (
            self.scorer.cosines(pairs) if by_cosine else expit(self.log_odds(pairs).astype(float))
        )
        order = np.argsort(-scores[positions], kind="stable")
        return rows[order], scores[positions[order]]

    def scored_pairs(self, rows: np.ndarray | None = None) -> Scored:
        """The candidates of these records or of all, judged matches, and what their links imply."""
        records, n = self.records, len(self.records)
        rows = np.arange(n, dtype=np.int32) if rows is None else rows
        pairs = self.candidates.pairs(rows)
        pairs = pairs if records.sources is None else pairs[records.may_meet(pairs)]
        if len(more := np.vstack([self.known.links, self._settled_pairs()])):
            pairs = distinct_pairs(*np.vstack([pairs, more]).T)
        scored = self._grown(Scored(pairs, self.log_odds(pairs)))
        links = scored.take(scored.scores >= self.threshold)
        groups = linked_groups(links.pairs, n)
        links = links.take(np.bincount(groups)[groups[links.pairs[:, 0]]] > 2)
        more = implied_pairs(*links, steps=len(records.sizes) + 1)
        if not records.offset:  # A record's pair with itself stands for those of its copies.
            copied = rows[records.n_copies[rows] > 1]
            more = np.vstack([more, pairs_within(groups), np.column_stack([copied, copied])])
        return self._with(more, scored)

    def _settled_pairs(self) -> np.ndarray:
        """Enough to join the records of each identifier. With two tables, all lie across them."""
        settled, offset = self.rules.settled, self.records.offset
        pairs = links_to_first(settled)
        if not offset:
            return pairs[np.not_equal(*pairs.T)]
        pairs = np.vstack([pairs, len(settled) - 1 - links_to_first(settled[::-1])])
        return pairs[np.not_equal(*(pairs >= offset).T)]

    def _grown(self, scored: Scored) -> Scored:
        """A record whose candidates are mostly matches looks for more, outside its own group."""
        candidates, n = self.candidates, len(self.records)
        if not isinstance(candidates, Candidates):  # A key has no limit on its records.
            return scored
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
        is_open = self.records.may_meet(more) | np.equal(*more.T)
        more = more[is_open & (positions_among(scored.pairs, *more.T) < 0)]
        if not len(more):
            return scored
        places = np.searchsorted(pair_keys(*scored.pairs.T), pair_keys(*more.T))
        pairs = np.insert(scored.pairs, places, more, axis=0)
        return Scored(pairs, np.insert(scored.scores, places, self.log_odds(more)))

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
        return average_linkage(scored.pairs, leads, self.known, self.rules)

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
        entities = entities[rows]
        if (is_parted := (records.n_copies > 1) & (self.rules.sources >= 0)).any():
            # The first copies of an entity's records stay together, and so do the second ones.
            (own,) = np.nonzero(is_parted[rows])
            turns = pd.Series(rows[own]).groupby(rows[own]).cumcount().to_numpy()
            entities[own] += turns << 32
        return pd.factorize(np.where(is_whole[rows], entities, alone))[0]

    def _partners(self, links: Scored) -> np.ndarray:
        return pd.factorize(linked_groups(links.pairs, len(self.records.of_rows)))[0]

    def link(self, one_to_one: bool, rows: np.ndarray | None = None) -> Linkage:
        """`rows` are as for `scored_pairs`."""
        scored = self.scored_pairs(rows)
        links = self.matches(scored, one_to_one)
        entities = self._partners(links) if one_to_one else self.entities(scored, False)
        return Linkage(scored, links.take(np.equal(*entities[links.pairs.T])), entities)


def plain_linker(distance: Distance, records: Records, candidates: Candidates) -> Linker:
    """One that knows no answer."""
    scorer = Scorer(distance, records, candidates, 2)
    n = len(records)
    return Linker(scorer, known_from(NO_ANSWERS, n), no_rules(n), USUAL_THRESHOLD)


def with_copies_apart(plain: Linker, sheet: Sheet, labels: np.ndarray, rules: Rules) -> Linker:
    """With these rules about rows, and a record for each label that equal rows have."""
    records, candidates = plain.whole.records, plain.whole.candidates
    if len(sheet.distinct(labels)[0]) > len(records):
        sources = None if records.sources is None else records.sources[records.of_rows]
        records = records_of(sheet, records.columns, records.counts, labels, sources)
        plain = plain_linker(plain.scorer.distance, records, Candidates(records, candidates.count))
    return replace(plain, rules=rules.take(records.rows))


def _row_pairs(records: Numbering, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows that pairs of records stand for, in order, and the pair that each is from.

    If both records have many copies, each copy is paired with only a few of the other's.
    """
    counts = records.n_copies
    by_record, starts = stable_order(records.of_rows), np.cumsum(counts) - counts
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
