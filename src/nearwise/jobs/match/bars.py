"""What the rules say about some records, and all that keeps groups of them from merging."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.jobs.match.answers import Known

CERTAIN = 1000.0
"""In log-odds, which no distance reaches, and a probability of exactly 1."""


class Rules(NamedTuple):
    """Each has an entry for each record."""

    agreed: np.ndarray
    """A number for its value in each column that must agree, or 0."""
    sources: np.ndarray
    """Its source, of which an entity may have only one record, or -1."""
    settled: np.ndarray
    """A number that it shares with the records that have its identifier, or -1."""

    def take(self, rows: np.ndarray) -> "Rules":
        return Rules(self.agreed[rows], self.sources[rows], self.settled[rows])

    def overruled(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """A NaN stays."""
        signs = np.where(self.forbid(pairs), -1, self.settle(pairs))
        return np.where(signs == 0, scores, CERTAIN * signs + 0 * scores).astype(scores.dtype)

    def forbid(self, pairs: np.ndarray) -> np.ndarray:
        (first, second), sources = self.agreed[pairs.T], self.sources[pairs.T]
        differ = ((first != second) & (first > 0) & (second > 0)).any(axis=1)
        return differ | (np.equal(*sources) & (sources[0] >= 0))

    def settle(self, pairs: np.ndarray) -> np.ndarray:
        first, second = self.settled[pairs.T]
        return (first == second) & (first >= 0)


def no_rules(n: int) -> Rules:
    nothing = np.broadcast_to(np.int32(-1), n)
    return Rules(np.zeros((n, 0), np.int32), nothing, nothing)


class Bars(NamedTuple):
    apart: np.ndarray
    """Pairs of units."""
    traits: np.ndarray
    """A row for each unit. Two units that differ in a column stay apart, unless one has 0."""
    sources: np.ndarray
    """A unit and one of its sources in each row."""

    def among(self, groups: np.ndarray, n_groups: int) -> "Bars":
        """For groups of the units, which break no bar."""
        traits = np.zeros((n_groups, self.traits.shape[1]), np.int32)
        for own, column in zip(traits.T, self.traits.T, strict=True):
            own[groups[column > 0]] = column[column > 0]
        sources = np.column_stack([groups[self.sources[:, 0]], self.sources[:, 1]])
        return Bars(groups[self.apart], traits, sources.astype(np.int64))

    def are_broken(self, groups: np.ndarray) -> np.ndarray:
        """For each group, whether its units differ in a trait or share a source."""
        is_broken, joined = np.zeros(len(groups), bool), self.among(groups, len(groups))
        for own, column in zip(joined.traits.T, self.traits.T, strict=True):
            is_broken[groups[(column > 0) & (column != own[groups])]] = True
        keys = np.sort(joined.sources[:, 0] << 32 | joined.sources[:, 1])
        is_broken[keys[1:][keys[1:] == keys[:-1]] >> 32] = True
        return is_broken


def bars_of(known: Known, rules: Rules) -> Bars:
    """Each record is a unit."""
    (judged,), (sourced,) = np.nonzero(known.entities >= 0), np.nonzero(rules.sources >= 0)
    members = pd.Series(judged, known.entities[judged])
    members = members[~members.index.duplicated()]
    # An answer may be about a row that this table lacks.
    apart = members.reindex(known.apart.ravel(), fill_value=-1).to_numpy().reshape(-1, 2)
    labels = [known.entities + 1] if known.are_labels else []
    traits = np.column_stack([rules.agreed, *labels]).astype(np.int32)
    sources = np.column_stack([sourced, rules.sources[sourced]])
    return Bars(apart[(apart >= 0).all(axis=1)], traits, sources)
