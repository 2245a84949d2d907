"""Candidates that were scored on the same held-out cases, and the one rule for which wins."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from nearwise.core import clock
from nearwise.core.notices import warn
from nearwise.judge.verdict import judge, paired_gain
from nearwise.supervise.validation import Scores

NO_TIME = "time_budget left no time for it."
# The chance that luck alone carries some challenger past the holder. One family then needs little
# over a standard error, since it is the verdict, on other rows, that must be sure. Families are
# not independent, so however many there are, a lead needs no more than the usual confidence.
_LUCK, _USUAL_CONFIDENCE = 1 / 8, 0.95
# The best of many is partly lucky, so a point of its lead is worth ten points of MAP@R.
_EXCHANGE = 0.1


@dataclass(frozen=True)
class Budget:
    """It runs from the moment at which it is made. Each stage is due by some share of it."""

    seconds: float | None = None
    verbose: bool = False
    _began: float = field(default_factory=lambda: clock.now())

    def deadline(self, share: float) -> float:
        return inf if self.seconds is None else self._began + share * self.seconds

    def is_past(self, share: float) -> bool:
        return clock.now() > self.deadline(share)

    def left(self, share: float) -> float | None:
        """The `time_budget` of a step that is due by `share`."""
        if self.seconds is None:
            return None
        return max(round(self.deadline(share) - clock.now(), 2), 0.01)

    def show(self, line: str) -> None:
        if self.verbose:
            print(line, file=sys.stderr, flush=True)


class Entry(NamedTuple):
    plan: Any
    """It has a `name`, and a `family` that its near variants share, which is "" if it is plain."""
    scores: Scores
    default: "Entry | None" = None
    """If this only changes a setting, the entry with the default, which it must clearly beat."""

    @property
    def merit(self) -> float:
        return self.scores.smoothed().mean()


@dataclass
class Race:
    """The record of a job's candidates. It should be over by the share `ends` of the budget."""

    budget: Budget
    ends: float
    entries: list[Entry] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each candidate that has no entry has none."""

    @property
    def deadline(self) -> float:
        return self.budget.deadline(self.ends)

    def admits(self, name: str) -> bool:
        """Whether there is time for this candidate. If not, it is recorded as skipped."""
        if is_late := self.budget.is_past(self.ends):
            self.skipped[name] = NO_TIME
        return not is_late

    def add(self, entries: Sequence[Entry]) -> None:
        self.entries += entries
        for entry in entries:
            self.budget.show(f"{entry.scores.mean():7.2%}  {entry.plan.name}")

    def records(self, plain: Entry, chosen: Any) -> list[dict[str, Any]]:
        """As a model's `race_` lists them."""
        return [
            {
                "method": entry.plan.name,
                "score": entry.scores.mean(),
                "interval": judge(plain.scores, entry.scores, "", "").interval,
                "chosen": entry.plan.name == chosen.name,
            }
            for entry in self.entries
        ]


def best_of(entries: list[Entry]) -> Entry:
    """The earliest, of those that tie."""
    return max(entries, key=lambda entry: round(entry.merit, 9))


def clearly_beats(challenger: Entry, holder: Entry, confidence: float = _USUAL_CONFIDENCE) -> bool:
    """By the measure itself or, if it is no worse by that, by the finer score."""
    gain = paired_gain(holder.scores, challenger.scores)
    fine = paired_gain(holder.scores.smoothed(), challenger.scores.smoothed(), doubt=0.25)
    return gain.mean > gain.margin(confidence) or (
        gain.mean >= 0 and fine.mean > fine.margin(confidence)
    )


def retrieves_better(challenger: Entry, holder: Entry, *, exchange: float = 0.0) -> bool:
    """Whether it is clearly ahead by MAP@R, and within one standard error by the measure.

    It may also be behind by `exchange` times its lead in MAP@R, up to 0.01, if that may be luck.
    """
    if challenger.scores.retrieval is None or holder.scores.retrieval is None:
        return False
    gain = paired_gain(holder.scores, challenger.scores)
    deep = paired_gain(holder.scores.by_retrieval(), challenger.scores.by_retrieval())
    allowed = max(gain.error, min(exchange * deep.mean, gain.margin(0.99), 0.01))
    return gain.mean > -allowed and deep.mean > deep.margin(0.99)


def winners(holder: Entry, challengers: Sequence[Entry], confidence: float = 0.0) -> list[Entry]:
    """The challengers that earn their place over the `holder`, with at least this `confidence`.

    The more families were tried, the larger the lead that one of them gets by luck.
    """
    n_families = len({entry.plan.family for entry in challengers})
    confidence = max(confidence, min(1 - 2 * _LUCK / max(n_families, 1), _USUAL_CONFIDENCE))
    return [
        entry
        for entry in challengers
        if clearly_beats(entry, holder, confidence) or retrieves_better(entry, holder)
        if entry.default is None or clearly_beats(entry, entry.default)
    ]


def best_winner(able: list[Entry], challengers: Sequence[Entry]) -> tuple[Entry, str]:
    """The one to keep of those `challengers` that are `able` to win, and the reason."""
    best, top = best_of(able), max(challengers, key=lambda entry: entry.scores.mean())
    if deeper := [entry for entry in able if retrieves_better(entry, best, exchange=_EXCHANGE)]:
        return (
            max(deeper, key=lambda entry: entry.scores.by_retrieval().mean()),
            f"In cross-validation it scored like {best.plan.name}, and clearly better by MAP@R.",
        )
    if best.scores.mean() >= top.scores.mean():
        return best, "It had the best cross-validated score of all the candidates."
    if any(top is entry for entry in able):
        cause = "this one did as well on a finer score"
    elif top.default is not None and not clearly_beats(top, top.default):
        cause = f"not clearly higher than {top.default.plan.name}"
    else:
        cause = "its lead was less sure"
    return best, f"In cross-validation {top.plan.name} scored higher, but {cause}."


def why_no_winner(race: Race, kept: Any) -> str:
    """It also warns, if nothing was learned at all."""
    n_late = sum(cause == NO_TIME for cause in race.skipped.values())
    reason = f"No other candidate was clearly better than {kept.name}, so that was kept."
    if any(entry.plan.family for entry in race.entries):
        late = f" time_budget left no time for {n_late} more; raising it may help."
        return reason + late if n_late else reason
    if n_late:
        reason = "time_budget left no time to try any learner. Raise it."
        warn(reason, ConvergenceWarning)
        return reason
    name, cause = next(iter(race.skipped.items()), ("any", "there is too little to learn from."))
    reason = f"No learner could take these rows. With {name}: {cause}"
    warn(reason)
    return reason
