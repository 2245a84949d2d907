"""Maximum variance unfolding (Weinberger and Saul 2004, 2006)."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.embeddings.base import Embedding, principal_axes, with_columns
from nearwise.embeddings.basis_unfolding import unfold_in_basis
from nearwise.embeddings.exact_unfolding import unfold_exactly
from nearwise.embeddings.graph import Graph, connected_graph, keep_distinct, place_by_neighbours
from nearwise.fitting.run import fitting
from nearwise.registry import estimator
from nearwise.runtime.memory import require_within
from nearwise.runtime.workers import spans
from nearwise.solvers.progress import Progress
from nearwise.validation.parameters import NOT_NEGATIVE, one_of

_EXACT_EDGES, _MOST_EXACT_EDGES = 2500, 15_000
_USUAL_TOL = {"exact": 1e-5, "basis": 1e-2}


@estimator
class MVU(Embedding):
    """Pull the rows as far apart as they will go, while no edge between neighbours grows.

    The fit maximises ``sum(|y_i|^2)`` over centred places, with ``|y_i - y_j| <= |x_i - x_j|``
    for each edge, and then keeps the main axes. A new row takes the mix of its neighbours' places
    that best rebuilds it in X, which is an approximation.

    Parameters
    ----------
    n_components, n_neighbors
        As for `Isomap`.
    solver : "auto", "exact" or "basis"
        "exact" is an interior-point method, which takes time in the cube of the edges and proves
        its optimum. "basis" starts from the graph's smoothest functions and works in 4 more
        dimensions than `n_components`, with no such proof. "auto" is exact up to 2,500 edges.
    tol : "auto" or float
        The share by which a squared edge may be too long, and the exact solver may miss the
        optimum. "auto" is 1e-5 for that solver and 0.01 for the other.
    max_iter, time_budget, n_jobs, verbose
        See docs/learners.md.

    Attributes
    ----------
    embedding_ : array of shape (n_rows, n_components)
    eigenvalues_ : array
        The sum of squares along each main axis, those left out too.
    objective_ : float
        Their total.
    upper_bound_ : float or None
        From the exact solver: no map that keeps to the edges has a higher objective.
    max_violation_ : float
        The largest share by which a squared edge is too long, before any axis is left out. Edges
        under 1% of the typical length are judged against that length.
    solver_, n_iter_, converged_
    """

    _own_rules: ClassVar = Embedding._own_rules | {
        "solver": one_of("auto", "exact", "basis"),
        "tol": NOT_NEGATIVE.or_("auto"),
    }

    n_components: int = 2
    n_neighbors: int | None = None
    solver: str = "auto"
    max_iter: int = 10_000
    tol: float | str = "auto"
    time_budget: float | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Place the rows of `X`."""
        with fitting(self) as run:
            copies = keep_distinct(self, X)
            self.embedding_ = self._embed_graph(connected_graph(self), run.progress)[copies]
        return self

    _place = place_by_neighbours

    def _embed_graph(self, graph: Graph, progress: Progress) -> np.ndarray:
        m, unit = len(graph.edges), np.median(graph.lengths)
        squares, by_size = (graph.lengths / unit) ** 2, "exact" if m <= _EXACT_EDGES else "basis"
        self.solver_ = by_size if self.solver == "auto" else self.solver
        if self.tol == "auto":
            progress.tol = _USUAL_TOL[self.solver_]
        self.upper_bound_: float | None = None
        if self.solver_ == "exact":
            job, remedy = f"Exact MVU on {m:,} edges", "Use solver='basis'."
            require_within(m, _MOST_EXACT_EDGES, "edges", 24 * m * m, job, remedy)
            Y, bound = unfold_exactly(graph.edges, squares, graph.n_rows, progress)
            self.upper_bound_ = float(bound * unit**2)
        else:
            Y = unfold_in_basis(graph, squares, self.n_components, progress)
        gaps = Y[graph.edges[:, 0]] - Y[graph.edges[:, 1]]
        excess = (np.vecdot(gaps, gaps) - squares) / np.maximum(squares, 1e-4)
        spectrum, axes = principal_axes(Y)
        self.max_violation_, self.eigenvalues_ = float(max(excess.max(), 0)), spectrum * unit**2
        self.objective_ = float(self.eigenvalues_.sum())
        return with_columns(Y @ axes[:, : self.n_components], self.n_components) * unit

    def _extend(self, X: np.ndarray, distances: np.ndarray, near: np.ndarray) -> np.ndarray:
        places, k = self.embedding_[self.distinct_], near.shape[1]

        def rebuilt(rows: slice) -> np.ndarray:
            offsets = (self.rows_[near[rows]] - X[rows, None]) / distances[rows, -1, None, None]
            products = offsets @ offsets.mT + 1e-3 * k * np.eye(k)
            mix = np.linalg.solve(products, np.ones((k, 1)))
            return (mix.mT @ places[near[rows]])[:, 0] / mix.sum(axis=1)

        blocks = spans(len(X), 1 + (1 << 20) // (k * max(k, X.shape[1])))
        return np.vstack([rebuilt(rows) for rows in blocks])
