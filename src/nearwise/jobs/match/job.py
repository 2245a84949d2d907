"""The job of learning from answers about matches, which is tested on held-out entities."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.jobs.match.answers import Answers, Known
from nearwise.jobs.match.candidates import distinct_pairs, positions_among
from nearwise.jobs.match.distance import USUAL_THRESHOLD, Distance, Scorer, with_equals
from nearwise.jobs.match.entities import votes
from nearwise.jobs.match.examples import (
    PLENTY,
    Examples,
    guessed_pairs,
    judged_examples,
    labelled_examples,
    some_entities,
)
from nearwise.jobs.match.held_out import folds_of, held_out_scores
from nearwise.jobs.match.linking import Linker
from nearwise.jobs.match.similarities import cosines_of
from nearwise.jobs.match.thresholds import COSINE, Option, Plan, Scoreboard
from nearwise.jobs.match.training import CAUTIOUS, WEIGHTED, WITH_WORDS, Method, Trainer
from nearwise.jobs.match.trials import EntityTrial, PairTrial
from nearwise.jobs.match.unlabelled import Start
from nearwise.jobs.match.verdict import no_verdict
from nearwise.judge.race import Budget, Race, best_of
from nearwise.judge.select import Job, Standing, Tested
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.sampling import linked_groups

_ENOUGH = 50  # matches, and as many mismatches, to weigh single words or to move the threshold
# In log-odds, and in cosines. Each costs a clustering in one table, and next to nothing in two.
_THRESHOLDS = np.array([-1.5, -0.5, 0.5, 1.5]), np.linspace(-2, 2, 41)
_COSINES = np.linspace(0.3, 0.9, 7), np.linspace(0.1, 0.98, 45)
_CENTRES, _OFF_CENTRE = (USUAL_THRESHOLD, 0.0), 3e-3  # Elsewhere a threshold must gain F1.
_COSINE_SLOPE = 10.0  # in log-odds, so that a tenth of a cosine counts as 1
_NEAR_TIE = 0.004  # of F1, which is about one match among a usual set of answers
_LARGEST = 4  # The largest entities count alike, since each is one case however many its pairs.
_TOO_FEW = "Too few pairs were judged the same, or different, to test the matches yet."


class Fitted(NamedTuple):
    distance: Distance
    threshold: float
    """In log-odds."""
    candidate_recall: float | None = None


@dataclass
class MatchJob(Job):
    """Answers are too few to set some aside, so every one is held out in turn (cross-fitting).

    It is given the answers and the `info` of rows, and keeps those of their records.
    """

    plain: Linker
    """That of the `start`, which knows no answer."""
    start: Start
    answers: Answers
    known: Known
    info: RowInfo
    budget: Budget
    rng: np.random.RandomState
    focus: np.ndarray | None = None
    """In a sample of a large table, the labelled records whose neighbours it holds."""
    n_whole: int = 0
    """The records of that table."""
    race_ends = 0.7

    def __post_init__(self) -> None:
        records = self.plain.records
        self.answers, self.known = self.answers.among(records), self.known.among(records)
        rows = records.rows[: records.sizes[0]]
        self.info = RowInfo._make(None if part is None else part[rows] for part in self.info)
        self._rows, self.examples = self._examples()

    def race(self, race: Race) -> Standing:
        records, candidates, start = (
            self.plain.whole.records,
            self.plain.whole.candidates,
            self.start,
        )
        examples = self.examples
        self.budget.show(f"Comparing methods on {len(examples.pairs):,} pairs")
        guesses = guessed_pairs(self.plain, self.rng)
        self._trainer = Trainer(
            records, candidates, start.distance.evidence, examples.pairs, guesses
        )
        self._usual = self._taught(WEIGHTED)
        # What is compared depends a little on the distance, since links bring in further pairs.
        linker = replace(self.plain, scorer=Scorer(self._usual, records, candidates, 2))
        trial = self._trial(self._rows, examples, [self.plain, linker])
        self._compared = trial.compared
        self._board = board = self._scoreboard(race, trial)
        if not board.chosen_by @ board.options[COSINE][0].by_records.wanted:
            return Standing(Plan(CAUTIOUS if self._is_saved else WEIGHTED, self._taught_threshold))
        race.add([board.entry(*board.best(method, board.chosen_by)) for method in board.options])
        cosine, *others = race.entries
        self.fallback = (cosine if self.answers.are_typical else board.fairest_cosine()).plan
        plain = cosine if board.has_enough(board.tested) else None
        if not (self.answers.are_typical and board.has_enough(board.chosen_by)):
            # Such cases have no fair standard error, so the handicaps stand in for one.
            return Standing(best_of(others).plan, plain)
        usual = min(board.options[others[0].plan.method], key=lambda option: option.handicap)
        # The start wins a near tie, even against the words.
        holder = board.entry(usual, usual.by_records.f1(board.chosen_by) + _NEAR_TIE)
        return Standing(holder.plan, plain, holder, others)

    def test(self, plan: Plan) -> Tested:
        if not self._board.has_enough(self._board.tested):
            return Tested(no_verdict(_TOO_FEW))
        verdict = self._board.verdict(plan.method, are_typical=self.answers.are_typical)
        return Tested(replace(verdict, reason=self.examples.note, held_out=self._held_out()))

    def fit(self, plan: Plan, tested: Tested) -> Fitted:
        examples, (method, threshold) = self.examples, plan
        self.budget.show(f"Fitting on {len(examples.pairs):,} pairs: {plan.name}")
        if method == COSINE:
            distance, threshold = self._trainer.cosine(threshold, _COSINE_SLOPE), 0.0
        elif method.is_taught:
            distance = self._usual if method == WEIGHTED else self._taught(method)
        else:
            distance = self.start.distance
        matches = examples.pairs[examples.same & np.not_equal(*examples.pairs.T)]
        recall = float(self._are_reached(matches, self._compared).mean()) if len(matches) else None
        return Fitted(distance, threshold, recall)

    @property
    def _is_saved(self) -> bool:
        return self.start.saved_threshold is not None

    @property
    def _taught_threshold(self) -> float:
        return self.start.threshold if self._is_saved else USUAL_THRESHOLD

    def _taught(self, method: Method) -> Distance:
        trainer, examples = self._trainer, self.examples
        return trainer.fit(
            self.start.distance, trainer.sample, examples.same, examples.taught, method
        )

    def _examples(self) -> tuple[np.ndarray, Examples]:
        """With the records that they are about."""
        if self.answers.are_labels:
            rows = some_entities(self.known, self.rng) if self.focus is None else self.focus
            examples = labelled_examples(self.known, rows, self.plain, self.rng)
        else:
            examples = judged_examples(self.answers, self.known, self.plain, self.rng)
            rows = np.unique(examples.pairs)
        weights = self.info.weights
        return rows, examples if weights is None else examples.weighted(weights)

    def _trial(
        self, rows: np.ndarray, examples: Examples, linkers: list[Linker]
    ) -> PairTrial | EntityTrial:
        records, around = self.plain.records, rows
        if not (records.offset or self.answers.are_labels) and len(rows) < PLENTY:
            # A pair's entity lies around it.
            around = np.union1d(rows, self.plain.candidates.pairs(rows))
        compared = distinct_pairs(*np.vstack([own.scored_pairs(around).pairs for own in linkers]).T)
        if self.answers.are_labels:
            cases, n = pd.factorize(self.known.entities[rows])[0], self.n_whole or len(records)
            return EntityTrial(compared, rows, cases, records.n_copies, self.plain.rules, n)
        if records.offset:
            compared = compared[
                positions_among(distinct_pairs(*examples.pairs.T), *compared.T) >= 0
            ]
        return PairTrial(compared, examples, self.plain.rules, not records.offset)

    def _are_reached(self, matches: np.ndarray, compared: np.ndarray) -> np.ndarray:
        """Within one table, a chain of compared matches is enough."""
        if self.plain.records.offset:
            return positions_among(compared, *matches.T) >= 0
        groups = linked_groups(compared[self.known.agree(compared)], len(self.plain.records))
        return np.equal(*groups[matches.T])

    def _are_enough(self, examples: Examples) -> bool:
        needed = _ENOUGH if self.answers.are_typical else 4 * _ENOUGH
        return bool(min(examples.same.sum(), (~examples.same).sum()) >= needed)

    def _handicaps(self, examples: Examples) -> dict[Method, float]:
        """The methods that race, each with the F1 by which it must beat the usual one."""
        count, untaught = int(np.count_nonzero(examples.taught)), Method(self.start.name, False)
        methods = [untaught, WEIGHTED, *[WITH_WORDS] * self._are_enough(examples)]
        # A start that the columns or earlier answers vouch for is worth staying near. One from a
        # text is a guess.
        if count < PLENTY and (self.start.distance.ranking is None or self._is_saved):
            methods.append(CAUTIOUS)
        if self.answers.are_typical:
            # Words gain most from the answers that a held-out fit lacks, so they win a near tie.
            return {method: -_NEAR_TIE * method.with_words for method in methods}
        # Pairs that were chosen for being hard say little about the others.
        usual = CAUTIOUS if CAUTIOUS in methods else WEIGHTED
        doubt = max(0, 1 - count / PLENTY) / np.sqrt(count)
        return {method: doubt * (method != usual) for method in methods}

    def _scoreboard(self, race: Race, trial: PairTrial | EntityTrial) -> Scoreboard:
        examples = self.examples
        records, start, pairs = self.plain.whole.records, self.start, trial.compared
        handicaps, side = self._handicaps(examples), len(records.sizes) - 1
        folds = folds_of(self.known, self.info, examples.pairs, self.rng)
        untaught, *methods = handicaps
        scores, is_held = held_out_scores(
            self._trainer, start.distance, examples, methods, pairs, folds, race
        )
        gaps = np.where(is_held[pairs].all(axis=1), 0, np.nan)
        cosines = cosines_of(records, pairs) + gaps
        options: dict[Method, list[Option]] = defaultdict(list)
        for cut in _COSINES[side]:
            leads = _COSINE_SLOPE * (cosines - cut)
            options[COSINE].append(Option(Plan(COSINE, cut), 0, *trial.tallies(leads)))
        for method, own in ({untaught: self.plain.scorer.log_odds(pairs)} | scores).items():
            own = with_equals(records, pairs, own + gaps)
            usual = self._taught_threshold if method.is_taught else start.threshold
            for cut in _THRESHOLDS[side].tolist() if self._are_enough(examples) else [usual]:
                handicap = handicaps[method] + _OFF_CENTRE * (cut - _CENTRES[side]) ** 2
                leads = votes(own, cut, start.distance.prior)
                options[method].append(Option(Plan(method, cut), handicap, *trial.tallies(leads)))
        if isinstance(trial, PairTrial):
            is_case = is_held[examples.pairs].all(axis=1)
            chosen_by = np.maximum(examples.taught, examples.tested > 0) * is_case
            tested = examples.tested * is_case
        else:
            weights = np.ones(len(records)) if self.info.weights is None else self.info.weights
            weights, first = (weights * is_held)[trial.records], options[COSINE][0]
            chosen_by = weights * _capped(first.by_records.wanted)
            tested = weights * _capped(first.by_rows.wanted)
        units = pd.factorize(folds.units[trial.records])[0]
        return Scoreboard(options, chosen_by, tested, units, trial.spread)

    def _held_out(self) -> str:
        words = ["whole entities" if self.info.groups is None else "whole groups"]
        words += ["the latest"] * (self.info.times is not None)
        return ", ".join(words + ["weighted"] * (self.info.weights is not None))


def _capped(n_pairs: np.ndarray) -> np.ndarray:
    return np.minimum(1, np.sort(n_pairs)[-_LARGEST:][0].clip(1) / n_pairs.clip(1))
