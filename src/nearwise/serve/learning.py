"""A metric from a few answers, and its verdict."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearwise.engine.hashes import duplicate_groups
from nearwise.judge.folds import read_row_info
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.verdict import Verdict, judge
from nearwise.learn.geometry.pairs import squared_lengths, usual_bounds
from nearwise.learn.metrics.constraints.itml import ITML
from nearwise.supervise.tuples import Pairs, Triplets
from nearwise.supervise.validation import Scores

_GAMMA = 10.0  # A few dozen answers hardly move the metric at the usual 1.
# Over several splits, two answers each teach the metric that scores the other. Their chance
# agreement then counts twice, which up to doubles the variance of the gain.
_WIDENING = 2**0.5
_N_SPLITS, _FEWEST_JUDGED, _FEWEST_OF_A_KIND = 8, 12, 4


def distance_bounds(Z: np.ndarray, seed: int) -> tuple[float, float]:
    """From all rows, since the judged ones are few and were not drawn at random."""
    pairs = np.random.default_rng(seed).integers(len(Z), size=(5000, 2))
    return usual_bounds(squared_lengths(Z, pairs))


def learn(Z: np.ndarray, y: Any, bounds: tuple[float, float]) -> ITML:
    """ITML leaves alone every direction that no answer is about, which suits few answers."""
    if isinstance(y, Triplets):  # From so few, BoostMetric and LSML learn less than this does.
        index, weights = np.vstack([y.index[:, :2], y.index[:, ::2]]), np.tile(y.weights, 2)
        y = Pairs(index, np.arange(len(index)) < len(y.index), n_rows=len(y), weights=weights)
    rows = np.unique(y.index)
    return ITML(gamma=_GAMMA, bounds=bounds, tol=1e-3, n_jobs=1).fit(Z[rows], y[rows])


def verdict_on(
    Z: np.ndarray, y: Any, bounds: tuple[float, float], start: str, seed: int
) -> Verdict | None:
    """Against the distance of `Z`, named `start`. None if there are too few answers.

    One split of a few dozen answers would be mostly luck, so this pools several. An answer that
    is held out more than once is still one piece of evidence.
    """
    counts = np.bincount(y.similar, minlength=2) if isinstance(y, Pairs) else [len(y.index)]
    if sum(counts) < _FEWEST_JUDGED or min(counts) < _FEWEST_OF_A_KIND:
        return None
    rng, info = np.random.RandomState(seed), read_row_info(len(Z), None, None, None)
    validation = y.validation(info._replace(copies=duplicate_groups(Z)), rng)
    plain, learned, held = [], [], []
    for split in validation.splits(validation.rows, _N_SPLITS, rng, final=True):
        train, test = Z[split.train], Z[split.held]
        plain.append(validation.score(split, HeldOut(None, train, test)))
        learner = learn(train, split.y_train, bounds)
        learned.append(validation.score(split, HeldOut(learner, train, test)))
        held.append(split.held[split.y_held.index])
    if not held:
        return None
    verdict = judge(Scores.joined(plain), Scores.joined(learned), validation.measure, start)
    gain = verdict.score - verdict.baseline
    low, high = (gain + _WIDENING * (end - gain) for end in verdict.interval)
    outcome = "helped" if low > 0 else "harmed" if high < 0 else "no_evidence"
    count = len(np.unique(np.vstack(held), axis=0))
    return replace(verdict, outcome=outcome, interval=(low, high), n_held_out=count)
