"""The job of adapting a search: the maps that it races, its two tests and its last fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearwise.core.notices import warn
from nearwise.jobs.search.maps import Maps
from nearwise.jobs.search.problem import DEPTH, Fold, Problem
from nearwise.jobs.search.training import Examples, Method, solve, start_map
from nearwise.judge.race import Budget, Entry, Race, best_of, clearly_beats, winners
from nearwise.judge.select import Job, Standing, Tested
from nearwise.judge.verdict import Verdict, judge
from nearwise.supervise.validation import N_FOLDS, Scores

# Steps of a factor of 3 and of 2. Finer ones would differ by less than a race can tell.
_PENALTIES = 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3
_BLENDS = 0.0, 0.04, 0.08, 0.15, 0.25, 0.4, 0.7, 1.5
# The most queries to learn from and to hold out. More would cost time, and hardly change a result.
_RACE_ROWS, _RACE_HELD, _VERDICT_HELD = 6000, 2000, 4000
_ENOUGH = 30  # queries, for a test to show anything
_NOISE = 0.003  # A gain in the race under this ends the search for a penalty.
# The shares of a time budget by which the verdicts' fits and the last fit should be over.
_VERDICT_ENDS, _FIT_ENDS = 0.65, 0.9
_PLAIN_AT_CHANCE = (
    "Plain {} does no better than chance here. If the queries and the documents come from "
    "different models, embed both with the same one."
)
_ALL_AT_CHANCE = (
    "The held-out queries rank their own documents no better than they rank other queries' "
    "documents. Check that the links name the right rows, and that the queries and the documents "
    "were embedded by the same model."
)


class Trial(NamedTuple):
    verdict: Verdict
    """On all the held-out queries."""
    unseen_verdict: Verdict
    held_out: dict[str, np.ndarray]


class _Judged(NamedTuple):
    rows: np.ndarray
    baseline: Scores
    scores: Scores


@dataclass
class SearchJob(Job):
    problem: Problem
    reindex: bool
    new_documents: bool
    n_components: int | None
    budget: Budget
    rng: np.random.RandomState
    race_ends = 0.4

    def __post_init__(self) -> None:
        rows = self.problem.validation.rows
        self._outer = self._folds(rows, 1, len(rows), _VERDICT_HELD)[0]
        self._plain = Method(measure=self.problem.measure)
        self.fallback = replace(self._plain, n_components=self.n_components)
        self._controls: dict[Method, Scores] = {}

    def test(self, method: Method) -> Tested:
        outer, problem = self._outer, self.problem
        seen = self._judge(outer, method)
        unseen = _part(seen, problem.are_unseen(outer))
        how = "queries whose documents no training query was linked to"
        if len(unseen.rows) < max(_ENOUGH, len(outer.held) / 10):
            fold = problem.with_unseen_documents(outer, self.rng)
            if len(fold.held) > len(unseen.rows):
                unseen = self._judge(fold, method)
                how = "queries whose documents were withheld from training"
        trial = Trial(
            self._verdict(seen, problem.validation.describe(outer.held)),
            self._verdict(unseen, how),
            {"query": seen.rows, "baseline": seen.baseline.values, "score": seen.scores.values},
        )
        return Tested(trial.unseen_verdict if self.new_documents else trial.verdict, trial)

    def fit(self, method: Method, tested: Tested) -> Maps:
        rows = self.problem.validation.rows
        self.budget.show(f"Fitting on {len(rows)} queries: {method.name}")
        return self._learn(Fold(rows, rows[:0]), method, _FIT_ENDS)

    def remarks(self, race: Race, method: Method, tested: Tested) -> str:
        is_known = self.new_documents or self.n_components
        if is_known or tested.details.unseen_verdict.outcome != "harmed":
            return ""
        return (
            f"It does worse than plain {self._plain.name} on documents that no training query was "
            "linked to. If the collection keeps changing, pass new_documents=True."
        )

    def _folds(self, rows: np.ndarray, count: int, most: int, most_held: int) -> list[Fold]:
        validation = self.problem.validation
        splits = [s for s in validation.splits(rows, count, self.rng) if len(s.held)]
        if not splits:
            raise ValueError(
                "There are too few different queries, groups or times to hold some out, both for "
                "choosing an adapter and for testing it. Add more judged queries."
            )
        return [Fold(*validation.thinned(s, most, most_held, self.rng)[:2]) for s in splits]

    def race(self, race: Race) -> Standing:
        n = len(self._outer.train)
        count = N_FOLDS if n <= 400 else 2 if n <= 1200 else 1
        folds = self._folds(self._outer.train, count, _RACE_ROWS, _RACE_HELD)
        if self.new_documents:
            unseen = [self.problem.with_unseen_documents(fold, self.rng) for fold in folds]
            if not (folds := [fold for fold in unseen if len(fold.held)]):
                raise ValueError(
                    "new_documents needs queries whose documents can be withheld from training, "
                    "but nearly all queries share theirs. Judge more different documents."
                )
        race.add(self._entries(folds, self._plain, [Maps()] * len(folds)))
        if self.n_components:
            maps = [self._learn(fold, self.fallback, 1) for fold in folds]
            race.add(self._entries(folds, self.fallback, maps))
        examples = [self.problem.examples(fold) for fold in folds]
        for family in self._families():
            self._tune(race, folds, examples, family)
        return self._standing(race.entries)

    def _tune(
        self, race: Race, folds: list[Fold], examples: list[Examples], family: Method
    ) -> None:
        """From the usual penalty, go on to heavier ones, or else lighter ones, while that gains."""

        def merit_of(penalty: float) -> float:
            method = replace(family, penalty=penalty)
            if not race.admits(method.name):
                return -np.inf
            maps = [solve(part, method, race.deadline) for part in examples]
            race.add(found := self._entries(folds, method, maps))
            return best_of(found).merit

        start = _PENALTIES.index(30.0 if self.new_documents else 10.0)
        # A second family is given up if it starts far behind.
        is_second = any(entry.plan.family for entry in race.entries)
        usual = merit_of(_PENALTIES[start])
        if usual == -np.inf or (is_second and usual < best_of(race.entries).merit - 3 * _NOISE):
            return
        for penalties in _PENALTIES[:start][::-1], _PENALTIES[start + 1 :]:
            merits = [usual]
            for penalty in penalties:
                merits.append(merit_of(penalty))
                if merits[-1] < merits[-2] + _NOISE:
                    break
            if max(merits) > usual:
                return

    def _families(self) -> list[Method]:
        """The likeliest to win comes first, in case time runs out."""
        moves = self.reindex and not self.new_documents
        both = replace(self.fallback, penalty=1.0, maps_documents=True, moves_documents=moves)
        if self.n_components:
            return [both]
        queries = replace(self._plain, penalty=1.0)
        return [both, queries] if self.reindex else [queries]

    def _learn(self, fold: Fold, method: Method, ends: float) -> Maps:
        if method.penalty is None:
            queries = self.problem.queries[fold.train]
            start = start_map(queries, self.problem.pool, method.n_components)
            return Maps(start, start, keeps_lengths=method.measure.keeps_lengths)
        return solve(self.problem.examples(fold), method, self.budget.deadline(ends))

    def _entries(self, folds: list[Fold], method: Method, maps: list[Maps]) -> list[Entry]:
        """The method alone and, for text, under its best blend."""
        problem = self.problem
        blends = list(_BLENDS if problem.texts else _BLENDS[:1])
        lists = [
            problem.rankings(f.held, m, blends, whole=False)
            for f, m in zip(folds, maps, strict=True)
        ]
        rows, entries = np.concatenate([fold.held for fold in folds]), []
        found = {b: np.vstack([own[place] for own in lists]) for place, b in enumerate(blends)}
        for blend, ranking in found.items():
            entries.append(Entry(replace(method, blend=blend), problem.scores(rows, ranking)))
        entries = entries[:1] + ([best_of(entries[1:])] if entries[1:] else [])
        for entry in entries:
            others = np.random.default_rng(0).permutation(found[entry.plan.blend])
            self._controls[entry.plan] = problem.scores(rows, others)
        return entries

    def _standing(self, entries: list[Entry]) -> Standing:
        def beats_chance(entry: Entry, confidence: float) -> bool:
            return clearly_beats(entry, Entry(None, self._controls[entry.plan]), confidence)

        plain, fitting = (
            entries[0],
            [e for e in entries if e.plan.n_components == self.n_components],
        )
        # Ranking popular documents first gains even where the links are random.
        able = [entry for entry in fitting if beats_chance(entry, 0.99)]
        if len(plain.scores.values) >= _ENOUGH and not beats_chance(plain, 0.95):
            warn(_PLAIN_AT_CHANCE.format(self._plain.name) if able else _ALL_AT_CHANCE)
        blends = [entry for entry in able if entry.plan.blend and not entry.plan.family]
        holder = (winners(fitting[0], blends) or fitting)[0]
        # What a map does to unseen documents is mostly harm, so there it takes more evidence.
        confidence = 0.95 if self.new_documents and not self.n_components else 0.0
        maps = [entry for entry in able if entry.plan.family]
        return Standing(holder.plan, plain, holder, maps, confidence)

    def _judge(self, fold: Fold, method: Method) -> _Judged:
        def scores(maps: Maps, blend: float) -> Scores:
            found = self.problem.rankings(fold.held, maps, [blend], whole=True)[0]
            return self.problem.scores(fold.held, found)

        baseline = scores(Maps(), 0.0)
        if method == self._plain:
            return _Judged(fold.held, baseline, baseline)
        maps = self._learn(fold, method, _VERDICT_ENDS)
        return _Judged(fold.held, baseline, scores(maps, method.blend))

    def _verdict(self, judged: _Judged, how: str) -> Verdict:
        measure, plain = f"nDCG@{DEPTH}", self._plain.name
        if not len(judged.rows):
            reason = "This was not tested, since too many queries share the same documents."
            return Verdict("no_evidence", measure, 0.0, 0.0, (-1.0, 1.0), plain, 0, reason, how)
        sizes = (self.problem.queries.shape[1], self.n_components) if self.n_components else None
        verdict = judge(judged.baseline, judged.scores, measure, plain)
        return replace(verdict, held_out=how, dimensions=sizes)


def _part(judged: _Judged, kept: np.ndarray) -> _Judged:
    def of(scores: Scores) -> Scores:
        return Scores._make(None if part is None else part[kept] for part in scores)

    baseline = of(judged.baseline)
    scores = baseline if judged.scores is judged.baseline else of(judged.scores)
    return _Judged(judged.rows[kept], baseline, scores)
