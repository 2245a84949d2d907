"""What every embedding shares."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import MatrixLike
from nearwise.core.parameters import COUNT, count_components
from nearwise.core.rows import check_rows, check_size, densified
from nearwise.engine.lookup import check_spread
from nearwise.learn.base import Learner
from nearwise.learn.geometry.directions import signs_of

documented = documented_with("""
n_components : int
    The number of dimensions of the map.
metric : {"euclidean", "manhattan", "chebyshev", "cosine", "precomputed"}
    The distance between rows. With "precomputed", `fit` takes a square table of distances,
    not squared, and `transform` takes each new row's distances to all the fitted rows.
n_landmarks : int, "auto" or None
    The number of random rows that are mapped first. The other rows are placed by their
    distances to these landmarks. None takes all rows. "auto" does so up to 4,000 rows, and
    takes 1,000 beyond that.
n_neighbors : int or None
    The number of nearest rows to which each row is joined. None is 10, or all the other rows
    if they are fewer.
embedding_ : ndarray of shape (n_rows, n_components)
    The place of each fitted row on the map.
eigenvalues_ : ndarray
    The largest eigenvalues of the landmarks' inner products. A dimension whose eigenvalue is
    not positive is left at 0, with a warning.
landmarks_ : ndarray of int
    The numbers of the rows that are landmarks.
landmark_rows_ : ndarray of shape (n_landmarks, n_features) or None
    The landmarks themselves, or None if the distances were precomputed.
rows_ : ndarray of shape (n_distinct, n_features)
    The distinct rows of X. A repeated row counts once.
distinct_ : ndarray of shape (n_distinct,)
    The number of each of those rows in X.
n_neighbors_ : int
    The number of neighbours that the fit used.
""")


@documented
class Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    embedding_: np.ndarray
    _needs_y = False
    _own_rules: ClassVar = {
        "n_components": COUNT,
        "n_landmarks": COUNT.or_("auto", None),
        "n_neighbors": COUNT.or_(None),
    }

    def fit_transform(self, X: MatrixLike, y: object = None) -> np.ndarray:
        """Fit the map, and return the places of the rows.

        Parameters
        ----------
        X : array-like
            The same as for `fit`.
        y : None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            A copy of `embedding_`.
        """
        return self.fit(X).embedding_.copy()

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Place new rows on the fitted map, which does not move.

        Parameters
        ----------
        X : array-like of shape (n_new, n_features)
            The new rows. After a fit on precomputed distances, it holds their distances to all the
            fitted rows.

        Returns
        -------
        ndarray of shape (n_new, n_components)
            The places of the new rows.
        """
        check_is_fitted(self)
        return self._place(X)

    def _place(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _rows(self, X: Any, *, reset: bool = False) -> np.ndarray:
        rows = np.asarray(densified(check_rows(X, self, reset=reset)), float)
        check_size(rows)
        if reset:
            self._check_count(len(rows))
            if not np.ptp(rows, axis=0).any():
                raise ValueError("X has no variance: all of its rows are equal.")
            check_spread(rows)
        return rows

    def _check_count(self, n: int) -> None:
        if n < 2:
            raise ValueError(f"X has 1 sample, and {type(self).__name__} needs at least 2.")
        count_components(self.n_components, n, f"X has {n} rows", n)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]


def principal_axes(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of squares of the centred `Y` along its main axes, and those axes as columns."""
    squares, axes = np.linalg.eigh(Y.T @ Y)
    return np.maximum(squares[::-1], 0), axes[:, ::-1] * signs_of(Y @ axes[:, ::-1])


def with_columns(Y: np.ndarray, count: int) -> np.ndarray:
    """The first `count` columns, with columns of zeros for any that `Y` lacks."""
    return np.pad(Y[:, :count], ((0, 0), (0, max(0, count - Y.shape[1]))))
