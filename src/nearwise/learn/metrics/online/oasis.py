"""Online algorithm for scalable image similarity (Chechik, Sharma, Shalit and Bengio 2010)."""

from typing import ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import MatrixLike, Seed, SupervisionLike
from nearwise.core.parameters import SWITCH
from nearwise.core.registry import estimator
from nearwise.core.rows import check_rows, check_size, densified
from nearwise.learn.base import (
    Learner,
    paired_similarities,
    pairwise_similarities,
    score_similarity,
)
from nearwise.learn.fitting.data import TrainingSet, usable
from nearwise.learn.fitting.run import atomic_fit, fitting
from nearwise.learn.metrics.online.comparisons import OPENING, ComparisonStream
from nearwise.learn.metrics.online.passes import (
    documented,
    has_begun,
    next_batch,
    state_of,
    take_batch,
    take_passes,
)

_WIDEST_OPENING = 512  # columns


@documented
@estimator
class OASIS(Learner):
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
            goes_on = self.warm_start and has_begun(self)
            data = usable(self, check_rows(X, self, reset=not goes_on), y)
            stream = self._stream(goes_on=goes_on)
            if goes_on:  # Steps change the matrix in place, and a failed fit must leave it whole.
                stream.matrix_ = stream.matrix_.copy()
                stream.opening_ = None
            else:
                opening = None
                if not self.shuffle and self._has_opening(data):
                    opening = data.X[data.y.comparisons(run.rng()).index[:OPENING].ravel()]
                stream.begin(data.X, self.n_components, self.standardize, opening)
            last = take_passes(stream, data.X, data.y.comparisons, run, shuffle=self.shuffle)
            self.__dict__.update(
                state_of(stream, stream), objective_=stream.mean_loss(data.X, last)
            )
        return self

    def partial_fit(self, X: MatrixLike, y: SupervisionLike) -> Self:
        """Take one step for each judgement in `y`, in order, going on from any earlier fit.

        Labels are turned into judgements among these rows alone.

        {fit_on_comparisons}
        """
        with atomic_fit(self):
            data, rng = next_batch(self, X, y)
            stream = self._stream(goes_on=has_begun(self))
            judgements = data.y.comparisons(rng)
            if stream.opening_ is not None or (not has_begun(self) and self._has_opening(data)):
                stream.reopen(data.X, judgements, self.standardize)
            elif not has_begun(self):
                stream.begin(data.X, self.n_components, self.standardize)
            take_batch(stream, data.X, judgements)
            self.__dict__.update(state_of(stream, stream))
        return self

    paired_similarities, pairwise_similarities = paired_similarities, pairwise_similarities
    score = score_similarity

    def _has_opening(self, data: TrainingSet) -> bool:
        """Whether the first comparisons fix the units. Otherwise all the first rows do."""
        is_small = self.n_components is None and data.X.shape[1] <= _WIDEST_OPENING
        return is_small and bool(self.standardize) and data.y.labels is None

    def _stream(self, *, goes_on: bool = True) -> ComparisonStream:
        state = state_of(self, ComparisonStream) if goes_on else {}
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
