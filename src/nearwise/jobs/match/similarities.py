"""How alike two records are, column by column. The order within a pair makes no difference.

Saved matchers depend on these measures and their order. A new one needs a new field of `Column`.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist
from scipy import sparse

from nearwise.engine.blocks.runners import map_blocks
from nearwise.jobs.match.columns import AMOUNTS, Column
from nearwise.jobs.match.records import Records, Values

# Equal values take one level for each fourfold step in the number of records that hold them, since
# a rare surname says more than a common one. This is Winkler's term-frequency adjustment.
_COMMON = 6 * 4 ** np.arange(8)
# The limits of NEAREST, NEARER and NEAR: as the share of a column's amounts that lie between two,
# or for points as the same street, district and town.
_BETWEEN, _KILOMETRES = (0.002, 0.012, 0.07), (0.1, 1.0, 10.0)
_SLIP_COSINE = 0.3  # A slip leaves at least this of a text, so others need no edit distance.
_OWN_CODE = 0.1  # of the weight of one rare word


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


class Measure(NamedTuple):
    column: int
    """The number after the last stands for the whole record."""
    sign: int
    """1 if more of it can only speak for a match, -1 if only against, and else 0."""
    values: np.ndarray


def compare(records: Records, pairs: np.ndarray) -> Comparison:
    from nearwise.jobs.match import kernels

    width = len(records.columns)
    sums = kernels.overlaps(*records.trigrams, records.trigram_weights, width, pairs)
    cosines = _cosines(sums)
    anywhere = np.minimum(*_found_shares(sums))
    edits, levels = np.zeros((width, len(pairs)), np.float32), np.zeros((width, len(pairs)), "i1")
    for number, (column, values) in enumerate(zip(records.columns, records.values, strict=True)):
        a, b = values.places[pairs.T]
        is_filled = (sums[1, number] > 0) & (sums[2, number] > 0)
        is_equal, is_slip = is_filled & (a == b), np.zeros(len(pairs), bool)
        edits[number] = is_equal
        if column.kind != "text":
            lengths = np.maximum(values.lengths[a], values.lengths[b])
            # Longer values that share no trigram are many edits apart.
            rest = np.flatnonzero(is_filled & ~is_equal & ((sums[0, number] > 0) | (lengths <= 4)))
            n_edits = _edit_distances(values, a[rest], b[rest], column.kind)
            edits[number, rest] = 1 - n_edits / lengths[rest]
            is_equal[rest], is_slip[rest] = n_edits == 0, n_edits == 1
        elif column.has_slips:
            rest = np.flatnonzero(is_filled & ~is_equal & (cosines[number] >= _SLIP_COSINE))
            rest = rest[np.abs(values.lengths[a[rest]] - values.lengths[b[rest]]) <= 1]
            rest = rest[_edit_distances(values, a[rest], b[rest], column.kind) <= 1]
            is_slip[rest] = ~have_own_codes(word_evidence(records, pairs[rest]))
        likeness = np.maximum(edits[number], cosines[number])
        if column.kind == "number" and not (column.quantiles or column.is_point):
            likeness = np.fmax(likeness, _closeness(values, a, b, column))
        if values.items is not None:
            shared, *sizes = _shared(values.items, a, b)
            likeness = np.maximum(
                likeness, (shared > 0) * (0.55 + 0.3 * _ratio(shared, np.minimum(*sizes)))
            )
        levels[number] = np.select(
            [~is_filled, is_equal, is_slip, likeness >= 0.75, anywhere[number] >= 0.8,
             likeness >= 0.55, np.maximum(likeness, anywhere[number]) >= 0.35],
            [Level.EMPTY, equal_levels(values.counts[a]), Level.ONE_SLIP, Level.CLOSE,
             Level.ELSEWHERE, Level.SIMILAR, Level.FAINT],
            Level.UNLIKE,
        )  # fmt: skip
        (rest,) = np.nonzero(is_filled & ~is_equal)
        if column.quantiles or column.is_point:
            levels[number, rest] = _by_gap(column, values, a[rest], b[rest], levels[number, rest])
        elif values.numerals is not None:
            rest = rest[likeness[rest] >= 0.55]
            levels[number, rest[_are_renumbered(values.numerals, a[rest], b[rest])]] = (
                Level.RENUMBERED
            )
    return Comparison(sums, cosines, edits, levels)


def cosines_of(records: Records, pairs: np.ndarray) -> np.ndarray:
    """Of the whole records, which is the plain similarity."""
    return map_blocks(partial(_whole_cosines, records), pairs)


def _whole_cosines(records: Records, pairs: np.ndarray) -> np.ndarray:
    from nearwise.jobs.match import kernels

    width = len(records.columns)
    return _cosines(
        kernels.overlaps(*records.trigrams, records.trigram_weights, width, pairs)[:, -1]
    )


def are_equal(levels: np.ndarray) -> np.ndarray:
    return (levels >= Level.EQUALS.start) & (levels < Level.EQUALS.stop)


def _shared(sets: sparse.csr_array, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    """How many members both of two sets have, and how many each has."""
    sizes = np.diff(sets.indptr)
    return [np.diff(sets[a].multiply(sets[b]).indptr), sizes[a], sizes[b]]


def _are_renumbered(numerals: sparse.csr_array, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether each name has a number that the other lacks, or only one has a sign."""
    shared, *sizes = _shared(numerals, a, b)
    signs = [numerals[own][:, [0]].toarray()[:, 0] for own in (a, b)]
    return (np.minimum(*sizes) > shared) | np.not_equal(*signs)


