"""metric-learn's Covariance."""

from dataclasses import dataclass
from typing import Any, Self

import nearwise as nw
from nearwise.compat.metric_learn._arguments import triangular
from nearwise.compat.metric_learn.base_metric import _PointsMixin


@dataclass(eq=False, repr=False)
class Covariance(_PointsMixin):
    """The inverse covariance, by `nearwise.Covariance`."""

    _needs_y = False

    preprocessor: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        learner = nw.Covariance().fit(self._training_points(X))
        return self._adopt(learner, triangular(learner.components_))
