"""A learner whose columns bend, so that its distance is not linear in them."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import MatrixLike
from nearwise.core.registry import estimator
from nearwise.core.rows import check_rows, random_stream
from nearwise.encode.tables.bends import EFFECT_WEIGHT, Bends, Layout, fit_bends
from nearwise.engine.hashes import duplicate_groups
from nearwise.learn.base import Metric
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.metrics.neighbours.rfm import RFM
from nearwise.supervise.targets import regressands


@estimator
class BentRFM(Metric):
    """An `RFM` on standardised columns and on their `Bends`, of which `layout` says the kinds."""

    task: str = "classes"
    n_components: int | None = None
    time_budget: float | None = None
    random_state: Any = 0
    layout: tuple[Any, ...] = ((),)
    n_landmarks: int = 512

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        with atomic_fit(self):
            data = check_data(self, X, y, needs=self.task)
            data = data.take(random_stream(self.random_state).permutation(len(data.y)))
            facts = np.ones(len(data.y)), duplicate_groups(data.X), Layout(*self.layout)
            rows: Any = data.X
            bends, values = fit_bends(rows, regressands(data.y), *facts)
            settings = {
                name: value for name, value in self.get_params().items() if name != "layout"
            }
            self.learner_ = RFM(units="own", **settings)
            self.learner_.fit(_beside_effects(rows, bends, values), data.y.as_y())
            self.bends_ = bends._asdict()
        return self

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X, bends = check_rows(X, self), Bends(**self.bends_)
        return np.asarray(self.learner_.transform(_beside_effects(X, bends, bends.values(X))))

    @property
    def _n_features_out(self) -> int:
        return self.learner_._n_features_out


def _beside_effects(X: np.ndarray, bends: Bends, values: np.ndarray) -> np.ndarray:
    return np.column_stack([X, EFFECT_WEIGHT * bends.apply(X, values)])
