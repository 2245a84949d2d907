"""Stress MDS (Kruskal 1964; de Leeuw 1977; Sammon 1969)."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import csgraph
from sklearn.utils import check_array

from nearwise.core.devices import on_host
from nearwise.core.hints import MatrixLike, Seed
from nearwise.core.parameters import MATRIX
from nearwise.core.registry import estimator
from nearwise.core.rows import random_stream
from nearwise.core.workers import Workers, spans
from nearwise.learn.fitting.run import Run, fitting
from nearwise.learn.maps.base import documented
from nearwise.learn.maps.distances import DistanceEmbedding, scale
from nearwise.learn.solvers.lbfgs import LBFGS, new_memory

_MOST_WAYPOINTS = 256  # Each costs a pass over the gaps, and a start need only be rough.

_PLAIN_STEPS = 8  # They are safe while the map still changes its shape.
_STALL_STEPS = 3
# float32 is over twice as quick. It serves from so many rows, for this `tol` and share of stress.
_FEWEST_FOR_FLOAT32, _FINEST_IN_FLOAT32, _LEAST_IN_FLOAT32 = 1000, 1e-6, 1e-4


@estimator
@documented
class MDS(DistanceEmbedding):
    """Move points until their distances best match the given ones: multidimensional scaling.

    Use it when the distances themselves matter, or when some are missing or count for more than
    others. A new row is placed where its distances to the landmarks match best.

    Parameters
    ----------
    {n_components, metric}
    weights : None, "sammon" or array of shape (n_rows, n_rows)
        The weight of each pair, as a symmetric matrix. "sammon" is one over the distance, which
        favours near pairs. None weighs all pairs equally.
    {n_landmarks}
    init : {"classical", "random"} or array of shape (n_rows, n_components)
        The places at which the fit starts. "classical" takes those of `ClassicalMDS`.
    {max_iter}
    tol : float
        The fit stops when the last three steps gain, on average, less than this fraction of the
        stress.
    time_budget : float or None
        The seconds after which the fit stops early, with a warning. None sets no limit.
    {random_state, n_jobs, verbose}

    Attributes
    ----------
    {embedding_}
    objective_ : float
        The stress among the landmarks, as defined below.
    stress_ : float
        The root of `objective_` over ``sum(w_ij * given_ij ** 2)``, so that 0 is perfect.
    {n_iter_, converged_, landmarks_, landmark_rows_, n_features_in_, feature_names_in_}

    See Also
    --------
    ClassicalMDS : Matches inner products, by a formula.

    Notes
    -----
    **Objective.** The fit minimises the stress, which is this sum over all pairs::

        sum(w_ij * (given_ij - |y_i - y_j|) ** 2)

    The problem is not convex. The first eight steps are those of SMACOF, and L-BFGS takes the rest.

    **Cost.** For r landmarks and p dimensions, a step takes O(r^2 p) time, and the fit O(r^2)
    memory. Weights or missing distances add one factorisation, in O(r^3) time.

    References
    ----------
    Kruskal (1964). Multidimensional scaling by optimizing goodness of fit to a nonmetric
    hypothesis. Psychometrika 29.

    Sammon (1969). A nonlinear mapping for data structure analysis. IEEE Transactions on Computers
    18.

    de Leeuw (1977). Applications of convex analysis to multidimensional scaling. Recent
    Developments in Statistics.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise import MDS
    >>> places = MDS(metric="precomputed").fit_transform([[0, 3, 4], [3, 0, 5], [4, 5, 0]])
    >>> round(float(np.linalg.norm(places[1] - places[2])), 6)
    5.0
    """

    _takes_gaps = True
    _own_rules: ClassVar = DistanceEmbedding._own_rules | {
        "init": MATRIX.or_("classical", "random"),
        "weights": MATRIX.or_("sammon", None),
    }

    n_components: int = 2
    metric: str = "euclidean"
    weights: str | MatrixLike | None = None
    n_landmarks: int | str | None = "auto"
    init: str | MatrixLike = "classical"
    max_iter: int = 3000
    tol: float = 1e-5
    time_budget: float | None = None
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Place the rows on a map.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows. With ``metric="precomputed"``, it is the square table of their distances, in
            which NaN is a missing one.
        y : None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        self
            The fitted estimator.
        """
        with fitting(self) as run:
            X = self._rows(X, reset=True)
            given = self._given_weights(len(X))
            D = self._take_landmarks(X, n_tables=5)
            marks, unit = self.landmarks_, float(np.nanmax(D))
            D /= unit
            W = self._weigh(D, None if given is None else given[np.ix_(marks, marks)])
            self.embedding_ = np.empty((len(X), self.n_components))
            squares = np.vdot(D, D) if len(W) == 1 else np.vdot(W * D, D)
            Y, stress = self._solve(D, W, len(X), unit, squares, run)
            self.embedding_[marks] = Y * unit
            self.stress_ = float(np.sqrt(2 * stress / squares))
            self.objective_ = stress * unit ** (1 if isinstance(self.weights, str) else 2)
            if len(marks) < len(X):
                self.embedding_ = self._settled(X, given, run.workers)
                self.embedding_[marks] = Y * unit
        return self

    def _solve(
        self, D: np.ndarray, W: np.ndarray, n: int, unit: float, squares: float, run: Run
    ) -> tuple[np.ndarray, float]:
        is_usual = len(W) == 1 and self.n_components == 2 and self.tol >= _FINEST_IN_FLOAT32
        if not is_usual or len(D) < _FEWEST_FOR_FLOAT32:
            return minimise_stress(self._start(D, W, n, unit), D, W, run)
        rough = D.astype(np.float32)
        Y, stress = minimise_stress(self._start(rough, W, n, unit), rough, W, run)
        if stress > _LEAST_IN_FLOAT32 * squares:
            return Y, stress
        # The rows lie nearly in a plane, and rounding would be much of what is left.
        run.progress.converged = False
        return minimise_stress(Y, D, W, run)

    def _given_weights(self, n: int) -> np.ndarray | None:
        if self.weights is None or isinstance(self.weights, str):
            return None
        W = check_array(on_host(self.weights), dtype=float, input_name="weights")
        if W.shape != (n, n) or W.min() < 0 or np.abs(W - W.T).max() > 1e-9 * W.max():
            raise ValueError(f"weights must be a symmetric {n} x {n} matrix with no entry below 0.")
        return W

    def _weigh(self, D: np.ndarray, given: np.ndarray | None) -> np.ndarray:
        """The weights, or one row of ones. Gaps in `D` become 0."""
        gaps = np.isnan(D)
        if given is None and not isinstance(self.weights, str) and not gaps.any():
            return np.ones((1, D.shape[1]))
        D[gaps] = 0
        if isinstance(self.weights, str):
            return np.divide(1, D, out=np.zeros_like(D), where=D > 1e-9)
        return np.where(gaps, 0.0, 1.0 if given is None else given)

    def _start(self, D: np.ndarray, W: np.ndarray, n: int, unit: float) -> np.ndarray:
        if len(W) > 1:
            np.fill_diagonal(W, 0)
            count, parts = csgraph.connected_components(W > 0, directed=False)
            if count > 1:
                other = self.landmarks_[np.argmax(parts != parts[0])]
                raise ValueError(
                    f"The known distances leave {count} separate groups of rows: no chain of them "
                    f"leads from row {self.landmarks_[0]} to row {other}. Give one that does."
                )
        if not isinstance(self.init, str):
            Y = check_array(on_host(self.init), dtype=float, input_name="init")
            if Y.shape != (n, self.n_components) or not np.ptp(Y, axis=0).any():
                raise ValueError(f"init must be {n} x {self.n_components}, with rows that differ.")
            return Y[self.landmarks_] / unit
        if self.init == "random":
            return random_stream(self.random_state).uniform(size=(len(D), self.n_components))
        whole = D if len(W) == 1 else _filled(D, W > 0)
        projection, offset, _ = scale(whole, self.n_components, self.n_components)
        return whole**2 @ projection.astype(D.dtype) + offset.astype(float)

    def _place(self, X: Any) -> np.ndarray:
        with Workers(self.n_jobs) as workers:
            return self._settled(self._rows(X), None, workers)

    def _settled(self, X: np.ndarray, given: np.ndarray | None, workers: Workers) -> np.ndarray:
        anchors = self.embedding_[self.landmarks_]
        places, unit = np.empty((len(X), self.n_components)), np.abs(anchors).max()
        for rows, D in self._to_landmarks(X):
            D = D / unit
            twins = D <= 1e-12
            W = self._weigh(D, None if given is None else given[rows][:, self.landmarks_])
            W = np.broadcast_to(W, D.shape).copy()
            if not (is_linked := W.any(axis=1)).all():
                row = rows.start + is_linked.argmin()
                raise ValueError(f"Row {row} has no known distance to any landmark.")
            parts = workers.map(partial(_best_places, anchors / unit, D, W), spans(len(D), 128))
            has_twin = twins.any(axis=1, keepdims=True)
            places[rows] = np.where(has_twin, anchors[twins.argmax(1)], unit * np.vstack(parts))
        return places


