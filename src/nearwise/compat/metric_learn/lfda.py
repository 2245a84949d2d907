"""metric-learn's LFDA."""

from dataclasses import dataclass
from typing import Any, Self

import nearwise as nw
from nearwise.compat.metric_learn.base_metric import _PointsMixin


@dataclass(eq=False, repr=False)
class LFDA(_PointsMixin):
    """`nearwise.LFDA`, whose `n_neighbors` is `k`."""

    n_components: int | None = None
    k: int | None = None
    embedding_type: str = "weighted"
    preprocessor: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        k, shared = 7 if self.k is None else self.k, self._shared("n_components", "embedding_type")
        return self._adopt(nw.LFDA(n_neighbors=k, **shared).fit(self._training_points(X), y))
