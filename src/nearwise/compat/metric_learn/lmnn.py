"""metric-learn's LMNN."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED
from nearwise.compat.metric_learn.base_metric import _PointsMixin
from nearwise.validation.parameters import RULES, check


@dataclass(eq=False, repr=False)
class LMNN(_PointsMixin):
    """`nearwise.LMNN`, whose `pull_weight` is `regularization`."""

    init: Any = "auto"
    n_neighbors: int = 3
    min_iter: int = 50
    max_iter: int = 1000
    learn_rate: float = 1e-07
    regularization: float = 0.5
    convergence_tol: float = 0.001
    verbose: bool = False
    preprocessor: Any = None
    n_components: int | None = None
    random_state: Any = None
    k: Any = DEPRECATED

    def fit(self, X: Any, y: Any) -> Self:
        X, shared = self._training_points(X), self._shared("init", "n_components", "n_neighbors")
        check("regularization", self.regularization, RULES["pull_weight"])
        learner = nw.LMNN(pull_weight=self.regularization, tol=1e-5, **shared).fit(X, y)
        self.labels_ = np.arange(len(np.unique(y)))
        return self._adopt(learner)
