"""The job of adapting a search: the plans that it races, its two tests and its last fit."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearwise.core.notices import warn
from nearwise.jobs.search.fairness import Fairness
from nearwise.jobs.search.heats import FEW_QUERIES, Heat, heat_of
from nearwise.jobs.search.maps import Maps
from nearwise.jobs.search.mixing import USUAL_SHARE, Mix, Shortlists, fitted_mix, merits_of_shares
from nearwise.jobs.search.plans import Plan
from nearwise.jobs.search.problem import DEPTH, Fold, Problem, Ranker
from nearwise.jobs.search.training import Method, solve, start_map
from nearwise.judge.race import Budget, Entry, Race, clearly_beats, winners
from nearwise.judge.select import Job, Standing, Tested
from nearwise.judge.verdict import Verdict, judge
from nearwise.supervise.validation import N_FOLDS, Scores

VECTORS_ALONE, UNMOVED = "vectors alone", "vectors alone, without the moves of documents,"
"""The forms that an export may have."""
MEASURE = f"nDCG@{DEPTH}"
# Steps of a factor of 3. Finer ones would differ by less than a race can tell.
_USUAL_PENALTY, _HEAVIER, _LIGHTER = 10.0, (30.0, 100.0, 300.0), (3.0, 1.0, 0.3)
# The most queries to learn from and to hold out. More would cost time, and hardly change a result.
_RACE_ROWS, _RACE_HELD, _VERDICT_HELD = 4000, 1200, 2000
_FEWEST_QUERIES = 8  # Both the race and the test must hold out two.
_ENOUGH = 30  # queries, for a test to show anything
_NEARLY_ALL = 0.9  # of the documents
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


class _Fitted(NamedTuple):
    method: Method
    maps: list[Maps]
    """For each fold."""
    lists: Shortlists
    merits: dict[float, float]
    """Of each share of the map, by itself."""

    @property
    def best_share(self) -> float:
        """The least of those that do about equally well."""
        least = max(self.merits.values()) - _NOISE / 2
        return next(share for share, merit in self.merits.items() if merit >= least)

    @property
    def merit(self) -> float:
        return self.merits[self.best_share]


@dataclass
class SearchJob(Job):
    problem: Problem
    usual: Plan
    """What is used where the judgements are too few to tune anything."""
    least_blend: float
    has_votes: bool
    reindex: bool
    new_documents: bool
    budget: Budget
    rng: np.random.RandomState
    race_ends = 0.4

    def __post_init__(self) -> None:
        rows = self.problem.validation.rows
        self.fallback = replace(self.usual, mix=Mix())
        self._plain = Plan(Method(measure=self.problem.measure))
        self._n_components = self.usual.method.n_components
        self._controls: dict[Plan, Scores] = {}
        self._unfair: set[Plan] = set()  # They race, but harm unjudged documents and cannot win.
        self._solved: dict[Method, list[tuple[np.ndarray, Maps]]] = defaultdict(list)
        self._inner: list[Fold] = []
        if len(rows) >= _FEWEST_QUERIES and (
            outer := self._folds(rows, 1, len(rows), _VERDICT_HELD)
        ):
            self._outer, n = outer[0], len(outer[0].train)
            count = N_FOLDS if n <= 700 else 2 if n <= 1200 else 1
            self._inner = self._folds(self._outer.train, count, _RACE_ROWS, _RACE_HELD)

    @property
    def can_test(self) -> bool:
        """Whether there are enough different queries, groups and times to hold some out twice."""
        return bool(self._inner)

    def test(self, plan: Plan) -> Tested:
        outer, problem = self._outer, self.problem
        ranker = self._learn(outer, plan, _VERDICT_ENDS)
        seen = self._judge(outer.held, plan, ranker)
        unseen = _part(seen, problem.are_unseen(outer))
        how = "queries whose documents no training query was linked to"
        if len(unseen.rows) < max(_ENOUGH, len(outer.held) / 10):
            fold = problem.with_unseen_documents(outer, self.rng)
            if len(fold.held) > len(unseen.rows):
                unseen = self._judge(fold.held, plan, self._learn(fold, plan, _VERDICT_ENDS))
                how = "queries whose documents were withheld from training"
        verdict = self._verdict(seen, problem.validation.describe(outer.held))
        trial = Trial(
            replace(verdict, forms=self._forms(seen, ranker.maps.weakened(plan.linear_share))),
            self._verdict(unseen, how),
            {"query": seen.rows, "baseline": seen.baseline.values, "score": seen.scores.values},
        )
        return Tested(trial.unseen_verdict if self.new_documents else trial.verdict, trial)

    def fit(self, plan: Plan, tested: Tested | None = None) -> Ranker:
        rows = self.problem.validation.rows
        self.budget.show(f"Fitting on {len(rows)} queries: {plan.name}")
        return self._learn(Fold(rows, rows[:0]), plan, _FIT_ENDS)

    def remarks(self, race: Race, plan: Plan, tested: Tested) -> str:
        if plan.mix.votes and self.problem.are_unseen(self._outer).mean() > _NEARLY_ALL:
            return (
                "Hardly any two queries share a document, so the test cannot show what the votes "
                "gain when a known question is asked in other words."
            )
        is_known = self.new_documents or self._n_components
        if is_known or tested.details.unseen_verdict.outcome != "harmed":
            return ""
        return (
            f"It does worse than plain {self._plain.name} on documents that no training query was "
            "linked to. If the collection keeps changing, pass new_documents=True."
        )

    def _folds(self, rows: np.ndarray, count: int, most: int, most_held: int) -> list[Fold]:
        validation = self.problem.validation
        splits = [s for s in validation.splits(rows, count, self.rng) if len(s.held)]
        return [Fold(*validation.thinned(s, most, most_held, self.rng)[:2]) for s in splits]

    def race(self, race: Race) -> Standing:
        problem = self.problem
        heat = heat_of(problem, self._inner, self.rng, new_documents=self.new_documents)
        rows = heat.rows[heat.counts]
        found = problem.by_vectors(rows, Maps())
        race.add([plain := self._entry(self._plain, rows, problem.scores(rows, found), found)])
        start = [self._maps(fold, self.usual.method, 1) for fold in heat.folds]
        # Votes can show their worth only on documents that two queries share.
        can_tune_votes = np.count_nonzero(heat.counts & ~heat.are_unseen) >= _ENOUGH
        tunes_votes = bool(self.usual.mix.votes and can_tune_votes)
        lists = self._lists(heat, start)
        counted, unseen = lists[heat.counts], lists[heat.are_unseen]
        mix = Mix(blend=self.usual.mix.blend)
        if mix.blend:
            mix = self._floored(fitted_mix(counted, mix, {"blend"}))
        fairness = None
        if heat.are_unseen.any() and self.usual.mix.votes and not self._n_components:
            fairness = Fairness(unseen.merit(mix))
        if self.usual.mix.votes and not tunes_votes:
            mix = mix._replace(votes=self.usual.mix.votes, handicap=self.usual.mix.handicap)
            mix = (fairness and fairness.with_handicap(mix, unseen)) or mix
        holder, plan = plain, replace(self.usual, mix=mix)
        if plan != self._plain:
            race.add([holder := self._entry(plan, rows, counted.scores(mix), counted.found(mix))])
        for family in self._families():
            if fitted := self._tuned(race, heat, family):
                entries = self._entries(heat, fitted, mix, fairness, tunes_votes=tunes_votes)
                # Few queries cannot tell these apart, and then the first is the best bet.
                for entry in (own for own in entries if own.plan.name != plan.name):
                    first = next((own for own in race.entries if own.plan.family), None)
                    race.add([entry._replace(default=first)])
            # A map of both sides that gains is kept, since it does far better in an export.
            if winners(holder, self._eligible(race.entries)):
                break
        return self._standing(plain, holder, race.entries)

    def _families(self) -> list[Method]:
        """The likeliest to win comes first, in case time runs out."""
        moves, method = self.reindex and not self.new_documents, self.usual.method
        both = replace(method, maps_documents=True, moves_documents=moves)
        return [both] if self._n_components else [both, method] if self.reindex else [method]

    def _tuned(self, race: Race, heat: Heat, family: Method) -> _Fitted | None:
        """From the usual penalty, go on to heavier ones, or else lighter ones, while that gains."""

        def fitted(penalty: float) -> _Fitted | None:
            method = replace(family, penalty=penalty)
            if not race.admits(Plan(method, Mix(1.0)).name):
                return None
            maps = [self._maps(fold, method, self.race_ends) for fold in heat.folds]
            lists = self._lists(heat, maps)
            return _Fitted(method, maps, lists, merits_of_shares(lists[heat.counts]))

        if not (usual := fitted(_USUAL_PENALTY)):
            return None
        best = usual
        # A share of a map of the queries does what another penalty would, unless it is at an end.
        first, second, *_, before_last, last = usual.merits.values()
        ways = (_HEAVIER, first > second + _NOISE), (_LIGHTER, last > before_last + 3 * _NOISE)
        can_tell = family.maps_documents and len(self._outer.train) > FEW_QUERIES
        for penalties, may_gain in ways:
            for penalty in penalties if may_gain or can_tell else ():
                if not (other := fitted(penalty)) or other.merit < best.merit + _NOISE:
                    break
                best = other
            if best is not usual:
                break
        return best

    def _lists(self, heat: Heat, maps: list[Maps]) -> Shortlists:
        problem, parts = self.problem, []
        for fold, own in zip(heat.folds, maps, strict=True):
            votes = problem.votes(fold, own) if self.usual.mix.votes else None
            parts.append(problem.shortlists(fold.held, Ranker(own, votes=votes)))
        return Shortlists.joined(parts)

    def _entries(
        self,
        heat: Heat,
        fitted: _Fitted,
        start: Mix,
        fairness: Fairness | None,
        *,
        tunes_votes: bool,
    ) -> list[Entry]:
        """The map and the votes together, and then each alone, all beside any keywords."""
        counted, unseen = fitted.lists[heat.counts], fitted.lists[heat.are_unseen]
        free = {"blend"} if start.blend else set()
        start = start._replace(share=fitted.best_share)
        mixes = [fitted_mix(counted, start, free | {"share"}) if free else start]
        if tunes_votes:
            start = start._replace(share=USUAL_SHARE, votes=self.usual.mix.votes)
            if not fitted.method.maps_documents:
                mixes.append(fitted_mix(counted, start._replace(share=0.0), free | {"votes"}))
            mixes.insert(0, fitted_mix(counted, start, free | {"share", "votes"}))
        if fairness and fitted.method.maps_documents:
            # Its rise is from a map that both sides share, which already gains on new documents.
            fairness = fairness._replace(for_a_rise=0.0)
        entries: dict[str, Entry] = {}
        for mix in map(self._floored, mixes):
            fair = fairness.best(mix, counted, unseen, tunes_votes=tunes_votes) if fairness else mix
            mix = fair or mix
            is_linear = not (self.has_votes or mix.blend)  # Then an export holds everything.
            plan = Plan(fitted.method, mix, mix.share if is_linear else fitted.best_share)
            if not fair:
                self._unfair.add(plan)
            if plan.family and plan.name not in entries:
                entry = self._entry(
                    plan, heat.rows[heat.counts], counted.scores(mix), counted.found(mix)
                )
                entries[plan.name] = entry
        return list(entries.values())

    def _floored(self, mix: Mix) -> Mix:
        return mix._replace(blend=max(mix.blend, self.least_blend))

    def _entry(self, plan: Plan, rows: np.ndarray, scores: Scores, found: np.ndarray) -> Entry:
        others = np.random.default_rng(0).permutation(found)
        self._controls[plan] = self.problem.scores(rows, others)
        return Entry(plan, scores)

    def _standing(self, plain: Entry, holder: Entry, entries: list[Entry]) -> Standing:
        def beats_chance(entry: Entry, confidence: float) -> bool:
            return clearly_beats(entry, Entry(None, self._controls[entry.plan]), confidence)

        # Ranking popular documents first gains even where the links are random.
        able = [entry for entry in entries if entry is not plain and beats_chance(entry, 0.99)]
        if len(plain.scores.values) >= _ENOUGH and not beats_chance(plain, 0.95):
            warn(_PLAIN_AT_CHANCE.format(self._plain.name) if able else _ALL_AT_CHANCE)
        if not self._n_components and winners(holder, [plain], 0.95):
            holder = plain
        # What a map does to unseen documents is mostly harm, so there it takes more evidence.
        confidence = 0.95 if self.new_documents and not self._n_components else 0.0
        return Standing(holder.plan, plain, holder, self._eligible(able), confidence)

    def _eligible(self, entries: list[Entry]) -> list[Entry]:
        return [own for own in entries if own.plan.family and own.plan not in self._unfair]

    def _maps(self, fold: Fold, method: Method, ends: float) -> Maps:
        if method.penalty is not None:
            solved = sorted(self._solved[method], key=lambda own: -len(own[0]))
            # A map that saw only some of these queries is a start that gives nothing away.
            starts = (m for rows, m in solved if np.isin(rows, fold.train).all())
            examples, deadline = self.problem.examples(fold), self.budget.deadline(ends)
            maps = solve(examples, method, deadline, next(starts, None))
            self._solved[method].append((fold.train, maps))
            return maps
        start = start_map(self.problem.queries[fold.train], self.problem.pool, method.n_components)
        return Maps(start, start, keeps_lengths=method.measure.keeps_lengths)

    def _learn(self, fold: Fold, plan: Plan, ends: float) -> Ranker:
        maps = self._maps(fold, plan.method, ends)
        return Ranker(maps, plan.mix, self.problem.votes(fold, maps) if self.has_votes else None)

    def _judge(self, rows: np.ndarray, plan: Plan, ranker: Ranker) -> _Judged:
        problem = self.problem
        baseline = problem.scores(rows, problem.by_vectors(rows, Maps()))
        # Only with times can a held-out query be a stored one.
        is_plain = plan == self._plain and not problem.corpus.is_cut
        if is_plain and problem.validation.info.times is None:
            return _Judged(rows, baseline, baseline)
        return _Judged(rows, baseline, problem.scores(rows, problem.by_whole_score(rows, ranker)))

    def _forms(self, judged: _Judged, linear: Maps) -> dict[str, float]:
        def score(maps: Maps) -> float:
            if maps.queries is None:
                return judged.baseline.mean()
            return self.problem.scores(
                judged.rows, self.problem.by_vectors(judged.rows, maps)
            ).mean()

        forms = {VECTORS_ALONE: score(linear)}
        if linear.moves is not None:
            forms[UNMOVED] = score(replace(linear, moves=None))
        return forms

    def _verdict(self, judged: _Judged, how: str) -> Verdict:
        if not len(judged.rows):
            reason = "This was not tested, since too many queries share the same documents."
            return replace(untested(self._plain, reason), held_out=how)
        sizes = (self.problem.queries.shape[1], self._n_components) if self._n_components else None
        verdict = judge(judged.baseline, judged.scores, MEASURE, self._plain.name)
        return replace(verdict, held_out=how, dimensions=sizes)


def untested(plan: Plan, reason: str) -> Verdict:
    plain = plan.method.measure.name
    return Verdict("no_evidence", MEASURE, 0.0, 0.0, (-1.0, 1.0), plain, 0, reason)


def _part(judged: _Judged, kept: np.ndarray) -> _Judged:
    def of(scores: Scores) -> Scores:
        return Scores._make(None if part is None else part[kept] for part in scores)

    baseline = of(judged.baseline)
    scores = baseline if judged.scores is judged.baseline else of(judged.scores)
    return _Judged(judged.rows[kept], baseline, scores)
