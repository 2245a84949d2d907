"""Classical multidimensional scaling (Torgerson 1952; landmarks: de Silva and Tenenbaum 2004)."""

from typing import Any, Self

import numpy as np

from nearwise.core.hints import MatrixLike, Seed
from nearwise.core.notices import warn
from nearwise.core.registry import estimator
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.geometry.directions import signs_of
from nearwise.learn.maps import distances
from nearwise.learn.maps.base import documented, with_columns
from nearwise.learn.maps.distances import DistanceEmbedding
from nearwise.learn.metrics.closed_form.pca import PCA

_MISLEADING_SHARE = 0.1  # Of the spectrum. Small negative eigenvalues are common and do no harm.


@estimator
@documented
class ClassicalMDS(DistanceEmbedding):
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
            X = self._rows(X, reset=True)
            self.mean_: np.ndarray | None = None
            if self.metric == "euclidean" and self.n_landmarks in ("auto", None):
                self._fit_rows(X)
            else:
                self._fit_distances(X)
            self.embedding_ = self._project(X)
            cause = f" Negative eigenvalues make up {self.negative_share_:.1%} of the spectrum."
            distances.warn_of_empty_columns(self, cause if self.negative_share_ else "")
            if self.negative_share_ >= _MISLEADING_SHARE and self.embedding_[:, -1].any():
                warn(f"The distances are far from Euclidean.{cause} Try MDS.")
        return self

    def _fit_rows(self, X: np.ndarray) -> None:
        count = min(*X.shape, max(self.n_components + 1, distances.SPECTRUM_LENGTH))
        pca = PCA(n_components=count).fit(X)
        ratios = pca.explained_variance_ratio_
        axes = with_columns(pca.components_[ratios > 1e-14 * ratios[0]].T, self.n_components)
        self.mean_, self.negative_share_ = pca.mean_, 0.0
        self.projection_ = axes * signs_of((X - pca.mean_) @ axes)
        self.eigenvalues_ = pca.explained_variance_ * (len(X) - 1)

    def _fit_distances(self, X: np.ndarray) -> None:
        D = self._take_landmarks(X, n_tables=3)
        self.negative_share_ = distances.negative_share(D)
        self.projection_, self.offset_, _ = scaling = distances.scale(D, self.n_components)
        self.projection_, self.offset_, self.eigenvalues_ = scaling.turned_to(self._project(X))

    def _place(self, X: Any) -> np.ndarray:
        return self._project(self._rows(X))

    def _project(self, X: np.ndarray) -> np.ndarray:
        if self.mean_ is not None:
            return (X - self.mean_) @ self.projection_
        return np.vstack([D**2 @ self.projection_ for _, D in self._to_landmarks(X)]) + self.offset_
