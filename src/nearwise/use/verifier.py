"""Same or different: a learned metric with a threshold."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import Estimator, Seed, SupervisionLike, TableLike
from nearwise.core.notices import quiet
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows, check_paired, random_stream
from nearwise.encode.steps import rows_to_fit, rows_to_use, take_rows
from nearwise.learn.base import Learner, is_similarity, pair_gaps
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.metrics.constraints.itml import ITML
from nearwise.supervise.base import Supervision
from nearwise.supervise.labels import Labels
from nearwise.supervise.tuples import Pairs
from nearwise.supervise.validation import balanced_folds, class_folds
from nearwise.supervise.values import check_classes, check_length

_FOLDS = 3  # Each costs a fit, and with two a metric would learn from only half of the pairs.
_documented = documented_with("""
X : array-like or data frame of shape (n_rows, n_features)
    The rows, in any form that the learner takes.
y : array-like of shape (n_rows,) or Pairs
    `Pairs` of similar and dissimilar rows, or a class label for each row. From labels, about as
    many pairs are drawn within the classes as between them.
A : array-like or data frame of shape (n_rows, n_features)
    The first row of each pair or, if `B` is `Pairs`, all the rows that it refers to.
B : array-like or data frame of shape (n_rows, n_features), or Pairs
    The second row of each pair, or `Pairs` of row numbers in `A`, whose judgements are ignored.
""")


@estimator
@_documented
class PairVerifier(Learner):
    """Decide whether two rows are alike, by a threshold on a learned distance.

    Use it for questions such as whether two photographs show the same person. A metric does too
    well on the pairs that it learned from, so the threshold is chosen on held-out pairs, by
    cross-validation with three folds. With labels, whole rows are held out. The final metric then
    learns from all the data.

    Parameters
    ----------
    learner : estimator or None
        The metric to learn. It is cloned. None means `ITML`. `AutoMetric`, and a pipeline that
        starts with a `TableEncoder`, also take a data frame of mixed columns.
    random_state : int, numpy.random.RandomState or None
        The seed of the folds, and of any pairs that are drawn. None gives a new seed each time.

    Attributes
    ----------
    learner_ : estimator
        The fitted learner.
    threshold_ : float
        Two rows are alike at this distance or less or, for `OASIS`, at this similarity or more.
    accuracy_ : float
        The accuracy on the held-out pairs by which the threshold was chosen.
    {n_features_in_, feature_names_in_}

    See Also
    --------
    Matcher : Find duplicates among records of names, addresses or products.

    Notes
    -----
    **Objective.** The threshold has the highest weighted accuracy on the held-out pairs.

    **Cost.** The learner is fitted four times: once for each fold, and once on all the data.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import PairVerifier
    >>> X, y = load_iris(return_X_y=True)
    >>> PairVerifier().fit(X, y).predict(X[[0, 0]], X[[1, 149]]).tolist()
    [True, False]
    """

    learner: Estimator | None = field(default=None, kw_only=False)
    random_state: Seed = 0

    def fit(self, X: TableLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric, and choose the threshold on held-out pairs.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic_fit(self):
            X, rng = rows_to_fit(self, self.learner, X), random_stream(self.random_state)
            supervision, pairs = self._with_pairs(y, X.shape[0])
            learner = self.learner or ITML(gamma=1.0)
            self.learner_, parts = clone(learner).fit(X, y), []
            labels = supervision.labels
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

    def _with_pairs(self, y: Any, n_rows: int) -> tuple[Supervision, Pairs]:
        if (y := Supervision.of(y, n_rows, self)).labels is not None:
            check_classes(y.labels)
        return y, y.pairs(random_stream(self.random_state), dissimilar=True).constraints()

    def calibrate(self, X: TableLike, y: SupervisionLike) -> Self:
        """Choose the threshold again, on data that the metric did not learn from.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        self
            The estimator, with the same metric and a new `threshold_` and `accuracy_`.
        """
        gaps, pairs = self._measured(X, y)
        cut, self.accuracy_ = _best_cut(gaps, pairs.similar, pairs.weights)
        self.threshold_ = self._sign * cut
        return self

    def _measured(self, X: TableLike, y: SupervisionLike) -> tuple[np.ndarray, Pairs]:
        check_is_fitted(self)
        rows = rows_to_use(self, X)
        pairs = self._with_pairs(y, rows.shape[0])[1]
        if not len(pairs.index):
            raise ValueError("There are no Pairs among these rows. Give at least one pair.")
        return pair_gaps(self.learner_, rows, pairs.index), pairs

    def decision_function(self, A: TableLike, B: TableLike | Pairs) -> np.ndarray:
        """Say how far within the threshold each pair of rows lies.

        Parameters
        ----------
        {A, B}

        Returns
        -------
        ndarray of shape (n_pairs,)
            The threshold minus the distance, or the similarity minus the threshold. A pair with 0
            or more is alike.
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

    def predict(self, A: TableLike, B: TableLike | Pairs) -> np.ndarray:
        """Say whether the two rows of each pair are alike.

        Parameters
        ----------
        {A, B}

        Returns
        -------
        ndarray of bool of shape (n_pairs,)
            True for the pairs that are alike.
        """
        return self.decision_function(A, B) >= 0

    def score(self, X: TableLike, y: SupervisionLike) -> float:
        """Measure the accuracy on judged pairs, or on pairs drawn from labels.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        float
            The weighted fraction of the pairs that `predict` gets right.
        """
        gaps, pairs = self._measured(X, y)
        right = (gaps <= self._sign * self.threshold_) == pairs.similar
        return float(np.average(right, weights=pairs.weights))


def _by_pairs(
    X: Rows, pairs: Pairs, rng: np.random.RandomState
) -> Iterator[tuple[Rows, Any, Pairs]]:
    """For each fold: the rows and the `y` to learn from, and the pairs that are held out."""
    if (fewer := min(pairs.similar.sum(), (~pairs.similar).sum())) < 2:
        raise ValueError(
            "Choosing a threshold needs at least 2 similar and 2 dissimilar pairs, but one of "
            f"the two kinds has {fewer}. Judge more pairs."
        )
    folds = balanced_folds(pairs.similar, _FOLDS, rng)
    for fold in range(folds.max() + 1):
        yield X, pairs.subset(folds != fold), pairs.subset(folds == fold)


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
    return pairs.subset(held[pairs.index].any(axis=1))


def _best_cut(gaps: np.ndarray, similar: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The most accurate threshold, and its accuracy. It never falls between equal distances."""
    if similar.all() or not similar.any():
        raise ValueError("Choosing a threshold needs both similar and dissimilar pairs.")
    order = np.argsort(gaps, kind="stable")
    gaps, size = gaps[order], np.abs(gaps).max() or 1.0
    ends = np.concatenate([[gaps[0] - 1e-3 * size], gaps, [gaps[-1] + 1e-3 * size]])
    gains = np.where(similar, weights, -weights)[order]
    right = weights[~similar].sum() + np.concatenate([[0], np.cumsum(gains)])
    right[np.diff(ends) <= 1e-9 * size] = -1
    best = np.flatnonzero(right >= right.max() - 1e-9 * weights.sum())
    middle = best[len(best) // 2]
    return float(ends[middle : middle + 2].mean()), float(right[middle] / weights.sum())
