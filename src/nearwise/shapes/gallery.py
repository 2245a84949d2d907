"""A collection of meshes to search."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nearwise.fitting.run import atomic_fit
from nearwise.learners.base import Learner
from nearwise.learners.neighbours.lmnn import LMNN
from nearwise.registry import estimator
from nearwise.shapes.descriptor import SpectralDescriptor
from nearwise.tasks.index import Index


@estimator
class ShapeIndex(Learner):
    """Describe meshes, learn a metric from their labels if there are any, and search them.

    Parameters
    ----------
    descriptor : SpectralDescriptor, optional
    learner : estimator, optional
        `LMNN` by default.

    Attributes
    ----------
    descriptor_, index_
    source_ : dict
        Only from the command line: the folder, and each mesh's name and label.
    """

    descriptor: SpectralDescriptor | None = field(default=None, kw_only=False)
    learner: Any = None
    source_: dict[str, Any] = field(init=False)

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        """Describe the meshes `X`, and learn from their labels `y` if given."""
        with atomic_fit(self):
            self.descriptor_ = clone(self.descriptor or SpectralDescriptor())
            vectors = self.descriptor_.fit_transform(list(X))
            learner = LMNN() if self.learner is None else clone(self.learner)
            self.index_ = Index(None if y is None else learner.fit(vectors, y)).add(vectors)
        return self

    def search(self, meshes: Iterable[Any], k: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and numbers of each mesh's `k` best matches, best first."""
        check_is_fitted(self)
        return self.index_.search(self.descriptor_.transform(meshes), k)
