"""metric-learn's MLKR."""

from dataclasses import dataclass
from typing import Any, Self

import nearwise as nw
from nearwise.compat.metric_learn.base_metric import _PointsMixin


@dataclass(eq=False, repr=False)
class MLKR(_PointsMixin):
    """`nearwise.MLKR` as published, with no penalty."""

    n_components: int | None = None
    init: Any = "auto"
    tol: float | None = None
    max_iter: int = 1000
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        learner = nw.MLKR(alpha=0, tol=self.tol or 1e-6, **self._shared("init", "n_components"))
        return self._adopt(learner.fit(self._training_points(X), y))
