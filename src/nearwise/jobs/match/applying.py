"""A fitted matcher and some tables as a `Linker`: read whole, or by keys and in batches."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from nearwise.core.notices import warn
from nearwise.core.parameters import SHARE, check
from nearwise.engine.blocks.partitions import Frame
from nearwise.engine.blocks.runners import blocks_kept_local
from nearwise.jobs.match.answers import Known, known_from, read_answers, recalled
from nearwise.jobs.match.columns import Column, frames_of
from nearwise.jobs.match.distance import Distance
from nearwise.jobs.match.given import Given, answer_hashes, in_memory, likeness_among
from nearwise.jobs.match.large import limits
from nearwise.jobs.match.large.batches import BatchScorer, Comparer
from nearwise.jobs.match.large.hashing import hashed_tables, in_hashes, row_keys
from nearwise.jobs.match.large.joins import KeyPairs
from nearwise.jobs.match.large.keys import Keys, learn_keys
from nearwise.jobs.match.large.sample import Drawn, draw
from nearwise.jobs.match.linking import Linker
from nearwise.jobs.match.records import Numbering, RowHashes, Sheet, numbering_of, read_sheet
from nearwise.jobs.match.reuse import reuse_search
from nearwise.jobs.match.rules import RuleColumns, read_rules, sources_in
from nearwise.learn.base import check_parameters

if TYPE_CHECKING:
    from nearwise.jobs.match.matcher import Matcher

_FEWEST_RIVALS = 30  # records in a table, for the best of them to mean what it did in the fit
_OUTGROWN = 4  # times as many records share so many keys by chance that new ones are needed


def columns_in(matcher: "Matcher") -> list[Column]:
    check_is_fitted(matcher)
    return [Column(**part) for part in matcher.columns_]


def rule_columns(matcher: "Matcher", columns: list[Column]) -> RuleColumns:
    named = matcher.must_agree, matcher.identifiers, matcher.source, matcher.one_per_source
    return RuleColumns.among(columns, *named)


def linker_of(matcher: "Matcher", X: Any, to: Any, y: Any = None, *, whole: bool = False) -> Linker:
    """Any answers `y` replace those of the fit. Only a `whole` linker has `Records`."""
    tables = frames_of(X, to, columns_in(matcher))
    is_large = not whole and limits.is_large(list(map(len, tables)))
    return linker_for(matcher, given_to(matcher, tables, y, quickly=is_large), whole=whole)


def given_to(matcher: "Matcher", tables: list[Frame], y: Any, *, quickly: bool) -> Given:
    """Read `quickly`, the rows are only hashed."""
    check_parameters(matcher)
    check("threshold_", matcher.threshold_, SHARE)
    columns, sizes = columns_in(matcher), list(map(len, tables))
    tables = tables if quickly else list(in_memory(tables))
    hashes = in_hashes(tables, columns)
    read = row_keys(hashes) if quickly else read_sheet(tables, columns)
    if y is None:
        known = _recalled(matcher.answers_, tables, columns, read)
    else:
        known = known_from(read_answers(y, sizes, matcher), sum(sizes))
    likeness = partial(likeness_among, tables, columns, matcher.counts_)
    keys, named = read.keys if isinstance(read, Sheet) else read, rule_columns(matcher, columns)
    ruling = read_rules(named, tables, keys, known, likeness, matcher.placeholders_)
    sources = sources_in(tables, matcher.source) if matcher.across_sources_ else None
    return replace(Given.of(tables, read, known, ruling, sources), hashes=hashes)


def _recalled(
    saved: dict[str, Any], tables: list[Frame], columns: list[Column], read: Sheet | np.ndarray
) -> Known:
    if isinstance(read, Sheet):
        return recalled(saved, read.hashes)
    if not len(saved["same"]):
        return recalled(saved, RowHashes(list(map(len, tables)), read))
    # An answer outlasts more changes of spelling than a quick key does, so a miss reads all rows.
    quick = saved.get("quick_keys")
    is_wanted = np.ones(len(read), bool) if quick is None else np.isin(read, quick)
    if quick is not None and len(np.unique(read[is_wanted])) < len(quick):
        is_wanted[:] = True
    return recalled(saved, answer_hashes(tables, columns, is_wanted))


def linker_for(matcher: "Matcher", given: Given, *, whole: bool = False) -> Linker:
    if not whole and limits.is_large(given.sizes):
        records = numbering_of(given.sizes, given.keys, given.labels, given.sources)
        if limits.is_large(records.sizes) and (keys := _keys_for(matcher, given, records)):
            scorer = BatchScorer(
                _comparer(matcher, records.sizes),
                given.tables,
                records,
                KeyPairs(keys, given.tables, columns_in(matcher), records),
            )
            return _linker(matcher, scorer, given)
    return linker_within(matcher, given)


def linker_within(
    matcher: "Matcher", given: Given, sizes: list[int] | None = None, keys: Keys | None = None
) -> Linker:
    """For tables in memory, which may be a part of larger ones with these `sizes`."""
    columns = columns_in(matcher)
    sheet = given.sheet or read_sheet(in_memory(given.tables), columns)
    sizes = sizes or np.bincount(sheet.hashes.sides[sheet.distinct(given.labels)[0]]).tolist()
    scorer = _comparer(matcher, sizes).scorer(sheet, given.labels, given.sources)
    reuse_search(matcher, sheet, scorer.records, scorer.candidates)
    linker = _linker(matcher, scorer, given)
    return replace(linker, blocked=keys and KeyPairs(keys, given.tables, columns, linker.records))


def _linker(matcher: "Matcher", scorer: Any, given: Given) -> Linker:
    threshold = float(logit(np.clip(matcher.threshold_, 1e-300, 1 - 1e-16)))
    known, rules = given.known.among(scorer.records), given.rules.take(scorer.records.rows)
    return Linker(scorer, known, rules, threshold)


def _comparer(matcher: "Matcher", sizes: list[int]) -> Comparer:
    counts, fitted = matcher.counts_, matcher.counts_["sizes"]
    distance = Distance.of(matcher.distance_).among_more(max(sizes) / max(fitted))
    sides = _sides(fitted, sizes)
    return Comparer(distance, columns_in(matcher), counts, matcher.n_candidates, sides)


def _sides(fitted: list[int], sizes: list[int]) -> int:
    """How many records of a pair have rivals as they had in the fit.

    A few new records are not all the rivals that an old one has, so those are left out.
    """
    if sizes[-1] < min(fitted[-1], _FEWEST_RIVALS) or len(sizes) < len(fitted):
        return 0
    is_whole = sizes[0] >= min(fitted[0], _FEWEST_RIVALS) and len(sizes) == len(fitted)
    return 2 if is_whole and 2 * sizes[0] * fitted[-1] >= fitted[0] * sizes[-1] else 1


def saved_keys(matcher: "Matcher", n_records: int) -> Keys | None:
    """Those of the fit, if they suit so many records."""
    keys = Keys.of(matcher.blocking_)
    return keys if keys and n_records <= _OUTGROWN * keys.n_records else None


@blocks_kept_local()
def _keys_for(matcher: "Matcher", given: Given, records: Numbering) -> Keys | None:
    """None if the tables are better read whole."""
    if keys := saved_keys(matcher, len(records)):
        return keys
    was_read_whole = matcher.blocking_ is None and limits.is_large(matcher.counts_["sizes"])
    if was_read_whole and limits.may_be_whole(records.sizes):
        return None
    drawn = draw(given.hashes, records, records.rows[:0])
    sample = given.take(drawn.rows)
    linker = linker_within(matcher, sample, records.sizes)
    return keys_by(linker, sample.tables, drawn, records.sizes)


def keys_by(linker: Linker, tables: list[Frame], drawn: Drawn, sizes: list[int]) -> Keys | None:
    """From the matches that a `linker` finds in the `tables` of a sample. None as above."""
    records = linker.whole.records
    anchors = records.of_rows[drawn.anchors]
    scored = linker.scored_pairs(np.unique(anchors))
    entities, links = (
        linker.record_entities(scored),
        scored.pairs[scored.scores >= linker.threshold],
    )
    links = links[np.equal(*entities[links.T]) & np.not_equal(*links.T)]
    # Other judged matches will test the keys, and so must not choose them.
    links = links[np.isin(entities[links[:, 0]], entities[anchors])]
    strangers = drawn.anchors[np.unique(entities[anchors], return_index=True)[1]]
    read = hashed_tables(in_memory(tables), records.columns)
    keys = learn_keys(read, records.columns, strangers, records.rows[links], sizes)
    if keys.recall >= limits.LEAST_RECALL:
        return keys
    if limits.may_be_whole(sizes):
        return None
    warn(
        f"The table is too large for a full search, and the blocking keys that replace it find "
        f"about {keys.recall:.0%} of the matches in a sample."
    )
    return keys
