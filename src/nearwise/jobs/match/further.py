"""A fitted matcher, moved on by further answers. It keeps what its own tables taught it."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from nearwise.core.rows import random_stream
from nearwise.core.workers import Workers, thread_limit
from nearwise.jobs.match.answers import NO_ANSWERS, known_from, read_answers, saved_with
from nearwise.jobs.match.applying import columns_in, given_to, linker_for
from nearwise.jobs.match.columns import frames_of
from nearwise.jobs.match.job import MatchJob
from nearwise.jobs.match.matcher import Matcher
from nearwise.jobs.match.unlabelled import Start
from nearwise.judge.folds import read_row_info
from nearwise.judge.race import Budget
from nearwise.judge.select import select


def taught_further(saved: Matcher, X: Any, y: Any, to: Any = None) -> Matcher:
    """A copy. Answers that it had already are neither learned twice nor used to test it."""
    tables = frames_of(X, to, columns_in(saved))
    with thread_limit(saved.n_jobs), Workers(1):
        known, given = (given_to(saved, tables, own, quickly=False) for own in (None, y))
        answers = read_answers(y, given.sizes, saved)
        agree, differ = known.known.agree(answers.pairs), known.known.differ(answers.pairs)
        if not len((answers := answers.take(~np.where(answers.same, agree, differ))).pairs):
            return saved
        linker = linker_for(saved, given, whole=True)
        start = Start("the given model", linker.scorer.distance, 0.0, linker.threshold)
        plain = replace(linker, known=known_from(NO_ANSWERS, len(linker.records)))
        info, budget = read_row_info(given.sizes[0], None, None, None), Budget()
        rng = random_stream(saved.random_state)
        choice = select(MatchJob(plain, start, answers, given.known, info, budget, rng), budget)
    matcher: Any = copy.copy(saved)
    matcher.method_, matcher.verdict_ = choice.plan.name, choice.verdict
    matcher.race_, matcher.skipped_ = choice.race, choice.skipped
    matcher.distance_ = choice.model.distance._asdict()
    matcher.threshold_ = float(expit(choice.model.threshold))
    if matcher.verdict_.precision is not None:
        matcher.false_match_share_ = 1 - matcher.verdict_.precision
    # The distance now allows for the size of these tables, and must not do so twice.
    sizes = max(saved.counts_["sizes"], linker.records.sizes, key=max)
    matcher.counts_ = saved.counts_ | {"sizes": sizes}
    assert given.sheet is not None
    matcher.answers_ = saved_with(saved.answers_, answers, given.sheet.hashes)
    return matcher
