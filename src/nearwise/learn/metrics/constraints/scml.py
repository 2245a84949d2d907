"""Sparse compositional metric learning, in its global form (Shi, Bellet and Sha 2014)."""

from collections.abc import Iterator
from itertools import islice
from typing import ClassVar, Self

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.utils import check_array

from nearwise.core.devices import on_host
from nearwise.core.hints import Device, MatrixLike, Seed, SupervisionLike
from nearwise.core.memory import require_memory
from nearwise.core.parameters import COUNT, MATRIX, NOT_NEGATIVE
from nearwise.core.registry import estimator
from nearwise.engine.blocks.matrix import at_rows, each
from nearwise.engine.interface import Engine, PairEdges, pair_scatter, pair_slopes
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.problem import Problem, comparisons_for, store
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, prepare_search
from nearwise.learn.geometry import directions
from nearwise.learn.losses.pairwise import HingeLoss
from nearwise.learn.solvers.convex import minimise_on_orthant
from nearwise.learn.solvers.progress import Progress
from nearwise.supervise.tuples import Quadruplets

_MOST_CLASSES = 32  # near one centre


@estimator
class SCML(LinearMetric):
    """Build a metric from a few of many candidate directions: sparse compositional metric learning.

    It learns only a weight for each direction, from comparisons, each of which says that one pair
    of rows should be nearer than another. Given `Pairs`, each similar pair is compared with a few
    dissimilar ones. Given labels, each row's nearest rows of its own class are compared with its
    nearest rows of other classes. This is the paper's global form, with one metric for all rows.

    Parameters
    ----------
    beta : float
        The weight of the L1 penalty. A larger one leaves fewer directions in use.
    basis : {"auto", "lda", "triplet_diffs"} or array of shape (n_basis, n_features)
        The candidate directions. "lda" needs labels, and runs LDA around many centres.
        "triplet_diffs" takes the directions that best order random sets of comparisons. Both give
        unit vectors on the scaled columns. "auto" is "lda" if there are labels, and otherwise
        "triplet_diffs". An array has a direction in each row, in the units of X.
    n_basis : int or None
        How many candidate directions to make. By default there are 20 for each column, but at
        least 50 and at most 500.
    n_neighbors : int
        With labels, how many rows of its own class each row is compared with.
    n_impostors : int
        With labels, how many rows of other classes each row is compared with.
    n_components : int or None
        The number of dimensions of the learned space. The fit learns the whole metric, and then
        keeps the directions in which the mapped rows vary most. By default it keeps all.
    {units, max_iter, tol, time_budget, random_state, n_jobs, device, verbose}

    Attributes
    ----------
    {components_}
    basis_ : ndarray of shape (n_used, n_features)
        The directions whose weight is above 0, in the units of X.
    weights_ : ndarray of shape (n_used,)
        The weights of those directions.
    {objective_, n_iter_, converged_, n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** The metric is ``M = sum(w_k * outer(b_k, b_k))`` over the directions b_k. Let
    D_near and D_far be the squared learned distances of the pair that should be nearer and of the
    other pair. Over weights w of at least 0, the fit minimises::

        mean(max(0, 1 + D_near - D_far)) + beta * sum(w)

    The mean runs over the comparisons. The problem is convex.

    **Cost.** For m comparisons, k directions and d columns, a step takes O((m + k) d^2) time. With
    labels, one search for the neighbours of the n rows comes first, and takes O(n^2 d) time.

    References
    ----------
    Shi, Bellet and Sha (2014). Sparse compositional metric learning. AAAI.

    Examples
    --------
    The metric is learned from half of the wines, and scored on the other half.

    >>> from sklearn.datasets import load_wine
    >>> from nearwise import SCML
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = SCML(n_basis=50).fit(X[::2], y[::2])
    >>> metric.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _own_rules: ClassVar = {
        "beta": NOT_NEGATIVE,
        "basis": MATRIX.or_("auto", "lda", "triplet_diffs"),
        "n_basis": COUNT.or_(None),
        "n_impostors": COUNT,
    }

    beta: float = 1e-5
    basis: str | MatrixLike = "auto"
    n_basis: int | None = None
    n_neighbors: int = 3
    n_impostors: int = 10
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 2000
    tol: float = 1e-3
    time_budget: float | None = None
    random_state: Seed = 0
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the metric from class labels or from comparisons.

        {fit_on_comparisons}
        """
        with fitting(self, X) as run:
            problem = prepare_search(self, X, y, run, Cost(products=40, sweeps=8))
            # The optimum is flat, so the last bits, which X's units set, would steer the solver.
            problem.space.Z = each(problem.Z, lambda rows: rows.astype(np.float32).astype(float))
            engine = problem.engine()
            given = comparisons_for(problem, engine, self.n_neighbors, self.n_impostors)
            (edges,), B = given.edges(), self._basis(problem, given)
            w, value = self._weigh(engine, B, edges, run.progress)
            if not w.any():
                raise ValueError(
                    f"With beta={self.beta}, SCML gave every direction a weight of 0. Lower beta, "
                    "or check y."
                )
            self.weights_, B = w[w > 0], B[w > 0]
            self.basis_ = problem.space.to_input(B, len(B))
            L = directions.factor_of(B.T * self.weights_ @ B)
            store(self, problem, directions.leading(L, problem.Z, problem.n_components), value)
        return self

    def _basis(self, problem: Problem, given: Quadruplets) -> np.ndarray:
        space, labels, d = problem.space, problem.y.labels, problem.space.n_features
        if not isinstance(self.basis, str):
            basis = check_array(on_host(self.basis), input_name="basis")
            if basis.shape[1] != d:
                raise ValueError(f"basis has {basis.shape[1]} columns, but X has {d} features.")
            return space.from_input(basis)
        rng, width = problem.run.rng(), space.Z.shape[1]
        count = self.n_basis or int(np.clip(20 * width, 50, 500))
        require_memory(count * (32 * d + 600), f"A basis of {count} directions", "Lower n_basis.")
        if labels is not None and self.basis != "triplet_diffs":
            order = np.argsort(labels, kind="stable")
            return at_rows(space.Z, order, lambda Z: _from_classes(Z, labels[order], count, rng))
        if self.basis == "lda":
            raise ValueError("basis='lda' needs class labels. Use 'triplet_diffs'.")
        rows, index = np.unique(given.index, return_inverse=True)
        return at_rows(space.Z, rows, lambda Z: _from_tuples(Z, index.reshape(-1, 4), count, rng))

    def _weigh(
        self, engine: Engine, B: np.ndarray, edges: PairEdges, progress: Progress
    ) -> tuple[np.ndarray, float]:
        def along_basis(slopes: np.ndarray) -> np.ndarray:
            return np.vecdot(B @ pair_scatter(engine, edges.pairs, slopes, B.shape[1]), B)

        # In these units, a weight of 1 gives the pairs a mean squared length of 1.
        units = along_basis(np.full(len(edges.pairs), 1 / len(edges.pairs)))
        units = np.divide(1, units, out=np.zeros_like(units), where=units > 1e-20 * units.max())

        def objective(v: np.ndarray, width: float) -> tuple[float, np.ndarray]:
            w = v * units
            L = np.asarray(np.linalg.qr(np.sqrt(w)[:, None] * B, mode="r"))
            value, slopes = pair_slopes(engine, L, edges, HingeLoss(width))
            return value + self.beta * w.sum(), units * (along_basis(slopes) + self.beta)

        v, value = minimise_on_orthant(objective, np.zeros(len(B)), progress)
        return v * units, value


