"""The one way in which every job chooses a model, tests it, and fits it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearwise.judge.hidden_groups import Suspects, with_second_reading
from nearwise.judge.race import Budget, Entry, Race, best_winner, why_no_winner, winners
from nearwise.judge.verdict import Verdict


class Standing(NamedTuple):
    """How a race ended."""

    kept: Any
    """The plan that is kept, unless one of the `challengers` earns its place over the `holder`."""
    plain: Entry | None = None
    """The record gives each entry's gain over this. None if there were no cases to race on."""
    holder: Entry | None = None
    challengers: Sequence[Entry] = ()
    confidence: float = 0.0
    """The least that a lead needs, for a job in which a wrong winner costs more than usual."""


class Tested(NamedTuple):
    """A plan's result on the cases that were set aside."""

    verdict: Verdict
    details: Any = None
    """What else the job learned there, for its last fit and its model."""


class Job:
    """What `select` needs to know of a job. A *plan* is a candidate method, not yet fitted.

    A job sets its test cases aside when it is made, and shows them to no plan before `test`.
    """

    race_ends: ClassVar[float]
    """The share of the time budget by which the race should be over."""
    is_named = False
    """Whether the user named the plan, which is then kept whatever the verdict."""
    fallback: Any
    """The plan that learns least and still gives what the user asked for. Known after `race`."""

    def race(self, race: Race) -> Standing:
        """Enter the plain plans and the candidates."""
        raise NotImplementedError

    def test(self, plan: Any) -> Tested:
        raise NotImplementedError

    def fit(self, plan: Any, tested: Tested) -> Any:
        """The model, from all the cases."""
        raise NotImplementedError

    def remarks(self, race: Race, plan: Any, tested: Tested) -> str:
        """Sentences to follow the reason for which this plan was kept."""
        return ""

    def suspected_groups(self, tested: Tested) -> Suspects | None:
        """Groups that the user did not name, on which the plan is tested a second time."""
        return None

    def in_groups(self, groups: np.ndarray) -> Self:
        """The same job, with a new test split that keeps these groups whole."""
        raise NotImplementedError


class Choice(NamedTuple):
    plan: Any
    model: Any
    tested: Tested
    """The test of the `plan`."""
    winner_tested: Tested
    """That of the race's winner, which is another plan if it harmed."""
    verdict: Verdict
    """On the winner, with the reasons."""
    race: list[dict[str, Any]]
    skipped: dict[str, str]


def select(job: Job, budget: Budget) -> Choice:
    """Race the candidates, test the winner on cases that were set aside, and fit what is kept."""
    race = Race(budget, job.race_ends)
    standing = job.race(race)
    winner, reason = _winner(race, standing)

    budget.show(f"Testing on the cases set aside: {winner.name}")
    winner_tested = job.test(winner)
    plan, tested = winner, winner_tested
    verdict = with_second_reading(
        tested.verdict,
        job.suspected_groups(tested),
        lambda groups: job.in_groups(groups).test(winner).verdict,
    )
    if tested.verdict.outcome == "harmed" and not job.is_named and winner != job.fallback:
        fallback_tested = job.test(job.fallback)
        # The fallback can be worse still, as when both are shorter than the plain vectors.
        if fallback_tested.verdict.score >= tested.verdict.score:
            plan, tested = job.fallback, fallback_tested
            reason = f"{winner.name} harmed in the test, so {plan.name} was kept in its place."

    model = job.fit(plan, tested)
    sentences = reason, job.remarks(race, plan, tested), verdict.reason
    verdict = replace(verdict, reason=" ".join(filter(None, sentences)))
    records = race.records(standing.plain, plan) if standing.plain else []
    return Choice(plan, model, tested, winner_tested, verdict, records, race.skipped)


def _winner(race: Race, standing: Standing) -> tuple[Any, str]:
    if standing.holder is None:
        return standing.kept, ""
    if able := winners(standing.holder, standing.challengers, standing.confidence):
        entry, reason = best_winner(able, standing.challengers)
        return entry.plan, reason
    return standing.kept, why_no_winner(race, standing.kept)
