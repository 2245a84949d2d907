"""A collection of meshes to search."""

from collections.abc import Iterable
from dataclasses import field
from typing import Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import ColumnLike, Estimator
from nearwise.core.registry import estimator
from nearwise.learn.base import Learner
from nearwise.learn.fitting.run import atomic_fit
from nearwise.shapes.descriptor import SpectralDescriptor
from nearwise.shapes.protocol import new_learner
from nearwise.shapes.survey import MeshLike
from nearwise.use.index import Index


@estimator
class ShapeIndex(Learner):
    """Describe meshes, learn a metric from their labels if there are any, and search them.

    Use it to find the same body or object in another pose.

    Parameters
    ----------
    descriptor : SpectralDescriptor or None
        What turns each mesh into a vector. None uses the default settings.
    learner : estimator or None
        What learns the metric on those vectors. None uses ``LMNN(penalty_weight=0.2)``.

    Attributes
    ----------
    descriptor_ : SpectralDescriptor
        The fitted copy of `descriptor`.
    index_ : Index
        The vectors of the meshes, under the learned metric.
    source_ : dict
        The folder, and each mesh's name and label. Only the command line sets it.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise.shapes import ShapeIndex, SpectralDescriptor
    >>> faces = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
    >>> meshes = [(np.vstack([[0, 0, 0], np.diag([1, 1, h])]), faces) for h in (1, 1.1, 3, 3.2)]
    >>> index = ShapeIndex(SpectralDescriptor(n_eigenvalues=10)).fit(meshes[:3])
    >>> distances, matches = index.search(meshes[3:], k=1)
    >>> matches.tolist()
    [[2]]
    """

    descriptor: SpectralDescriptor | None = field(default=None, kw_only=False)
    learner: Estimator | None = None

    def fit(self, X: Iterable[MeshLike], y: ColumnLike | None = None) -> Self:
        """Describe the meshes, learn from any labels, and keep them for searching.

        Parameters
        ----------
        X : iterable of meshes
            The meshes, each a ``(vertices, faces)`` pair or the path of a mesh file.
        y : array-like of shape (n_meshes,) or None
            The class of each mesh. With None, the vectors are compared by Euclidean distance.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic_fit(self):
            self.descriptor_ = clone(self.descriptor or SpectralDescriptor())
            vectors = self.descriptor_.fit_transform(list(X))
            learner = new_learner(self.learner)
            self.index_ = Index(None if y is None else learner.fit(vectors, y)).add(vectors)
        return self

    def search(self, meshes: Iterable[MeshLike], k: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Find the fitted meshes that best match each of these.

        Parameters
        ----------
        meshes : iterable of meshes
            The meshes, each a ``(vertices, faces)`` pair or the path of a mesh file.
        k : int
            The number of matches for each.

        Returns
        -------
        distances : ndarray of shape (n_meshes, k)
            The distance to each match, nearest first.
        matches : ndarray of shape (n_meshes, k)
            The numbers of the matches among the fitted meshes.
        """
        check_is_fitted(self)
        return self.index_.search(self.descriptor_.transform(meshes), k)
