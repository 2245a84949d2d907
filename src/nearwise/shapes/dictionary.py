"""Supervised dictionary learning (Litman, Bronstein, Bronstein and Castellani 2014)."""

import sys
from collections.abc import Iterable
from dataclasses import field
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import TransformerMixin, clone
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import ColumnLike, Seed
from nearwise.core.parameters import COUNT, FINITE, WHOLE, Rule
from nearwise.core.registry import estimator
from nearwise.core.rows import random_stream
from nearwise.core.workers import Workers, spans
from nearwise.learn.base import Learner
from nearwise.learn.fitting.run import atomic_fit
from nearwise.shapes.descriptor import SpectralDescriptor
from nearwise.shapes.protocol import class_splits, ranking_scores
from nearwise.shapes.survey import MeshLike
from nearwise.supervise.base import Supervision
from nearwise.supervise.sampling import deal_batches
from nearwise.supervise.values import check_classes, rows_by_class

_RIDGE = 0.01  # It makes each code unique, even where two atoms are alike.
_BATCH = 32  # meshes in a step, whose triplets are all held at once
_START_VERTICES, _START_ROUNDS = 20_000, 10  # Training moves the atoms, so a rough start will do.
_PULL_WEIGHT = 0.1  # Small, or drawing a class together would shrink all the codes.
_MESHES_AT_ONCE = 256  # whose vertices' signatures are in memory in `transform`


class Coder(NamedTuple):
    atoms: np.ndarray  # one in each row
    sparsity: float

    @property
    def gram(self) -> np.ndarray:
        return self.atoms @ self.atoms.T + _RIDGE * np.eye(len(self.atoms))

    def codes(self, X: np.ndarray) -> np.ndarray:
        from nearwise.shapes.coding_kernels import encode

        codes = np.zeros((len(X), len(self.atoms)))
        encode(self.gram, X @ self.atoms.T, float(self.sparsity), codes)
        return codes

    def gradient(
        self, X: np.ndarray, shares: np.ndarray, codes: np.ndarray, slope: np.ndarray
    ) -> np.ndarray:
        """Differentiate ``shares @ codes @ slope`` in the atoms."""
        from nearwise.shapes.coding_kernels import pull_back

        pulled = np.zeros_like(codes)
        pull_back(self.gram, codes, slope, pulled)
        pulled *= shares[:, None]
        mixed = pulled.T @ codes
        return pulled.T @ X - (mixed + mixed.T) @ self.atoms


def triplet_loss(H: np.ndarray, labels: np.ndarray, margin: float) -> tuple[float, np.ndarray]:
    """The mean over all of a batch's triplets, by L1 distance, and its gradient in `H`."""
    D, same = cdist(H, H, "cityblock"), labels[:, None] == labels
    triplets = (same & ~np.eye(len(H), dtype=bool))[:, :, None] & ~same[:, None, :]
    hinges = triplets * np.maximum(margin + D[:, :, None] - D[:, None, :], 0)
    pulls, pushes = _PULL_WEIGHT * triplets.sum(axis=2), (1 - _PULL_WEIGHT) * (hinges > 0)
    weights, count = pulls + pushes.sum(axis=2) - pushes.sum(axis=1), max(triplets.sum(), 1)
    gradient = np.einsum("ij,ijk->ik", weights + weights.T, np.sign(H[:, None] - H))
    return float(np.vdot(pulls, D) + (1 - _PULL_WEIGHT) * hinges.sum()) / count, gradient / count


