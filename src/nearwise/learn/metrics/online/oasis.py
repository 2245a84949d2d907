"""Online algorithm for scalable image similarity (Chechik, Sharma, Shalit and Bengio 2010)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import MatrixLike, Seed, SupervisionLike
from nearwise.core.memory import require_within
from nearwise.core.parameters import SWITCH, count_components
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows, check_rows, check_size, densified
from nearwise.core.workers import spans
from nearwise.learn import base
from nearwise.learn.fitting.data import TrainingSet, usable
from nearwise.learn.fitting.run import atomic_fit, fitting
from nearwise.learn.geometry.columns import column_range, share_a_unit, unit_rows
from nearwise.learn.metrics.online import passes
from nearwise.learn.metrics.online.passes import documented
from nearwise.supervise.tuples import Quadruplets

_WIDEST_OPENING = 512  # columns, past which learning the opening anew would be slow

_MOST_COLUMNS = 20_000  # The matrix then takes 3.2 GB.
_OPENING = 64  # comparisons: enough to fix the units, and few enough to keep

# Fewer rows cannot show that a table needs scaling, and more add nothing to its spreads.
_FEWEST_ROWS, _MOST_ROWS = 32, 4096
_CROWDED = 0.4  # the mean cosine between rows
_LOUD = 10.0  # a column's spread over the median
_HEIGHT = 0.5  # of the constant column, where the others have a mean squared length of 1


@dataclass
class ComparisonStream:
    """The state of OASIS: a matrix that each comparison nudges."""

    C: float
    normalize: bool
    basis_: np.ndarray | None = None
    matrix_: Any = None
    n_seen_: int = 0
    center_: Any = None
    scale_: Any = None
    opening_: np.ndarray | None = None  # a row for each comparison: its four rows and its weight

    def begin(
        self,
        X: Rows,
        n_components: int | None,
        standardize: bool | str,
        opening: Rows | None = None,
    ) -> None:
        """Start from the identity, in the units of the `opening` rows or else of all `X`."""
        d = X.shape[1]
        p = count_components(n_components, d, f"X has {d} features", d)
        remedy = "Set n_components=300 or so, to learn within the rows' main directions."
        require_within(p, _MOST_COLUMNS, "columns", 8 * p * p, f"A {p} x {p} matrix", remedy)
        units = None
        if self.normalize if standardize == "auto" else standardize:
            units = table_units(X if opening is None else opening, always=standardize != "auto")
        (self.center_, self.scale_), self.n_seen_ = units or (None, None), 0
        if p < d:
            self.basis_ = passes.main_directions(self.prepared(X), min(p, X.shape[0]))
        self.matrix_ = np.eye(d + bool(units) if self.basis_ is None else len(self.basis_))

    def reopen(self, X: Rows, judgements: Quadruplets, standardize: bool | str) -> None:
        """Add to the opening comparisons, take the units from them, and learn the old ones anew.

        So the model does not depend on how the stream is cut into batches.
        """
        d = X.shape[1]
        old = np.empty((0, 4 * d + 1)) if self.opening_ is None else self.opening_
        head = judgements.subset(slice(_OPENING - len(old)))
        new = densified(X[head.index.ravel()]).reshape(-1, 4 * d)
        opening = np.vstack([old, np.column_stack([new, head.weights])])
        if not len(opening):
            judgements.require_some()
        self.begin(rows := opening[:, :-1].reshape(-1, d), None, standardize)
        self.opening_ = opening if len(opening) < _OPENING else None
        if len(old):
            index = np.arange(4 * len(old)).reshape(-1, 4)
            seen = Quadruplets(index, n_rows=len(rows), weights=old[:, -1])
            sum(self.take(self.prepared(rows), seen))

    def prepared(self, X: Rows) -> Rows:
        if self.scale_ is not None:
            X = standardized(X, self.center_, self.scale_)
        X = unit_rows(X) if self.normalize else X.astype(float, copy=False)
        X = X if self.basis_ is None else X @ self.basis_.T
        return unit_rows(X) if self.normalize and self.basis_ is not None else X

    def take(self, rows: Rows, judgements: Quadruplets) -> Iterator[float]:
        from nearwise.engine.cpu.simd import padded_rows
        from nearwise.engine.cpu.sketch import as_padded
        from nearwise.learn.solvers.online_kernels import oasis, sparse_oasis

        index, weights, C, d = judgements.index, judgements.weights, float(self.C), rows.shape[1]
        if sparse.issparse(rows):
            W = self.matrix_ = np.require(self.matrix_, requirements=["C", "W"])
            for block in spans(len(index), 4096):
                judged = np.ascontiguousarray(index[block]), weights[block].copy()
                self.n_seen_ += len(index[block])
                sizes = _step_sizes(rows, index[block])
                yield sparse_oasis(W, rows.indptr, rows.indices, rows.data, *judged, sizes, C)
            return
        W, room = as_padded(self.matrix_), padded_rows(2, d, float)
        self.matrix_ = W[:, :d]
        for block, Z, local in passes.dense_blocks(rows, index):
            self.n_seen_ += len(local)
            yield oasis(W, Z, local, weights[block].copy(), C, room)

    def mean_loss(self, X: Rows, judgements: Quadruplets) -> float:
        sample = judgements.subset(slice(1 + (1 << 22) // len(self.matrix_)))
        used, local = np.unique(sample.index, return_inverse=True)
        rows = self.prepared(X[used])
        both = base.products(rows @ self.matrix_, densified(rows), local.reshape(-1, 2))
        return float(np.average(np.maximum(0, 1 - both[::2] + both[1::2]), weights=sample.weights))


@estimator
@documented
class OASIS(base.Learner):
    """Learn a bilinear similarity that ranks the right row first, one comparison at a time.

    Use it for text or embeddings, above all when they are sparse or come as a stream. The
    similarity ``a' W b`` is not symmetric, so there is no distance and no `transform`, but `Index`
    searches with it. It learns broad rankings; for a table's nearest neighbours, use `NCA`.

    Parameters
    ----------
    C : float
        The largest step.
    normalize : bool
        Whether to scale each row to length 1.
    {shuffle}
    n_components : int or None
        If given, W is learned within this many main directions of the first rows, so that it is
        small. Above 20,000 columns it must be given.
    {max_iter, tol, time_budget, warm_start, random_state, verbose}
    standardize : "auto" or bool
        Whether to centre and scale the columns first, and to add a constant column. Only columns
        that are mostly not 0 are centred, so sparse rows stay sparse. "auto" does so if `normalize`
        is set and the rows point much the same way, or one such column is far louder than the
        rest, as in most tables. The first batch decides, or the first 64 comparisons of a stream.

    Attributes
    ----------
    matrix_ : ndarray of shape (p, p)
        The matrix W. Without `basis_`, p is the number of columns, plus 1 if they are standardised.
    basis_ : ndarray or None
        The main directions, one in each row, if `n_components` is below the number of columns.
    center_ : ndarray of shape (n_features,) or None
        What is subtracted from each column, if the columns are standardised.
    scale_ : ndarray of shape (n_features,) or None
        What each column is then multiplied by.
    opening_ : ndarray or None
        The first comparisons of a stream, which are kept until there are enough to fix the units.
    objective_ : float
        The mean hinge loss on the last pass of `fit`. `partial_fit` removes it.
    {n_seen_, n_iter_, converged_, n_features_in_, feature_names_in_}

    See Also
    --------
    CosineNCA : Tunes embeddings for cosine search, and has a `transform`.

    Notes
    -----
    **Objective.** W starts as the identity. For a comparison of weight w, which says that a is
    more like b than like c, the step minimises::

        |W - the previous W|^2 / 2 + C * w * max(0, 1 - a' W b + a' W c)

    **Cost.** For d columns, a step takes O(d^2) time. On sparse rows it touches only their non-zero
    columns. The memory is O(d^2), however long the stream is.

    References
    ----------
    Chechik, Sharma, Shalit and Bengio (2010). Large scale online learning of image similarity
    through ranking. Journal of Machine Learning Research 11.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import OASIS
    >>> X, y = load_wine(return_X_y=True)
    >>> model = OASIS().fit(X[::2], y[::2])
    >>> best = model.pairwise_similarities(X[1::2], X[::2]).argmax(axis=1)
    >>> bool((y[::2][best] == y[1::2]).mean() > 0.9)
    True
    """

    _own_rules: ClassVar = {"standardize": SWITCH.or_("auto")}

    C: float = 0.1
    normalize: bool = True
    shuffle: bool = True
    n_components: int | None = None
    max_iter: int = 1000
    tol: float = 0.03
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    verbose: bool = False
    standardize: bool | str = "auto"

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Pass over the comparisons until their loss settles. Labels give new ones each time.

        {fit_on_comparisons}
        """
        with fitting(self) as run:
            goes_on = self.warm_start and passes.has_begun(self)
            data = usable(self, check_rows(X, self, reset=not goes_on), y)
            stream = self._stream(goes_on=goes_on)
            if goes_on:  # Steps change the matrix in place, and a failed fit must leave it whole.
                stream.matrix_ = stream.matrix_.copy()
                stream.opening_ = None
            else:
                opening = None
                if not self.shuffle and self._has_opening(data):
                    opening = data.X[data.y.comparisons(run.rng()).index[:_OPENING].ravel()]
                stream.begin(data.X, self.n_components, self.standardize, opening)
            last = passes.take_passes(stream, data.X, data.y.comparisons, run, shuffle=self.shuffle)
            self.__dict__.update(passes.state_of(stream, stream))
            self.objective_ = stream.mean_loss(data.X, last)
        return self

    def partial_fit(self, X: MatrixLike, y: SupervisionLike) -> Self:
        """Take one step for each judgement in `y`, in order, going on from any earlier fit.

        Labels are turned into judgements among these rows alone.

        {fit_on_comparisons}
        """
        with atomic_fit(self):
            data, rng = passes.next_batch(self, X, y)
            stream = self._stream(goes_on=passes.has_begun(self))
            judgements = data.y.comparisons(rng)
            if stream.opening_ is not None or (
                not passes.has_begun(self) and self._has_opening(data)
            ):
                stream.reopen(data.X, judgements, self.standardize)
            elif not passes.has_begun(self):
                stream.begin(data.X, self.n_components, self.standardize)
            passes.take_batch(stream, data.X, judgements)
            self.__dict__.update(passes.state_of(stream, stream))
        return self

    paired_similarities = base.paired_similarities
    pairwise_similarities = base.pairwise_similarities
    score = base.score_similarity

    def _has_opening(self, data: TrainingSet) -> bool:
        """Whether the first comparisons fix the units. Otherwise all the first rows do."""
        is_small = self.n_components is None and data.X.shape[1] <= _WIDEST_OPENING
        return is_small and bool(self.standardize) and data.y.labels is None

    def _stream(self, *, goes_on: bool = True) -> ComparisonStream:
        state = passes.state_of(self, ComparisonStream) if goes_on else {}
        return ComparisonStream(self.C, self.normalize, **state)

    def transform_documents(self, X: MatrixLike) -> np.ndarray:
        """Give the vectors of the rows to be searched.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            Vectors whose dot product with those of `transform_queries` is the similarity.
        """
        check_is_fitted(self)
        check_size(rows := densified(self._stream().prepared(check_rows(X, self))))
        return rows

    def transform_queries(self, X: MatrixLike) -> np.ndarray:
        """Give the vectors to search with.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The queries, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            Vectors whose dot product with those of `transform_documents` is the similarity.
        """
        check_is_fitted(self)
        check_size(queries := self._stream().prepared(check_rows(X, self)) @ self.matrix_)
        return queries


