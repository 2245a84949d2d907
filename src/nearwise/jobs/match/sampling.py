"""Some pairs of records that stand for all pairs, with the level at which each column agrees."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.jobs.match.candidates import Candidates, positions_among
from nearwise.jobs.match.records import MIX, Records
from nearwise.jobs.match.similarities import N_LEVELS, cosines_of, levels_of

# These bound the time of learning without answers, however long the tables are.
_MOST_RECORDS, _RANDOM_PAIRS, _SHARING_PAIRS = 60_000, 40_000, 60_000
_MOST_CELLS = 2_000_000  # of the records whose candidates are taken
_ALIKE = 0.15  # The share of the drawn pairs that could be candidates.
_LIKELIEST, _TYPICAL = 16_000, 12_000  # pairs that remain after thinning


class Sample(NamedTuple):
    pairs: np.ndarray
    levels: np.ndarray
    """A row for each column."""
    weights: np.ndarray
    """How many pairs each stands for."""
    is_candidate: np.ndarray

    def take(self, kept: np.ndarray) -> Self:
        parts = self.pairs[kept], self.levels[:, kept], self.weights[kept]
        return type(self)(*parts, self.is_candidate[kept])

    def one_hot(self) -> sparse.csr_array:
        """A row for each pair, with a 1 for each column's level."""
        d, n = self.levels.shape
        columns = (self.levels.T + N_LEVELS * np.arange(d, dtype=np.int32)).ravel()
        entries = np.ones(d * n, np.float32), columns, np.arange(0, d * n + 1, d)
        return sparse.csr_array(entries, (n, d * N_LEVELS))

    def tally(self, weights: np.ndarray) -> np.ndarray:
        """The sum of these weights, for each column and level."""
        return np.array([np.bincount(levels, weights, N_LEVELS) for levels in self.levels])

    def sum_of(self, table: np.ndarray) -> np.ndarray:
        """For each pair, from a figure for each column and level."""
        total = np.zeros(len(self.pairs))
        for figures, levels in zip(table, self.levels, strict=True):
            total += figures[levels]
        return total

    def by_pattern(self) -> tuple[Self, np.ndarray]:
        """One pair for all that look the same, with their weight, and where each pair went."""
        keys = self.is_candidate.astype(np.uint64)
        for levels in self.levels:
            keys = keys * MIX + levels.astype(np.uint64)
        patterns = pd.factorize(keys)[0]
        first = np.empty(patterns.max(initial=-1) + 1, np.intp)
        first[patterns] = np.arange(len(patterns))
        return self.take(first)._replace(weights=np.bincount(patterns, self.weights)), patterns

    def chances_to_stay(self, order: np.ndarray) -> np.ndarray:
        """1 for the first pairs in this `order`, and ever less for the others."""
        chances = _TYPICAL * self.weights / self.weights.sum()
        chances[order] = np.maximum(chances[order], _LIKELIEST / np.arange(1, len(order) + 1))
        return chances.clip(max=1)

    def thinned(self, chances: np.ndarray, rng: np.random.RandomState) -> tuple[np.ndarray, Self]:
        """The pairs that stay by these `chances`, which then weigh more."""
        (kept,) = np.nonzero(rng.random(len(chances)) < chances)
        return kept, self.take(kept)._replace(weights=self.weights[kept] / chances[kept])


def draw_sample(records: Records, candidates: Candidates, rng: np.random.RandomState) -> Sample:
    """First the candidates of many records, as `distinct_pairs`, and then other pairs."""
    rows = rng.permutation(len(records))[: min(_MOST_RECORDS, _MOST_CELLS // len(records.columns))]
    listed = candidates.pairs(rows)
    others, weights = _weighted_draws(records, rng)
    is_new = np.not_equal(*others.T) & records.may_meet(others)
    is_new &= positions_among(listed, *others.T) < 0
    if len(rows) < len(records):  # The other records' candidates are spoken for.
        cosines = cosines_of(records, others)
        alike = np.flatnonzero(is_new & (cosines > np.quantile(cosines, 1 - _ALIKE)))
        is_new[alike] = ~candidates.hold(others[alike])
    pairs = np.vstack([listed, others[is_new]])
    scale = 1 / (1 - (1 - len(rows) / len(records)) ** 2)  # Either record brings a pair in.
    weights = np.r_[np.full(len(listed), scale), weights[is_new]]
    levels = levels_of(records, pairs)
    candidates.searched.pairs, candidates.searched.levels = listed, levels[:, : len(listed)]
    return Sample(pairs, levels, weights, np.arange(len(pairs)) < len(listed))


def _weighted_draws(records: Records, rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Random pairs, and pairs that share a value, by multiple importance sampling.

    Random ones alone would seldom hold a household, and each that did would weigh far too much.
    """
    columns = zip(records.values, records.columns, strict=True)
    shared = [values.ids for values, column in columns if not column.is_minor]
    keys, offset = [np.ones(len(records), np.int32), *shared], records.offset
    wanted, drawn, rates = [_RANDOM_PAIRS] + [_SHARING_PAIRS // len(shared)] * len(shared), [], []
    for key, most in zip(keys, wanted, strict=True):
        left, right = key[: records.sizes[0]], key[offset:]
        counts = np.bincount(right, minlength=key.max() + 1)
        partners = counts[left] * (left > 0)
        count = min(2 * (total := int(partners.sum())), most)
        first = np.searchsorted(np.cumsum(partners), rng.random(count) * total, side="right")
        turns = (rng.random(count) * partners[first]).astype(int)
        second = np.argsort(right, kind="stable")[(np.cumsum(counts) - counts)[left[first]] + turns]
        drawn.append(np.column_stack([first, offset + second]))
        rates.append(count / max(total, 1) * (1 if offset else 2))
    pairs = np.vstack(drawn).astype(np.int32)
    are_shared = [np.equal(*key[pairs.T]) & (key[pairs[:, 0]] > 0) for key in keys]
    return pairs, 1 / (np.array(rates) @ are_shared)
