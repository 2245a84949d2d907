"""What the estimators share: the preprocessor, distances between pairs, and thresholds."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.linalg import LinAlgError
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.datasets import make_spd_matrix
from sklearn.metrics import roc_auc_score
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

import nearwise as nw
from nearwise.compat.metric_learn import _arguments
from nearwise.compat.metric_learn._arguments import DEPRECATED, Preprocessor, documented
from nearwise.compat.metric_learn.exceptions import NonPSDError, PreprocessorError
from nearwise.core.hints import ColumnLike, MatrixLike
from nearwise.core.parameters import MATRIX, check, count_components
from nearwise.core.rows import check_rows, random_stream
from nearwise.learn.affine import Affine, as_affine
from nearwise.learn.geometry.priors import checked_symmetric
from nearwise.supervise.tuples import Pairs
from nearwise.use.thresholds import check_strategy, choose_threshold


class _Rows:
    """An array as a preprocessor."""

    def __init__(self, X: MatrixLike) -> None:
        self.X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)

    def __call__(self, indicators: np.ndarray) -> Any:
        return self.X[indicators]


class BaseMetricLearner(BaseEstimator):
    """The base of all the estimators.

    A subclass may have any constructor, so nothing here asks `get_params` what was stored.
    """

    preprocessor: Any
    preprocessor_: Any
    components_: np.ndarray

    def __init__(self, preprocessor: Preprocessor = None) -> None:
        self.preprocessor = preprocessor

    def __post_init__(self) -> None:
        """Move arguments with old names to their new ones."""
        own = self._stored()
        for old, new in _arguments.RENAMED.items():
            if new in own and own.get(old, DEPRECATED) != DEPRECATED:
                setattr(self, new, _arguments.newer(own[new], old, own[old]))
                setattr(self, old, DEPRECATED)

    def _stored(self) -> dict[str, Any]:
        """The stored arguments of the metric-learn class, whatever a subclass adds or hides."""
        kind = next(k for k in type(self).__mro__ if k.__module__.startswith(__package__))
        return {name: getattr(self, name) for name in getattr(kind, "__dataclass_fields__", ())}

    def _shared(self, *names: str) -> dict[str, Any]:
        """These arguments, and those that mean the same in every nearwise learner."""
        own = self._stored()
        return {n: own[n] for n in (*names, "max_iter", "random_state", "verbose") if n in own}

    def _prepare(self) -> None:
        source = self.preprocessor
        if source is None or callable(source):
            self.preprocessor_ = source
        elif np.ndim(source) == 0 and not issparse(source):
            raise ValueError(f"preprocessor must be None, an array or a function, not {source!r}.")
        else:
            self.preprocessor_ = _Rows(source)

    def _looked_up(self, indicators: np.ndarray) -> Any:
        try:
            return self.preprocessor_(indicators)
        except Exception as error:
            raise PreprocessorError(error) from error

    def _points(self, X: Any) -> Any:
        is_plain = hasattr(X, "shape") or isinstance(X, list | tuple)
        if self.preprocessor_ is not None and is_plain and np.ndim(X) == 1:
            X = self._looked_up(np.asarray(X))
        return check_rows(X)

    def _tuples(self, tuples: Any, size: int) -> np.ndarray:
        tuples = np.asarray(tuples)
        if self.preprocessor_ is not None and tuples.ndim == 2 and tuples.size:
            tuples = np.stack([check_rows(self._looked_up(column)) for column in tuples.T], axis=1)
        if tuples.ndim != 3 or tuples.shape[1] != size:
            raise ValueError(
                f"Expected tuples of shape (m, {size}, n_features), or (m, {size}) with a "
                f"preprocessor, but got {tuples.shape}."
            )
        return check_array(tuples, dtype=float, allow_nd=True, input_name="tuples")

    def _check_width(self, d: int) -> None:
        if d != (expected := self.components_.shape[1]):
            raise ValueError(
                f"X has {d} features, but {type(self).__name__} is expecting {expected} features "
                "as input."
            )

    def _adopt(self, learner: Any, L: np.ndarray | None = None) -> Self:
        """Take over a nearwise fit, with the rows of zeros that make up `n_components`."""
        L = learner.components_ if L is None else L
        self.n_features_in_ = d = L.shape[1]
        own = self._stored()
        count = count_components(own.get("n_components"), d, f"X has {d} features", d)
        if own.get("n_components") is None and np.ndim(own.get("init", 0)) == 2:
            count = len(L)
        self.components_ = np.pad(L, ((0, count - len(L)), (0, 0)))
        if "max_iter" in learner.get_params():
            self.n_iter_ = learner.n_iter_
        return self

    def _adopt_triangular(self, learner: Any, factor: float = 1.0) -> Self:
        """As `_adopt`, with the upper Cholesky factor that metric-learn gives."""
        R = np.linalg.qr(factor * learner.components_).R
        return self._adopt(learner, R * np.where(R.diagonal() < 0, -1, 1)[:, None])

    def _start_matrix(self, name: str, points: np.ndarray, *, definite: bool = True) -> np.ndarray:
        """The d x d matrix that a `prior`, or the `init` of MMC, stands for."""
        value = self._stored()[name]
        check(name, value, MATRIX.or_("identity", "covariance", "random"))
        d = points.shape[1]
        if not isinstance(value, str):
            M = checked_symmetric(name, value, d, rtol=1e-5)
        elif value == "covariance":
            M = nw.Covariance().fit(np.unique(points, axis=0)).get_mahalanobis_matrix()
        elif value == "random":
            return make_spd_matrix(d, random_state=random_stream(self.random_state))
        else:
            return np.eye(d)
        units = np.sqrt(np.abs(M.diagonal())) + (M.diagonal() == 0)
        least = np.linalg.eigvalsh(M / np.outer(units, units))[0]
        if least < -1e-12 * d:
            raise NonPSDError(f"{name} is not positive semidefinite.")
        if definite and least < 1e-14 * d:
            raise LinAlgError(f"{name} is singular, and must be strictly positive definite.")
        return M

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")


class MetricTransformer:
    """The mark of estimators that have `transform`."""


@documented
class MahalanobisMixin(BaseMetricLearner, MetricTransformer):
    def transform(self, X: MatrixLike) -> np.ndarray:
        """Map points to the space in which the learned distance is Euclidean.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_points, n_components)
            ``X @ components_.T``, with no centring.
        """
        check_is_fitted(self)
        self._check_width((X := self._points(X)).shape[1])
        return X @ self.components_.T

    def _distances(self, tuples: Any, size: int, *ends: tuple[int, int]) -> list[np.ndarray]:
        check_is_fitted(self)
        self._check_width((tuples := self._tuples(tuples, size)).shape[2])
        gaps = (tuples[:, a] - tuples[:, b] for a, b in ends)
        return [np.linalg.norm(gap @ self.components_.T, axis=1) for gap in gaps]

    def pair_distance(self, pairs: MatrixLike) -> np.ndarray:
        """Measure the learned distance within each pair.

        Parameters
        ----------
        {pairs}

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distances, not squared.
        """
        return self._distances(pairs, 2, (0, 1))[0]

    def pair_score(self, pairs: MatrixLike) -> np.ndarray:
        """Score how similar the points of each pair are.

        Parameters
        ----------
        {pairs}

        Returns
        -------
        ndarray of shape (n_pairs,)
            Minus the distances.
        """
        return -self.pair_distance(pairs)

    def score_pairs(self, pairs: MatrixLike) -> np.ndarray:
        """Call `pair_distance` under its old name, with a warning.

        Parameters
        ----------
        {pairs}

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distances, not squared.
        """
        warnings.warn("score_pairs is now called pair_distance.", FutureWarning, stacklevel=2)
        return self.pair_distance(pairs)

    def get_metric(self) -> Callable[..., float]:
        """Return the learned distance as a function.

        Returns
        -------
        callable
            A function ``(u, v, squared=False)`` of two vectors. A later fit does not change it.
        """
        check_is_fitted(self)
        L = self.components_.copy()

        def metric(u: Any, v: Any, squared: bool = False) -> float:
            u, v = (np.atleast_1d(np.asarray(point, float).squeeze()) for point in (u, v))
            if not u.shape == v.shape == L.shape[1:]:
                raise ValueError(f"u and v must be vectors of {L.shape[1]} numbers.")
            gap = L @ (u - v)
            return gap @ gap if squared else np.sqrt(gap @ gap)

        return metric

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return the matrix M of the learned metric.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            ``components_.T @ components_``.
        """
        check_is_fitted(self)
        return self.components_.T @ self.components_


