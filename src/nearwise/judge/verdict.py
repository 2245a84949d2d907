"""Did the learned metric beat the plain one on rows that neither saw?"""

from __future__ import annotations

from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from nearwise.core.registry import register
from nearwise.supervise.validation import Scores

OUTCOMES = "harmed", "no_evidence", "helped"
_SENTENCES = {
    "helped": "Learning helped.",
    "no_evidence": "There is no evidence that learning helped.",
    "harmed": "Learning harmed: the plain distance is better.",
}
_AGAINST_BOOSTING = {
    "helped": " It also beats gradient boosting.",
    "no_evidence": " There is no evidence that it differs from gradient boosting.",
    "harmed": " Gradient boosting predicts better.",
}
_AS_GOOD = 0.01  # The most that a shorter metric may be losing, with 95% confidence.


@register
@dataclass(frozen=True)
class Verdict:
    """The learned metric's `score` beside the plain one's, the `baseline`. Higher is better.

    `interval` is the 95% interval of score minus baseline. `outcome` is "helped" if it lies
    above 0, "harmed" if it lies below, and otherwise "no_evidence". `reason` says why this metric
    was chosen, and `held_out` how the rows were split, if not at random. For vectors, `retrieval`
    is a second verdict, by MAP@R. `dimensions` are those of the plain and the learned space.
    For a predictor, `boosting` is a second verdict, with gradient boosting as its baseline. If the
    rows may come in groups that the user did not name, and testing on whole groups gives another
    result than testing on random rows, this is the more cautious one and `other_reading` the other.
    `on_suspected_groups` says which of the two is the test on groups. For a search adapter,
    `forms` holds the scores of its simpler forms, such as its "vectors alone", on the same cases.
    """

    outcome: str
    measure: str
    baseline: float
    score: float
    interval: tuple[float, float]
    plain_metric: str
    n_held_out: int
    reason: str = ""
    held_out: str = ""
    retrieval: Verdict | None = None
    dimensions: tuple[int, int] | None = None
    boosting: Verdict | None = None
    other_reading: Verdict | None = None
    on_suspected_groups: bool = False
    forms: dict[str, float] | None = field(default=None, hash=False)

    @property
    def as_good_and_shorter(self) -> bool:
        """Whether the learned space has fewer dimensions, and surely loses under one point."""
        plain, learned = self.dimensions or (0, 0)
        return learned < plain and self.outcome != "harmed" and self.interval[0] > -_AS_GOOD

    @property
    def sentence(self) -> str:
        """The result in words."""
        if (other := self.other_reading) is None or other._conclusion == self._conclusion:
            return self._conclusion
        return " ".join(
            f"On {'new groups' if own.on_suspected_groups else 'random rows'}: {own._conclusion}"
            for own in (self, other)
        )

    @property
    def _conclusion(self) -> str:
        text = _SENTENCES[self.outcome]
        if self.dimensions and self.as_good_and_shorter:
            sizes = f"{self.dimensions[1]} dimensions in place of {self.dimensions[0]}."
            text = (
                f"{text} It has {sizes}"
                if self.outcome == "helped"
                else f"As good, and shorter: {sizes}"
            )
        if self.retrieval and self.retrieval.outcome not in (self.outcome, "no_evidence"):
            if text == _SENTENCES["no_evidence"]:
                text = f"There is no evidence of a change in {self.measure}."
            text += f" Learning {self.retrieval.outcome} retrieval."
        if self.boosting and self.boosting.outcome == "helped" != self.outcome:
            return f"{text} It beats gradient boosting."
        return text + (_AGAINST_BOOSTING[self.boosting.outcome] if self.boosting else "")

    def __str__(self) -> str:
        lines = self._tables() + (self.other_reading._tables() if self.other_reading else [])
        return "\n".join([*lines, self.sentence, *filter(None, [self.reason])])

    def _repr_html_(self) -> str:
        """For notebooks. The classes keep MathJax from reading dollar signs as formulas."""
        parts = []
        if self.n_held_out:
            parts.append(f"<p><strong>{escape(self.sentence)}</strong></p>")
            parts.append(pd.DataFrame(self._records()).to_html(index=False, border=0))
        parts += [f"<p>{escape(line.strip())}</p>" for line in self._form_lines()]
        if self.reason:
            parts.append(f"<p>{escape(self.reason)}</p>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _records(self) -> list[dict[str, str]]:
        """A row of a table for each comparison."""
        return [
            {
                "measure": own.measure,
                "held-out cases": f"{test.n_held_out:,} ({test.held_out})".removesuffix(" ()"),
                "baseline": own.plain_metric,
                "baseline's score": f"{own.baseline:.2%}",
                "learned score": f"{own.score:.2%}",
                "difference in points": f"{100 * (own.score - own.baseline):+.2f}",
                "95% interval": "{:+.2f} to {:+.2f}".format(*100 * np.array(own.interval)),
            }
            for test in filter(None, [self, self.other_reading])
            for own in filter(None, [test, test.retrieval, test.boosting])
        ]

    def _tables(self) -> list[str]:
        lines = self._table()
        how = f" ({self.held_out})" if self.held_out else ""
        lines[0] += f", on {self.n_held_out} held-out cases{how}"
        lines += self._form_lines()
        lines += self.retrieval._table() if self.retrieval else []
        if self.boosting:
            lines += ["The same test, against gradient boosting", *self.boosting._table("{}")[1:]]
        return lines

    def _form_lines(self) -> list[str]:
        forms = (self.forms or {}).items()
        return [f"  Its {name} score {score:.2%}." for name, score in forms if score != self.score]

    def _table(self, baseline: str = "plain ({})") -> list[str]:
        (low, high), plain = self.interval, baseline.format(self.plain_metric)
        lines = [self.measure, f"  {plain}  {self.baseline:7.2%}"]
        if low < high:
            lines += [
                f"  {'learned':{len(plain)}}  {self.score:7.2%}",
                f"  {'difference':{len(plain)}}  {100 * (self.score - self.baseline):+6.2f} "
                f"points, 95% interval {100 * low:+.2f} to {100 * high:+.2f}",
            ]
        return lines


class Gain(NamedTuple):
    mean: float
    error: float
    """The standard error, over draws of whole groups."""
    n_groups: int

    def margin(self, confidence: float = 0.95) -> float:
        """Half of the width of the interval."""
        return float(stdtrit(max(self.n_groups - 1, 1), (1 + confidence) / 2)) * self.error


def paired_gain(plain: Scores, learned: Scores, doubt: float = 1.0) -> Gain:
    """`doubt` adds that many groups that disagree, so that a few cannot claim certainty."""
    gain, weights = learned.values - plain.values, plain.weights
    mean = np.average(gain, weights=weights)
    groups = np.unique(plain.groups, return_inverse=True)[1]
    residuals, count = np.bincount(groups, weights * (gain - mean)), groups.max() + 1
    spread = residuals @ residuals * count / max(count - 1, 1)
    spread += doubt * (weights.sum() / count) ** 2
    return Gain(float(mean), float(np.sqrt(spread) / weights.sum()), int(count))


def judge(
    plain: Scores, learned: Scores, measure: str, plain_metric: str, *, widening: float = 1.0
) -> Verdict:
    """`widening` stretches the interval, for scores whose errors their groups do not all show."""
    gain = paired_gain(plain, learned)
    # A metric does not differ from itself.
    margin = 0.0 if learned is plain else widening * gain.margin()
    low, high = gain.mean - margin, gain.mean + margin
    outcome = "helped" if low > 0 else "harmed" if high < 0 else "no_evidence"
    retrieval = None
    if plain.retrieval is not None and learned.retrieval is not None:
        first = plain.by_retrieval()
        second = first if learned is plain else learned.by_retrieval()
        retrieval = judge(first, second, "MAP@R", plain_metric)
    scores = plain.mean(), learned.mean(), (low, high)
    return Verdict(outcome, measure, *scores, plain_metric, len(plain.values), retrieval=retrieval)
