"""Classical multidimensional scaling (Torgerson 1952; landmarks: de Silva and Tenenbaum 2004)."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from nearwise.core.hints import MatrixLike, Seed
from nearwise.core.notices import warn
from nearwise.core.registry import estimator
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.maps import distances
from nearwise.learn.maps.base import Embedding, documented, signs_of, with_columns
from nearwise.learn.maps.distances import METRIC
from nearwise.learn.maps.scaling import (
    SPECTRUM_LENGTH,
    negative_share,
    scale,
    warn_of_empty_columns,
)
from nearwise.learn.metrics.closed_form.pca import PCA

_USUAL_LANDMARKS = 1000
_MISLEADING_SHARE = 0.1


@documented
@estimator
class ClassicalMDS(Embedding):
    """Draw a map from distances by eigenvectors: classical multidimensional scaling.

    It needs every distance, and has one exact answer. On Euclidean rows it equals PCA, which is
    then what runs.

    Parameters
    ----------
    {n_components, metric, n_landmarks, random_state}

    Attributes
    ----------
    {embedding_, eigenvalues_}
    negative_share_ : float
        The negative eigenvalues' fraction of the whole spectrum, from at most 1,000 rows. It is 0
        for Euclidean distances, and the fit warns from 0.1.
    projection_ : ndarray
        The matrix that maps a row's squared distances from the landmarks, or after PCA the centred
        row, to its place.
    offset_ : ndarray of shape (n_components,)
        What is added to that product. It and the landmarks are not set after PCA.
    mean_ : ndarray of shape (n_features,) or None
        The mean of the rows if PCA ran, and otherwise None.
    {landmarks_, landmark_rows_, n_features_in_, feature_names_in_}

    See Also
    --------
    MDS : Matches the distances themselves, and takes weights or missing distances.

    Notes
    -----
    **Objective.** With B the inner products that the centred squared distances imply, the places Y
    minimise ``|B - Y Y'|^2``. They are the leading eigenvectors of B, each times the root of its
    eigenvalue.

    **Cost.** For n rows and r landmarks, it takes O(n r) distances and O(r^2) memory. PCA needs no
    table of distances.

    References
    ----------
    Torgerson (1952). Multidimensional scaling: I. Theory and method. Psychometrika 17.

    de Silva and Tenenbaum (2004). Sparse multidimensional scaling using landmark points. Technical
    report, Stanford University.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise import ClassicalMDS
    >>> places = ClassicalMDS(metric="precomputed").fit_transform([[0, 3, 4], [3, 0, 5], [4, 5, 0]])
    >>> round(float(np.linalg.norm(places[1] - places[2])), 6)
    5.0
    """

    _own_rules: ClassVar = Embedding._own_rules | {"metric": METRIC}

    n_components: int = 2
    metric: str = "euclidean"
    n_landmarks: int | str | None = "auto"
    random_state: Seed = 0

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Place the rows on a map.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows. With ``metric="precomputed"``, it is the square table of their distances.
        y : None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic_fit(self):
            X = distances.read_rows_or_distances(self, X, reset=True)
            self.mean_: np.ndarray | None = None
            if self.metric == "euclidean" and self.n_landmarks in ("auto", None):
                self._fit_rows(X)
            else:
                self._fit_distances(X)
            self.embedding_ = self._project(X)
            cause = f" Negative eigenvalues make up {self.negative_share_:.1%} of the spectrum."
            warn_of_empty_columns(self, cause * bool(self.negative_share_))
            if self.negative_share_ >= _MISLEADING_SHARE and self.embedding_[:, -1].any():
                warn(f"The distances are far from Euclidean.{cause} Try MDS.")
        return self

    def _fit_rows(self, X: np.ndarray) -> None:
        count = min(*X.shape, max(self.n_components + 1, SPECTRUM_LENGTH))
        pca = PCA(n_components=count).fit(X)
        ratios = pca.explained_variance_ratio_
        axes = with_columns(pca.components_[ratios > 1e-14 * ratios[0]].T, self.n_components)
        self.mean_, self.negative_share_ = pca.mean_, 0.0
        self.projection_ = axes * signs_of((X - pca.mean_) @ axes)
        self.eigenvalues_ = pca.explained_variance_ * (len(X) - 1)

    def _fit_distances(self, X: np.ndarray) -> None:
        D = distances.take_landmarks(self, X, _USUAL_LANDMARKS, n_tables=3)
        self.negative_share_ = negative_share(D)
        self.projection_, self.offset_, _ = scaling = scale(D, self.n_components)
        self.projection_, self.offset_, self.eigenvalues_ = scaling.turned_to(self._project(X))

    def _place(self, X: Any) -> np.ndarray:
        return self._project(distances.read_rows_or_distances(self, X))

    def _project(self, X: np.ndarray) -> np.ndarray:
        if self.mean_ is not None:
            return (X - self.mean_) @ self.projection_
        return (
            np.vstack([D**2 @ self.projection_ for _, D in distances.to_landmarks(self, X)])
            + self.offset_
        )

    def __sklearn_tags__(self) -> Tags:
        return distances.with_distance_tags(super().__sklearn_tags__(), self.metric, gaps=False)