def _from_classes(
    Z: np.ndarray, labels: np.ndarray, count: int, rng: np.random.RandomState
) -> np.ndarray:
    """The LDA directions of each class's rows that lie nearest to some well-spread centres."""
    (n, d), n_classes = Z.shape, min(labels.max() + 1, _MOST_CLASSES)
    sizes, each = (10, 20) if d <= 50 else (20, 50), min(n_classes - 1, d)
    n_centres = min(n, -(-count // (2 * each)))
    centres = kmeans_plusplus(Z, n_centres, random_state=rng, n_local_trials=1)[0]
    rank, found = np.arange(n) - np.searchsorted(labels, labels), []
    for centre in centres:
        # In float32, so that a change of units does not reorder rows that are equally far.
        gaps = np.vecdot(Z - centre, Z - centre).astype(np.float32)
        order = np.lexsort((gaps, labels))
        is_near = np.argsort(np.argsort(gaps[order[rank == 0]], kind="stable")) < n_classes
        for size in sizes:
            rows = order[(rank < size) & is_near[labels]]
            local = Z[rows] - Z[rows].mean(axis=0)
            own = np.unique(labels[rows], return_inverse=True)[1]
            residuals = directions.within_groups(local, own)
            within = directions.shrunk(residuals.T @ residuals / len(rows), d / (d + len(rows)))
            found.append(directions.discriminant_directions(local, own, within, each)[0])
    basis = np.vstack(found)[:count]
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def _from_tuples(
    Z: np.ndarray, quadruplets: np.ndarray, count: int, rng: np.random.RandomState
) -> np.ndarray:
    """The directions that most favour random handfuls of the comparisons."""

    def directions() -> Iterator[np.ndarray]:
        for number in range(count):
            size = min(len(quadruplets), 4 * Z.shape[1] << number % 6)
            a, b, c, d = quadruplets[rng.randint(len(quadruplets), size=size)].T
            near, far = Z[a] - Z[b], Z[c] - Z[d]
            values, axes = np.linalg.eigh(far.T @ far - near.T @ near)
            yield from axes.T[::-1][: max(1, np.count_nonzero(values > 1e-9 * values[-1]))]

    return np.array(list(islice(directions(), count)))
