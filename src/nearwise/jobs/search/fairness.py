"""The handicap, which keeps what a search learns from harming documents that nobody judged."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearwise.jobs.search.mixing import Mix, Shortlists

# Factors for the map and the votes. Stronger votes win back what a handicap takes from the
# documents that they vote for.
_VARIANTS = (1.0, 1.0), (1.0, 1.5), (0.7, 1.5), (0.7, 1.0), (0.7, 0.6), (0.4, 1.0), (0.2, 0.4)
_RIVALS = 3  # The judged and the unjudged documents that decide the top of a ranking.
# The last fit learns from more queries, and a rise that varies harms more than its mean would. On
# five collections, it took about twice the rise to leave no loss.
FOR_A_RISE = 2.0
_STEPS = 0.0, 0.02, 0.04, 0.07, 0.11, 0.16, 0.24, 0.35, 0.5  # beyond that, while a loss remains
_NOISE = 0.001  # in merit


class Fairness(NamedTuple):
    """How the queries of documents that no training query had fare when nothing is learned."""

    merit: float
    for_a_rise: float = FOR_A_RISE
    """How many times the judged documents' rise a handicap is, at the least."""

    def with_handicap(self, mix: Mix, unseen: Shortlists) -> Mix | None:
        """The one that takes back the judged documents' rise, or None if none leaves no loss.

        A few hundred queries show a loss of a point only faintly, but the rise clearly.
        """
        rises = _leads(mix._replace(handicap=0.0), unseen) - _leads(Mix(blend=mix.blend), unseen)
        rise = np.nansum(rises) / max(np.isfinite(rises).sum(), 1)
        least = max(self.for_a_rise * float(rise), mix.handicap)
        tried = (mix._replace(handicap=round(least + step, 3)) for step in _STEPS)
        return next((own for own in tried if unseen.merit(own) >= self.merit - _NOISE), None)

    def best(
        self, mix: Mix, lists: Shortlists, unseen: Shortlists, *, tunes_votes: bool
    ) -> Mix | None:
        """The best for the `lists`, among some mixes like this one that harm no `unseen` query."""
        if tunes_votes:
            # The last fit has fewer unjudged documents, so a gain on those would not last.
            lists = replace(lists, grades=lists.grades * lists.is_judged)
        variants = dict.fromkeys(
            mix._replace(
                share=round(mix.share * of_map, 2),
                votes=round(mix.votes * (of_votes if tunes_votes else 1), 2),
            )
            for of_map, of_votes in _VARIANTS
        )
        fair = filter(None, (self.with_handicap(own, unseen) for own in variants))
        return max(fair, key=lists.merit, default=None)


def _leads(mix: Mix, lists: Shortlists) -> np.ndarray:
    """How far each query's best judged documents outscore its best others, or NaN."""
    sums = lists.sums(mix)
    judged, others = (
        np.sort(np.where(is_own & ~lists.is_skipped, -sums, np.nan))[:, :_RIVALS].mean(axis=1)
        for is_own in (lists.is_judged, ~lists.is_judged)
    )
    return others - judged