def _best_places(anchors: np.ndarray, D: np.ndarray, W: np.ndarray, rows: slice) -> np.ndarray:
    """Settle each row from its nearest anchor and from trilateration, and keep the better."""
    from nearwise.learn.maps.stress_kernels import settle

    D, W = D[rows], W[rows]
    nearest = np.where(W > 0, D, np.inf).argmin(axis=1)
    mean, totals = anchors.mean(axis=0), W.sum(axis=1)
    centred, centres = anchors - mean, W @ anchors / totals[:, None]
    squares, near = np.vecdot(centred, centred), centred[nearest]
    to_nearest = D[range(len(D)), nearest]
    guessed = squares - 2 * near @ centred.T + (squares[nearest] + to_nearest**2)[:, None]
    solved = (squares - np.where(W > 0, D**2, guessed)) @ np.linalg.pinv(centred, 1e-9).T / 2
    starts, stresses = np.array([near, solved]) + mean, np.empty((2, len(D)))
    for Y, stress in zip(starts, stresses, strict=True):
        settle(Y, anchors.T.copy(), D, W, centres, totals, stress)
    return starts[stresses.argmin(axis=0), range(len(D))]


def _filled(D: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Gaps filled by short paths, for the start alone."""
    paths, stops = np.where(known, D, np.inf), range(0, len(D), -(-len(D) // _MOST_WAYPOINTS))
    np.fill_diagonal(paths, 0)
    i, j = np.nonzero(np.isinf(paths))
    if len(i) > len(D) ** 2 / 2:
        graph = csgraph.csgraph_from_dense(paths, null_value=np.inf)
        return np.where(known, D, csgraph.dijkstra(graph))
    for stop in stops:  # With most distances known, one stop nearly always serves.
        paths[i, j] = np.minimum(paths[i, j], paths[stop, i] + paths[stop, j])
    return np.where(np.isinf(paths), D.max(), paths)


def minimise_stress(
    Y: np.ndarray, D: np.ndarray, W: np.ndarray, run: Run
) -> tuple[np.ndarray, float]:
    """Return the map and its stress, by majorisation (SMACOF) at first and then by L-BFGS.

    With ``R'R`` the Laplacian of the weights, a step of SMACOF is half a gradient step in ``Z = R
    Y``. L-BFGS runs in the same coordinates, and reaches SMACOF's stress in about a third of its
    steps. One row of weights `W` stands for equal ones.
    """
    from nearwise.learn.maps.stress_kernels import pull_pairs, pull_pairs_in_plane

    pull = pull_pairs_in_plane if Y.shape[1] == 2 else pull_pairs
    n, progress = len(D), run.progress
    # The constant makes the Laplacian definite, and adds nothing while the map is centred.
    R = None if len(W) == 1 else cholesky(np.diag(W.sum(axis=1)) - W + W.mean())
    blocks, weights = spans(n, max(1 + (1 << 19) // n, n // 64)), W.astype(D.dtype, copy=False)

    def solved(A: np.ndarray, trans: str) -> np.ndarray:
        return A / np.sqrt(n) if R is None else solve_triangular(R, A, trans, check_finite=False)

    def stress(Z: np.ndarray) -> tuple[float, np.ndarray]:
        Y = np.ascontiguousarray(solved(Z, "N"), D.dtype)
        anchors = Y.T.copy()
        parts = run.workers.map(lambda b: pull(Y, anchors, D, weights, b.start, b.stop), blocks)
        forces = np.sum([part for _, part in parts], axis=0, dtype=float).T
        return sum(value for value, _ in parts), 2 * (Z - solved(forces, "T"))

    Y, memory = Y - Y.mean(axis=0), new_memory()
    solver = LBFGS(stress, np.sqrt(n) * Y if R is None else R @ Y, memory)
    values, rounding = [solver.value], 1e-26 * n * W.sum() / len(W)
    while not progress.converged and progress.may_step():
        if len(values) <= _PLAIN_STEPS or not solver.step():
            before = solver.gradient
            solver.follow(stress, solver.x - before / 2)
            s, y = -before / 2, solver.gradient - before
            if np.vdot(s, y) > 0 and len(values) > _PLAIN_STEPS // 2:
                memory.append((s, y, float(np.vdot(s, y))))
        values.append(solver.value)
        progress.record(solver.value)
        recent = values[-1 - _STALL_STEPS :]
        gain = (recent[0] - recent[-1]) / (len(recent) - 1)
        progress.converged = gain <= progress.tol * solver.value + rounding
    return solved(solver.x, "N"), solver.value
