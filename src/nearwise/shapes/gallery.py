"""A collection of meshes to search."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nearwise.learners.base import Learner
from nearwise.shapes.descriptor import SpectralDescriptor
from nearwise.shapes.protocol import usual_learner
from nearwise.tasks.index import Index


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
    """

    source_: dict[str, Any]  # From the command line: the folder, and each mesh's name and label.

    def __init__(
        self, descriptor: SpectralDescriptor | None = None, *, learner: Any = None
    ) -> None:
        self.descriptor = descriptor
        self.learner = learner

    def _fit(self, X: Any, y: Any) -> None:
        self.descriptor_ = clone(self.descriptor or SpectralDescriptor())
        vectors = self.descriptor_.fit_transform(list(X))
        learner = usual_learner() if self.learner is None else clone(self.learner)
        self.index_ = Index(None if y is None else learner.fit(vectors, y)).add(vectors)

    def search(self, meshes: Iterable[Any], k: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and numbers of each mesh's `k` best matches, best first."""
        check_is_fitted(self)
        return self.index_.search(self.descriptor_.transform(meshes), k)
