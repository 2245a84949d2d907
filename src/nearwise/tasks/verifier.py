"""Same or different: a learned metric with a threshold."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nearwise.fitting.run import atomic_fit
from nearwise.learners.base import Learner, is_similarity, pair_gaps
from nearwise.learners.constraints.itml import ITML
from nearwise.notices import quiet
from nearwise.registry import estimator
from nearwise.supervision.base import Supervision
from nearwise.supervision.labels import Labels
from nearwise.supervision.tuples import Pairs
from nearwise.supervision.validation import balanced_folds, class_folds
from nearwise.supervision.values import check_classes, check_length
from nearwise.tasks.tables.passing import rows_to_fit, rows_to_use, take_rows
from nearwise.validation.rows import Rows, check_paired, random_stream

_FOLDS = 3


@estimator
class PairVerifier(Learner):
    """Say whether two rows are alike, by a threshold on a learned distance.

    A metric flatters the pairs that it learned from, so the threshold is the most accurate one
    on held-out pairs, over three folds. The final metric then learns from all of them. With
    labels, whole rows are held out, and as many same pairs are drawn as different ones.

    Parameters
    ----------
    learner : estimator, optional
        It is cloned. By default, `ITML`. `AutoMetric`, and a pipeline that starts with a
        `TableEncoder`, get a data frame as it is.
    random_state
        Fixes the folds.

    Attributes
    ----------
    learner_ : the fitted learner
    threshold_ : float
        Rows at this distance or less are alike. For `OASIS`, at this similarity or more.
    accuracy_ : float
        On the pairs that set the threshold.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> PairVerifier().fit(X, y).predict(X[[0, 0]], X[[1, 149]]).tolist()
    [True, False]
    """

    learner: Any = field(default=None, kw_only=False)
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the rows `X`, and from labels or `Pairs`."""
        with atomic_fit(self):
            X, rng = rows_to_fit(self, self.learner, X), random_stream(self.random_state)
            learner, pairs = self.learner or ITML(), self._as_pairs(y, X.shape[0])
            self.learner_, parts = clone(learner).fit(X, y), []
            labels = Supervision.of(y, X.shape[0]).labels
            folds = _by_pairs(X, pairs, rng) if labels is None else _by_rows(X, labels, rng)
            for rows, known, held in folds:
                with quiet():  # The fit on all has given any that matter.
                    model = clone(learner).fit(rows, known)
                # Each fit has its own scale. The same unlabelled pairs bring them to a common one.
                low, size = self._scale_of(model, X, pairs)
                gaps = (pair_gaps(model, X, held.index) - low) / size
                parts.append((gaps, held.similar, held.weights))
            cut, self.accuracy_ = _best_cut(*map(np.concatenate, zip(*parts, strict=True)))
            low, size = self._scale_of(self.learner_, X, pairs)
            self.threshold_ = self._sign * (low + size * cut)
        return self

    @property
    def _sign(self) -> int:
        return -1 if is_similarity(self.learner_) else 1

    def _scale_of(self, model: Any, X: Rows, pairs: Pairs) -> tuple[float, float]:
        gaps = pair_gaps(model, X, pairs.index)
        low = float(gaps.mean()) if is_similarity(model) else 0.0
        return low, float(np.abs(gaps - low).mean()) or 1.0

    def _as_pairs(self, y: Any, n_rows: int) -> Pairs:
        if (y := Supervision.of(y, n_rows, self)).labels is not None:
            check_classes(y.labels)
        return y.pairs(random_stream(self.random_state), dissimilar=True)._constraints()

    def calibrate(self, X: ArrayLike, y: Any) -> Self:
        """Set the threshold again, on pairs or labels that the metric did not learn from."""
        gaps, pairs = self._measured(X, y)
        cut, self.accuracy_ = _best_cut(gaps, pairs.similar, pairs.weights)
        self.threshold_ = self._sign * cut
        return self

    def _measured(self, X: ArrayLike, y: Any) -> tuple[np.ndarray, Pairs]:
        check_is_fitted(self)
        rows = rows_to_use(self, X)
        pairs = self._as_pairs(y, rows.shape[0])
        if not len(pairs.index):
            raise ValueError("There are no Pairs among these rows.")
        return pair_gaps(self.learner_, rows, pairs.index), pairs

    def decision_function(self, A: ArrayLike, B: ArrayLike | Pairs) -> np.ndarray:
        """Say how far inside the threshold each pair lies; below 0 it is outside.

        The pairs are the rows of `A` with the same rows of `B`, or `Pairs` among the rows of `A`.
        """
        check_is_fitted(self)
        first = rows_to_use(self, A)
        if isinstance(B, Pairs):
            check_length(B, first.shape[0])
            return self._sign * self.threshold_ - pair_gaps(self.learner_, first, B.index)
        check_paired(first, second := rows_to_use(self, B))
        if is_similarity(self.learner_):
            return self.learner_.paired_similarities(first, second) - self.threshold_
        ends = (np.asarray(self.learner_.transform(rows)) for rows in (first, second))
        return self.threshold_ - np.linalg.norm(np.subtract(*ends), axis=1)

    def predict(self, A: ArrayLike, B: ArrayLike | Pairs) -> np.ndarray:
        """Say whether each pair is alike. The arguments are as for `decision_function`."""
        return self.decision_function(A, B) >= 0

    def score(self, X: ArrayLike, y: Any) -> float:
        """Return the accuracy on these pairs, or on pairs drawn from these labels."""
        gaps, pairs = self._measured(X, y)
        right = (gaps <= self._sign * self.threshold_) == pairs.similar
        return float(np.average(right, weights=pairs.weights))


