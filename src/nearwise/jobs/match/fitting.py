"""What a matcher learns from: the whole tables, or a sample of large ones."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearwise.engine.blocks.partitions import Frame
from nearwise.engine.blocks.runners import blocks_kept_local
from nearwise.jobs.match.answers import Answers, Known
from nearwise.jobs.match.applying import keys_by
from nearwise.jobs.match.candidates import Candidates
from nearwise.jobs.match.columns import Column, find_columns, named_in, respelled
from nearwise.jobs.match.examples import MOST_PAIRS, some_entities
from nearwise.jobs.match.given import Given, in_memory, labels_of
from nearwise.jobs.match.job import MatchJob
from nearwise.jobs.match.large import limits
from nearwise.jobs.match.large.hashing import in_hashes, row_keys, rows_of
from nearwise.jobs.match.large.joins import KeyPairs
from nearwise.jobs.match.large.keys import Keys
from nearwise.jobs.match.large.sample import columns_by_sample, draw
from nearwise.jobs.match.linking import Linker, plain_linker, with_copies_apart
from nearwise.jobs.match.records import (
    Numbering,
    Records,
    Sheet,
    numbering_of,
    read_sheet,
    records_of,
    with_frequencies,
)
from nearwise.jobs.match.reuse import keep_search
from nearwise.jobs.match.rules import sources_in
from nearwise.jobs.match.texts import are_closer_across, are_texts
from nearwise.jobs.match.unlabelled import Start, learn_unlabelled
from nearwise.judge.race import Budget
from nearwise.supervise.row_info import RowInfo

if TYPE_CHECKING:
    from nearwise.jobs.match.matcher import Matcher

_TESTED = 1000  # records, which show whether their look-alikes lie in other sources


class Sampled(NamedTuple):
    whole: Numbering
    row_keys: np.ndarray
    """Of the whole tables."""
    rows: np.ndarray
    tables: list[Frame]
    """With those rows."""
    focus: np.ndarray
    """The judged ones among them whose neighbours are there too."""
    keys: Keys


class Basis(NamedTuple):
    sheet: Sheet
    dropped: dict[str, str]
    start: Start
    plain: Linker
    sampled: Sampled | None = None


def read_whole(
    matcher: "Matcher", tables: list[Frame]
) -> tuple[Sheet, list[Column], dict[str, str]]:
    if sum(map(len, tables)) < 2:
        raise ValueError("The table has only one row, and a match needs two. Give more rows.")
    frames = in_memory(tables)
    columns, dropped = find_columns(frames, *_choices(matcher))
    sheet = read_sheet(frames, columns)
    return sheet, with_frequencies(sheet, columns), dropped


def _choices(matcher: "Matcher") -> tuple[dict[str, str], dict[str, str], str | None]:
    return dict(matcher.columns or {}), dict(matcher.kinds or {}), matcher.source


def basis_of(
    matcher: "Matcher",
    tables: list[Frame],
    known: Known,
    budget: Budget,
    rng: np.random.RandomState,
) -> Basis:
    if matcher.source is not None:
        named_in(tables[0], matcher.source)
    sources = sources_in(tables, matcher.source)
    if limits.is_large(list(map(len, tables))) and (
        basis := _of_sample(matcher, tables, known, sources, budget, rng)
    ):
        return basis
    sheet, columns, dropped = read_whole(matcher, tables)
    start, plain = _unlabelled(matcher, _records(matcher, sheet, columns, sources), budget, rng)
    keep_search(matcher, sheet, plain.whole.records, plain.whole.candidates)
    return Basis(sheet, dropped, start, plain)


def _records(
    matcher: "Matcher", sheet: Sheet, columns: list[Column], sources: np.ndarray | None
) -> Records:
    """Sources are matched as separate tables are if a rule says so, or their texts show it.

    Within one list, two titles that differ in some words are different things. Between two lists,
    they are often the same thing in each seller's words.
    """
    if sources is not None:
        parted = records_of(sheet, columns, None, sources, sources)
        rows = (smaller := parted.smaller_table())[:: 1 + len(smaller) // _TESTED]
        if len(rows) and (
            matcher.one_per_source
            or (are_texts(parted) and are_closer_across(parted, matcher.n_candidates, rows))
        ):
            return parted
    return records_of(sheet, columns)


def _unlabelled(
    matcher: "Matcher", records: Records, budget: Budget, rng: np.random.RandomState
) -> tuple[Start, Linker]:
    budget.show(f"Finding candidates among {len(records):,} records")
    candidates = Candidates(records, matcher.n_candidates)
    start = learn_unlabelled(records, candidates, rng)
    return start, plain_linker(start.distance, records, candidates)


@blocks_kept_local()
def _of_sample(
    matcher: "Matcher",
    tables: list[Frame],
    known: Known,
    sources: np.ndarray | None,
    budget: Budget,
    rng: np.random.RandomState,
) -> Basis | None:
    """None if the tables are better read whole. `rng` is then as it was."""
    if len(tables) == 1:
        columns, dropped = columns_by_sample(tables[0], *_choices(matcher))
    else:
        columns, dropped = find_columns(in_memory(tables), *_choices(matcher))
    quick = row_keys(read := in_hashes(tables, columns))
    whole = numbering_of(list(map(len, tables)), quick, labels_of(known, sources))
    if not limits.is_large(whole.sizes):
        return None
    budget.show(f"Drawing a sample of the {len(whole):,} records")
    state, judged = rng.get_state(), known.among(whole)
    if known.are_labels:
        focus = some_entities(judged, rng)
    else:
        focus = rng.permutation(np.flatnonzero(judged.entities >= 0))[: 2 * MOST_PAIRS]
    drawn = draw(read, whole, focus)
    frames = rows_of(tables, drawn.rows)
    sheet = read_sheet(frames, columns := respelled(columns, frames))
    sources = None if sources is None else sources[drawn.rows]
    records = _records(matcher, sheet, with_frequencies(sheet, columns), sources)
    start, plain = _unlabelled(matcher, records, budget, rng)
    informed = replace(plain, known=known.take(drawn.rows).among(plain.records))
    if not (keys := keys_by(informed, frames, drawn, whole.sizes)):
        rng.set_state(state)
        return None
    focus = np.searchsorted(drawn.rows, whole.rows[focus])
    return Basis(
        sheet, dropped, start, plain, Sampled(whole, quick, drawn.rows, frames, focus, keys)
    )


def job_of(
    basis: Basis, given: Given, answers: Answers, info: RowInfo, budget: Budget,
    rng: np.random.RandomState,
) -> MatchJob:  # fmt: skip
    """The test on a sample compares only the pairs that the keys would bring together."""
    if (sampled := basis.sampled) is None:
        plain = with_copies_apart(basis.plain, basis.sheet, given.labels, given.rules)
        return MatchJob(plain, basis.start, answers, given.known, info, budget, rng)
    rows, whole = sampled.rows, sampled.whole
    plain = with_copies_apart(basis.plain, basis.sheet, given.labels[rows], given.rules.take(rows))
    records = plain.whole.records
    plain = replace(plain, blocked=KeyPairs(sampled.keys, sampled.tables, records.columns, records))
    positions = np.full(len(whole), -1)
    positions[whole.of_rows[rows[sampled.focus]]] = sampled.focus
    pairs = positions[whole.of_rows[answers.pairs]]
    answers = answers._replace(pairs=pairs).take((pairs >= 0).all(axis=1))
    first = rows[rows < whole.row_sizes[0]]
    info = RowInfo._make(None if part is None else part[first] for part in info)
    focus = np.unique(records.of_rows[sampled.focus])
    known = given.known.take(rows)
    return MatchJob(plain, basis.start, answers, known, info, budget, rng, focus, len(whole))
