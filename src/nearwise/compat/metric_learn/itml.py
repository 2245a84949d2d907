"""metric-learn's ITML and ITML_Supervised."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED, start_matrix, triangular
from nearwise.compat.metric_learn.base_metric import (
    MahalanobisMixin,
    _PairsClassifierMixin,
    _PointsMixin,
    as_pairs,
)
from nearwise.compat.metric_learn.constraints import drawn_pairs, wrap_pairs


class _ITML(MahalanobisMixin):
    def _fit(self, pairs: np.ndarray, y: Any, bounds: Any = None) -> Self:
        X, judged = as_pairs(pairs, y)
        prior = start_matrix("prior", self.prior, X, self.random_state)
        if bounds is not None:
            bounds = tuple(float(bound) or 1e-9 for bound in np.ravel(bounds))
        learner = nw.ITML(bounds=bounds, prior=prior, tol=1e-10, **self._shared("gamma"))
        self.bounds_ = np.array(learner.fit(X, judged).bounds_)
        return self._adopt(learner, triangular(learner.components_))


@dataclass(eq=False, repr=False)
class ITML(_ITML, _PairsClassifierMixin):
    """`nearwise.ITML`. `bounds` are on squared distances."""

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 0.001
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    convergence_threshold: Any = DEPRECATED

    def fit(self, pairs: Any, y: Any, bounds: Any = None, calibration_params: Any = None) -> Self:
        return self._fit_and_calibrate(pairs, y, calibration_params, bounds=bounds)


@dataclass(eq=False, repr=False)
class ITML_Supervised(_ITML, _PointsMixin):
    """`ITML` on pairs that are drawn from labels."""

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 0.001
    n_constraints: int | None = None
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED
    convergence_threshold: Any = DEPRECATED

    def fit(self, X: Any, y: Any, bounds: Any = None) -> Self:
        X = self._training_points(X)
        return self._fit(*wrap_pairs(X, drawn_pairs(self, X, y)), bounds)
