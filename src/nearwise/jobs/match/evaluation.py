"""A fitted matcher against the user's own test answers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from nearwise.core.notices import warn
from nearwise.core.workers import thread_limit
from nearwise.jobs.match.answers import NO_ANSWERS, Answers, Known, known_from, read_answers
from nearwise.jobs.match.applying import linker_of
from nearwise.jobs.match.entities import votes
from nearwise.jobs.match.examples import Examples, judged_examples
from nearwise.jobs.match.linking import Linker, Scored
from nearwise.jobs.match.matcher import Matcher, second_table
from nearwise.jobs.match.trials import EntityTrial, PairTrial, entities_of
from nearwise.jobs.match.verdict import MatchVerdict, Tally, judge_tallies
from nearwise.judge.folds import read_row_info
from nearwise.judge.reading import PerRow
from nearwise.supervise.sampling import linked_groups

# The baseline's thresholds. Each costs a clustering, so they are coarse.
_COSINES = np.linspace(0.1, 0.95, 18)
_NO_MATCH = "A test needs at least one match among the answers that the matcher has not seen."


def judge_matcher(matcher: Matcher, X: Any, y: Any, per_row: PerRow) -> MatchVerdict:
    with thread_limit(matcher.n_jobs):
        linker, remembered, answers = _read(matcher, X, y)
        records, scored = linker.records, linker.scored_pairs()
        n_rows = records.row_sizes[0]
        info = read_row_info(n_rows, per_row.groups, None, per_row.sample_weight)
        row_weights = np.ones(n_rows) if info.weights is None else info.weights
        cosines = linker.scorer.cosines(scored.pairs)
        plain_leads = (10 * (cosines - cut) for cut in _COSINES)  # on the scale of log-odds
        if answers.are_labels:
            by_label = _new_entities(linker, scored, remembered, answers)
            rows, note = by_label.records, ""
            weights, units = row_weights[rows], np.arange(len(rows))
            learned = by_label.counted(linker.entities(scored, one_to_one=False))[1]
            found = (entities_of(scored.pairs, leads, linker.rules) for leads in plain_leads)
            plains = [by_label.counted(entities[records.of_rows])[1] for entities in found]
        else:
            examples = _new_pairs(linker, remembered, answers.among(records))
            by_pair = PairTrial(scored.pairs, examples, linker.rules, not records.offset)
            rows, note = records.rows[by_pair.records], examples.note
            weights = examples.weighted(row_weights[records.rows[: records.sizes[0]]]).tested
            units = linked_groups(examples.pairs[examples.same], len(records))[by_pair.records]
            leads = votes(scored.scores, linker.threshold, linker.scorer.distance.prior)
            learned = by_pair.tallies(leads)[1]
            plains = [by_pair.tallies(leads)[1] for leads in plain_leads]
    if not weights @ learned.wanted:
        raise ValueError(_NO_MATCH)
    kept, plain = weights > 0, max(plains, key=lambda tally: tally.f1(weights))
    units = pd.factorize((units if info.groups is None else info.groups[rows])[kept])[0]
    plain, learned = (Tally(*np.array(tally)[:, kept]) for tally in (plain, learned))
    verdict = judge_tallies(plain, learned, weights[kept], units)
    return replace(verdict, reason=note, held_out="entities" if answers.are_labels else "pairs")


def judged_probabilities(matcher: Matcher, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """For the compared pairs that only these answers settle, the truth and the probability."""
    linker, remembered, answers = _read(matcher, X, y)
    records, (pairs, scores) = linker.records, linker.scored_pairs()
    truth = known_from(answers, len(records.of_rows)).among(records)
    kept = _settles(truth, pairs) & ~_settles(remembered, pairs)
    if not kept.any():
        raise ValueError(_NO_MATCH)
    return truth.agree(pairs[kept]), expit(scores[kept].astype(float))


def _read(matcher: Matcher, X: Any, y: Any) -> tuple[Linker, Known, Answers]:
    """A linker that knows no answer, what the matcher remembers, and the answers about rows."""
    linker = linker_of(matcher, X, second_table(y, None))
    if not len((answers := read_answers(y, linker.records.row_sizes, matcher)).pairs):
        raise ValueError(_NO_MATCH)
    return replace(linker, known=known_from(NO_ANSWERS, len(linker.records))), linker.known, answers


def _settles(known: Known, pairs: np.ndarray) -> np.ndarray:
    return known.agree(pairs) | known.differ(pairs)


def _new_entities(
    linker: Linker, scored: Scored, remembered: Known, answers: Answers
) -> EntityTrial:
    """Of the labelled rows that the matcher remembers nothing about. Its records are rows."""
    of_rows = linker.records.of_rows
    labels = known_from(answers, len(of_rows)).entities
    is_old = (labels >= 0) & (remembered.entities[of_rows] >= 0)
    rows = np.flatnonzero((labels >= 0) & ~is_old)
    _leave_out(int(is_old.sum()), len(rows), "row(s)")
    cases, n = pd.factorize(labels[rows])[0], len(of_rows)
    return EntityTrial(scored.pairs, rows, cases, np.ones(n), linker.rules, n)


def _new_pairs(linker: Linker, remembered: Known, answers: Answers) -> Examples:
    """The judged pairs of records and any that they imply, without the remembered ones."""
    is_old = _settles(remembered, answers.pairs)
    _leave_out(int(is_old.sum()), int((~is_old).sum()), "pair(s)")
    known, rng = known_from(answers, len(linker.records)), np.random.RandomState(0)
    examples = judged_examples(answers.take(~is_old), known, linker, rng)
    return examples._replace(tested=examples.tested * ~_settles(remembered, examples.pairs))


def _leave_out(n_old: int, n_new: int, noun: str) -> None:
    if not n_new:
        raise ValueError("The matcher learned from all these answers. Test it on others.")
    if n_old:
        warn(f"Left out {n_old} {noun} that the matcher learned from.")
