"""Blocking keys, chosen to keep a sample's matches together and to join few strangers.

A *slot* takes one hash from a row: that of a cell, or a MinHash of the letters of a cell or of the
whole row, which survives most slips. A *key* is a few slots together. The keys are a greedy set
cover, as in Bilenko, Kamath and Mooney (2006).
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.jobs.match.columns import Column
from nearwise.jobs.match.large.hashing import Hashed, buffers_of
from nearwise.jobs.match.records import MIX
from nearwise.supervise.sampling import linked_groups

_WHOLE_ROW, _WHOLE_CELL = -1, 0  # in place of a slot's column, and of its seed
_SEEDS, _TEXT_SEEDS, _ROW_SEEDS = 2, 12, 24  # for a short cell, a text, and the whole row
_COMMON = 0.01  # of the rows. A run of letters that more of them have is a last resort.
_MOST_KEYS, _LONGEST_KEY = 48, 5
# In comparisons for each record: what a key costs by itself, and how many it may bring. A key with
# more has blocks that are too large to be compared in full.
_KEY_COST, _MOST_PAIRS = 0.02, 0.5
_EXAMINED = 1000  # pairs that agree in a slot, which show what else they agree in
_MINHASH_COST = 0.02  # for one cell, and four times as much for a whole row
_LEAST_GAIN = 0.0002  # of the matches, which a further key must find for its cost
# Imagined matches stand in for the rare ones that a sample lacks. They count as this many in all.
_N_IMAGINED, _IMAGINED_WEIGHT, _SURVIVES = 2000, 50, 0.75


class Keys(NamedTuple):
    slots: np.ndarray
    """The column and the seed of each."""
    members: np.ndarray
    """For each key, which slots it has."""
    common: np.ndarray
    """The leading bits of the hashes of common runs of letters."""
    n_records: int
    """Of the table that they were chosen for."""
    recall: float
    """The share of the sample's matches that they join."""

    @classmethod
    def of(cls, saved: dict[str, Any] | None) -> "Keys | None":
        return None if saved is None else cls(**saved)

    def values(self, read: Hashed) -> np.ndarray:
        """For each key and row, a hash, or 0 if one of its slots is empty."""
        slots = _slot_values(read, self.slots, self.common)
        return np.array([_joined(slots[own], turn) for turn, own in enumerate(self.members)])


def _joined(slots: np.ndarray, salt: int = 0) -> np.ndarray:
    key = np.full(slots.shape[1], salt + 1, np.uint64)
    for values in slots:
        key ^= key >> np.uint64(32)
        key *= MIX
        key += values
    return key * MIX * slots.all(axis=0)


def _slot_values(read: Hashed, slots: np.ndarray, common: np.ndarray) -> np.ndarray:
    from nearwise.jobs.match.large.kernels import least_grams

    is_common, (columns, seeds) = np.zeros(1 << 16, bool), slots.T
    is_common[common] = True
    values = np.full((len(slots), len(read.keys)), 0xFFFFFFFF, np.uint32)
    factors = (pd.util.hash_array(seeds.astype(np.int64)) | 1).astype(np.uint32)
    for number, (text, hashes) in enumerate(zip(read.texts, read.values, strict=True)):
        values[(columns == number) & (seeds == _WHOLE_CELL)] = ~hashes.astype(np.uint32)
        (own,) = np.nonzero(np.isin(columns, [number, _WHOLE_ROW]) & (seeds != _WHOLE_CELL))
        if len(own):
            least = least_grams(*buffers_of(text), factors[own], is_common)
            values[own] = np.minimum(values[own], least.T)
    return ~values


def _all_slots(columns: list[Column]) -> np.ndarray:
    slots = [(_WHOLE_ROW, -1 - seed) for seed in range(_ROW_SEEDS)]
    for number, column in enumerate(columns):
        seeds = range(1 + (_TEXT_SEEDS if column.kind == "text" else _SEEDS))
        slots += [(number, seed) for seed in seeds if not column.is_minor]
    return np.array(slots)


