"""How alike two records are, column by column. The order within a pair makes no difference.

Saved matchers depend on these measures and their order. A new one needs a new field of `Column`.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist
from scipy import sparse

from nearwise.engine.blocks.runners import map_blocks
from nearwise.jobs.match.cells import NUMBER
from nearwise.jobs.match.columns import AMOUNTS, Column
from nearwise.jobs.match.records import Records, Values

# Equal values take one level for each fourfold step in the number of records that hold them, since
# a rare surname says more than a common one. This is Winkler's term-frequency adjustment.
_COMMON = 6 * 4 ** np.arange(8)
# The limits of NEAR, NEARER and NEAREST: as the share of a column's amounts that lie between two,
# or for points as the same town, district and street.
_BETWEEN, _KILOMETRES = (0.07, 0.012, 0.002), (10.0, 1.0, 0.1)
_SLIP_COSINE = 0.3  # A slip leaves at least this of a text, so others need no edit distance.
_OWN_CODE, _RARE_CODE = 0.1, 0.6  # of the weight of one rare word, to tell apart and to vouch
# The likeness of two cells from which they are at the levels FAINT, SIMILAR and CLOSE, and the
# share of each that the other record must hold for ELSEWHERE. Saved weights assume them.
_FAINT, _SIMILAR, _CLOSE, _ELSEWHERE = 0.35, 0.55, 0.75, 0.8

SHARED, HELD, FOUND = 0, slice(1, 3), slice(3, 5)
"""The parts of `kernels.overlaps`. The last two have an entry for each record of the pair."""


class Level:
    """The levels at which two cells can agree.

    FAINT, SIMILAR and CLOSE are rising grades of likeness. ELSEWHERE means that a cell's text is in
    another column of the other record. A slip is one typing error. RENUMBERED names are alike but
    for a number. The last four are for amounts that have few others between them.
    """

    EMPTY, UNLIKE, FAINT, ELSEWHERE, SIMILAR, CLOSE, ONE_SLIP, EQUAL = range(8)
    EQUALS = slice(EQUAL, EQUAL + len(_COMMON) + 1)
    RENUMBERED, NEAR_SLIP, NEAREST, NEARER, NEAR = range(EQUALS.stop, EQUALS.stop + 5)


N_LEVELS = Level.NEAR + 1


class Comparison(NamedTuple):
    """The last axis of each array has the pairs."""

    trigrams: np.ndarray
    """As `kernels.overlaps` gives them."""
    cosines: np.ndarray
    """For each column, and last for the whole records."""
    edits: np.ndarray
    """For each column, 1 minus the share of the letters that must be changed."""
    levels: np.ndarray


class WordEvidence(NamedTuple):
    """How much of its words the other record has. The axes are record, kind of word, and pair."""

    found: np.ndarray
    most_found: np.ndarray
    lacking: np.ndarray
    most_lacking: np.ndarray
    most_nearly_found: np.ndarray

    @property
    def have_own_codes(self) -> np.ndarray:
        """Whether each of the two records has a number or a code that the other lacks."""
        return (self.most_lacking[:, NUMBER:].max(axis=1) > _OWN_CODE).all(axis=0)

    @property
    def share_code(self) -> np.ndarray:
        return (self.most_found[:, NUMBER:].max(axis=1) > _RARE_CODE).all(axis=0)


class Measure(NamedTuple):
    column: int
    """The number after the last stands for the whole record."""
    sign: int
    """1 if more of it can only speak for a match, -1 if only against, and else 0."""
    values: np.ndarray


def compare(records: Records, pairs: np.ndarray) -> Comparison:
    """The field calls a pair's levels its comparison vector."""
    width, sums = len(records.columns), _overlaps(records, pairs)
    cosines = _cosines(sums)
    anywhere = np.minimum(*_found_shares(sums))
    edits, levels = np.zeros((width, len(pairs)), np.float32), np.zeros((width, len(pairs)), "i1")
    for number, (column, values) in enumerate(zip(records.columns, records.values, strict=True)):
        a, b = values.ids[pairs.T]
        is_filled = (sums[HELD, number] > 0).all(axis=0)
        is_equal, is_slip = is_filled & (a == b), np.zeros(len(pairs), bool)
        edits[number] = is_equal
        if column.kind != "text":
            lengths = np.maximum(values.lengths[a], values.lengths[b])
            # Longer values that share no trigram are many edits apart.
            may_be_near = (sums[SHARED, number] > 0) | (lengths <= 4)
            rest = np.flatnonzero(is_filled & ~is_equal & may_be_near)
            n_edits = _edit_distances(values, a[rest], b[rest], column.kind)
            edits[number, rest] = 1 - n_edits / lengths[rest]
            is_equal[rest], is_slip[rest] = n_edits == 0, n_edits == 1
        elif column.has_slips:
            rest = np.flatnonzero(is_filled & ~is_equal & (cosines[number] >= _SLIP_COSINE))
            rest = rest[np.abs(values.lengths[a[rest]] - values.lengths[b[rest]]) <= 1]
            rest = rest[_edit_distances(values, a[rest], b[rest], column.kind) <= 1]
            is_slip[rest] = ~word_evidence(records, pairs[rest]).have_own_codes
        likeness = np.maximum(edits[number], cosines[number])
        if column.kind == "number" and not (column.quantiles or column.is_point):
            likeness = np.fmax(likeness, _closeness(values, a, b, column))
        if values.items is not None:
            shared, *sizes = shared_members(values.items, a, b)
            # Lists with an item in common are similar, and close if one holds most of the other.
            overlap = _SIMILAR + 0.3 * _ratio(shared, np.minimum(*sizes))
            likeness = np.maximum(likeness, (shared > 0) * overlap)
        # From the weakest level to the strongest, each of which overrules those before it.
        level = np.full(len(pairs), Level.UNLIKE, "i1")
        level[np.maximum(likeness, anywhere[number]) >= _FAINT] = Level.FAINT
        level[likeness >= _SIMILAR] = Level.SIMILAR
        level[anywhere[number] >= _ELSEWHERE] = Level.ELSEWHERE
        level[likeness >= _CLOSE] = Level.CLOSE
        level[is_slip] = Level.ONE_SLIP
        level[is_equal] = equal_levels(values.counts[a[is_equal]])
        levels[number] = np.where(is_filled, level, Level.EMPTY)
        (rest,) = np.nonzero(is_filled & ~is_equal)
        if column.quantiles or column.is_point:
            levels[number, rest] = _by_gap(column, values, a[rest], b[rest], levels[number, rest])
        elif values.numerals is not None:
            rest = rest[likeness[rest] >= _SIMILAR]
            is_renumbered = _are_renumbered(values.numerals, a[rest], b[rest])
            levels[number, rest[is_renumbered]] = Level.RENUMBERED
    return Comparison(sums, cosines, edits, levels)


