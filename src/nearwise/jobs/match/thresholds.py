"""The held-out F1 of each method at each threshold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearwise.jobs.match.training import Method
from nearwise.jobs.match.verdict import PLAIN, MatchVerdict, Tally, judge_tallies
from nearwise.judge.race import Entry

COSINE = Method(PLAIN, is_taught=False)
FEWEST_UNITS = 4  # Fewer have no standard error to speak of.


class Plan(NamedTuple):
    method: Method
    threshold: float
    """In log-odds, or for `COSINE` a cosine."""

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def family(self) -> str:
        """All but the cosine are the same weighted sum, and rise and fall together."""
        return "" if self.method == COSINE else "weights"


class Option(NamedTuple):
    plan: Plan
    handicap: float
    """In F1, so that the usual choice stands among equals."""
    by_records: Tally
    by_rows: Tally


class Scoreboard(NamedTuple):
    """Each method's options are in the order of their thresholds. The arrays are for each case."""

    options: dict[Method, list[Option]]
    chosen_by: np.ndarray
    tested: np.ndarray
    """Both are weights."""
    units: np.ndarray
    spread: float

    def has_enough(self, weights: np.ndarray) -> bool:
        """Whether the cases of these `weights` hold a match, and can say how sure a score is."""
        has_match = bool(weights @ self.options[COSINE][0].by_rows.wanted)
        return has_match and len(np.unique(self.units[weights > 0])) >= FEWEST_UNITS

    def best(self, method: Method, weights: np.ndarray) -> tuple[Option, float]:
        """With its merit. Neighbouring thresholds steady each other."""
        options = self.options[method]
        scores = np.array([option.by_records.f1(weights) for option in options])
        if len(options) > 10:
            scores = np.convolve(np.pad(scores, 2, "edge"), np.ones(5) / 5, "valid")
        merits = scores - [option.handicap for option in options]
        return options[merits.argmax()], merits.max()

    def entry(self, option: Option, merit: float) -> Entry:
        (kept,) = np.nonzero(self.chosen_by)
        tally = Tally(*np.array(option.by_records)[:, kept])
        scores = tally.scores(self.chosen_by[kept], self.units[kept])
        return Entry(option.plan, scores._replace(smooth=scores.values - scores.mean() + merit))

    def fairest_cosine(self) -> Option:
        """The best one in the test. Hard pairs would choose one that fails on the usual ones."""
        return max(self.options[COSINE], key=lambda option: option.by_rows.f1(self.tested))

    def verdict(self, winner: Method, *, are_typical: bool) -> MatchVerdict:
        """Choosing a threshold flatters a score, so each half of the units takes the other's."""
        wanted = self.options[COSINE][0].by_records.wanted
        sizes = np.bincount(self.units, wanted * (self.chosen_by > 0))
        is_odd = np.argsort(np.argsort(-sizes, kind="stable"))[self.units] % 2 == 1
        is_tested = self.tested > 0

        def crossed(method: Method, weights: np.ndarray) -> Tally:
            for_odd = self.best(method, weights * ~is_odd)[0].by_rows
            for_even = self.best(method, weights * is_odd)[0].by_rows
            return Tally(*np.where(is_odd, for_odd, for_even))

        def against(plain: Tally) -> MatchVerdict:
            before, after = (Tally(*np.array(own)[:, is_tested]) for own in (plain, learned))
            weights, units = self.tested[is_tested], self.units[is_tested]
            return judge_tallies(before, after, weights, units, self.spread)

        learned = crossed(winner, self.chosen_by)
        if are_typical:
            return against(crossed(COSINE, self.chosen_by))
        # The drawn cases are few. So a gain must hold against the threshold that suits them best,
        # and a loss against one that they did not flatter.
        fairest = self.fairest_cosine().by_rows
        learned = fairest if winner == COSINE else learned
        verdict = against(fairest)
        high = max(verdict.interval[1], against(crossed(COSINE, self.tested)).interval[1])
        outcome = "no_evidence" if verdict.outcome == "harmed" and high >= 0 else verdict.outcome
        return replace(verdict, outcome=outcome, interval=(verdict.interval[0], high))
