"""A fitted distance and its answers, applied to one or two tables."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearwise.matching.answers import NO_ANSWERS, Known, known_from
from nearwise.matching.candidates import distinct_pairs, places_among
from nearwise.matching.distance import Scorer
from nearwise.matching.entities import average_linkage, implied_pairs, one_partner_each

_ANSWERED = 1000.0  # in log-odds


def check_one_to_one(one_to_one: bool, has_two_tables: bool) -> None:
    if one_to_one and not has_two_tables:
        raise ValueError("One-to-one matching needs two tables, but only one was given.")


class Linkage(NamedTuple):
    pairs: np.ndarray
    """All that were scored."""
    scores: np.ndarray
    links: np.ndarray
    """The places of the matches that lie within an entity."""
    entities: np.ndarray

    def summary(self, sizes: list[int], titles: list[str]) -> str:
        """`sizes` and `titles` are those of the tables."""
        counts = np.bincount(self.entities)
        if len(sizes) == 1:
            return (
                f"The {sizes[0]:,} rows are {len(counts):,} entities. {(counts > 1).sum():,} of "
                f"those have more than one row, and the largest has {counts.max():,}."
            )
        first, second = (
            f"{side.sum():,} of the {len(side):,} rows of {title}"
            for side, title in zip(
                np.split(counts[self.entities] > 1, sizes[:1]), titles, strict=True
            )
        )
        return f"{len(self.links):,} matches join {first} with {second}."


@dataclass(frozen=True)
class Linker:
    scorer: Scorer
    known: Known
    threshold: float
    """In log-odds."""

    @property
    def sizes(self) -> list[int]:
        return self.scorer.records.sizes

    def log_odds(self, pairs: np.ndarray) -> np.ndarray:
        return self.answered(pairs, self.scorer.log_odds(pairs))

    def answered(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """An answer overrules the distance. Without one, an empty record matches nothing."""
        is_empty = self.scorer.records.keys == 0
        scores = np.where(is_empty[pairs].any(axis=1), -_ANSWERED, scores)
        if self.known.entities.max() >= 0:
            scores[self.known.differ(pairs)] = -_ANSWERED
            scores[self.known.agree(pairs)] = _ANSWERED
        return scores

    def scored_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Candidates, judged matches and the pairs that links imply, with their log-odds."""
        records = self.scorer.records
        pairs = self.scorer.candidates.pairs(np.arange(len(records), dtype=np.int32))
        pairs, scores = self._with(self.known.links, pairs, self.log_odds(pairs))
        is_link, steps = scores >= self.threshold, len(records.sizes) + 1
        implied = implied_pairs(pairs[is_link], scores[is_link], len(records), steps)
        return self._with(implied, pairs, scores)

    def _with(
        self, more: np.ndarray, pairs: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        more = distinct_pairs(*more.T)
        more = more[places_among(pairs, *more.T) < 0]
        if not len(more):
            return pairs, scores
        merged = distinct_pairs(*np.vstack([pairs, more]).T)
        own = np.empty(len(merged), np.float32)
        own[places_among(merged, *pairs.T)] = scores
        own[places_among(merged, *more.T)] = self.log_odds(more)
        return merged, own

    def accepted(self, pairs: np.ndarray, scores: np.ndarray, one_to_one: bool) -> np.ndarray:
        """The places of the matches."""
        (links,) = np.nonzero(scores >= self.threshold)
        if not one_to_one:
            return links
        return links[one_partner_each(pairs[links], scores[links] - self.threshold)]

    def link(self, one_to_one: bool) -> Linkage:
        pairs, scores = self.scored_pairs()
        links, known = self.accepted(pairs, scores, one_to_one), self.known
        if one_to_one:  # The answers have had their say in the scores.
            known = known_from(NO_ANSWERS, len(known.entities))
        used = links if one_to_one else slice(None)
        entities = average_linkage(pairs[used], scores[used] - self.threshold, known)
        return Linkage(pairs, scores, links[np.equal(*entities[pairs[links].T])], entities)
