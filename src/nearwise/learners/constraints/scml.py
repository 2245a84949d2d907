"""Sparse compositional metric learning, in its global form (Shi, Bellet and Sha 2014)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_array

from nearwise.engine.interface import Engine, pair_scatter
from nearwise.engine.memory import require_memory
from nearwise.learners.columns import Columns
from nearwise.learners.constraints.bases import comparison_basis, lda_basis
from nearwise.learners.constraints.comparisons import comparisons_or_labels, neighbour_comparisons
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.directions import factor_of, leading
from nearwise.learners.inputs import Rows, random_stream
from nearwise.learners.iterative import IterativeMetric
from nearwise.learners.parameters import COUNT, MATRIX, NOT_NEGATIVE
from nearwise.losses.pairwise import HingeLoss
from nearwise.solvers.orthant import minimise_on_orthant
from nearwise.supervision.tuples import Quadruplets


class SCML(IterativeMetric):
    """Build the metric from a few of many candidate directions.

    With ``M = sum(w_k * outer(b_k, b_k))`` and D the squared learned distance, it minimises, over
    weights of at least 0::

        mean(max(0, 1 + D_near - D_far)) + beta * sum(w)

    It takes labels, `Pairs`, `Triplets` or `Quadruplets`. From labels, each row compares its
    nearest classmates with its nearest strangers, in a search of O(n^2 d).

    Parameters
    ----------
    beta : float
        The larger, the fewer directions are used.
    basis : "auto", "lda", "triplet_diffs" or a matrix with a direction in each row
        "lda" needs labels, and runs LDA around many centres. "triplet_diffs" takes the directions
        that favour random sets of comparisons. Both have unit length on the scaled columns.
    n_basis : int, optional
        How many to make. By default 20 for each column, from 50 to 500.
    n_neighbors, n_impostors : int
        The classmates and the strangers of each row.
    n_components, max_iter, tol, time_budget, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    basis_, weights_ : arrays
        The directions that are used, in the units of X, and their weights.
    objective_, n_iter_, converged_
    """

    _own_rules: ClassVar = {
        "beta": NOT_NEGATIVE,
        "basis": MATRIX.or_("auto", "lda", "triplet_diffs"),
        "n_basis": COUNT.or_(None),
        "n_impostors": COUNT,
    }

    def __init__(
        self,
        *,
        beta: float = 1e-5,
        basis: Any = "auto",
        n_basis: int | None = None,
        n_neighbors: int = 3,
        n_impostors: int = 10,
        n_components: int | None = None,
        max_iter: int = 2000,
        tol: float = 1e-3,
        time_budget: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.beta = beta
        self.basis = basis
        self.n_basis = n_basis
        self.n_neighbors = n_neighbors
        self.n_impostors = n_impostors
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.time_budget = time_budget
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count, d = self._count_components(X), X.shape[1]
        X, given, labels = comparisons_or_labels(X, y, self)
        columns = Columns(X)
        space = Coordinates(columns, columns.better_units(labels))
        # The optimum is flat, so the last bits, which the units of X set, would steer the solver.
        space.Z = space.Z.astype(np.float32).astype(float)
        with self._open(space.Z, labels) as engine:
            if given is None:
                given = neighbour_comparisons(
                    engine, space.Z.shape[1], self.n_neighbors, self.n_impostors
                )
            B = self._basis(space, given, labels, d)
            w = self._weigh(engine, B, HingeLoss(given.index, given.weights))
        if not w.any():
            raise ValueError(
                f"SCML found no direction that is worth its price, beta={self.beta}. Lower beta, "
                "or check y."
            )
        self.weights_, B = w[w > 0], B[w > 0]
        self.basis_ = space.to_input(B, len(B))
        L = factor_of(B.T * self.weights_ @ B)
        return space.to_input(leading(L, space.Z, count), count)

    def _basis(
        self, space: Coordinates, given: Quadruplets, labels: np.ndarray | None, d: int
    ) -> np.ndarray:
        if not isinstance(self.basis, str):
            basis = check_array(self.basis, input_name="basis")
            if basis.shape[1] != d:
                raise ValueError(f"basis has {basis.shape[1]} columns, but X has {d} features.")
            return space.from_input(basis)
        rng, width = random_stream(self.random_state), space.Z.shape[1]
        count = self.n_basis or int(np.clip(20 * width, 50, 500))
        require_memory(count * (32 * d + 600), f"A basis of {count} directions", "Lower n_basis.")
        if labels is not None and self.basis != "triplet_diffs":
            return lda_basis(space.Z, labels, count, rng)
        if self.basis == "lda":
            raise ValueError("basis='lda' needs class labels. Use 'triplet_diffs'.")
        return comparison_basis(space.Z, given.index, count, rng)

    def _weigh(self, engine: Engine, B: np.ndarray, loss: HingeLoss) -> np.ndarray:
        def along_basis(slopes: np.ndarray) -> np.ndarray:
            return np.vecdot(B @ pair_scatter(engine, loss.pairs, slopes, B.shape[1]), B)

        # In these units, a weight of 1 gives the pairs a mean squared length of 1.
        units = along_basis(np.full(len(loss.pairs), 1 / len(loss.pairs)))
        units = np.divide(1, units, out=np.zeros_like(units), where=units > 1e-20 * units.max())

        def objective(v: np.ndarray, width: float) -> tuple[float, np.ndarray]:
            w = v * units
            L = np.asarray(np.linalg.qr(np.sqrt(w)[:, None] * B, mode="r"))
            value, slopes = loss(engine.lengths(L, loss.pairs), width)
            return value + self.beta * w.sum(), units * (along_basis(slopes) + self.beta)

        v, self.objective_ = minimise_on_orthant(objective, np.zeros(len(B)), self._progress)
        return v * units