@estimator
class SupervisedDictionary(TransformerMixin, Learner):
    """Code each vertex by a few atoms, average the codes, and train the atoms on labelled meshes.

    It is the published baseline for `SpectralDescriptor` with a learned metric, which is usually
    faster and ranks better. As in the paper, meshes are compared by the L1 distance between their
    average codes.

    Parameters
    ----------
    descriptor : SpectralDescriptor or None
        It gives the signatures, and holds the settings for reading meshes. None uses the signature
        "sihks", as the paper does.
    n_atoms : int
        The number of atoms in the dictionary.
    sparsity : float
        The price of a code's entries, between 0 and 1. A higher one uses fewer atoms.
    n_steps : int
        The number of training steps, each on about 32 meshes. 0 keeps the unsupervised start.
    learning_rate : float
        The size of the first step of Adam. It falls linearly to 0.
    {random_state, n_jobs}

    Attributes
    ----------
    atoms_ : ndarray of shape (n_atoms, n_values)
        The dictionary D.
    losses_ : ndarray of shape (n_steps,)
        The loss on each step's batch.
    descriptor_ : SpectralDescriptor
        The fitted copy of `descriptor`.
    mean_ : ndarray of shape (n_values,)
        The mean that is subtracted from the signatures.
    spread_ : ndarray of shape (n_values,)
        The deviation by which they are then divided.

    Notes
    -----
    **Objective.** A vertex's signature x, standardised and at length 1, gets the code z that
    minimises ``|x - z D|^2 / 2 + sparsity * |z|_1 + 0.01 * |z|^2 / 2``. With d+ and d- the
    distances to a mesh of the same class and of another, training lowers ``0.1 d+ + 0.9 max(0,
    margin + d+ - d-)``. The margin is the median d+ at the start.

    **Cost.** Each step codes every vertex of its meshes. The signatures of all training vertices
    stay in memory.

    References
    ----------
    Litman, Bronstein, Bronstein and Castellani (2014). Supervised learning of bag-of-features shape
    descriptors using sparse coding. Computer Graphics Forum 33.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise.shapes import SpectralDescriptor, SupervisedDictionary
    >>> faces = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
    >>> meshes = [(np.vstack([[0, 0, 0], np.diag([1, 1, h])]), faces) for h in (1, 1.1, 3, 3.2)]
    >>> model = SupervisedDictionary(SpectralDescriptor(n_eigenvalues=10), n_atoms=4, n_steps=2)
    >>> model.fit(meshes, [0, 0, 1, 1]).transform(meshes).shape
    (4, 4)
    """

    _own_rules: ClassVar = {
        "n_atoms": COUNT,
        "n_steps": WHOLE,
        "sparsity": Rule(lambda v: FINITE.allows(v) and v < 1, "a number between 0 and 1"),
    }

    descriptor: SpectralDescriptor | None = field(default=None, kw_only=False)
    n_atoms: int = 48
    sparsity: float = 0.5
    n_steps: int = 100
    learning_rate: float = 0.02
    random_state: Seed = 0
    n_jobs: int | None = None

    def fit(self, X: Iterable[MeshLike], y: ColumnLike | None = None) -> Self:
        """Learn the dictionary from labelled meshes.

        Parameters
        ----------
        X : iterable of meshes
            The meshes, each a ``(vertices, faces)`` pair or the path of a mesh file.
        y : array-like of shape (n_meshes,)
            The class of each mesh, such as the person. None or NaN marks a mesh with no class.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic_fit(self):
            labels = Supervision.of(cast("ColumnLike", y), len(X := list(X)), self).classes()
            rng = random_stream(self.random_state)
            check_classes(labels)
            order = rows_by_class(labels)
            meshes, labels = [X[number] for number in order], labels[order]
            usual = SpectralDescriptor(signature="sihks", n_jobs=self.n_jobs)
            self.descriptor_ = clone(self.descriptor or usual).fit(meshes)
            surfaces = self.descriptor_.vertex_signatures(meshes)
            each = -(-_START_VERTICES // len(meshes))
            sample = np.vstack([S[rng.choice(len(S), each, p=shares)] for S, shares in surfaces])
            self.mean_, spread = sample.mean(axis=0, dtype=float), sample.std(axis=0, dtype=float)
            self.spread_ = np.maximum(spread, 1e-3 * spread.max())
            with Workers(self.n_jobs) as workers:
                self.atoms_ = self._unsupervised(self._prepared(sample), rng)
                self._train(surfaces, labels, rng, workers)
        return self

    def _prepared(self, signatures: np.ndarray) -> np.ndarray:
        rows = (signatures - self.mean_) / self.spread_
        return rows / np.sqrt(np.vecdot(rows, rows) + 1e-30)[:, None]

    def _unsupervised(self, X: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        """Alternate between the codes and each atom's least-squares direction."""
        atoms = X[rng.choice(len(X), self.n_atoms)]
        for _ in range(_START_ROUNDS):
            codes = Coder(atoms, self.sparsity).codes(X)
            usage, wanted = codes.T @ codes, codes.T @ X
            for atom in np.flatnonzero(usage.diagonal()):
                moved = atoms[atom] + (wanted[atom] - usage[atom] @ atoms) / usage[atom, atom]
                atoms[atom] = moved / max(1, np.linalg.norm(moved))
        return atoms

    def _train(
        self, surfaces: list[Any], labels: np.ndarray, rng: np.random.RandomState, workers: Workers
    ) -> None:
        D = cdist(H := self._averages(surfaces, workers), H, "cityblock")
        margin = float(np.median(D[np.triu(labels[:, None] == labels, 1)]))
        drift, power, losses = 0.0, 0.0, []
        batches: list[np.ndarray] = []
        for step in range(1, self.n_steps + 1):
            batches = batches or deal_batches(labels, _BATCH, rng)
            batch = batches.pop()
            meshes = [surfaces[number] for number in batch]
            loss, gradient = self._batch_loss(meshes, labels[batch], margin, workers)
            # Adam's running means of the gradient and of its square.
            drift, power = 0.9 * drift + 0.1 * gradient, 0.99 * power + 0.01 * gradient**2
            move = drift / (1 - 0.9**step) / (np.sqrt(power / (1 - 0.99**step)) + 1e-12)
            atoms = self.atoms_ - self.learning_rate * (1 - (step - 1) / self.n_steps) * move
            self.atoms_ = normalize(atoms) * np.minimum(np.linalg.norm(atoms, axis=1), 1)[:, None]
            losses.append(loss)
        self.losses_ = np.array(losses)

    def _batch_loss(
        self, surfaces: list[Any], labels: np.ndarray, margin: float, workers: Workers
    ) -> tuple[float, np.ndarray]:
        coder = Coder(self.atoms_, self.sparsity)

        def coded(signatures: np.ndarray, shares: np.ndarray) -> tuple[Any, Any, Any]:
            X = self._prepared(signatures)
            return X, shares, coder.codes(X)

        parts = workers.map(lambda surface: coded(*surface), surfaces)
        H = np.array([shares @ codes for _, shares, codes in parts])
        loss, slopes = triplet_loss(H, labels, margin)
        gradients = workers.map(lambda i: coder.gradient(*parts[i], slopes[i]), range(len(H)))
        return loss, np.sum(gradients, axis=0)

    def _averages(self, surfaces: list[Any], workers: Workers) -> np.ndarray:
        coder = Coder(self.atoms_, self.sparsity)
        return np.array(workers.map(lambda s: s[1] @ coder.codes(self._prepared(s[0])), surfaces))

    def transform(self, X: Iterable[MeshLike]) -> np.ndarray:
        """Describe each mesh by the average code of its vertices.

        Parameters
        ----------
        X : iterable of meshes
            The meshes, each a ``(vertices, faces)`` pair or the path of a mesh file.

        Returns
        -------
        ndarray of shape (n_meshes, n_atoms)
            The averages, weighted by area.
        """
        check_is_fitted(self)
        meshes, parts = list(X), []
        for batch in spans(max(len(meshes), 1), _MESHES_AT_ONCE):
            surfaces = self.descriptor_.vertex_signatures(meshes[batch])
            with Workers(self.n_jobs) as workers:
                parts.append(self._averages(surfaces, workers))
        return np.vstack(parts)

    def pairwise_distances(
        self, A: Iterable[MeshLike], B: Iterable[MeshLike] | None = None
    ) -> np.ndarray:
        """Measure the L1 distance between the average codes of meshes.

        Parameters
        ----------
        A : iterable of meshes
            The meshes, each a ``(vertices, faces)`` pair or the path of a mesh file.
        B : iterable of meshes, or None
            The meshes to compare them with. None compares those of `A` with each other.

        Returns
        -------
        ndarray of shape (len(A), len(B))
            The distance from each mesh of `A` to each of `B`.
        """
        first = self.transform(A)
        return cdist(first, first if B is None else self.transform(B), "cityblock")