def levels_of(records: Records, pairs: np.ndarray) -> np.ndarray:
    """A row for each column."""
    return np.ascontiguousarray(map_blocks(partial(_levels, records), pairs).T)


def _levels(records: Records, pairs: np.ndarray) -> np.ndarray:
    return compare(records, pairs).levels.T


def cosines_of(records: Records, pairs: np.ndarray) -> np.ndarray:
    """Of the whole records, which is the plain similarity."""
    return map_blocks(partial(_whole_cosines, records), pairs)


def _whole_cosines(records: Records, pairs: np.ndarray) -> np.ndarray:
    return _cosines(_overlaps(records, pairs)[:, -1])


def _overlaps(records: Records, pairs: np.ndarray, *, of_words: bool = False) -> np.ndarray:
    from nearwise.jobs.match import kernels

    terms = records.words if of_words else records.trigrams
    weights = records.word_weights if of_words else records.trigram_weights
    return kernels.overlaps(*terms, weights, len(records.columns), pairs)


def are_equal(levels: np.ndarray) -> np.ndarray:
    return (levels >= Level.EQUALS.start) & (levels < Level.EQUALS.stop)


def shared_members(sets: sparse.csr_array, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    """How many members both of two sets have, and how many each has. Their indices are sorted."""
    from nearwise.jobs.match.kernels import shared_counts

    starts, a, b = sets.indptr.astype(np.int32, copy=False), a.astype("i4"), b.astype("i4")
    shared = shared_counts(starts, sets.indices.astype(np.int32, copy=False), a, b)
    return [shared, starts[a + 1] - starts[a], starts[b + 1] - starts[b]]


def _are_renumbered(numerals: sparse.csr_array, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether each name has a number that the other lacks, or only one has a sign."""
    shared, *sizes = shared_members(numerals, a, b)
    signs = np.zeros((2, len(a)), bool)
    for own, ids, size in zip(signs, (a, b), sizes, strict=True):
        own[size > 0] = numerals.indices[numerals.indptr[ids[size > 0]]] == 0
    return (np.minimum(*sizes) > shared) | np.not_equal(*signs)


def _by_gap(
    column: Column, values: Values, a: np.ndarray, b: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """The `levels` of different amounts, by their gap and not by their digits, but for a slip."""
    x, y = values.amounts[a], values.amounts[b]
    if column.is_point:
        gaps, limits = np.abs(x - y), _KILOMETRES
    else:
        knots, first, counts = np.unique(column.quantiles, return_index=True, return_counts=True)
        ranks = (first + counts / 2) / len(column.quantiles)
        # Past the ends of the fit's amounts, their mean density goes on.
        far = 1e3 * (knots[-1] / 2 - knots[0] / 2 or 1)
        curve = np.r_[knots[0] - far, knots, knots[-1] + far], np.r_[-500, ranks, 500]
        gaps, limits = np.abs(np.interp(x, *curve) - np.interp(y, *curve)), _BETWEEN
    is_slip = levels == Level.ONE_SLIP
    is_kept = levels == (Level.CLOSE if column.kind == "date" else Level.ELSEWHERE)
    found = np.where(is_kept, levels, Level.UNLIKE)
    for limit, level in zip(limits, (Level.NEAR, Level.NEARER, Level.NEAREST), strict=True):
        found[gaps < limit] = level
    found[is_slip] = np.where(gaps[is_slip] < max(limits), Level.NEAR_SLIP, Level.ONE_SLIP)
    return np.where(np.isnan(gaps), levels, found)


def equal_levels(counts: np.ndarray) -> np.ndarray:
    return Level.EQUAL + np.searchsorted(_COMMON, counts)


def _edit_distances(values: Values, a: np.ndarray, b: np.ndarray, kind: str) -> np.ndarray:
    """Swapping two neighbouring letters is one edit, and so is swapping the day and the month."""
    n_edits = cpdist(values.letters[a], values.letters[b], scorer=OSA.distance)
    if kind == "date":
        # A swap stays within the year. Cells that were not read as dates have no amount.
        (rest,) = np.nonzero((n_edits > 1) & ~(np.abs(values.amounts[a] - values.amounts[b]) > 366))
        first, second = (pa.array(values.letters[ids[rest]], pa.string()) for ids in (a, b))
        swapped = pc.replace_substring_regex(first, r"^(\d{4})(\d\d)(\d\d)$", r"\1\3\2")
        n_edits[rest[pc.equal(swapped, second).to_numpy(zero_copy_only=False)]] = 1
    return n_edits


def _closeness(values: Values, a: np.ndarray, b: np.ndarray, column: Column) -> np.ndarray:
    """From 0 to 1: by the ratio of two numbers, or by the logarithm of days or of 10 metres."""
    x, y = values.amounts[a], values.amounts[b]
    gaps = np.abs(x / 2 - y / 2)
    if column.kind == "date" or column.is_point:
        return np.fmax(1 - np.log1p(gaps * (200 if column.is_point else 2)) / 9, 0)
    return np.fmax(1 - 2 * gaps / np.maximum(np.abs(x), np.abs(y)).clip(1e-300), 0)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, np.float32(1e-12))


def _cosines(sums: np.ndarray) -> np.ndarray:
    return _ratio(sums[SHARED], np.sqrt(np.multiply(*sums[HELD])))


def _found_shares(sums: np.ndarray) -> np.ndarray:
    """For either side, the share of its weight that is anywhere in the other record."""
    return _ratio(sums[FOUND], sums[HELD])


def measures(records: Records, pairs: np.ndarray, found: Comparison) -> Iterator[Measure]:
    """What a distance weighs. Each is about 1 in size at most, and 0 for two empty cells."""
    words = _overlaps(records, pairs, of_words=True)
    # Two records that hold only a common word agree wholly, and yet that says little.
    substance = words[HELD, -1].min(axis=0).clip(0, 1)  # One rare word weighs 1.
    for measure in _raw_measures(records, pairs, found, words):
        yield measure._replace(values=measure.values * substance)


def _raw_measures(
    records: Records, pairs: np.ndarray, found: Comparison, words: np.ndarray
) -> Iterator[Measure]:
    width = len(records.columns)
    for number, (column, values) in enumerate(zip(records.columns, records.values, strict=True)):
        if column.is_minor:
            continue
        yield Measure(number, 0, found.levels[number] != Level.EMPTY)
        yield Measure(number, 1, are_equal(found.levels[number]))
        if column.has_numerals:
            yield Measure(number, -1, found.levels[number] == Level.RENUMBERED)
        if column.kind != "text":
            yield Measure(number, 1, found.edits[number] ** 2)
        if column.kind in AMOUNTS:
            a, b = values.ids[pairs.T]
            yield Measure(number, 1, _closeness(values, a, b, column))
        yield from _overlap_measures(number, found.trigrams[:, number])
        yield from _overlap_measures(number, words[:, number])
    yield from _overlap_measures(width, found.trigrams[:, width])
    yield from _overlap_measures(width, words[:, width])
    sums = word_evidence(records, pairs)  # Roots keep a long text from outweighing the rest.
    evidence = np.stack(sums._replace(found=sums.found**0.5, lacking=sums.lacking**0.5), axis=2)
    for side in evidence.min(axis=0), evidence.max(axis=0):
        for figures in side:
            yield from map(partial(Measure, width), (1, 1, -1, -1, 0), figures)


def word_evidence(records: Records, pairs: np.ndarray) -> WordEvidence:
    from nearwise.jobs.match import kernels

    terms = records.words, records.trigrams, records.spellings
    facts = records.word_weights, records.word_kinds, len(records.trigram_weights)
    figures = kernels.word_evidence(*terms, *facts, records.is_worded, pairs)
    return WordEvidence(*np.moveaxis(figures, 2, 0))


def _overlap_measures(number: int, sums: np.ndarray) -> Iterator[Measure]:
    shares, lacking = _found_shares(sums), (sums[HELD] - sums[FOUND]).min(axis=0).clip(0)
    yield Measure(number, 1, _cosines(sums))
    yield Measure(number, 1, shares.min(axis=0))
    yield Measure(number, 1, shares.max(axis=0))
    yield Measure(number, -1, np.sqrt(lacking) / 2)
