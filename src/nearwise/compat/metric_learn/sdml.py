"""metric-learn's SDML and SDML_Supervised."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED, start_matrix
from nearwise.compat.metric_learn.base_metric import (
    MahalanobisMixin,
    _PairsClassifierMixin,
    _PointsMixin,
    as_pairs,
)
from nearwise.compat.metric_learn.constraints import drawn_pairs, wrap_pairs
from nearwise.learners.constraints.sdml import UnboundedError


class _SDML(MahalanobisMixin):
    def _fit(self, pairs: np.ndarray, y: Any) -> Self:
        X, judged = as_pairs(pairs, y)
        prior = start_matrix("prior", self.prior, X, self.random_state)
        learner = nw.SDML(prior=prior, **self._shared("balance_param", "sparsity_param"))
        try:
            learner.fit(X, judged)
        except UnboundedError:
            used = learner.set_params(balance_param="auto").fit(X, judged).balance_param_
            warnings.warn(
                f"With balance_param={self.balance_param:g}, SDML's objective has no minimum on "
                f"these pairs, so {used:.3g} was used.",
                stacklevel=3,
            )
        return self._adopt(learner)


@dataclass(eq=False, repr=False)
class SDML(_SDML, _PairsClassifierMixin):
    """`nearwise.SDML`. A `balance_param` that is too large is lowered, with a warning."""

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, pairs: Any, y: Any, calibration_params: Any = None) -> Self:
        return self._fit_and_calibrate(pairs, y, calibration_params)


@dataclass(eq=False, repr=False)
class SDML_Supervised(_SDML, _PointsMixin):
    """`SDML` on pairs that are drawn from labels."""

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: Any = "identity"
    n_constraints: int | None = None
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED

    def fit(self, X: Any, y: Any) -> Self:
        X = self._training_points(X)
        return self._fit(*wrap_pairs(X, drawn_pairs(self, X, y)))