@as_affine.register(MahalanobisMixin)
def _as_affine(model: MahalanobisMixin) -> Affine:
    """This is how `export` and `explain` take these estimators."""
    return Affine(np.zeros(model.components_.shape[1]), model.components_)


class _PointsMixin(TransformerMixin, MahalanobisMixin):
    """Learns from points."""

    _needs_y: ClassVar = True

    def _training_points(self, X: Any) -> Any:
        self._prepare()
        if (X := self._points(X)).shape[0] < 2:
            raise ValueError(f"X has 1 sample, and {type(self).__name__} needs at least 2.")
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.required = True, self._needs_y
        return tags


class _TuplesMixin(ClassifierMixin, MahalanobisMixin):
    classes_ = np.array([0, 1])
    _tuple_size: ClassVar[int]

    def _training_tuples(self, tuples: Any) -> np.ndarray:
        self._prepare()
        return self._tuples(tuples, self._tuple_size)


def unstacked(tuples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Formed tuples as rows, and the numbers of each tuple's rows."""
    m, size, d = tuples.shape
    return tuples.reshape(-1, d), np.arange(m * size).reshape(m, size)


def as_pairs(pairs: np.ndarray, y: Any) -> tuple[np.ndarray, Pairs]:
    X, index = unstacked(pairs)
    return X, Pairs(index, _similar(y, len(pairs)), n_rows=len(X))


def _similar(y: Any, count: int) -> np.ndarray:
    y = np.asarray(y)
    if y.shape not in ((count,), (count, 1)) or not np.isin(y, (-1, 1)).all():
        raise ValueError(
            f"y must hold +1 for similar or -1 for dissimilar, for each of {count} pairs."
        )
    return y.ravel() == 1


@documented
class _PairsClassifierMixin(_TuplesMixin):
    _tuple_size = 2

    def fit(
        self, pairs: MatrixLike, y: ColumnLike, calibration_params: dict[str, object] | None = None
    ) -> Self:
        """Learn the metric from pairs, and then set `threshold_`.

        Parameters
        ----------
        {pairs}
        y : array-like of shape (n_pairs,)
            +1 for each similar pair, and -1 for each dissimilar one.
        {calibration_params}

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_and_calibrate(pairs, y, calibration_params)

    def _fit_and_calibrate(
        self, pairs: Any, y: Any, calibration_params: dict[str, Any] | None, **options: Any
    ) -> Self:
        check_strategy(**(calibration_params or {}))
        pairs = self._training_tuples(pairs)
        self._fit(*as_pairs(pairs, y), **options)
        return self.calibrate_threshold(pairs, y, **(calibration_params or {}))

    def decision_function(self, pairs: MatrixLike) -> np.ndarray:
        """Score how similar the points of each pair are.

        Parameters
        ----------
        {pairs}

        Returns
        -------
        ndarray of shape (n_pairs,)
            Minus the distances. The threshold is not subtracted.
        """
        return self.pair_score(pairs)

    def predict(self, pairs: MatrixLike) -> np.ndarray:
        """Say whether each pair is similar.

        Parameters
        ----------
        {pairs}

        Returns
        -------
        ndarray of shape (n_pairs,)
            +1 where the distance is at most `threshold_`, and -1 elsewhere.
        """
        return np.where(self.pair_distance(pairs) <= self.threshold_, 1, -1)

    def score(self, pairs: MatrixLike, y: ColumnLike) -> float:
        """Measure how well the distance ranks similar pairs before dissimilar ones.

        Parameters
        ----------
        {pairs}
        y : array-like of shape (n_pairs,)
            +1 for each similar pair, and -1 for each dissimilar one.

        Returns
        -------
        float
            The area under the ROC curve.
        """
        return roc_auc_score(y, self.decision_function(pairs))

    def set_threshold(self, threshold: float) -> Self:
        """Set `threshold_` by hand.

        Parameters
        ----------
        threshold : float
            The largest distance, not squared, at which a pair counts as similar.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_is_fitted(self)
        try:
            self.threshold_ = float(threshold)
        except (TypeError, ValueError):
            raise ValueError(f"threshold must be a real number, not {threshold!r}.") from None
        return self

    def calibrate_threshold(
        self,
        pairs_valid: MatrixLike,
        y_valid: ColumnLike,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
    ) -> Self:
        """Set `threshold_` to the best value for these pairs.

        Parameters
        ----------
        pairs_valid : array-like of shape (n_pairs, 2, n_features)
            The pairs on which to choose it. With a preprocessor, they may be indicators.
        y_valid : array-like of shape (n_pairs,)
            +1 for each similar pair, and -1 for each dissimilar one.
        strategy : {"accuracy", "f_beta", "max_tpr", "max_tnr"}
            What to maximise. The last two are the true positive and the true negative rate.
        min_rate : float or None
            For those two, the least value that the other rate may have.
        beta : float
            For "f_beta", the weight of recall against precision.

        Returns
        -------
        self
            The fitted estimator.
        """
        distances = self.pair_distance(pairs_valid)
        similar = _similar(y_valid, len(distances))
        self.threshold_ = choose_threshold(distances, similar, strategy, min_rate, beta)
        return self


@documented
class _TripletsClassifierMixin(_TuplesMixin):
    _tuple_size = 3

    def decision_function(self, triplets: MatrixLike) -> np.ndarray:
        """Measure by how much each triplet is in the right order.

        Parameters
        ----------
        {triplets}

        Returns
        -------
        ndarray of shape (n_triplets,)
            ``d(a, c) - d(a, b)``, for the learned distance d.
        """
        return np.subtract(*self._distances(triplets, 3, (0, 2), (0, 1)))

    def predict(self, triplets: MatrixLike) -> np.ndarray:
        """Say whether each triplet is in the right order.

        Parameters
        ----------
        {triplets}

        Returns
        -------
        ndarray of shape (n_triplets,)
            +1 where a is nearer to b than to c, and -1 elsewhere.
        """
        return np.where(self.decision_function(triplets) > 0, 1, -1)

    def score(self, triplets: MatrixLike, y: ColumnLike | None = None) -> float:
        """Measure how many of the triplets are in the right order.

        Parameters
        ----------
        {triplets}
        y : None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        float
            Their fraction of the whole.
        """
        return float(np.mean(self.predict(triplets) > 0))


@documented
class _QuadrupletsClassifierMixin(_TuplesMixin):
    _tuple_size = 4

    def decision_function(self, quadruplets: MatrixLike) -> np.ndarray:
        """Measure by how much each quadruplet is in the right order.

        Parameters
        ----------
        {quadruplets}

        Returns
        -------
        ndarray of shape (n_quadruplets,)
            ``d(c, d) - d(a, b)``, for the learned distance d.
        """
        return np.subtract(*self._distances(quadruplets, 4, (2, 3), (0, 1)))

    def predict(self, quadruplets: MatrixLike) -> np.ndarray:
        """Say whether each quadruplet is in the right order.

        Parameters
        ----------
        {quadruplets}

        Returns
        -------
        ndarray of shape (n_quadruplets,)
            +1 where a is nearer to b than c is to d, 0 for a tie, and -1 elsewhere.
        """
        return np.sign(self.decision_function(quadruplets))

    def score(self, quadruplets: MatrixLike, y: ColumnLike | None = None) -> float:
        """Measure how many of the quadruplets are in the right order.

        Parameters
        ----------
        {quadruplets}
        y : None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        float
            Their fraction of the whole. A tie counts as a half.
        """
        return float(self.predict(quadruplets).mean() / 2 + 0.5)