def evaluate_dictionary(
    meshes: Iterable[MeshLike],
    labels: ColumnLike,
    *,
    descriptor: SpectralDescriptor | None = None,
    train_share: float = 0.4,
    n_splits: int = 5,
    random_state: Seed = 0,
    verbose: bool = False,
) -> dict[str, float]:
    """Score supervised dictionary learning, on the splits that `evaluate` makes from the same seed.

    Parameters
    ----------
    meshes : iterable of meshes
        Each is the path of a file, or a pair of vertices and faces.
    labels : array-like of shape (n_shapes,)
        The class of each mesh. None or NaN marks a mesh with no class.
    descriptor : SpectralDescriptor or None
        What describes each point of a mesh, as for `SupervisedDictionary`.
    train_share : float
        The fraction of each class, rounded up, that is learned from.
    n_splits : int
        The number of random splits to average over.
    random_state : int, numpy.random.RandomState or None
        The seed of the splits and of the dictionaries.
    verbose : bool
        Whether to count the splits on standard error.

    Returns
    -------
    dict
        The mean `ranking_scores` of the held-out meshes, under the Manhattan distance of codes.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise.shapes import SpectralDescriptor, evaluate_dictionary
    >>> faces = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
    >>> heights = [1, 1.1, 1.2, 1.3, 3, 3.1, 3.2, 3.3]
    >>> meshes = [(np.vstack([[0, 0, 0], np.diag([1, 1, h])]), faces) for h in heights]
    >>> small = SpectralDescriptor(n_eigenvalues=10)
    >>> scores = evaluate_dictionary(meshes, [*"aaaabbbb"], descriptor=small, n_splits=1)
    >>> list(scores)
    ['NN', 'first tier', 'second tier', 'E', 'DCG', 'mAP']
    """
    meshes, y, scores = list(meshes), np.asarray(labels, object), []
    if len(meshes) != len(y):
        raise ValueError(f"labels must hold one class for each of the {len(meshes)} meshes.")
    splits = list(class_splits(y, train_share, n_splits, random_state))
    dictionary = SupervisedDictionary(descriptor, random_state=random_state)
    for number, (train, held) in enumerate(splits, 1):
        if verbose:
            print(f"Training dictionary {number} of {n_splits}", file=sys.stderr)
        dictionary.fit([meshes[row] for row in train], y[train])
        codes = dictionary.transform([meshes[row] for row in held])
        scores.append(ranking_scores(codes, y[held], metric="cityblock"))
    return pd.DataFrame(scores).mean().to_dict()
