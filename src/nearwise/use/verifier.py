"""Same or different: a learned metric with a threshold."""

from dataclasses import field
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import Estimator, Seed, SupervisionLike, TableLike
from nearwise.core.notices import quiet
from nearwise.core.parameters import Rule
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows, check_paired, random_stream
from nearwise.encode.steps import rows_to_fit, rows_to_use, take_rows
from nearwise.judge.folds import are_vectors
from nearwise.judge.identity_learner import MOST_COLUMNS, WCCN
from nearwise.learn.base import Learner, is_similarity, pair_gaps
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.metrics.constraints.itml import ITML
from nearwise.supervise.base import Supervision
from nearwise.supervise.tuples import Pairs
from nearwise.supervise.values import check_classes, check_length
from nearwise.use.verification import Measured, rates_at
from nearwise.use.verifier_folds import classes_of, folds_for, many_pairs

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
    cross-validation. With nine classes or more, whole classes are held out, so that its figures
    hold for new ones. Rows that similar pairs join count as a class. The final metric then learns
    from all the data.

    Parameters
    ----------
    learner : estimator or None
        The metric to learn. It is cloned. `AutoMetric`, and a pipeline that starts with a
        `TableEncoder`, also take a data frame of mixed columns. None means `ITML` or, for
        embeddings of many classes, the cosine after shrinking what varies within a class.
    false_accept_rate : float or None
        The share of the dissimilar pairs that may be called alike, such as 0.01. None chooses the
        most accurate threshold.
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
    true_accept_rate_ : float
        The share of the similar held-out pairs that it calls alike.
    true_accept_interval_ : tuple of float
        The 95% interval of that share.
    false_accept_rate_ : float
        The share of the dissimilar held-out pairs that it calls alike.
    held_out_ : {"classes", "rows", "pairs"}
        What the metric had not seen of those pairs. Only "classes" speaks for new ones.
    {n_features_in_, feature_names_in_}

    See Also
    --------
    Matcher : Find duplicates among records of names, addresses or products.

    Notes
    -----
    **Objective.** The threshold has the highest weighted accuracy on the held-out pairs. With a
    `false_accept_rate` r, it is the loosest that accepts at most r * r / (r + e) of the dissimilar
    ones, where e is the standard error of that rate over draws of whole classes.

    **Cost.** The learner is fitted once for each fold, and once on all the data. There are three
    folds, or eight for 20 to 59 classes, or four for more.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import PairVerifier
    >>> X, y = load_iris(return_X_y=True)
    >>> PairVerifier().fit(X, y).predict(X[[0, 0]], X[[1, 149]]).tolist()
    [True, False]
    """

    _own_rules: ClassVar = {
        "false_accept_rate": Rule(
            lambda v: v is None or (isinstance(v, Real) and 0 < float(v) < 1),
            "None, or a share between 0 and 1",
        )
    }

    learner: Estimator | None = field(default=None, kw_only=False)
    false_accept_rate: float | None = None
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
            classes = classes_of(supervision, pairs)
            self.held_out_, folds = folds_for(supervision, pairs, rng)
            learner = self.learner or _usual_learner(X, self.held_out_)
            self.learner_, parts = clone(learner).fit(X, y), []
            for fold in folds:
                with quiet():  # The fit on all has given any that matter.
                    model = clone(learner).fit(take_rows(X, fold.rows), fold.y)
                low, size = self._scale_of(model, X, pairs, fold.rows)
                gaps = (pair_gaps(model, X, fold.held.index) - low) / size
                parts.append((gaps, fold.held.similar, fold.held.weights, classes[fold.held.index]))
            cut = self._measure(Measured(*map(np.concatenate, zip(*parts, strict=True))), rng)
            low, size = self._scale_of(self.learner_, X, pairs, np.ones(X.shape[0], bool))
            self.threshold_ = self._sign * (low + size * cut)
        return self

    def _measure(self, pairs: Measured, rng: np.random.RandomState) -> float:
        """Note the rates, and return their threshold."""
        rates = rates_at(pairs, self.false_accept_rate, rng)
        self.accuracy_, self.false_accept_rate_ = rates.accuracy, rates.false_accepts
        self.true_accept_rate_, self.true_accept_interval_ = rates.true_accepts, rates.interval
        return rates.cut

    @property
    def _sign(self) -> int:
        return -1 if is_similarity(self.learner_) else 1

    def _scale_of(self, model: Any, X: Rows, pairs: Pairs, rows: np.ndarray) -> tuple[float, float]:
        """Each fit has its own, which the dissimilar pairs among the `rows` that taught it show.

        Similar pairs would not do, since a fit on fewer rows draws them closer.
        """
        is_used = ~pairs.similar & rows[pairs.index].all(axis=1)
        gaps = pair_gaps(model, X, pairs.index[is_used if is_used.sum() > 1 else slice(None)])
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
            The estimator, with the same metric and a new `threshold_` and new rates.
        """
        check_is_fitted(self)
        rows, rng = rows_to_use(self, X), random_stream(self.random_state)
        supervision, pairs = self._with_pairs(y, rows.shape[0])
        classes = classes_of(supervision, _some(pairs))
        if supervision.labels is not None and self.false_accept_rate is not None:
            pairs = many_pairs(supervision.labels, rng)
        gaps = pair_gaps(self.learner_, rows, pairs.index)
        measured = Measured(gaps, pairs.similar, pairs.weights, classes[pairs.index])
        self.threshold_ = self._sign * self._measure(measured, rng)
        return self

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
        check_is_fitted(self)
        rows = rows_to_use(self, X)
        pairs = _some(self._with_pairs(y, rows.shape[0])[1])
        gaps = pair_gaps(self.learner_, rows, pairs.index)
        right = (gaps <= self._sign * self.threshold_) == pairs.similar
        return float(np.average(right, weights=pairs.weights))


def _some(pairs: Pairs) -> Pairs:
    if not len(pairs.index):
        raise ValueError("There are no Pairs among these rows. Give at least one pair.")
    return pairs


def _usual_learner(X: Any, held_out: str) -> Any:
    is_dense = isinstance(X, np.ndarray) and X.shape[1] <= MOST_COLUMNS
    is_embedding = is_dense and are_vectors(X, None)
    return WCCN() if is_embedding and held_out == "classes" else ITML(gamma=1.0)
