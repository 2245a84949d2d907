"""Did the learned metric beat the plain one on rows that neither saw?"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

_SENTENCES = {
    "helped": "Learning helped.",
    "no_evidence": "There is no evidence that learning helped.",
    "harmed": "Learning harmed: the plain distance is better.",
}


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
        return (
            f"{self.measure} on {self.n_held_out} held-out rows\n"
            f"  {plain}  {self.baseline:7.2%}\n"
            f"  {'learned':{width}}  {self.score:7.2%}\n"
            f"  {'difference':{width}}  {100 * (self.score - self.baseline):+6.2f} points, "
            f"95% interval {100 * low:+.2f} to {100 * high:+.2f}\n"
            f"{_SENTENCES[self.outcome]}"
        )


def judge(
    plain: np.ndarray, learned: np.ndarray, groups: np.ndarray, measure: str, plain_metric: str
) -> Verdict:
    """Compare two scores from 0 to 1 on the same rows. A group's rows are not independent."""
    gain = learned.astype(float) - plain
    residuals = np.bincount(np.unique(groups, return_inverse=True)[1], gain - gain.mean())
    # Half a disagreement each way, so that a few rows that agree do not claim certainty.
    error = np.sqrt(residuals @ residuals + 1) / len(gain)
    reach = stdtrit(max(len(residuals) - 1, 1), 0.975) * error
    low, high = np.clip([gain.mean() - reach, gain.mean() + reach], -1, 1).tolist()
    outcome = "helped" if low > 0 else "harmed" if high < 0 else "no_evidence"
    scores = float(plain.mean()), float(learned.mean())
    return Verdict(outcome, measure, *scores, (low, high), plain_metric, len(gain))
