"""Pairs, triplets and chunks from labels, of which any negative one is unknown."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from nearwise.compat.metric_learn._arguments import DEPRECATED, documented, newer
from nearwise.compat.metric_learn.base_metric import _PointsMixin, as_pairs
from nearwise.core.hints import ColumnLike, MatrixLike, Seed
from nearwise.core.parameters import COUNT, check
from nearwise.core.rows import check_rows, random_stream
from nearwise.engine.opening import open_engine
from nearwise.learn.fitting.problem import neighbour_comparisons
from nearwise.learn.geometry.columns import Columns, Coordinates
from nearwise.supervise import values
from nearwise.supervise.sampling import distinct_pairs, draw_chunks
from nearwise.supervise.tuples import Pairs

__all__ = ["Constraints", "wrap_pairs"]


@documented
class Constraints:
    """Draw pairs, triplets or chunks of points from their labels.

    Use it to make the input of `ITML`, `SCML` or `RCA` from classes.

    Parameters
    ----------
    partial_labels : array-like of shape (n_points,)
        The class of each point, as a whole number. Any negative number marks an unknown class.

    Examples
    --------
    >>> from nearwise.compat.metric_learn import Constraints
    >>> a, b, c, d = Constraints([0, 0, 1, -1]).positive_negative_pairs(1, random_state=0)
    >>> sorted([*a.tolist(), *b.tolist()])
    [0, 1]
    """

    def __init__(self, partial_labels: ColumnLike) -> None:
        self.partial_labels = np.asarray(partial_labels, dtype=int)

    def positive_negative_pairs(
        self,
        n_constraints: int | None = None,
        same_length: bool = False,
        random_state: Seed = None,
        num_constraints: int | str = DEPRECATED,
    ) -> tuple[np.ndarray, ...]:
        """Draw distinct pairs of one class, and of two classes.

        Parameters
        ----------
        n_constraints : int
            The number of pairs of each kind. If there are fewer, it returns those and warns.
        same_length : bool
            Whether to cut both kinds to the length of the shorter.
        {random_state, num_constraints}

        Returns
        -------
        tuple of four ndarrays
            The row numbers a, b, c and d, where (a, b) are similar and (c, d) are not.
        """
        count = newer(n_constraints, "num_constraints", num_constraints)
        rng = random_stream(random_state)
        check("n_constraints", count, COUNT)
        near = distinct_pairs(self.partial_labels, count, rng, similar=True)
        far = distinct_pairs(self.partial_labels, count, rng, similar=False)
        for kind, pairs in ("positive", near), ("negative", far):
            if len(pairs) < count:
                warnings.warn(
                    f"Only generated {len(pairs)} {kind} constraints (requested {count})",
                    stacklevel=2,
                )
        length = min(len(near), len(far)) if same_length else count
        return *near[:length].T, *far[:length].T

    def generate_knntriplets(self, X: MatrixLike, k_genuine: int, k_impostor: int) -> np.ndarray:
        """Make triplets from each point's nearest neighbours, by Euclidean distance.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            The points.
        k_genuine : int
            The number of nearest points of its own class in each point's triplets.
        k_impostor : int
            The number of nearest points of other classes in them.

        Returns
        -------
        ndarray of shape (n_triplets, 3)
            The row numbers of a point, a near point of its class and a near point of another.
        """
        X, labels = check_rows(X), class_numbers(self.partial_labels)
        values.check_length(labels, X.shape[0])
        values.check_classes(labels)
        check("k_genuine", k_genuine, COUNT)
        check("k_impostor", k_impostor, COUNT)
        rows = values.rows_by_class(labels)
        sizes = np.bincount(labels[rows])
        if k_genuine >= sizes.min() or k_impostor > len(rows) - sizes.max():
            warnings.warn(
                f"Some classes have too few rows for k_genuine={k_genuine} and "
                f"k_impostor={k_impostor}, so they use those there are.",
                stacklevel=2,
            )
        columns = Columns(X[rows])
        Z = Coordinates(columns, columns.own_units).Z
        with open_engine(Z, labels[rows], n_jobs=None) as engine:
            index = neighbour_comparisons(engine, Z.shape[1], k_genuine, k_impostor).index
        return rows[index[np.argsort(index[:, 0], kind="stable")][:, [0, 1, 3]]]

    def chunks(
        self,
        n_chunks: int = 100,
        chunk_size: int = 2,
        random_state: Seed = None,
        num_chunks: int | str = DEPRECATED,
    ) -> np.ndarray:
        """Draw small sets of points of one class, which do not overlap.

        Parameters
        ----------
        n_chunks : int
            The number of chunks to draw. The labels must allow for that many.
        chunk_size : int
            The number of points in each chunk.
        {random_state, num_chunks}

        Returns
        -------
        ndarray of shape (n_points,)
            The number of each point's chunk, or -1.
        """
        check("n_chunks", count := newer(n_chunks, "num_chunks", num_chunks), COUNT)
        check("chunk_size", chunk_size, COUNT)
        return draw_chunks(self.partial_labels, count, chunk_size, random_stream(random_state))


def wrap_pairs(X: Any, constraints: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the formed pairs of (a, b, c, d), and their labels: +1, and then -1."""
    a, b, c, d = (np.asarray(rows, dtype=int) for rows in constraints)
    return formed(X, np.block([[a, c], [b, d]]).T), np.repeat([1, -1], [len(a), len(c)])


def formed(X: Any, index: np.ndarray) -> np.ndarray:
    rows = X[index.ravel()].toarray() if issparse(X) else np.asarray(X)[index.ravel()]
    return rows.reshape(*index.shape, *rows.shape[1:])


def class_numbers(partial_labels: np.ndarray) -> np.ndarray:
    with_gaps = np.where(partial_labels < 0, np.nan, partial_labels)
    return values.number_classes(with_gaps, len(with_gaps))


def constraints_for(estimator: Any, X: Any, y: Any) -> Constraints:
    values.check_given(y, estimator)
    constraints = Constraints(np.asarray(y).ravel())
    values.check_length(constraints.partial_labels, X.shape[0])
    return constraints


def drawn_pairs(estimator: Any, X: Any, y: Any, *, same_length: bool = False) -> Any:
    """By default, 20 times the squared number of classes, of each kind."""
    constraints, count = constraints_for(estimator, X, y), estimator.n_constraints
    values.check_classes(labels := class_numbers(constraints.partial_labels))
    count = 20 * (int(labels.max()) + 1) ** 2 if count is None else count
    return constraints.positive_negative_pairs(count, same_length, estimator.random_state)


@documented
class _PairsFromLabels(_PointsMixin):
    """Learns from pairs that it draws from labels."""

    def fit(self, X: MatrixLike, y: ColumnLike) -> Self:
        """Learn the metric from the points.

        Parameters
        ----------
        {X, y}

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(*self._drawn(X, y))

    def _drawn(self, X: Any, y: Any) -> tuple[np.ndarray, Pairs]:
        X = self._training_points(X)
        return as_pairs(*wrap_pairs(X, drawn_pairs(self, X, y)))
