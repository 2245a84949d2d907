"""LMNN with one metric for each class (Weinberger and Saul 2009)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from nearwise.base import Penalty, Run, TrainingSet, fitting, prepare, solve
from nearwise.engine.lookup import Lookup
from nearwise.fitting.sampling import rows_to_search
from nearwise.learners.base import Learner
from nearwise.learners.nonlinear.gblmnn import linear_start
from nearwise.losses.margin import MarginLoss
from nearwise.objectives.class_margins import ClassMargins
from nearwise.objectives.margins import find_targets, whiten_targets
from nearwise.registry import estimator
from nearwise.runtime.memory import require_memory
from nearwise.supervision.labels import Labels
from nearwise.supervision.values import rows_by_class, vote
from nearwise.tasks.voting import labelled_accuracy, read_classes, vote_shares
from nearwise.validation.rows import Rows, check_rows, check_size


@estimator
class MultiMetricLMNN(ClassifierMixin, Learner):
    """A nearest-neighbour classifier that measures the way to a row in its class's own metric.

    All the maps start at `LMNN`'s, L0, and together minimise its objective plus::

        alpha * n_components * sum(|L_c - L0|^2) / |L0|^2

    in coordinates that whiten the target edges. Only a row's 32 nearest impostors of each class
    count. The distance is not symmetric, so there is no `transform`.

    Parameters
    ----------
    alpha : float
        The pull toward the shared metric. 0 is the published method, which overfits quickly.
    n_neighbors : int
        The targets of each row, and the voters.
    pull_weight : float
        As for `LMNN`.
    n_components, max_iter, tol, units, time_budget, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    components_ : array of shape (n_classes, n_components, n_features)
    classes_ : array
    objective_, n_iter_, converged_
        The objective is LMNN's part alone.
    """

    alpha: float = 10.0
    n_neighbors: int = 3
    pull_weight: float = 0.5
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-3
    time_budget: float | None = None
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the rows `X` and their labels `y`."""
        with fitting(self) as run:
            X = check_rows(X, self, reset=True)
            labels = read_classes(self, y, X.shape[0])
            n_classes, (n, d) = len(self.classes_), X.shape
            size = n_classes * (self.n_components or min(n, d)) * (d + 30 * min(n, d))
            require_memory(
                8 * size, f"One map for each of {n_classes} classes", "Set n_components lower."
            )
            shared = linear_start(
                self, X[labels >= 0], labels[labels >= 0], run.progress
            ).components_
            order = rows_by_class(labels)
            X, labels = X[order], labels[order]
            self.components_ = np.repeat(shared[None], n_classes, axis=0)
            kept = rows_to_search(X, labels, run)
            rows = slice(None) if kept is None else kept
            present, parts = np.unique(labels[rows], return_inverse=True)
            self.components_[present] = self._solve(X[rows], parts, shared, run)
            self.labels_ = labels
            self.embedding_ = np.vstack(
                [X[labels == c] @ L.T for c, L in enumerate(self.components_)]
            )
        return self

    score = labelled_accuracy

    def _solve(self, X: Rows, labels: np.ndarray, shared: np.ndarray, run: Run) -> list[np.ndarray]:
        targets = find_targets(X, labels, self.n_neighbors, run._engine)
        problem = prepare(TrainingSet(X, Labels(labels)), run)
        whiten_targets(problem.space, targets, problem.engine())
        initial = problem.space.from_input(shared)
        loss = MarginLoss(self.n_neighbors, self.pull_weight)
        penalty = Penalty.toward(initial, self.alpha)
        engine = problem.engine(resolution=1.0)
        objective = ClassMargins(engine, targets, loss, problem.Z, penalty, self.n_jobs)
        maps, value = solve(problem, objective, np.repeat(initial[None], labels.max() + 1, axis=0))
        self.objective_ = value - penalty.value(maps)
        return [problem.space.to_input(L, len(shared)) for L in maps]

    def _voters(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        X, k = check_rows(X, self), min(self.n_neighbors, len(self.labels_))
        best, voters = np.full((X.shape[0], k), np.inf), np.zeros((X.shape[0], k), np.intp)
        for c, L in enumerate(self.components_):
            check_size(queries := X @ L.T.astype(float))
            rows = self.embedding_[self.labels_ == c]
            found, _ = Lookup(rows, self.n_jobs).nearest(
                queries, min(k, len(rows)), best[:, -1] ** 2
            )
            best, voters = np.hstack([best, found]), np.hstack([voters, np.full(found.shape, c)])
            order = np.argsort(best, axis=1, kind="stable")[:, :k]
            best, voters = (np.take_along_axis(table, order, axis=1) for table in (best, voters))
        return voters

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of each row. The nearest row settles a tied vote."""
        winners = vote(self._voters(X))
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the share of the votes for each of `classes_`."""
        return vote_shares(self._voters(X), len(self.classes_))
