"""metric-learn's LSML and LSML_Supervised."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED, start_matrix, triangular
from nearwise.compat.metric_learn.base_metric import (
    MahalanobisMixin,
    _PointsMixin,
    _QuadrupletsClassifierMixin,
    unstacked,
)
from nearwise.compat.metric_learn.constraints import drawn_pairs, formed


class _LSML(MahalanobisMixin):
    def _fit(self, quadruplets: np.ndarray, weights: Any) -> Self:
        X, index = unstacked(quadruplets)
        judged = nw.Quadruplets(index, n_rows=len(X), weights=weights)
        prior = start_matrix("prior", self.prior, X, self.random_state)
        learner = nw.LSML(prior=prior, **self._shared()).fit(X, judged)
        self.w_ = judged.weights / judged.weights.sum()
        return self._adopt(learner, triangular(learner.components_))


@dataclass(eq=False, repr=False)
class LSML(_LSML, _QuadrupletsClassifierMixin):
    """`nearwise.LSML`."""

    tol: float = 0.001
    max_iter: int = 1000
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, quadruplets: Any, weights: Any = None) -> Self:
        return self._fit(self._training_tuples(quadruplets), weights)


@dataclass(eq=False, repr=False)
class LSML_Supervised(_LSML, _PointsMixin):
    """`LSML` on quadruplets that are drawn from labels."""

    tol: float = 0.001
    max_iter: int = 1000
    prior: Any = "identity"
    n_constraints: int | None = None
    weights: Any = None
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED

    def fit(self, X: Any, y: Any) -> Self:
        X = self._training_points(X)
        index = np.column_stack(drawn_pairs(self, X, y, same_length=True))
        return self._fit(formed(X, index), self.weights)
