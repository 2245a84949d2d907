"""Any linear learner on kernel features (Chatpatanasiri et al. 2008; Williams and Seeger 2001)."""

from __future__ import annotations

from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from sklearn.base import clone, is_regressor
from sklearn.metrics.pairwise import pairwise_distances, pairwise_kernels
from sklearn.utils import Tags, gen_batches, get_tags
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearwise.core.devices import on_host
from nearwise.core.hints import Estimator, MatrixLike, Seed, SupervisionLike, TableLike
from nearwise.core.memory import require_memory, require_within
from nearwise.core.parameters import FINITE, in_own_units, one_of
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows, check_rows, random_stream
from nearwise.learn.base import Metric, is_similarity, paired_similarities, pairwise_similarities
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.geometry.columns import Columns
from nearwise.learn.geometry.directions import with_fixed_signs
from nearwise.learn.metrics.neighbours.nca import NCA
from nearwise.supervise.base import Supervision
from nearwise.supervise.values import as_values

KERNELS = "rbf", "laplacian", "poly", "linear"
# The kernel among the first takes 800 MB. The second keeps the inner learner quick.
_MOST_LANDMARKS, _USUAL_FEATURES = 10_000, 300
_NEGLIGIBLE = 1e-7  # of the largest eigenvalue


def _inner_is_similarity(model: Kernelized) -> bool:
    return is_similarity(model._inner())


