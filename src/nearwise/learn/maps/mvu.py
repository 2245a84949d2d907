"""Maximum variance unfolding (Weinberger and Saul 2004, 2006)."""

from typing import ClassVar, Self

import numpy as np

from nearwise.core.hints import MatrixLike
from nearwise.core.memory import require_within
from nearwise.core.parameters import NOT_NEGATIVE, one_of
from nearwise.core.registry import estimator
from nearwise.core.workers import spans
from nearwise.learn.fitting.run import fitting
from nearwise.learn.maps.base import documented, principal_axes, with_columns
from nearwise.learn.maps.graph import Graph, GraphEmbedding
from nearwise.learn.maps.unfolding import unfold_exactly, unfold_in_basis
from nearwise.learn.solvers.progress import Progress

# An exact step factors a matrix of edges by edges, so its time grows with their cube.
_EXACT_EDGES, _MOST_EXACT_EDGES = 2500, 15_000
# The exact solver gains digits cheaply, and the other does not.
_USUAL_TOL = {"exact": 1e-5, "basis": 1e-2}


@estimator
@documented
class MVU(GraphEmbedding):
    """Pull the rows apart while no edge between neighbours grows: maximum variance unfolding.

    Use it to flatten a curved sheet that has holes or an irregular edge. A new row takes the mix of
    its neighbours' places that best rebuilds it in X, which is an approximation.

    Parameters
    ----------
    {n_components, n_neighbors}
    solver : {"auto", "exact", "basis"}
        "exact" is an interior-point method, which proves its optimum. "basis" starts from the
        graph's smoothest functions and works in 4 more dimensions than `n_components`, with no such
        proof. "auto" is exact up to 2,500 edges.
    {max_iter}
    tol : "auto" or float
        The fraction by which a squared edge may be too long, and by which the exact solver may miss
        the optimum. "auto" is 1e-5 for that solver and 0.01 for the other.
    time_budget : float or None
        The seconds after which the fit stops early, with a warning. None sets no limit.
    {n_jobs, verbose}

    Attributes
    ----------
    {embedding_}
    eigenvalues_ : ndarray
        The sum of squares along each principal axis, including those that are left out.
    objective_ : float
        The total of those sums.
    upper_bound_ : float or None
        No map that keeps to the edges has a higher objective. Only the exact solver gives it.
    max_violation_ : float
        The largest fraction by which a squared edge is too long, before any axis is left out. An
        edge under 1% of the typical length is judged against that length.
    solver_ : {"exact", "basis"}
        The solver that ran.
    {n_iter_, converged_, rows_, distinct_, n_neighbors_, n_features_in_, feature_names_in_}

    See Also
    --------
    Isomap : Much faster, but distorted by holes.

    Notes
    -----
    **Objective.** The fit maximises ``sum(|y_i|^2)`` over centred places, subject to ``|y_i - y_j|
    <= |x_i - x_j|`` for each edge, and then keeps the principal axes.

    **Cost.** For m edges, a step of the exact solver takes O(m^3) time and O(m^2) memory. The other
    solver works on the list of edges and needs no such table.

    References
    ----------
    Weinberger and Saul (2006). Unsupervised learning of image manifolds by semidefinite
    programming. International Journal of Computer Vision 70.

    Examples
    --------
    The ends of a half circle of radius 1 are 2 apart, but about 3.1 apart along it.

    >>> import numpy as np
    >>> from nearwise import MVU
    >>> angles = np.linspace(0, np.pi, 30)
    >>> X = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> places = MVU(n_components=1, n_neighbors=2).fit_transform(X)
    >>> round(float(np.ptp(places)), 1)
    3.1
    """

    _own_rules: ClassVar = GraphEmbedding._own_rules | {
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

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Place the rows on a map.

        {fit_on_nothing}
        """
        with fitting(self) as run:
            copies = self._keep_distinct(X)
            self.embedding_ = self._embed_graph(self._connected_graph(), run.progress)[copies]
        return self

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
