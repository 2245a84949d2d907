"""metric-learn's SCML and SCML_Supervised."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn import base_metric
from nearwise.compat.metric_learn.base_metric import _PointsMixin, _TripletsClassifierMixin
from nearwise.compat.metric_learn.constraints import class_numbers, constraints_for


@dataclass(eq=False, repr=False)
class SCML(_TripletsClassifierMixin):
    """`nearwise.SCML`."""

    beta: float = 1e-05
    basis: Any = "triplet_diffs"
    n_basis: int | None = None
    gamma: float = 0.005
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, triplets: Any, y: Any = None) -> Self:
        points, index = base_metric.unstacked(self._training_tuples(triplets))
        X, rows = np.unique(points, axis=0, return_inverse=True)
        judged = nw.Triplets(rows.ravel()[index], n_rows=len(X))
        return self._adopt(nw.SCML(**self._shared("beta", "basis", "n_basis")).fit(X, judged))


@dataclass(eq=False, repr=False)
class SCML_Supervised(_PointsMixin):
    """`nearwise.SCML` on each point's target neighbours and nearest impostors."""

    k_genuine: int = 3
    k_impostor: int = 10
    beta: float = 1e-05
    basis: Any = "lda"
    n_basis: int | None = None
    gamma: float = 0.005
    max_iter: int = 10000
    output_iter: int = 500
    batch_size: int = 10
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        X, shared = self._training_points(X), self._shared("beta", "basis", "n_basis")
        labels = class_numbers(constraints_for(self, X, y).partial_labels)
        learner = nw.SCML(n_neighbors=self.k_genuine, n_impostors=self.k_impostor, **shared)
        return self._adopt(learner.fit(X[labels >= 0], labels[labels >= 0]))
