"""metric-learn's RCA and RCA_Supervised."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import polar

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED
from nearwise.compat.metric_learn.base_metric import _PointsMixin
from nearwise.compat.metric_learn.constraints import constraints_for
from nearwise.supervision.values import check_given


class _RCA(_PointsMixin):
    def _fit(self, X: Any, chunks: Any) -> Self:
        check_given(chunks, self)
        learner = nw.RCA(n_components=self.n_components)
        L = learner.fit(X, nw.Chunks(np.asarray(chunks, dtype=int))).components_
        # At full rank, metric-learn gives the symmetric factor.
        return self._adopt(learner, polar(L)[1] if len(L) == L.shape[1] else L)


@dataclass(eq=False, repr=False)
class RCA(_RCA):
    """`nearwise.RCA`. A row whose chunk is -1 is in none."""

    n_components: int | None = None
    preprocessor: Any = None

    def fit(self, X: Any, chunks: Any) -> Self:
        return self._fit(self._training_points(X), chunks)


@dataclass(eq=False, repr=False)
class RCA_Supervised(_RCA):
    """`RCA` on chunks that are drawn from labels."""

    n_components: int | None = None
    n_chunks: int = 100
    chunk_size: int = 2
    preprocessor: Any = None
    random_state: Any = None
    num_chunks: Any = DEPRECATED

    def fit(self, X: Any, y: Any) -> Self:
        constraints = constraints_for(self, X := self._training_points(X), y)
        return self._fit(X, constraints.chunks(self.n_chunks, self.chunk_size, self.random_state))
