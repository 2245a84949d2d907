"""Online algorithm for scalable image similarity (Chechik, Sharma, Shalit and Bengio 2010)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from nearwise.fitting.data import usable
from nearwise.fitting.run import atomic_fit, fitting
from nearwise.learners.base import (
    Learner,
    paired_similarities,
    pairwise_similarities,
    score_similarity,
)
from nearwise.registry import estimator
from nearwise.streams.comparisons import ComparisonStream
from nearwise.streams.passes import has_begun, next_batch, state_of, take_batch, take_passes
from nearwise.validation.rows import check_rows, check_size, densified


@estimator
class OASIS(Learner):
    """Learn a similarity ``a' W b`` that ranks the right row first, one comparison at a time.

    From the identity, each step minimises half the squared change in W plus
    ``C * w * max(0, 1 - s(a, b) + s(a, c))``. It takes labels, `Triplets`, `Quadruplets`, or
    `Pairs` of both kinds. On sparse rows a step touches only their non-zero columns.

    W is not symmetric, so there is no distance and no `transform`; `Index` searches with it.
    Directions from the origin are what count, as for cosine: it suits text and embeddings.

    Parameters
    ----------
    C : float
        The largest step.
    normalize : bool
        Scale each row to length 1.
    n_components : int, optional
        Learn within this many main directions of the first rows, so that W is small.
    shuffle, max_iter, tol
        As for `POLA`.
    time_budget, warm_start, random_state, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    matrix_ : array of shape (n_components, n_components)
        W.
    basis_ : array of shape (n_components, n_features), or None
    n_seen_ : int
    objective_, n_iter_, converged_
        After `fit`. The objective is the mean of the hinge above.
    """

    C: float = 0.1
    normalize: bool = True
    shuffle: bool = True
    n_components: int | None = None
    max_iter: int = 1000
    tol: float = 0.03
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Any = 0
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the rows `X` and the supervision `y`."""
        with fitting(self) as run:
            goes_on = self.warm_start and has_begun(self)
            data = usable(self, check_rows(X, self, reset=not goes_on), y)
            stream = self._stream(goes_on=goes_on)
            if goes_on:  # Steps change the matrix in place, and a failed fit must leave it whole.
                stream.matrix_ = stream.matrix_.copy()
            else:
                stream.begin(data.X, self.n_components)
            last = take_passes(stream, data.X, data.y.comparisons, run, shuffle=self.shuffle)
            self.__dict__.update(
                state_of(stream, stream), objective_=stream.mean_loss(data.X, last)
            )
        return self

    def partial_fit(self, X: ArrayLike, y: Any) -> Self:
        """Take one step for each judgement in `y`, in order, going on from any earlier fit.

        Labels are turned into judgements among these rows alone.
        """
        with atomic_fit(self):
            data, rng = next_batch(self, X, y)
            stream = self._stream(goes_on=has_begun(self))
            if not has_begun(self):
                stream.begin(data.X, self.n_components)
            take_batch(stream, data.X, data.y.comparisons(rng))
            self.__dict__.update(state_of(stream, stream))
        return self

    paired_similarities, pairwise_similarities = paired_similarities, pairwise_similarities
    score = score_similarity

    def _stream(self, *, goes_on: bool = True) -> ComparisonStream:
        state = state_of(self, ComparisonStream) if goes_on else {}
        return ComparisonStream(self.C, self.normalize, **state)

    def _as_rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        check_size(rows := densified(self._stream().prepared(check_rows(X, self))))
        return rows

    def _as_queries(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        check_size(queries := self._stream().prepared(check_rows(X, self)) @ self.matrix_)
        return queries
