"""Gradient-boosted LMNN (Kedem, Tyree, Weinberger, Sha and Lanckriet 2012)."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import MatrixLike, Seed, SupervisionLike
from nearwise.core.notices import quiet
from nearwise.core.registry import estimator
from nearwise.core.rows import Rows, check_rows, densified
from nearwise.engine.interface import EdgeList
from nearwise.learn.base import Metric
from nearwise.learn.fitting.data import usable
from nearwise.learn.fitting.run import Run, engine_for, fitting
from nearwise.learn.fitting.sampling import for_search
from nearwise.learn.geometry.columns import column_range, varying_columns
from nearwise.learn.losses.margin import MarginLoss
from nearwise.learn.metrics.neighbours.lmnn import LMNN
from nearwise.learn.objectives.margins import FIRST_SMOOTHING, find_targets, usual_slack
from nearwise.learn.solvers.progress import Progress

_SEARCH_EVERY = 5  # trees, since one tree moves the rows too little to need a search
_SORTING_TREES = 10  # They part the classes when all rows start at one point.
_MOST_COLUMNS = 1024  # Past this, the trees split on the linear map's output.


@estimator
class GBLMNN(Metric):
    """Fit `LMNN`, and then add regression trees that make its map nonlinear: gradient-boosted LMNN.

    Use it for nearest-neighbour classification when there are many rows and no linear map separates
    the classes. A row x is mapped to ``L x + sum(tree(x))``.

    Parameters
    ----------
    n_trees : int
        The largest number of trees. 0 gives LMNN itself.
    max_depth : int
        The largest depth of a tree.
    learning_rate : float
        The fraction of its best step that each tree takes.
    n_neighbors : int
        The number of target neighbours: the nearest rows of its class that each row is pulled to.
    pull_weight : float, at least 0 and below 1
        The weight of pulling target neighbours in. Pushing other classes away gets the rest.
    n_impostors : int or None
        Push away only this many of the nearest rows of other classes. By default, push all.
    {n_components, units}
    max_iter : int
        The largest number of solver steps in the linear fit. A fit that stops there warns.
    tol : float
        The linear fit stops when a few steps improve its objective by less than this fraction.
    time_budget : float or None
        The seconds that the fit may take, not counting compilation. The linear fit gets half. A fit
        that is cut short warns. None sets no limit.
    {random_state, n_jobs, verbose}

    Attributes
    ----------
    linear_ : LMNN
        The fitted linear map that the trees are added to.
    linear_weight_ : float
        The factor on that map. It is 1, unless there is one component and the trees reach a lower
        objective without the map. Then it is 0.
    trees_ : list of dict
        The arrays that describe each tree.
    columns_ : ndarray or None
        The numbers of the columns that the trees split on. It is None if more than 1,024 columns
        vary, and the trees then split on the output of the linear map.
    centre_ : ndarray
        The mean of each input of the trees, which is subtracted from it.
    spread_ : ndarray
        The range of each input of the trees, by which it is then divided.
    {objective_}
    n_iter_ : int
        The number of solver steps in the linear fit.
    {converged_, n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** Let D be the squared distance between mapped rows, j run over the target
    neighbours of row i, and l over the rows of other classes. As in LMNN, the fit minimises::

        pull_weight * sum(D_ij) + (1 - pull_weight) * sum(max(0, 1 + D_ij - D_il))

    Each tree is fitted to the negative gradient with respect to the mapped rows. The problem is not
    convex.

    **Cost.** After the LMNN fit, for n rows and p components, every fifth tree needs a neighbour
    search of O(n^2 p) time. The time of `transform` grows with the number and depth of the trees.

    References
    ----------
    Kedem, Tyree, Weinberger, Sha and Lanckriet (2012). Non-linear metric learning. NIPS.

    Examples
    --------
    No linear map to one dimension separates two concentric rings, but the trees do.

    >>> from sklearn.datasets import make_circles
    >>> from nearwise import GBLMNN
    >>> X, y = make_circles(200, factor=0.3, noise=0.05, random_state=0)
    >>> metric = GBLMNN(n_components=1, n_trees=10).fit(X[:150], y[:150])
    >>> metric.score(X[150:], y[150:]) > 0.85
    True
    """

    n_trees: int = 200
    max_depth: int = 6
    learning_rate: float = 0.2
    n_neighbors: int = 3
    pull_weight: float = 0.5
    n_impostors: int | None = None
    n_components: int | None = None
    units: str = "auto"
    max_iter: int = 1000
    tol: float = 1e-3
    time_budget: float | None = None
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the linear map and the trees from rows and their classes.

        {fit_on_labels}
        """
        with fitting(self) as run:
            X = _dense_if_narrow(check_rows(X, self, reset=True))
            self.linear_ = linear_start(self, X, y, run.progress)
            data = for_search(usable(self, X, y), run)
            X, labels, E = data.X, data.y.classes(), self.linear_._embed(data.X)
            new_engine = partial(engine_for, run)
            targets = find_targets(X, labels, self.n_neighbors, new_engine, self.units)
            width = E.shape[1]
            varying = varying_columns(*column_range(X))
            self.columns_ = varying if len(varying) <= _MOST_COLUMNS else None
            source = self._source(X, E)
            self.centre_, spread = source.mean(axis=0), np.ptp(source, axis=0)
            self.spread_ = np.where(spread > 0, spread, 1.0)
            inputs, E = self._tree_inputs(X, E), E - E.mean(axis=0)
            if self.time_budget is not None:  # A hurried linear map leaves most outputs at 0.
                E = E[:, : np.flatnonzero(self.linear_.components_.any(axis=1))[-1] + 1]
            # On a line, rows of two classes cannot get past each other, so also try without L.
            weights = [1.0, 0.0] if E.shape[1] == 1 and self.n_trees else [1.0]
            fits = [(*self._grow(inputs, w * E, labels, targets, run), w) for w in weights]
            self.objective_, self.trees_, self.linear_weight_ = min(fits, key=lambda fit: fit[0])
            for tree in self.trees_:
                tree["value"] = np.pad(tree["value"], ((0, 0), (0, width - E.shape[1])))
        return self

    def _grow(
        self, inputs: np.ndarray, E: np.ndarray, labels: np.ndarray, targets: EdgeList, run: Run
    ) -> tuple[float, list[dict[str, Any]]]:
        exact = MarginLoss(self.n_neighbors, self.pull_weight, n_impostors=self.n_impostors)
        smooth, identity = replace(exact, smoothing=FIRST_SMOOTHING), np.eye(E.shape[1])
        most = self.n_impostors and 2 * self.n_impostors + 8
        learner = DecisionTreeRegressor(
            max_depth=self.max_depth,
            min_samples_leaf=5,
            max_features=min(inputs.shape[1], max(2, int(np.sqrt(inputs.shape[1])))),
            random_state=run.rng(),
        )
        trees, edges, step = [], None, 0.1
        for _ in range(0 if E.any() else min(_SORTING_TREES, self.n_trees)):
            trees.append(as_arrays(learner.fit(inputs, (2 * labels[:, None] - E) / 2)))
            E = E + outputs(trees[-1], inputs)
        for number in range(len(trees), self.n_trees):
            if run.progress.seconds_left < 0:
                run.progress.obstacle = (
                    f"grew {number} of {self.n_trees} trees within its time_budget. Raise it to "
                    "grow them all."
                )
                break
            engine = engine_for(run, E, labels)
            if edges is None or number % _SEARCH_EVERY == 0:
                edges = engine.impostors(identity, targets, usual_slack(len(identity)), edges, most)
            value, forces = engine.forces(identity, edges, smooth)
            tree = as_arrays(learner.fit(inputs, -forces))
            move = outputs(tree, inputs)
            slope = 2 * float(np.vdot(forces, move))
            if not slope < 0:
                continue
            # The lowest point of a parabola through one trial, checked if the trial lost.
            for _ in range(20):
                trial = engine_for(run, E + step * move, labels)
                rise = trial.value(identity, edges, smooth) - value
                step *= np.clip(-slope * step / max(2 * (rise - slope * step), 1e-300), 0.1, 2)
                if rise < 0:
                    tree["value"] *= np.float32(self.learning_rate * step)
                    E = E + outputs(tree, inputs)
                    trees.append(tree)
                    break
            run.progress.show(len(trees), value)
        engine = engine_for(run, E, labels)
        edges = engine.impostors(identity, targets, 0.0, None, most)
        return engine.value(identity, edges, exact), trees

    def _source(self, X: Rows, E: np.ndarray) -> np.ndarray:
        return E if self.columns_ is None else densified(X[:, self.columns_]).astype(float)

    def _tree_inputs(self, X: Rows, E: np.ndarray) -> np.ndarray:
        inputs = np.clip((self._source(X, E) - self.centre_) / self.spread_, -2, 2)
        return inputs.astype(np.float32)

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = _dense_if_narrow(check_rows(X, self))
        E = self.linear_._embed(X)
        inputs = self._tree_inputs(X, E)
        E *= self.linear_weight_
        for tree in self.trees_:
            E += outputs(tree, inputs)
        return E

    @property
    def _n_features_out(self) -> int:
        return self.linear_._n_features_out


def _dense_if_narrow(X: Rows) -> Rows:
    """Trees magnify rounding, so both forms of the same rows must take the same path."""
    return densified(X) if X.shape[1] <= _MOST_COLUMNS else X


def linear_start(owner: Any, X: Rows, y: Any, progress: Progress) -> LMNN:
    """Fit an LMNN with the settings of `owner`, in half of its time, and count its steps there."""
    names = LMNN().get_params()
    linear = LMNN(**{name: value for name, value in owner.get_params().items() if name in names})
    linear.set_params(time_budget=owner.time_budget and owner.time_budget / 2, verbose=False)
    with quiet(ConvergenceWarning):
        linear.fit(X, y)
    progress.n_iter, progress.converged = linear.n_iter_, linear.converged_
    return linear


def as_arrays(tree: Any) -> dict[str, Any]:
    """From a fitted scikit-learn tree. A leaf is its own child, so a walk may overshoot."""
    nodes = tree.tree_
    children = np.column_stack([nodes.children_left, nodes.children_right])
    is_leaf = children[:, 0] < 0
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    return {
        "children": children.astype(np.int32),
        "column": np.where(is_leaf, 0, nodes.feature).astype(np.int32),
        "threshold": nodes.threshold.copy(),
        "leaf": (np.cumsum(is_leaf) - 1).astype(np.int32),
        "value": nodes.value[is_leaf, :, 0].astype(np.float32),
        "depth": nodes.max_depth,
    }


def outputs(tree: dict[str, Any], inputs: np.ndarray) -> np.ndarray:
    nodes, rows = np.zeros(len(inputs), np.intp), np.arange(len(inputs))
    for _ in range(min(tree["depth"], len(tree["children"]))):
        goes_right = inputs[rows, tree["column"][nodes]] > tree["threshold"][nodes]
        nodes = tree["children"][nodes, goes_right.astype(np.intp)]
    return tree["value"][tree["leaf"][nodes]]
