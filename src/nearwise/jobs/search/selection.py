"""One fit of an adapter: race, judge the winner on queries set aside, and learn it from all."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.notices import warn
from nearwise.jobs.metric.selection import race_record
from nearwise.jobs.search.maps import Maps
from nearwise.jobs.search.problem import DEPTH, Fold, Problem
from nearwise.jobs.search.training import Examples, Method, solve, start_map
from nearwise.judge.budget import Budget
from nearwise.judge.race import NO_TIME, Entry, best_of, clearly_beats, leads
from nearwise.judge.verdict import Verdict, judge
from nearwise.supervise.validation import N_FOLDS, Scores

_PENALTIES = 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3
_BLENDS = 0.0, 0.04, 0.08, 0.15, 0.25, 0.4, 0.7, 1.5
_RACE_ROWS, _RACE_HELD, _VERDICT_HELD, _ENOUGH_UNSEEN = 6000, 2000, 4000, 30
_NOISE = 0.003  # A gain in the race under this ends the search for a penalty.
# The shares of a time budget by which the race, the verdicts' fits and the last fit should be over.
_RACE_ENDS, _VERDICT_ENDS, _FIT_ENDS = 0.4, 0.65, 0.9
_PLAIN_AT_CHANCE = (
    "Plain {} does no better than chance here. If the queries and the documents come from "
    "different models, embed both with the same one."
)
_ALL_AT_CHANCE = (
    "The held-out queries rank their own documents no better than they rank other queries' "
    "documents. Check that the links name the right rows, and that the queries and the documents "
    "were embedded by the same model."
)


class Choice(NamedTuple):
    method: Method
    maps: Maps
    verdict: Verdict
    unseen_verdict: Verdict
    race: list[dict[str, Any]]
    skipped: dict[str, str]
    held_out: dict[str, np.ndarray]


class _Judged(NamedTuple):
    rows: np.ndarray
    baseline: Scores
    scores: Scores


@dataclass
class Selection:
    problem: Problem
    reindex: bool
    new_documents: bool
    n_components: int | None
    budget: Budget
    rng: np.random.RandomState
    _skipped: dict[str, str] = field(default_factory=dict)
    _controls: dict[Method, Scores] = field(default_factory=dict)

    @property
    def _plain(self) -> Method:
        return Method(measure=self.problem.measure)

    def run(self) -> Choice:
        rows = self.problem.validation.rows
        outer = self._folds(rows, 1, len(rows), _VERDICT_HELD)[0]
        entries = self._race(outer)
        winner, reason = self._choose(entries)
        self.budget.show(f"Testing on the queries set aside: {winner.name}")
        seen = self._judge(outer, winner)
        unseen = _part(seen, self.problem.are_unseen(outer))
        how = "queries whose documents no training query was linked to"
        if len(unseen.rows) < max(_ENOUGH_UNSEEN, len(outer.held) / 10):
            fold = self.problem.with_unseen_documents(outer, self.rng)
            if len(fold.held) > len(unseen.rows):
                unseen = self._judge(fold, winner)
                how = "queries whose documents were withheld from training"
        verdicts = (
            self._verdict(seen, self.problem.validation.describe(outer.held)),
            self._verdict(unseen, how),
        )
        if verdicts[self.new_documents].outcome == "harmed" and not self.n_components:
            reason = (
                f"The best candidate, {winner.name!r}, did harm on the held-out queries, so plain "
                f"{self._plain.name} was kept."
            )
            winner = self._plain
        elif verdicts[1].outcome == "harmed" and not self.new_documents and not self.n_components:
            reason += (
                f" It does worse than plain {self._plain.name} on documents that no training query "
                "was linked to. If the collection keeps changing, pass new_documents=True."
            )
        self.budget.show(f"Fitting on {len(rows)} queries: {winner.name}")
        return Choice(
            winner,
            self._learn(Fold(rows, rows[:0]), winner, _FIT_ENDS),
            replace(verdicts[0], reason=reason),
            verdicts[1],
            [race_record(entry, entries[0], winner) for entry in entries],
            self._skipped,
            {"query": seen.rows, "baseline": seen.baseline.values, "score": seen.scores.values},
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

    def _race(self, outer: Fold) -> list[Entry]:
        """The first entry is the model's own similarity."""
        n = len(outer.train)
        count = N_FOLDS if n <= 400 else 2 if n <= 1200 else 1
        folds = self._folds(outer.train, count, _RACE_ROWS, _RACE_HELD)
        if self.new_documents:
            unseen = [self.problem.with_unseen_documents(fold, self.rng) for fold in folds]
            if not (folds := [fold for fold in unseen if len(fold.held)]):
                raise ValueError(
                    "new_documents needs queries whose documents can be withheld from training, "
                    "but nearly all queries share theirs. Judge more different documents."
                )
        entries = self._entries(folds, self._plain, [Maps()] * len(folds))
        if self.n_components:
            plain = replace(self._plain, n_components=self.n_components)
            entries += self._entries(folds, plain, [self._learn(f, plain, 1) for f in folds])
        examples = [self.problem.examples(fold) for fold in folds]
        for family in self._families():
            self._tune(folds, examples, family, entries)
        return entries

    def _tune(
        self, folds: list[Fold], examples: list[Examples], family: Method, entries: list[Entry]
    ) -> None:
        """From the usual penalty, go on to heavier ones, or else lighter ones, while that gains."""

        def merit_of(penalty: float) -> float:
            method = replace(family, penalty=penalty)
            if self.budget.is_past(_RACE_ENDS):
                self._skipped[method.name] = NO_TIME
                return -np.inf
            maps = [solve(own, method, self.budget.deadline(_RACE_ENDS)) for own in examples]
            entries.extend(found := self._entries(folds, method, maps))
            return best_of(found).merit

        start = _PENALTIES.index(30.0 if self.new_documents else 10.0)
        is_second = any(entry.plan.penalty for entry in entries)  # If far behind, it is given up.
        usual = merit_of(_PENALTIES[start])
        if usual == -np.inf or (is_second and usual < best_of(entries).merit - 3 * _NOISE):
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
        shortened, moves = bool(self.n_components), self.reindex and not self.new_documents
        both = Method(
            1.0, True, moves, n_components=self.n_components, measure=self.problem.measure
        )
        one = replace(self._plain, penalty=1.0)
        return [both] * (self.reindex or shortened) + [one] * (not shortened)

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
            self.budget.show(f"{entry.scores.mean():7.2%}  {entry.plan.name}")
        return entries

    def _choose(self, entries: list[Entry]) -> tuple[Method, str]:
        able = [e for e in entries if e.plan.n_components == self.n_components]
        holder, learned = able[0], [entry for entry in able if entry.plan.penalty is not None]
        # Ranking popular documents first gains even where the links are random.
        able = [e for e in able if clearly_beats(e, Entry(None, self._controls[e.plan]), 0.99)]
        if len(holder.scores.values) >= _ENOUGH_UNSEEN and not clearly_beats(
            entries[0], Entry(None, self._controls[self._plain])
        ):
            warn(_PLAIN_AT_CHANCE.format(self._plain.name) if able else _ALL_AT_CHANCE)
        blends = [e for e in able if e.plan.penalty is None and e.plan.blend]
        if blends and leads(blends[0], holder):
            holder = blends[0]
        # What a map does to unseen documents is mostly harm, so there it takes more evidence.
        is_strict = self.new_documents and not self.n_components
        maps = [e for e in able if e.plan.penalty is not None]
        if maps := [e for e in maps if (clearly_beats if is_strict else leads)(e, holder)]:
            return best_of(
                maps
            ).plan, f"Of the {len(entries)} candidates tried, the one used here scored best."
        if not learned:
            reason = "time_budget left no time to learn any map of the vectors. Raise it."
            warn(reason, ConvergenceWarning)
            return holder.plan, reason
        return holder.plan, (
            f"None of the {len(learned)} learned maps scored clearly better than "
            f"{holder.plan.name!r}, so that was kept."
        )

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
        return Scores(*(values[kept] for values in scores[:4]))

    baseline = of(judged.baseline)
    scores = baseline if judged.scores is judged.baseline else of(judged.scores)
    return _Judged(judged.rows[kept], baseline, scores)
