"""Which entry of a finished race to keep, and why."""

from typing import NamedTuple

from nearwise.judge.bent_learner import BentRFM
from nearwise.judge.plans import Plan
from nearwise.judge.race import NO_TIME, Entry, best_of, clearly_beats, retrieves_better

# Leaving the standardised distance makes a result depend on the units, so it takes more evidence.
SURE = 0.995
# The best of many learners is partly lucky, so a point of its lead is worth ten points of MAP@R.
_EXCHANGE = 0.1


class Pick(NamedTuple):
    entry: Entry
    reason: str


def best_plain(plains: list[Entry], *, vectors: bool) -> Entry:
    """The first entry is the standardised distance, which a table leaves only on evidence."""
    if not vectors:
        better = [entry for entry in plains[1:] if clearly_beats(entry, plains[0], SURE)]
        plains = better or plains[:1]
    return max(plains, key=lambda entry: round(entry.scores.mean() + entry.merit, 9))


def pick_learner(learned: list[Entry], holder: Entry, refinements: dict[str, Entry]) -> Pick | None:
    """The best of the entries that earn their place over `holder`, if any does."""
    able = [e for e in learned if clearly_beats(e, holder) or retrieves_better(e, holder)]
    # Among settings that score alike, luck would choose, and the defaults are the safer.
    safe = [
        entry
        for entry in able
        if (usual := refinements.get(entry.plan.name)) is None or clearly_beats(entry, usual)
    ]
    if not safe:
        return None
    best, top = best_of(safe), max(learned, key=lambda entry: entry.scores.mean())
    if deeper := [entry for entry in safe if retrieves_better(entry, best, exchange=_EXCHANGE)]:
        chosen = max(deeper, key=lambda entry: entry.scores.by_retrieval().mean())
        return Pick(
            chosen,
            f"In cross-validation it scored like {best.plan.name}, and clearly better by MAP@R.",
        )
    if best.scores.mean() >= top.scores.mean():
        return Pick(best, "It had the best cross-validated score of all the learners.")
    cause = "this one did as well on a finer score, which looks at more neighbours"
    if not any(top is entry for entry in able):
        cause = "its lead over the plain distance was less sure"
    elif not any(top is entry for entry in safe):
        cause = "not clearly higher than with its default settings"
    return Pick(best, f"In cross-validation {top.plan.name} scored higher, but {cause}.")


def is_bent(entry: Entry) -> bool:
    return isinstance(entry.plan.learner, BentRFM)


def bending_advice(entries: list[Entry], winner: Plan) -> str:
    kept = [entry for entry in entries if entry.plan.name == winner.name]
    pairs = [(bent, entry) for bent in filter(is_bent, entries) for entry in kept]
    if not any(bent.scores.mean() > entry.scores.mean() for bent, entry in pairs):
        return ""
    how = "clearly" if any(clearly_beats(*pair) for pair in pairs) else "slightly"
    return (
        f" A metric that passes each column through a learned curve scored {how} higher. It cannot "
        "be exported, so it is allowed only with bend=True."
    )


def why_no_learner(learned: list[Entry], skipped: dict[str, str]) -> str:
    n_late = sum(cause == NO_TIME for cause in skipped.values())
    if learned:
        late = f" time_budget left no time for {n_late} more; raising it may help." * bool(n_late)
        return f"None of the {len(learned)} learners that were tried was clearly better.{late}"
    if n_late:
        return "time_budget left no time to try any learner. Raise it."
    name, cause = next(iter(skipped.items()), ("any", "there is too little to learn from."))
    return f"No learner could take these rows. With {name}: {cause}"