def _step_sizes(rows: Rows, index: np.ndarray) -> np.ndarray:
    """The squared norm of ``a b' - c e'`` for each quadruplet."""
    a, b, c, e = (rows[column] for column in index.T)

    def dots(first: Rows, second: Rows) -> np.ndarray:
        return np.asarray(first.multiply(second).sum(axis=1)).ravel()

    return dots(a, a) * dots(b, b) + dots(c, c) * dots(e, e) - 2 * dots(a, c) * dots(b, e)


def table_units(X: Rows, *, always: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The columns' centres and factors, or None if the rows are best left as they are.

    Only columns that are mostly not 0 are centred, so sparse rows stay sparse.
    """
    X = X[:: 1 + X.shape[0] // _MOST_ROWS].astype(float)
    n, counts = X.shape[0], _sums(X != 0)
    if not always and (n < _FEWEST_ROWS or not np.any(counts > n / 2)):
        return None
    # Each column's largest magnitude is divided out, so that no square overflows.
    largest = np.abs(column_range(X)).max(axis=0)
    largest[largest < 1e-300] = 1
    Z, is_full = _times(X, 1 / largest), counts > n / 2
    center, squares = np.where(is_full, _sums(Z) / n, 0), _sums(Z * Z)
    squares[is_full] = np.sum((densified(Z[:, is_full]) - center[is_full]) ** 2, axis=0)
    if not np.any(varies := squares > 1e-28 * n):
        return None
    # A rare column is scaled by the values that it has, or its few rows would be all that count.
    spread = largest * np.sqrt(squares / np.where(is_full, n, np.maximum(counts, 1)))
    typical = np.median(spread[varies])
    is_crowded = np.sum((_sums(unit_rows(X)) / n) ** 2) > _CROWDED
    if not (always or is_crowded or spread[is_full].max() / _LOUD > typical):
        return None
    if share_a_unit(spread[varies]):
        spread[:] = typical
    spread[~varies] = np.maximum(typical, largest[~varies] * is_full[~varies])
    length = np.sqrt(np.sum((squares / n * largest / spread * largest / spread)[varies]))
    return center * largest, 1 / spread / length


def standardized(X: Rows, center: np.ndarray, scale: np.ndarray) -> Rows:
    """With a constant column, so that a row's direction also tells how far out it lies."""
    height = np.full((X.shape[0], 1), _HEIGHT)
    if not sparse.issparse(X):
        return np.hstack([X * scale - center * scale, height])
    shift = sparse.csr_array(height / _HEIGHT) @ sparse.csr_array([center * scale])
    return sparse.hstack([_times(X, scale) - shift, sparse.csr_array(height)], format="csr")


def _sums(X: Rows) -> np.ndarray:
    return np.asarray(X.sum(axis=0)).ravel()


def _times(X: Rows, factors: np.ndarray) -> Rows:
    return sparse.csr_array(X) @ sparse.diags_array(factors) if sparse.issparse(X) else X * factors
