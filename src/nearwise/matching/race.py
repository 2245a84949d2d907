"""Choose a method and a threshold by their held-out F1, and judge that choice."""

from typing import Any, NamedTuple

import numpy as np

from nearwise.auto.race import Entry
from nearwise.auto.selection import race_record
from nearwise.matching.training import Method
from nearwise.matching.verdict import PLAIN, MatchVerdict, Tally, judge_tallies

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
    """A method's options are in the order of their thresholds. The arrays are for each case."""

    options: list[Option]
    chosen_by: np.ndarray
    tested: np.ndarray
    """Both are weights."""
    units: np.ndarray
    spread: float

    @property
    def can_judge(self) -> bool:
        tally, is_tested = self.options[0].by_rows, self.tested > 0
        return len(np.unique(self.units[is_tested])) >= _ENOUGH and bool(self.tested @ tally.wanted)

    def best(self, weights: np.ndarray, methods: list[Method] | None = None) -> Option:
        """Of these methods, or of all but the cosine. Neighbouring thresholds steady each other."""
        merits = []
        for method in methods or [m for m in self._methods if m != COSINE]:
            own = [option for option in self.options if option.method == method]
            scores = np.array([option.by_records.f1(weights) for option in own])
            if len(own) > 10:
                scores = np.convolve(np.pad(scores, 2, "edge"), np.ones(5) / 5, "valid")
            merits += [
                (score - option.handicap, option) for score, option in zip(scores, own, strict=True)
            ]
        return max(merits, key=lambda pair: pair[0])[1]

    @property
    def _methods(self) -> list[Method]:
        return list(dict.fromkeys(option.method for option in self.options))

    def verdict(self) -> MatchVerdict:
        """Choosing flatters a score, so each half of the units is judged by the other's choice."""
        sizes = np.bincount(self.units, self.options[0].by_records.wanted * (self.chosen_by > 0))
        is_odd = np.argsort(np.argsort(-sizes, kind="stable"))[self.units] % 2 == 1
        tallies, is_tested = [], self.tested > 0
        for methods in [COSINE], None:
            for_odd, for_even = (
                self.best(self.chosen_by * half, methods).by_rows for half in (~is_odd, is_odd)
            )
            tallies.append(Tally(*np.where(is_odd, for_odd, for_even)[:, is_tested]))
        return judge_tallies(
            tallies[0], tallies[1], self.tested[is_tested], self.units[is_tested], self.spread
        )

    def records(self, winner: Method) -> list[dict[str, Any]]:
        (kept,) = np.nonzero(self.chosen_by)
        entries = []
        for method in self._methods:
            tally = Tally(*np.array(self.best(self.chosen_by, [method]).by_records)[:, kept])
            entries.append(Entry(method, tally.scores(self.chosen_by[kept], self.units[kept])))
        return [race_record(entry, entries[0], winner) for entry in entries]
