"""The job of learning a metric from a few answers, while a person waits."""

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from nearwise.encode.tables.encoder import TableEncoder
from nearwise.engine.hashes import duplicate_groups
from nearwise.judge.folds import are_vectors, read_row_info
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.race import Budget, Race
from nearwise.judge.select import Job, Standing, Tested, select
from nearwise.judge.verdict import Verdict, judge
from nearwise.learn.base import squared_lengths
from nearwise.learn.geometry.priors import usual_bounds
from nearwise.learn.metrics.closed_form.pca import PCA
from nearwise.learn.metrics.constraints.itml import ITML
from nearwise.supervise.tuples import Pairs
from nearwise.supervise.validation import Scores
from nearwise.use.questions import as_pairs

_GAMMA = 10.0  # A few dozen answers hardly move the metric at the usual 1.
# Over several splits, two answers each teach the metric that scores the other. Their chance
# agreement then counts twice, which up to doubles the variance of the gain.
_WIDENING = 2**0.5
_N_SPLITS, _FEWEST_JUDGED, _FEWEST_OF_A_KIND = 8, 12, 4  # Each split must hold out both kinds.
_WIDEST, _REDUCED = 400, 256  # columns. A fit costs the square of the width for each row.


class _Plan(NamedTuple):
    name: str


_LEARNED = _Plan("ITML")


def plain_model(X: Any, encoder: TableEncoder | None) -> Pipeline:
    """Standardised columns, unless they share a unit. Only a map at its end can be explained."""
    if encoder is None:
        return make_pipeline(StandardScaler(with_std=False).fit(X[:1]))
    encoder = copy.copy(encoder)
    encoder.standardize = not are_vectors(X, encoder)
    return make_pipeline(encoder, StandardScaler(with_std=False).fit(encoder.schema.encode(X[:1])))


def narrowed(steps: list[Any], Z: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The steps that give the coordinates `Z`, and those, both followed by a PCA if it is wide."""
    if Z.shape[1] <= _WIDEST:
        return steps, Z
    reduction = PCA(n_components=min(_REDUCED, len(Z))).fit(Z)
    return [*steps, reduction], reduction.transform(Z)


def learn_from_answers(
    Z: np.ndarray, y: Any, testable: Any, start: str, seed: int, run: Callable = operator.call
) -> tuple[Any, Verdict | None]:
    """A step to follow the coordinates `Z`, whose own distance is named `start`, and its verdict.

    That is on the answers which are `testable`, and is None if they are too few. `run` may call
    the fit in another process, which is sent only the judged rows.
    """
    rows, bounds = np.unique(y.index), _distance_bounds(Z, seed)
    job = _FewAnswers(Z[rows], y[rows], testable[rows], bounds, _Plan(start), seed)
    choice = run(select, job, Budget())
    return choice.model, choice.verdict if choice.verdict.n_held_out else None


def n_missing(y: Any) -> int:
    """The fewest further answers that could give a verdict."""
    counts = np.bincount(y.similar, minlength=2) if isinstance(y, Pairs) else [len(y.index)]
    scarce = sum(max(_FEWEST_OF_A_KIND - count, 0) for count in counts)
    return int(max(_FEWEST_JUDGED - sum(counts), scarce))


def _distance_bounds(Z: np.ndarray, seed: int) -> tuple[float, float]:
    """From all rows, since the judged ones are few and were not drawn at random."""
    pairs = np.random.default_rng(seed).integers(len(Z), size=(5000, 2))
    return usual_bounds(squared_lengths(Z, pairs))


@dataclass
class _FewAnswers(Job):
    """The answers are too few for a race, or to set some aside, so each is held out in turn."""

    Z: np.ndarray
    y: Any
    testable: Any
    bounds: tuple[float, float]
    fallback: _Plan
    seed: int
    race_ends = 0.0

    def race(self, race: Race) -> Standing:
        return Standing(_LEARNED)

    def test(self, plan: _Plan) -> Tested:
        rows, start = np.unique(self.testable.index), self.fallback.name
        Z, y = self.Z[rows], self.testable[rows]
        plain, learned, held = [], [], []
        if not n_missing(y):
            rng, info = np.random.RandomState(self.seed), read_row_info(len(Z), None, None, None)
            validation = y.validation(info._replace(copies=duplicate_groups(Z)), rng)
            # One split of a few dozen answers would be mostly luck, so several are pooled.
            for split in validation.splits(validation.rows, _N_SPLITS, rng, final=True):
                train, test = Z[split.train], Z[split.held]
                learner = _learn(train, split.y_train, self.bounds) if plan is _LEARNED else None
                plain.append(validation.score(split, HeldOut(None, train, test)))
                learned.append(validation.score(split, HeldOut(learner, train, test)))
                held.append(split.held[split.y_held.index])
        if not held:
            return Tested(Verdict("no_evidence", "", 0.0, 0.0, (-1.0, 1.0), start, 0))
        scores = Scores.joined(plain), Scores.joined(learned)
        verdict = judge(*scores, validation.measure, start, widening=_WIDENING)
        # An answer that is held out more than once is still one piece of evidence.
        return Tested(replace(verdict, n_held_out=len(np.unique(np.vstack(held), axis=0))))

    def fit(self, plan: _Plan, tested: Tested) -> Any:
        if plan is _LEARNED:
            return _learn(self.Z, self.y, self.bounds)
        return StandardScaler(with_std=False).fit(self.Z[:1])  # It changes no distance.


def _learn(Z: np.ndarray, y: Any, bounds: tuple[float, float]) -> ITML:
    """ITML leaves alone every direction that no answer is about, which suits few answers."""
    # From so few triplets, BoostMetric and LSML learn less than it does from their pairs.
    rows, y = np.unique(y.index), as_pairs(y)
    return ITML(gamma=_GAMMA, bounds=bounds, tol=1e-3, n_jobs=1).fit(Z[rows], y[rows])