def _by_pairs(
    X: Rows, pairs: Pairs, rng: np.random.RandomState
) -> Iterator[tuple[Rows, Any, Pairs]]:
    """For each fold: the rows and the `y` to learn from, and the pairs that are held out."""
    if (fewer := min(pairs.similar.sum(), (~pairs.similar).sum())) < 2:
        raise ValueError(f"A threshold needs 2 pairs of each kind, and one kind has {fewer}.")
    folds = balanced_folds(pairs.similar, _FOLDS, rng)
    for fold in range(folds.max() + 1):
        yield X, pairs._subset(folds != fold), pairs._subset(folds == fold)


def _by_rows(
    X: Rows, labels: np.ndarray, rng: np.random.RandomState
) -> Iterator[tuple[Rows, Any, Pairs]]:
    folds = class_folds(labels, _FOLDS, rng)
    for fold in range(_FOLDS):
        known = (folds != fold) & (labels >= 0)
        yield take_rows(X, known), labels[known], _pairs_of_held_rows(labels, folds == fold, rng)


def _pairs_of_held_rows(labels: np.ndarray, held: np.ndarray, rng: np.random.RandomState) -> Pairs:
    """Among the held rows or, if their classes are too small for that, with one end there."""
    pairs = Labels(np.where(held, labels, -1)).pairs(rng)
    if pairs.similar.any() and not pairs.similar.all():
        return pairs
    pairs = Labels(labels).pairs(rng)
    return pairs._subset(held[pairs.index].any(axis=1))


def _best_cut(gaps: np.ndarray, similar: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The most accurate threshold, and its accuracy. It never falls between equal distances."""
    if similar.all() or not similar.any():
        raise ValueError("A threshold needs both similar and dissimilar pairs.")
    order = np.argsort(gaps, kind="stable")
    gaps, size = gaps[order], np.abs(gaps).max() or 1.0
    ends = np.concatenate([[gaps[0] - 1e-3 * size], gaps, [gaps[-1] + 1e-3 * size]])
    gains = np.where(similar, weights, -weights)[order]
    right = weights[~similar].sum() + np.concatenate([[0], np.cumsum(gains)])
    right[np.diff(ends) <= 1e-9 * size] = -1
    best = np.flatnonzero(right >= right.max() - 1e-9 * weights.sum())
    place = best[len(best) // 2]
    return float(ends[place : place + 2].mean()), float(right[place] / weights.sum())