@estimator
class Kernelized(Metric):
    """Make any learner nonlinear, by running it on kernel features of the rows.

    It takes whatever `y` the learner takes. It has `predict` if the learner has it, and the
    similarity methods if the learner learns a similarity.

    Parameters
    ----------
    learner : estimator or None
        The learner to fit on the features, by default `NCA`. It is cloned. If its `units` are
        "auto" they become "own", since standardising would magnify the weakest features.
    kernel : {"rbf", "laplacian", "poly", "linear"}
        The kernel, as scikit-learn defines it.
    n_landmarks : int or None
        Approximate the kernel by Nystroem features from this many random rows. By default the
        features are those of exact kernel PCA, which takes at most 10,000 rows.
    gamma : float or None
        The kernel's coefficient, as in scikit-learn, for X as given. By default the columns are
        scaled, and the "rbf" and "laplacian" kernels fall to 1/e at the rows' median distance.
    n_features : int or None
        The largest number of features to keep, in order of variance. By default it is
        `n_landmarks`, or 300 for the exact kernel.
    random_state : int, numpy.random.RandomState or None
        The seed that picks the landmarks. The learner has its own.

    Attributes
    ----------
    learner_ : estimator
        The fitted learner.
    gamma_ : float
        The kernel's coefficient that was used.
    centre_ : ndarray of shape (n_columns,) or None
        What is subtracted from a row before the kernel, if anything.
    scale_ : ndarray of shape (n_columns,)
        The factor on each column before the kernel.
    landmarks_ : ndarray or dict
        The scaled rows that a new row is compared with. Sparse ones are held as a dict of arrays.
    projection_ : ndarray
        The matrix that turns a row's kernel values into its features.
    offset_ : ndarray
        The mean of the training rows' features, which is subtracted.
    classes_ : ndarray
        The learner's classes. It exists only if the learner is a classifier.
    {n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** The learner minimises its own objective, on features f(x) that satisfy::

        |f(a) - f(b)|^2 = k(a, a) + k(b, b) - 2 k(a, b)

    Here k is the kernel. This holds exactly for the training rows if all of them are landmarks and
    all features are kept, and approximately otherwise.

    **Cost.** For n rows of d columns and m landmarks, the features take O(n m (d + m)) time, and
    the kernel matrix takes O(m^2) memory. The exact kernel has m = n. The learner's fit follows.

    References
    ----------
    Schoelkopf, Smola and Mueller (1998). Nonlinear component analysis as a kernel eigenvalue
    problem. Neural Computation 10.

    Williams and Seeger (2001). Using the Nystroem method to speed up kernel machines. NIPS 13.

    Chatpatanasiri, Korsrilabutr, Tangchanachaianan and Kijsirikul (2008). On kernelization of
    supervised Mahalanobis distance learners. arXiv.

    Examples
    --------
    With a kernel, LDA separates two concentric rings in one dimension.

    >>> from sklearn.datasets import make_circles
    >>> from nearwise import LDA, Kernelized
    >>> X, y = make_circles(200, factor=0.3, noise=0.05, random_state=0)
    >>> metric = Kernelized(LDA()).fit(X[:100], y[:100])
    >>> metric.transform(X).shape, metric.score(X[100:], y[100:])
    ((200, 1), 1.0)
    """

    _own_rules: ClassVar = {"gamma": FINITE.or_(None), "kernel": one_of(*KERNELS)}

    learner: Estimator | None = field(default=None, kw_only=False)
    kernel: str = "rbf"
    n_landmarks: int | None = None
    gamma: float | None = None
    n_features: int | None = None
    random_state: Seed = 0

    def _inner(self) -> Any:
        return NCA() if self.learner is None else self.learner

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Compute the kernel features of the rows, and fit the learner on them.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows, as an array, a sparse matrix, a data frame or a tensor of finite numbers.
        y : array-like of shape (n_rows,), Supervision or None
            Whatever the learner takes, such as class labels, real targets or `Pairs`.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic_fit(self):
            X, learner = check_rows(X, self, reset=True), clone(self._inner())
            task = "real" if is_regressor(learner) else "auto"
            known = None if y is None else Supervision.of(y, X.shape[0], self, task=task).is_known
            if known is not None and not known.all():
                X, y = X[known], as_values(on_host(y))[known]
            self._fit_features(X)
            features = self._map(X)
            self.offset_ = features.mean(axis=0)
            self.learner_ = in_own_units(learner).fit(features - self.offset_, y)
            if hasattr(self.learner_, "classes_"):
                self.classes_ = self.learner_.classes_
        return self

    def _fit_features(self, X: Rows) -> None:
        n = X.shape[0]
        m = min(n, self.n_landmarks or n)
        job, remedy = f"A kernel among {m} rows", "Set n_landmarks, to 1000 for example."
        require_within(m, _MOST_LANDMARKS, "rows", 24 * m * m, job, remedy)
        if n < 2:
            raise ValueError("X has 1 sample, and a kernel needs at least 2.")
        self._choose_units(X)
        chosen = np.sort(random_stream(self.random_state).permutation(n)[:m])
        landmarks = self._scaled(X[chosen])
        self.landmarks_ = _as_arrays(landmarks) if sparse.issparse(landmarks) else landmarks
        self.gamma_ = self.gamma or self._usual_gamma(landmarks)
        self.projection_ = self._projection(self._kernel(landmarks, landmarks), exact=m == n)
        self.offset_ = np.zeros(())

    def _choose_units(self, X: Rows) -> None:
        columns = Columns(X[:: 1 + X.shape[0] // 20_000])
        self.scale_, self.centre_ = np.ones(X.shape[1]), None
        if self.gamma is None and self.kernel != "linear":
            self.scale_[:] = 0
            self.scale_[columns.kept] = columns.weights("auto") / columns.spread
        is_moved_freely = self.kernel != "poly" or self.gamma is None
        if is_moved_freely and not sparse.issparse(columns.rows):
            self.centre_ = np.asarray(X.mean(axis=0, dtype=float)).ravel()

    def _scaled(self, X: Rows) -> Rows:
        if self.centre_ is None:
            return X @ sparse.diags_array(self.scale_)
        return ((X.toarray() if sparse.issparse(X) else X) - self.centre_) * self.scale_

    def _usual_gamma(self, landmarks: Rows) -> float:
        sample = landmarks[:: 1 + landmarks.shape[0] // 1000]
        gaps = pairwise_distances(sample, metric="l1" if self.kernel == "laplacian" else "l2")
        gaps = gaps[gaps > 1e-6 * gaps.max()]
        typical = float(np.median(gaps)) if len(gaps) else 1.0
        return 1 / typical if self.kernel == "laplacian" else 1 / typical**2

    def _kernel(self, A: Rows, B: Rows) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            K = pairwise_kernels(A, B, metric=self.kernel, filter_params=True, gamma=self.gamma_)
        if not np.isfinite(K).all():
            raise ValueError("The kernel overflows float64. Scale the columns of X down.")
        return K

    def _projection(self, K: np.ndarray, *, exact: bool) -> np.ndarray:
        m = len(K)
        count = min(m, self.n_features or self.n_landmarks or _USUAL_FEATURES)
        if exact:
            K -= K.mean(axis=0)
            K -= K.mean(axis=1, keepdims=True)
        if m > 6 * count:
            axes, spectrum, _ = randomized_svd(K, count, n_oversamples=50, n_iter=3, random_state=0)
        else:
            spectrum, axes = (part[..., ::-1][..., :count] for part in eigh(K, driver="evd"))
        kept = spectrum > max(_NEGLIGIBLE * spectrum[0], 0)
        if not kept.any():
            raise ValueError("The kernel has the same value for all rows. Raise gamma.")
        axes = axes[:, kept] - (axes[:, kept].mean(axis=0) if exact else 0)
        return with_fixed_signs(axes.T).T / np.sqrt(spectrum[kept])

    def _map(self, X: Rows) -> np.ndarray:
        n, (m, width) = X.shape[0], self.projection_.shape
        require_memory(24 * n * width, f"{width} features for {n} rows", "Set n_features lower.")
        landmarks = self.landmarks_
        if isinstance(landmarks, dict):
            landmarks = _from_arrays(landmarks, self.n_features_in_)
        features = np.empty((n, width))
        for rows in gen_batches(n, 16 + (1 << 21) // max(m, X.shape[1])):
            features[rows] = self._kernel(self._scaled(X[rows]), landmarks) @ self.projection_
        return features - self.offset_

    def _features(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._map(check_rows(X, self))

    def _embed(self, X: Any) -> np.ndarray:
        features = self._features(X)
        if not hasattr(self.learner_, "transform"):
            raise TypeError(
                f"{type(self.learner_).__name__} has no transform, so it gives no distance."
            )
        return np.asarray(self.learner_.transform(features))

    @available_if(_inner_is_similarity)
    def transform_queries(self, X: MatrixLike) -> np.ndarray:
        """Give the vectors to search with, for a model that learned a similarity.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The queries, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            Vectors whose dot product with those of `transform_documents` is the similarity.
        """
        return self.learner_.transform_queries(self._features(X))

    @available_if(_inner_is_similarity)
    def transform_documents(self, X: MatrixLike) -> np.ndarray:
        """Give the vectors of the rows to be searched, for a model that learned a similarity.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            Vectors whose dot product with those of `transform_queries` is the similarity.
        """
        return self.learner_.transform_documents(self._features(X))

    paired_similarities = available_if(_inner_is_similarity)(paired_similarities)
    pairwise_similarities = available_if(_inner_is_similarity)(pairwise_similarities)

    @available_if(lambda self: hasattr(self._inner(), "predict"))
    def predict(self, X: MatrixLike) -> np.ndarray:
        """Return the learner's prediction from the kernel features of the rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows, with the same columns as in the fit.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            The class or the real targets that the learner predicts for each row.
        """
        features = self._features(X)
        return self.learner_.predict(features)

    def score(self, X: TableLike, y: SupervisionLike) -> float:
        """Return the learner's score on the kernel features of the rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to score on. For a fair score, use rows that the fit has not seen.
        y : array-like of shape (n_rows,) or Supervision
            What is known about those rows, in the form that the learner takes.

        Returns
        -------
        float
            The result of the learner's own `score`, where higher is better.
        """
        features = self._features(X)
        return self.learner_.score(features, y)

    @property
    def _n_features_out(self) -> int:
        return self.learner_._n_features_out

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._inner())
        for name in "estimator_type", "target_tags", "classifier_tags", "regressor_tags":
            setattr(tags, name, getattr(inner, name))
        return tags


def _as_arrays(rows: Rows) -> dict[str, np.ndarray]:
    rows = rows.tocsr()
    return {"values": rows.data, "columns": rows.indices, "starts": rows.indptr}


def _from_arrays(parts: dict[str, np.ndarray], d: int) -> Rows:
    shape = len(parts["starts"]) - 1, d
    rows = sparse.csr_array((parts["values"], parts["columns"], parts["starts"]), shape=shape)
    rows.check_format()  # They may come from a file.
    return rows
