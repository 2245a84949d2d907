"""metric-learn's NCA."""

from dataclasses import dataclass
from typing import Any, Self

import nearwise as nw
from nearwise.compat.metric_learn.base_metric import _PointsMixin


@dataclass(eq=False, repr=False)
class NCA(_PointsMixin):
    """`nearwise.NCA` as published, with no pull toward the start."""

    init: Any = "auto"
    n_components: int | None = None
    max_iter: int = 100
    tol: float | None = None
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        learner = nw.NCA(alpha=0, tol=self.tol or 1e-5, **self._shared("init", "n_components"))
        return self._adopt(learner.fit(self._training_points(X), y))
