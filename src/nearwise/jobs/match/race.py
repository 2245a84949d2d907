"""Choose a method and a threshold by their held-out F1, and judge that choice."""

from typing import Any, NamedTuple

import numpy as np

from nearwise.jobs.match.training import Method
from nearwise.jobs.match.verdict import PLAIN, MatchVerdict, Tally, judge_tallies
from nearwise.jobs.metric.selection import race_record
from nearwise.judge.race import Entry
from nearwise.judge.verdict import paired_gain
from nearwise.supervise.validation import Scores

_ENOUGH = 4  # cases, to say anything


COSINE = Method(PLAIN, is_taught=False)


class Option(NamedTuple):
    method: Method
    threshold: float
    handicap: float
    """In F1, so that the usual choice stands among equals."""
    by_records: Tally
    by_rows: Tally


class Race(NamedTuple):
    """The cosine's options come first and the start's next, in the order of their thresholds.

    The arrays are for each case.
    """

    options: list[Option]
    chosen_by: np.ndarray
    tested: np.ndarray
    """Both are weights."""
    units: np.ndarray
    spread: float
    is_fair: bool
    """Whether the cases are like all others. Any change must then beat the start clearly."""

    @property
    def can_judge(self) -> bool:
        tally, is_tested = self.options[0].by_rows, self.tested > 0
        return len(np.unique(self.units[is_tested])) >= _ENOUGH and bool(self.tested @ tally.wanted)

    def winner(self) -> Option:
        options = [self._best(self.chosen_by, method) for method in self._methods[1:]]
        best = max(options, key=lambda pair: pair[0])[1]
        untaught = (own for own in self.options if own.method == self._methods[1])
        start = min(untaught, key=lambda option: option.handicap)
        return best if not self.is_fair or self._beats(best, start) else start

    def _best(self, weights: np.ndarray, method: Method) -> tuple[float, Option]:
        """With its merit. Neighbouring thresholds steady each other."""
        own = [option for option in self.options if option.method == method]
        scores = np.array([option.by_records.f1(weights) for option in own])
        if len(own) > 10:
            scores = np.convolve(np.pad(scores, 2, "edge"), np.ones(5) / 5, "valid")
        merits = scores - [option.handicap for option in own]
        return merits.max(), own[merits.argmax()]

    def _beats(self, option: Option, other: Option) -> bool:
        if len(np.unique(self.units[self.chosen_by > 0])) < _ENOUGH:
            return True
        scores = (self._scores(own) for own in (other, option))
        gain, error, _ = paired_gain(next(scores), next(scores))
        return bool(gain > error)

    def _scores(self, option: Option) -> Scores:
        (kept,) = np.nonzero(self.chosen_by)
        tally = Tally(*np.array(option.by_records)[:, kept])
        return tally.scores(self.chosen_by[kept], self.units[kept])

    @property
    def _methods(self) -> list[Method]:
        return list(dict.fromkeys(option.method for option in self.options))

    def verdict(self, winner: Method) -> MatchVerdict:
        """Choosing a threshold flatters a score, so each half of the units takes the other's."""
        sizes = np.bincount(self.units, self.options[0].by_records.wanted * (self.chosen_by > 0))
        is_odd = np.argsort(np.argsort(-sizes, kind="stable"))[self.units] % 2 == 1
        tallies, is_tested = [], self.tested > 0
        for method in COSINE, winner:
            for_odd, for_even = (
                self._best(self.chosen_by * half, method)[1].by_rows for half in (~is_odd, is_odd)
            )
            tallies.append(Tally(*np.where(is_odd, for_odd, for_even)[:, is_tested]))
        return judge_tallies(
            tallies[0], tallies[1], self.tested[is_tested], self.units[is_tested], self.spread
        )

    def records(self, winner: Method) -> list[dict[str, Any]]:
        entries = [
            Entry(own, self._scores(self._best(self.chosen_by, own)[1])) for own in self._methods
        ]
        return [race_record(entry, entries[0], winner) for entry in entries]
