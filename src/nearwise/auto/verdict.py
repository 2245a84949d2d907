"""Did the learned metric beat the plain one on rows that neither saw?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from nearwise.registry import register
from nearwise.supervision.validation import Scores

SENTENCES = {
    "helped": "Learning helped.",
    "no_evidence": "There is no evidence that learning helped.",
    "harmed": "Learning harmed: the plain distance is better.",
}


@register
@dataclass(frozen=True)
class Verdict:
    """The learned metric's `score` beside the plain one's, the `baseline`. Higher is better.

    `interval` is the 95% interval of score minus baseline. `outcome` is "helped" if it lies
    above 0, "harmed" if it lies below, and otherwise "no_evidence".
    """

    outcome: str
    measure: str
    baseline: float
    score: float
    interval: tuple[float, float]
    plain_metric: str
    n_held_out: int

    def __str__(self) -> str:
        low, high = self.interval
        plain = f"plain ({self.plain_metric})"
        width = len(plain)
        if low == high:
            return (
                f"{self.measure}, {self.n_held_out} held out\n  {plain}  {self.baseline:7.2%}\n"
                f"{SENTENCES[self.outcome]} No learner clearly won the race."
            )
        return (
            f"{self.measure}, {self.n_held_out} held out\n"
            f"  {plain}  {self.baseline:7.2%}\n"
            f"  {'learned':{width}}  {self.score:7.2%}\n"
            f"  {'difference':{width}}  {100 * (self.score - self.baseline):+6.2f} points, "
            f"95% interval {100 * low:+.2f} to {100 * high:+.2f}\n"
            f"{SENTENCES[self.outcome]}"
        )


def paired_gain(plain: Scores, learned: Scores, doubt: float) -> tuple[float, float, int]:
    """The mean gain, its standard error, and the number of independent groups behind it.

    `doubt` adds that many squared disagreements, so that a few rows cannot claim certainty.
    """
    gain, weights = learned.values - plain.values, plain.weights
    mean = np.average(gain, weights=weights)
    groups = np.unique(plain.groups, return_inverse=True)[1]
    residuals = np.bincount(groups, weights * (gain - mean))
    spread = residuals @ residuals + doubt * (weights @ weights) / len(weights)
    return float(mean), float(np.sqrt(spread) / weights.sum()), len(residuals)


def judge(plain: Scores, learned: Scores, measure: str, plain_metric: str) -> Verdict:
    gain, error, count = paired_gain(plain, learned, doubt=1.0)
    reach = float(stdtrit(max(count - 1, 1), 0.975)) * error
    reach *= learned is not plain  # A metric does not differ from itself.
    low, high = gain - reach, gain + reach
    outcome = "helped" if low > 0 else "harmed" if high < 0 else "no_evidence"
    return Verdict(
        outcome, measure, plain.mean(), learned.mean(), (low, high), plain_metric, len(plain.values)
    )
