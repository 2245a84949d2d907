"""What a user would receive from some scores, counted against the labels or the judged pairs."""

from dataclasses import dataclass

import numpy as np

from nearwise.jobs.match.answers import NO_ANSWERS, known_from
from nearwise.jobs.match.bars import Rules
from nearwise.jobs.match.candidates import positions_among
from nearwise.jobs.match.entities import average_linkage
from nearwise.jobs.match.examples import Examples
from nearwise.jobs.match.verdict import Tally


def entities_of(pairs: np.ndarray, leads: np.ndarray, rules: Rules) -> np.ndarray:
    """The rules overrule the scores here, and no answer does."""
    is_scored, unknown = np.isfinite(leads), known_from(NO_ANSWERS, len(rules.settled))
    return average_linkage(
        pairs[is_scored], rules.overruled(pairs, leads)[is_scored], unknown, rules
    )


@dataclass(frozen=True)
class PairTrial:
    """A case is a judged pair. One that the matcher would never compare is not accepted."""

    compared: np.ndarray
    """As `distinct_pairs`."""
    examples: Examples
    rules: Rules
    is_one_table: bool
    spread = 1.0

    @property
    def records(self) -> np.ndarray:
        """One of each case."""
        return self.examples.pairs[:, 0]

    def tallies(self, leads: np.ndarray) -> tuple[Tally, Tally]:
        """To choose by, and to report. `leads` are those of the `compared` pairs."""
        pairs, same = self.examples.pairs, self.examples.same
        accepted = np.append(leads, -1)[positions_among(self.compared, *pairs.T)]
        accepted = self.rules.overruled(pairs, accepted) >= 0
        if self.is_one_table:
            joined = np.equal(*entities_of(self.compared, leads, self.rules)[pairs.T])
            accepted = np.where(np.equal(*pairs.T), accepted, joined)
        tally = Tally(*np.array([accepted & same, accepted, same], float))
        return tally, tally


@dataclass(frozen=True)
class EntityTrial:
    """A case is a labelled entity, with its pairs and half of each false one."""

    compared: np.ndarray
    rows: np.ndarray
    """The labelled records."""
    cases: np.ndarray
    """The entity of each, numbered from 0."""
    n_copies: np.ndarray
    """Of every record."""
    rules: Rules
    n_records: int
    """In the whole table, of which these may be a sample."""

    @property
    def records(self) -> np.ndarray:
        return self.rows[np.unique(self.cases, return_index=True)[1]]

    @property
    def _share(self) -> float:
        return len(self.rows) / self.n_records

    @property
    def spread(self) -> float:
        """The verdict is about the other records, whose own F1 varies by chance too."""
        return float(np.sqrt(1 + min(1, self._share / (1.001 - self._share))))

    def tallies(self, leads: np.ndarray) -> tuple[Tally, Tally]:
        """By records, since copies must not change a choice, and by rows."""
        return self.counted(entities_of(self.compared, leads, self.rules))

    def counted(self, found: np.ndarray) -> tuple[Tally, Tally]:
        """The same, given the entity that was `found` for every record."""
        whole, found = np.bincount(found), found[self.rows]
        # A cell is the part of a true entity that lies in one found entity.
        keys = self.cases.astype(np.int64) << 32 | found
        _, first, cells = np.unique(keys, return_index=True, return_inverse=True)
        # A false pair shows only if both records are labelled. True partners show more often,
        # where whole entities are.
        partners = (np.bincount(found)[found] - 1).sum() / max((whole[found] - 1).sum(), 1)
        unseen = max(1, partners * (1 - self._share) / self._share)

        def tally(counts: np.ndarray) -> Tally:
            sizes, wanted = np.bincount(cells, counts), np.bincount(self.cases, counts)
            strangers = np.bincount(found, counts)[found[first]] - sizes
            hits = np.bincount(self.cases[first], sizes * (sizes - 1) / 2)
            false = np.bincount(self.cases[first], sizes * strangers * unseen / 2)
            return Tally(hits, hits + false, wanted * (wanted - 1) / 2)

        return tally(np.ones(len(self.rows))), tally(self.n_copies[self.rows])
