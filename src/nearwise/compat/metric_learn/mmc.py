"""metric-learn's MMC and MMC_Supervised."""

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


class _MMC(MahalanobisMixin):
    def _fit(self, pairs: np.ndarray, y: Any) -> Self:
        X, judged = as_pairs(pairs, y)
        start = start_matrix("init", self.init, X, self.random_state, definite=False)
        learner = nw.MMC(tol=min(self.tol, 1e-5), **self._shared("diagonal")).fit(X, judged)
        # nearwise gives the similar pairs a budget of 1, and metric-learn gives them this one.
        gaps = np.subtract(*pairs[judged.similar].transpose(1, 0, 2))
        budget = self.diagonal_c / 2 if self.diagonal else np.vdot(gaps @ start, gaps) / 100
        if not budget > 0:
            raise ValueError("init or diagonal_c leaves the similar pairs no distance to share.")
        self._adopt(learner, triangular(np.sqrt(budget) * learner.components_))
        self.A_, self.converged_ = self.get_mahalanobis_matrix(), learner.converged_
        return self


@dataclass(eq=False, repr=False)
class MMC(_MMC, _PairsClassifierMixin):
    """`nearwise.MMC`. `init` and `diagonal_c` set only the scale."""

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 0.001
    init: Any = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    convergence_threshold: Any = DEPRECATED

    def fit(self, pairs: Any, y: Any, calibration_params: Any = None) -> Self:
        return self._fit_and_calibrate(pairs, y, calibration_params)


@dataclass(eq=False, repr=False)
class MMC_Supervised(_MMC, _PointsMixin):
    """`MMC` on pairs that are drawn from labels."""

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 1e-06
    n_constraints: int | None = None
    init: Any = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED
    convergence_threshold: Any = DEPRECATED

    def fit(self, X: Any, y: Any) -> Self:
        X = self._training_points(X)
        return self._fit(*wrap_pairs(X, drawn_pairs(self, X, y)))