def _by_gap(
    column: Column, values: Values, a: np.ndarray, b: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """The `levels` of different amounts, by their gap and not by their digits, but for a slip."""
    x, y = values.amounts[a], values.amounts[b]
    if column.is_point:
        gaps, steps = np.abs(x - y), _KILOMETRES
    else:
        knots, first, counts = np.unique(column.quantiles, return_index=True, return_counts=True)
        ranks = (first + counts / 2) / len(column.quantiles)
        # Past the ends of the fit's amounts, their mean density goes on.
        reach = 1e3 * (knots[-1] / 2 - knots[0] / 2 or 1)
        line = np.r_[knots[0] - reach, knots, knots[-1] + reach], np.r_[-500, ranks, 500]
        gaps, steps = np.abs(np.interp(x, *line) - np.interp(y, *line)), _BETWEEN
    is_slip, is_date = levels == Level.ONE_SLIP, column.kind == "date"
    return np.select(
        [np.isnan(gaps), is_slip & (gaps < steps[2]), is_slip, gaps < steps[0], gaps < steps[1],
         gaps < steps[2], levels == (Level.CLOSE if is_date else Level.ELSEWHERE)],
        [levels, Level.NEAR_SLIP, Level.ONE_SLIP, Level.NEAREST, Level.NEARER, Level.NEAR, levels],
        Level.UNLIKE,
    )  # fmt: skip


def equal_levels(counts: np.ndarray) -> np.ndarray:
    return Level.EQUAL + np.searchsorted(_COMMON, counts)


def _edit_distances(values: Values, a: np.ndarray, b: np.ndarray, kind: str) -> np.ndarray:
    """Swapping two neighbouring letters is one edit, and so is swapping the day and the month."""
    first, second = values.letters.take(a), values.letters.take(b)
    n_edits = cpdist(first.to_pylist(), second.to_pylist(), scorer=OSA.distance)
    if kind == "date":
        swapped = pc.replace_substring_regex(first, r"^(\d{4})(\d\d)(\d\d)$", r"\1\3\2")
        n_edits[pc.equal(swapped, second).to_numpy(zero_copy_only=False) & (n_edits > 1)] = 1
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
    return _ratio(sums[0], np.sqrt(sums[1] * sums[2]))


def _found_shares(sums: np.ndarray) -> np.ndarray:
    """For either side, the share of its weight that is anywhere in the other record."""
    return _ratio(sums[3:], sums[1:3])


def measures(records: Records, pairs: np.ndarray, found: Comparison) -> Iterator[Measure]:
    """What a distance weighs. Each is about 1 in size at most, and 0 for two empty cells."""
    from nearwise.jobs.match import kernels

    words = kernels.overlaps(*records.words, records.word_weights, len(records.columns), pairs)
    # Two records that hold only a common word agree wholly, and yet that says little.
    substance = words[1:3, -1].min(axis=0).clip(0, 1)  # One rare word weighs 1.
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
            a, b = values.places[pairs.T]
            yield Measure(number, 1, _closeness(values, a, b, column))
        yield from _overlap_measures(number, found.trigrams[:, number])
        yield from _overlap_measures(number, words[:, number])
    yield from _overlap_measures(width, found.trigrams[:, width])
    yield from _overlap_measures(width, words[:, width])
    evidence = word_evidence(records, pairs)
    evidence[:, :, [0, 2]] **= 0.5  # These are sums.
    for side in evidence.min(axis=0), evidence.max(axis=0):
        for figures in side:
            yield from map(partial(Measure, width), (1, 1, -1, -1, 0), figures)


def word_evidence(records: Records, pairs: np.ndarray) -> np.ndarray:
    """As `kernels.word_evidence` gives it."""
    from nearwise.jobs.match import kernels

    return kernels.word_evidence(
        records.words, records.trigrams, records.spellings, records.word_weights,
        records.word_kinds, len(records.trigram_weights), records.is_worded, pairs,
    )  # fmt: skip


def have_own_codes(evidence: np.ndarray) -> np.ndarray:
    """From `word_evidence`, whether each of two records has a code that the other lacks."""
    return (evidence[:, 1:, 3].max(axis=1) > _OWN_CODE).all(axis=0)


def _overlap_measures(number: int, sums: np.ndarray) -> Iterator[Measure]:
    shares, lacking = _found_shares(sums), (sums[1:3] - sums[3:]).min(axis=0).clip(0)
    yield Measure(number, 1, _cosines(sums))
    yield Measure(number, 1, shares.min(axis=0))
    yield Measure(number, 1, shares.max(axis=0))
    yield Measure(number, -1, np.sqrt(lacking) / 2)
