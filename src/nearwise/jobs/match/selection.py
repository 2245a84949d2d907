"""Learn from the answers, keep what does best on held-out entities, and judge that."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.jobs.match.answers import Answers, Known
from nearwise.jobs.match.candidates import distinct_pairs, positions_among
from nearwise.jobs.match.distance import USUAL_THRESHOLD, Distance, Scorer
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
from nearwise.jobs.match.linking import Linker, with_equals
from nearwise.jobs.match.race import COSINE, Option, Race
from nearwise.jobs.match.similarities import cosines_of
from nearwise.jobs.match.training import CAUTIOUS, WEIGHTED, WITH_WORDS, Method, Trainer
from nearwise.jobs.match.trials import EntityTrial, PairTrial
from nearwise.jobs.match.unlabelled import Start
from nearwise.jobs.match.verdict import MatchVerdict, no_verdict
from nearwise.judge.budget import Budget
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.sampling import linked_groups

_ENOUGH = 50  # matches, and as many mismatches, to weigh single words or to move the threshold
# In log-odds, and in cosines. Each costs a clustering in one table, and next to nothing in two.
_THRESHOLDS = np.array([-1.5, -0.5, 0.5, 1.5]), np.linspace(-2, 2, 41)
_COSINES = np.linspace(0.3, 0.9, 7), np.linspace(0.1, 0.98, 45)
_CENTRES, _OFF_CENTRE = (USUAL_THRESHOLD, 0.0), 3e-3  # Elsewhere a threshold must gain F1.
_NEAR_TIE = 0.004
_LARGEST = 4  # The largest entities count alike, since each is one case however many its pairs.
_TOO_FEW = "Too few pairs were judged the same, or different, to test the matches yet."


class Choice(NamedTuple):
    name: str
    distance: Distance
    threshold: float
    """In log-odds."""
    verdict: MatchVerdict
    race: list[dict[str, Any]]
    skipped: dict[str, str]
    candidate_recall: float | None = None


@dataclass
class Selection:
    """The answers are about records, and so is `info`, for those of the first table."""

    plain: Linker
    """That of the `start`, which knows no answer."""
    start: Start
    answers: Answers
    known: Known
    info: RowInfo
    budget: Budget
    rng: np.random.RandomState

    @classmethod
    def of_rows(
        cls, plain: Linker, start: Start, answers: Answers, known: Known, info: RowInfo,
        budget: Budget, rng: np.random.RandomState,
    ) -> "Selection":  # fmt: skip
        records = plain.records
        rows = records.rows[: records.sizes[0]]
        info = RowInfo._make(None if part is None else part[rows] for part in info)
        return cls(plain, start, answers.among(records), known.among(records), info, budget, rng)

    def run(self) -> Choice | None:
        """None if no answer teaches anything."""
        records, candidates, start = self.plain.records, self.plain.scorer.candidates, self.start
        rows, examples = self._examples()
        if not examples.taught.any():
            return None
        self.budget.show(f"Testing on {len(examples.pairs):,} pairs")
        guesses = guessed_pairs(self.plain, self.rng)
        trainer = Trainer(records, candidates, start.distance.evidence, examples.pairs, guesses)
        taught = trainer.sample, examples.same, examples.taught
        distance = trainer.fit(start.distance, *taught)
        # What is compared depends a little on the distance, since links bring in further pairs.
        linker = replace(self.plain, scorer=Scorer(distance, records, candidates, 2))
        trial = self._trial(rows, examples, [self.plain, linker])
        race, skipped = self._race(trainer, examples, trial)
        winner, threshold, verdict, table = WEIGHTED, USUAL_THRESHOLD, no_verdict(_TOO_FEW), []
        if race.chosen_by @ race.options[0].by_records.wanted:
            winner, threshold = race.winner()[:2]
        if race.can_judge:
            verdict = replace(race.verdict(winner), reason=examples.note, held_out=self._held_out())
            table = race.records(winner)
        self.budget.show(f"Fitting on {len(examples.pairs):,} pairs: {winner.name}")
        if winner.is_taught and winner != WEIGHTED:
            distance = trainer.fit(start.distance, *taught, winner)
        distance = distance if winner.is_taught else start.distance
        matches = examples.pairs[examples.same & np.not_equal(*examples.pairs.T)]
        recall = float(self._are_reached(matches, trial.compared).mean()) if len(matches) else None
        return Choice(winner.name, distance, threshold, verdict, table, skipped, recall)

    def _examples(self) -> tuple[np.ndarray, Examples]:
        """With the records that they are about."""
        if self.answers.are_labels:
            rows = some_entities(self.known, self.rng)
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
            around = np.union1d(rows, self.plain.scorer.candidates.pairs(rows))
        compared = distinct_pairs(*np.vstack([own.scored_pairs(around).pairs for own in linkers]).T)
        if self.answers.are_labels:
            return EntityTrial(
                compared, rows, pd.factorize(self.known.entities[rows])[0], records.n_copies
            )
        if records.offset:
            compared = compared[
                positions_among(distinct_pairs(*examples.pairs.T), *compared.T) >= 0
            ]
        return PairTrial(compared, examples, len(records), not records.offset)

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
        # A start that the columns vouch for is worth staying near. One from a text is a guess.
        if count < PLENTY and self.start.distance.ranking is None:
            methods.append(CAUTIOUS)
        if self.answers.are_typical:
            # Words gain most from the answers that a held-out fit lacks, so they win a near tie.
            return {method: -_NEAR_TIE * method.with_words for method in methods}
        # Pairs that were chosen for being hard say little about the others.
        usual = CAUTIOUS if CAUTIOUS in methods else WEIGHTED
        doubt = max(0, 1 - count / PLENTY) / np.sqrt(count)
        return {method: doubt * (method != usual) for method in methods}

    def _race(
        self, trainer: Trainer, examples: Examples, trial: PairTrial | EntityTrial
    ) -> tuple[Race, dict[str, str]]:
        records, start, pairs = self.plain.records, self.start, trial.compared
        handicaps, side = self._handicaps(examples), len(records.sizes) - 1
        folds = folds_of(self.known, self.info, examples.pairs, self.rng)
        untaught, *methods = handicaps
        scores, is_held, skipped = held_out_scores(
            trainer, start.distance, examples, methods, pairs, folds, self.budget
        )
        gaps = np.where(is_held[pairs].all(axis=1), 0, np.nan)
        cosines = cosines_of(records, pairs) + gaps
        options = [
            Option(COSINE, cut, 0, *trial.tallies(10 * (cosines - cut))) for cut in _COSINES[side]
        ]
        for method, own in ({untaught: self.plain.scorer.log_odds(pairs)} | scores).items():
            own = with_equals(records, pairs, own + gaps)
            usual = USUAL_THRESHOLD if method.is_taught else start.threshold
            for cut in _THRESHOLDS[side].tolist() if self._are_enough(examples) else [usual]:
                handicap = handicaps[method] + _OFF_CENTRE * (cut - _CENTRES[side]) ** 2
                leads = votes(own, cut, start.distance.prior)
                options.append(Option(method, cut, handicap, *trial.tallies(leads)))
        if isinstance(trial, PairTrial):
            is_case = is_held[examples.pairs].all(axis=1)
            chosen_by = np.maximum(examples.taught, examples.tested > 0) * is_case
            tested = examples.tested * is_case
        else:
            weights = np.ones(len(records)) if self.info.weights is None else self.info.weights
            own, tallies = (weights * is_held)[trial.records], options[0][3:]
            chosen_by, tested = (own * _capped(tally.wanted) for tally in tallies)
        units = pd.factorize(folds.units[trial.records])[0]
        return Race(
            options, chosen_by, tested, units, trial.spread, self.answers.are_typical
        ), skipped

    def _held_out(self) -> str:
        words = ["whole entities" if self.info.groups is None else "whole groups"]
        words += ["the latest"] * (self.info.times is not None)
        return ", ".join(words + ["weighted"] * (self.info.weights is not None))


def _capped(n_pairs: np.ndarray) -> np.ndarray:
    return np.minimum(1, np.sort(n_pairs)[-_LARGEST:][0].clip(1) / n_pairs.clip(1))