def learn_keys(
    read: Hashed, columns: list[Column], drawn: np.ndarray, matches: np.ndarray, sizes: list[int]
) -> Keys:
    """From the rows of a sample, of which those `drawn` at random are each of another entity.

    `matches` are pairs of its rows, and `sizes` are those of the whole tables.
    """
    starts, grams = read.terms(words=False, grams=True)
    is_drawn = np.repeat(np.isin(np.arange(len(read.keys)), drawn), np.diff(starts))
    counts = np.bincount(grams[is_drawn] >> 16, minlength=1 << 16)
    common = np.flatnonzero(counts > max(_COMMON * len(drawn), 4 * counts.mean(), 5))
    values = _slot_values(read, slots := _all_slots(columns), common)
    first, second = values[:, matches.T].transpose(1, 2, 0)
    rng, strangers = np.random.default_rng(0), values[:, drawn]
    imagined = strangers.T[rng.integers(len(drawn), size=_N_IMAGINED)] > 0
    # A slip in any cell may change the MinHash of the whole row.
    imagined &= rng.random(imagined.shape) < _SURVIVES ** np.where(slots[:, 0] < 0, 2, 1)
    agree = np.vstack([(first == second) & (first > 0), imagined])
    weights = np.r_[np.ones(len(matches)), np.full(_N_IMAGINED, _IMAGINED_WEIGHT / _N_IMAGINED)]
    costs = _Costs(strangers, slots, sizes)
    chosen: list[np.ndarray] = []
    is_kept, is_open = np.zeros(len(agree), bool), np.ones(len(agree), bool)
    while len(chosen) < _MOST_KEYS:
        key, gain = _best_key(agree[is_open], weights[is_open], costs)
        if not key or (chosen and gain < _LEAST_GAIN * weights.sum()):
            break
        chosen.append(np.isin(np.arange(len(slots)), key))
        is_kept |= agree[:, key].all(axis=1)
        # A chain of kept matches is enough, since its ends are then compared too.
        groups = linked_groups(matches[is_kept[: len(matches)]], len(read.keys))
        is_open = np.r_[np.not_equal(*groups[matches.T]), ~is_kept[len(matches) :]]
    members = np.array(chosen or [slots[:, 1] == _WHOLE_CELL])
    is_used, recall = members.any(axis=0), 1 - float(weights @ is_open / weights.sum())
    return Keys(slots[is_used], members[:, is_used], common, sum(sizes), recall)


class _Costs:
    """How many pairs of strangers would share a key, for each record of the whole tables."""

    def __init__(self, strangers: np.ndarray, slots: np.ndarray, sizes: list[int]) -> None:
        self._strangers, self._measured = strangers, dict[tuple[int, ...], float]()
        self._all = sizes[0] * sizes[-1] / sum(sizes) / (2 if len(sizes) == 1 else 1)
        self._drawn = max(strangers.shape[1] * (strangers.shape[1] - 1) / 2, 1)
        self._chances = np.array([self._n_pairs((slot,)) + 0.5 for slot in range(len(slots))])
        self._chances /= self._drawn
        self._given = np.array([_also_agreeing(strangers, values) for values in strangers])
        self.work = _MINHASH_COST * (slots[:, 1] != _WHOLE_CELL) * np.where(slots[:, 0] < 0, 4, 1)

    def _n_pairs(self, key: tuple[int, ...]) -> float:
        if key not in self._measured:
            values = np.sort(_joined(self._strangers[list(key)]))
            values = values[values > 0]
            counts = np.diff(np.flatnonzero(np.r_[True, values[1:] != values[:-1], True]))
            self._measured[key] = counts @ (counts - 1) / 2
        return self._measured[key]

    def chances(self, key: list[int]) -> np.ndarray:
        """That two strangers who share a key also agree in each slot."""
        return np.maximum(self._chances, self._given[key].max(axis=0, initial=0))

    def pairs(self, key: list[int]) -> float:
        """A sample cannot show a rare key, and one shared pair there may be a missed match."""
        measured = (self._n_pairs(tuple(sorted(key))) - 1) / self._drawn
        expected = np.prod([self.chances(key[:turn])[slot] for turn, slot in enumerate(key)])
        return float(self._all * max(measured, expected))

    def total(self, key: list[int]) -> float:
        return _KEY_COST + float(self.work[key].sum()) + self.pairs(key)


def _also_agreeing(strangers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each slot, the share of the pairs with equal `values` that agree in it too."""
    order = np.argsort(values, kind="stable")
    (shared,) = np.nonzero((np.diff(values[order]) == 0) & (values[order[1:]] > 0))
    shared = shared[:: 1 + len(shared) // _EXAMINED]
    first, second = strangers[:, order[shared]], strangers[:, order[shared + 1]]
    return ((first == second) & (first > 0)).sum(axis=1) / (len(shared) + 1)


def _best_key(agree: np.ndarray, weights: np.ndarray, costs: _Costs) -> tuple[list[int], float]:
    """The key that finds most weight for its cost, and that weight for a usual key's cost.

    One grows from every slot, by the slot that loses fewest matches for what it tells.
    """
    keys = [[slot] for slot in range(agree.shape[1])]
    table = agree.astype(np.float32)
    found, best, most = table * weights[:, None].astype(np.float32), [], 0.0
    extra = np.log1p(costs.work / _KEY_COST) / 2
    for _ in range(_LONGEST_KEY):
        gains, onward, growing = found.sum(axis=0), found.T @ table, []
        for number, (key, gain) in enumerate(zip(keys, gains.tolist(), strict=True)):
            if gain <= most:  # No longer key can find more, or cost less than a usual one.
                continue
            pairs = costs.pairs(key)
            if pairs <= _MOST_PAIRS and (merit := gain * _KEY_COST / costs.total(key)) > most:
                best, most = key, merit
            if pairs > _KEY_COST / 2:
                told = np.minimum(-np.log(costs.chances(key)), np.log(pairs / _KEY_COST * 2)).clip(
                    1e-6
                )
                losses = (np.log(gain / onward[number].clip(1e-9)) + 0.05 + extra) / told
                losses[key] = np.inf
                growing.append((number, int(losses.argmin())))
        if not growing:
            break
        keys = [[*keys[number], slot] for number, slot in growing]
        numbers, slots = np.array(growing).T
        found = found[:, numbers] * table[:, slots]
    return best, most
