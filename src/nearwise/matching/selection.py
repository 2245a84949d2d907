"""Race the distances on held-out entities, judge the winner, and fit it on all the answers."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from nearwise.auto.budget import Budget
from nearwise.auto.race import NO_TIME, Entry
from nearwise.auto.selection import race_record
from nearwise.matching.answers import Known
from nearwise.matching.candidates import Candidates
from nearwise.matching.distance import BLOCK, Distance
from nearwise.matching.examples import Examples
from nearwise.matching.guesses import sure_pairs
from nearwise.matching.records import Records
from nearwise.matching.sharing import map_blocks
from nearwise.matching.similarities import compare
from nearwise.matching.training import USUAL_THRESHOLD, Trainer
from nearwise.matching.unlabelled import Start
from nearwise.matching.verdict import PLAIN, MatchVerdict, judge_pairs, no_verdict, pair_scores
from nearwise.supervision.row_info import RowInfo
from nearwise.supervision.sampling import linked_groups
from nearwise.supervision.validation import N_FOLDS
from nearwise.tasks.thresholds import choose_threshold

_ENOUGH = 50  # matches, and as many mismatches, to weigh single words or to move the threshold
_THRESHOLDS = np.linspace(-2, 2, 41)  # in log-odds
_WORDS_END, _RACE_ENDS = 0.5, 0.7


class Method(NamedTuple):
    name: str
    with_words: bool = False


_WEIGHTED = Method("weighted similarities")
_WITH_WORDS = Method("weighted similarities and words", with_words=True)


class Choice(NamedTuple):
    name: str
    distance: Distance
    threshold: float
    """In log-odds."""
    verdict: MatchVerdict
    race: list[dict[str, Any]]
    skipped: dict[str, str]


@dataclass
class Selection:
    records: Records
    candidates: Candidates
    start: Start
    examples: Examples
    known: Known
    info: RowInfo
    budget: Budget
    rng: np.random.RandomState

    def run(self) -> Choice:
        pairs, same, weights, is_taught, is_tested, note = self.examples
        start = self.start.distance
        guesses = sure_pairs(self.records, self.candidates, start, self.rng)
        trainer = Trainer(self.records, self.candidates, start.evidence, pairs, guesses)
        units, folds = self._units_and_folds()
        # A split keeps fewer of the pairs between two units than of those within one.
        is_across = np.not_equal(*units.T)
        share = 2 / N_FOLDS if self.info.times is None else 1
        taught = weights * is_taught * np.where(is_across, 1 / share, 1)
        methods = [_WEIGHTED, _WITH_WORDS] if _are_enough(same) else [_WEIGHTED]
        scores, skipped = self._held_out_scores(trainer, methods, folds, taught)
        (held,) = np.nonzero(is_tested & np.isfinite(scores[_WEIGHTED]))
        race = _Race(
            {method: own[held] for method, own in scores.items()},
            map_blocks(_cosines, self.records, pairs[held], BLOCK),
            same[held], weights[held], units[held, 0],
        )  # fmt: skip
        if race.can_judge:
            winner, threshold = race.choose(np.ones(len(held), bool))
            verdict = replace(race.verdict(), reason=note, held_out=self._held_out())
            records = race.records(winner)
        else:
            winner, threshold, records = _WEIGHTED, USUAL_THRESHOLD, []
            verdict = no_verdict(
                "Too few pairs were judged the same, or different, to test the matches yet."
            )
        self.budget.show(f"Fitting on {len(pairs):,} pairs: {winner.name}")
        taught = weights * is_taught
        distance = trainer.fit(start, trainer.sample, same, taught, with_words=winner.with_words)
        return Choice(winner.name, distance, threshold, verdict, records, skipped)

    def _units_and_folds(self) -> tuple[np.ndarray, np.ndarray]:
        """For both records of each pair. A unit is an entity, or a group with its entities."""
        pairs, n, info = self.examples.pairs, len(self.records), self.info
        links = [self.known.links]
        if info.groups is not None:
            links.append(np.column_stack([np.arange(len(info.groups)), n + info.groups]))
        units = linked_groups(np.vstack(links), 3 * n + 1)[pairs]
        units = np.unique(units, return_inverse=True)[1].reshape(-1, 2)
        if info.times is None:
            return units, self.rng.permutation(units.max() + 1)[units] % N_FOLDS
        # A record of `to` has no time, and goes by those that it was judged against.
        times = info.times[np.where(pairs < len(info.times), pairs, pairs[:, :1])]
        means = np.bincount(units.ravel(), times.ravel()) / np.bincount(units.ravel())
        return units, (means[units] >= np.quantile(means[units], 0.7)).astype(int)

    def _held_out_scores(
        self, trainer: Trainer, methods: list[Method], folds: np.ndarray, weights: np.ndarray
    ) -> tuple[dict[Method, np.ndarray], dict[str, str]]:
        """Each pair's log-odds by a distance that met neither of its entities, or NaN.

        Its records may be in two folds, so the folds are held out two at a time.
        """
        splits = combinations(range(N_FOLDS), 2) if self.info.times is None else [(1, 1)]
        scores, skipped = {method: np.full(len(folds), np.nan) for method in methods}, {}
        for number, split in enumerate(splits):
            if number and self.budget.is_past(_RACE_ENDS):
                break
            is_held = np.isin(folds, split)
            (train,) = np.nonzero(~is_held.any(axis=1) & (weights > 0))
            (held,) = np.nonzero(is_held.all(axis=1) & np.isnan(scores[_WEIGHTED]))
            for method in list(scores):
                if method.with_words and self.budget.is_past(_WORDS_END):
                    skipped[method.name] = NO_TIME
                    del scores[method]
                    continue
                distance = self.start.distance
                if len(train):
                    distance = trainer.fit(
                        distance, trainer.sample.take(train), self.examples.same[train],
                        weights[train], with_words=method.with_words, all_sides=False,
                    )  # fmt: skip
                scores[method][held] = trainer.log_odds(distance, trainer.sample.take(held))
        return scores, skipped

    def _held_out(self) -> str:
        words = ["whole entities" if self.info.groups is None else "whole groups"]
        words += ["the latest"] * (self.info.times is not None)
        return ", ".join(words + ["weighted"] * (self.info.weights is not None))


def _are_enough(same: np.ndarray) -> bool:
    return bool(min(same.sum(), (~same).sum()) >= _ENOUGH)


def _cosines(records: Records, pairs: np.ndarray) -> np.ndarray:
    return compare(records, pairs).cosines[-1]


class _Race(NamedTuple):
    """The held-out pairs."""

    scores: dict[Method, np.ndarray]
    cosines: np.ndarray
    same: np.ndarray
    weights: np.ndarray
    units: np.ndarray

    @property
    def can_judge(self) -> bool:
        return len(np.unique(self.units[self.same])) >= 4 and (~self.same).sum() >= 2

    def choose(self, among: np.ndarray) -> tuple[Method, float]:
        """The method and the threshold with the best F1, smoothed so that no one pair decides."""
        same, weights = self.same[among], self.weights[among]
        thresholds = _THRESHOLDS if _are_enough(same) else np.array([USUAL_THRESHOLD])
        merits: dict[tuple[Method, float], float] = {}
        for method, scores in self.scores.items():
            accepted = expit(4 * (scores[among] - thresholds[:, None])) * weights
            f1 = 2 * (accepted @ same) / (accepted.sum(axis=1) + weights @ same + 1e-9)
            # Among equals, the threshold nearest to even odds.
            merits |= {
                (method, float(t)): merit - 3e-3 * t**2
                for t, merit in zip(thresholds, f1, strict=True)
            }
        return max(merits, key=merits.__getitem__)

    def _plain(self, among: np.ndarray) -> np.ndarray:
        distances = -self.cosines
        return distances <= choose_threshold(distances[among], self.same[among], "f_beta", None, 1)

    def verdict(self) -> MatchVerdict:
        """Choosing flatters a score, so each half of the units is judged by the other's choice."""
        plain, learned = np.empty((2, len(self.same)), bool)
        order = np.argsort(-np.bincount(self.units, self.same), kind="stable")
        is_odd = np.argsort(order)[self.units] % 2 == 1
        for half in is_odd, ~is_odd:
            method, threshold = self.choose(~half)
            plain[half] = self._plain(~half)[half]
            learned[half] = self.scores[method][half] >= threshold
        return judge_pairs(plain, learned, self.same, self.weights, self.units)

    def records(self, winner: Method) -> list[dict[str, Any]]:
        everyone = np.ones(len(self.same), bool)
        accepted = {Method(PLAIN): self._plain(everyone)}
        for method, scores in self.scores.items():
            accepted[method] = scores >= self._replace(scores={method: scores}).choose(everyone)[1]
        entries = [
            Entry(method, pair_scores(own, self.same, self.weights, self.units))
            for method, own in accepted.items()
        ]
        return [race_record(entry, entries[0], winner) for entry in entries]
