"""Precision, recall and F1 of held-out entities or links, beside those of the plain cosine."""

from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from nearwise.core.registry import register
from nearwise.judge.verdict import Verdict, judge, paired_gain
from nearwise.supervise.validation import Scores

PLAIN = "TF-IDF cosine"
MEASURES = "precision", "recall", "F1"


@register
@dataclass(frozen=True)
class MatchVerdict(Verdict):
    """A `Verdict` by F1. `learned` and `plain` give each measure, and the ends of its interval."""

    learned: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    plain: dict[str, tuple[float, float, float]] = field(default_factory=dict)

    @property
    def precision(self) -> float | None:
        return self.learned["precision"][0] if self.learned else None

    @property
    def recall(self) -> float | None:
        return self.learned["recall"][0] if self.learned else None

    def __str__(self) -> str:
        if not self.n_held_out:
            return self.reason
        lines = [
            f"{self.n_held_out:,} held-out cases ({self.held_out}), with 95% intervals",
            f"{'':25}{''.join(f'{name:24}' for name in MEASURES)}".rstrip(),
        ]
        for name, figures in (f"plain ({PLAIN})", self.plain), ("learned", self.learned):
            cells = (with_interval(*figure) for figure in figures.values())
            lines.append(f"  {name:23}{''.join(f'{cell:23} ' for cell in cells)}".rstrip())
        gain, (low, high) = 100 * (self.score - self.baseline), 100 * np.array(self.interval)
        lines.append(f"  {'difference in F1':23}{gain:+.1f} points ({low:+.1f} to {high:+.1f})")
        return "\n".join([*lines, self.sentence, *filter(None, [self.reason])])

    def _records(self) -> list[dict[str, str]]:
        """F1, and then precision and recall, whose scores have intervals of their own."""
        [f1] = super()._records()
        records = {"F1": f1} | {name: dict.fromkeys(f1, "") for name in ("precision", "recall")}
        for column, figures in ("baseline's score", self.plain), ("learned score", self.learned):
            for name, figure in figures.items():
                records[name] |= {"measure": name, column: with_interval(*figure)}
        return list(records.values())


def with_interval(value: float, low: float, high: float) -> str:
    return f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def no_verdict(reason: str) -> MatchVerdict:
    return MatchVerdict("no_evidence", "F1", 0.0, 0.0, (0.0, 0.0), PLAIN, 0, reason)


class Tally(NamedTuple):
    """Counts of pairs, for each case of a test. A case is a judged pair or a labelled entity."""

    hits: np.ndarray
    claimed: np.ndarray
    wanted: np.ndarray

    def f1(self, weights: np.ndarray) -> float:
        return float(2 * weights @ self.hits / (weights @ (self.claimed + self.wanted) + 1e-9))

    def whole_of(self, measure: str) -> np.ndarray:
        wholes = self.claimed, self.wanted, self.claimed / 2 + self.wanted / 2
        return wholes[MEASURES.index(measure)]

    def scores(
        self, weights: np.ndarray, groups: np.ndarray, measure: str = "F1", spread: float = 1.0
    ) -> Scores:
        """Each measure is a ratio. These are its first-order terms, whose mean it is."""
        wholes = self.whole_of(measure)
        size = np.average(wholes, weights=weights) or 1.0
        ratio = np.average(self.hits, weights=weights) / size
        values = ratio + spread * (self.hits - ratio * wholes) / size
        return Scores(values, values, weights, groups)


def judge_tallies(
    plain: Tally, learned: Tally, weights: np.ndarray, groups: np.ndarray, spread: float = 1.0
) -> MatchVerdict:
    """`spread` widens the intervals, where they are to hold for other cases that are also few."""
    before, after = (tally.scores(weights, groups, spread=spread) for tally in (plain, learned))
    of_plain, of_learned = (_figures(tally, weights, groups, spread) for tally in (plain, learned))
    verdict = judge(before, after, "F1", PLAIN)
    low, high = np.clip(verdict.interval, -1, 1).tolist()
    verdict = replace(verdict, interval=(low, high))
    return MatchVerdict(**asdict(verdict), learned=of_learned, plain=of_plain)


def _figures(
    tally: Tally, weights: np.ndarray, groups: np.ndarray, spread: float
) -> dict[str, tuple[float, float, float]]:
    """Korn and Graubard's intervals: binomial ones, for as many pairs as would vary this much."""
    figures = {}
    for measure in MEASURES:
        scores = tally.scores(weights, groups, measure, spread)
        value, error, _ = paired_gain(scores._replace(values=0 * scores.values), scores, doubt=0)
        value = float(np.clip(value, 0, 1))
        # One group that goes wrong as a whole may not be among these, so they count once at most.
        sizes = np.sqrt(np.bincount(groups, weights * tally.whole_of(measure)))
        n = 4 * sizes.sum() ** 2 / (sizes @ sizes + 1e-300) / spread**2
        n = min(n, value * (1 - value) / error**2) if error > 1e-9 else n / 4
        figures[measure] = binomial_interval(value, n)
    return figures


def binomial_interval(share: float, n: float) -> tuple[float, float, float]:
    """The share of `n` cases, with the ends of Clopper and Pearson's 95% interval."""
    hits, misses = n * share, n * (1 - share)
    low = betaincinv(hits, misses + 1, 0.025) if hits > 1e-6 else 0
    high = betaincinv(hits + 1, misses, 0.975) if misses > 1e-6 else 1
    return share, float(low), float(high)


def entity_f1(true: np.ndarray, found: np.ndarray) -> float:
    """F1 over all pairs of records, of which those that share an entity are the matches."""
    sizes = (np.unique(ids, axis=-1, return_counts=True)[1] for ids in ([true, found], true, found))
    both, wanted, claimed = (int(size @ (size - 1)) for size in sizes)
    return 2 * both / max(wanted + claimed, 1)
