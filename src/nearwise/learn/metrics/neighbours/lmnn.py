"""Large margin nearest neighbours (Weinberger, Blitzer and Saul 2005; Weinberger and Saul 2009)."""

from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.hints import Device, FilePath, MatrixLike, Seed, SupervisionLike
from nearwise.core.notices import quiet, warn
from nearwise.core.parameters import NOT_NEGATIVE, one_of
from nearwise.core.registry import estimator
from nearwise.engine.blocks.matrix import at_rows
from nearwise.engine.interface import EdgeList
from nearwise.engine.lookup import Lookup
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.anchors import fresh_anchors
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.problem import Problem, prepare, solve, store
from nearwise.learn.fitting.run import engine_for, fitting
from nearwise.learn.fitting.sampling import Cost, for_budget, for_search, some_rows
from nearwise.learn.geometry.directions import shrunk, within_groups
from nearwise.learn.losses.margin import MarginLoss
from nearwise.learn.metrics.neighbours.nca import NCA
from nearwise.learn.objectives.edges import Penalty
from nearwise.learn.objectives.margins import Margins, find_targets, whiten_targets
from nearwise.learn.solvers.working_set import Solution

_FRESH_ANCHORS = 8192  # half as many as a fit has, so that the estimate is the cheaper
# With more columns than rows, a free map can meet every margin by overfitting. The first of these
# penalties wins a tie, and is the one for rows too few to try them on.
_WIDE_PENALTIES, _TRIAL_ROWS, _FEWEST_HELD = (2.0, 0.2, 0.02), 600, 10
_LOOSEST_TOL = 0.01  # Looser still would stop a fit while it gains much.

_PILOT_ROWS = 12_288  # A third are held out, which leaves 8,192 for a quick NCA.
_LEAST_SHARE = 1e-3  # of the best direction's weight, as no step could revive one that had none


@estimator
class LMNN(LinearMetric):
    """Pull each row's nearest rows of its class in, and push other classes a margin beyond them.

    This is large margin nearest neighbours, which learns a metric for k-nearest-neighbour
    classification from class labels. The rows that are pulled in are called target neighbours,
    and rows of other classes inside the margin are called impostors. It works best with many
    rows for each column and classes that overlap little; otherwise try `NCA` too.

    Parameters
    ----------
    n_neighbors : int
        The number of target neighbours of each row. A smaller class uses the rows that it has.
    {n_components, units}
    pull_weight : float
        The weight of the pull against the push, at least 0 and below 1.
    n_passes : int
        Each pass after the first chooses the targets again, in the metric learned so far.
    n_impostors : int or None
        Count only this many impostors of each row, the nearest in the learned metric. A few
        often lower the test error, since rows deep inside other classes then count for less.
    {init, max_iter}
    tol : float
        The fit stops when its steps improve the objective by about this fraction of it. Where
        the map has more than half as many cells as X has rows, finer steps would only overfit,
        so it counts up to ten times as loose, though not beyond 0.01.
    {time_budget, warm_start, random_state, exact, checkpoint_dir, n_jobs, device, verbose}
    penalty_weight : "auto" or float
        The weight of a penalty that holds the map near its start. 0 is the published method.
        "auto" is 0 unless more columns vary than there are rows. It is then 2, 0.2 or 0.02,
        as a fit on two thirds of the rows shows on the rest.
    targets : {"auto", "euclidean", "learned"}
        The metric in which the first targets are chosen. "euclidean" is the published method,
        and uses X as given. "learned" keeps noisy columns from deciding them. It fits NCA and a
        weighted LDA to about 8,000 rows, and uses the one that classifies other rows better; that
        map also replaces a named `init`. "auto" is "learned" if the loss is summed over a sample
        (see `exact`), and otherwise it uses the columns as `units` has scaled them, so that one
        in large units cannot decide the targets.

    Attributes
    ----------
    {components_}
    penalty_weight_ : float
        The weight that was used.
    objective_ : float
        The pull and the push where the fit ended, without the penalty. After sampling, it is an
        unbiased estimate of their sum over all rows, made from a fresh sample.
    {n_iter_, converged_, search_, n_anchors_, resumed_, n_features_in_, feature_names_in_}

    Warns
    -----
    UserWarning
        If the classes overlap so much that the fit keeps only a sample of the impostors. That
        happens above both 4 million impostors in all and 200 for each row.

    See Also
    --------
    NCA : A softmax over neighbours in place of a margin.
    GBLMNN : The same loss for a nonlinear map.
    MultiMetricLMNN : The same loss with one map for each class.

    Notes
    -----
    **Objective.** With D the squared learned distance, j the targets of row i, and l the rows of
    other classes, the fit minimises::

        pull_weight * sum(D_ij) + (1 - pull_weight) * sum(max(0, 1 + D_ij - D_il))

    This is convex in the matrix ``L'L``. With L0 the start and m the number of pairs (i, j), the
    penalty is ``penalty_weight * m * |L - L0|^2 / |L0|^2``, in whitened coordinates.

    **Cost.** For n rows of d columns mapped to p, the fit makes a few exact searches of
    O(n^2 p) time each, and between them takes L-BFGS steps of O(n d p + e p) time, where e
    counts the pairs that are near a margin. Its memory is O(n d + e).

    References
    ----------
    Weinberger, Blitzer and Saul (2005). Distance metric learning for large margin nearest
    neighbor classification. Advances in Neural Information Processing Systems 18.

    Weinberger and Saul (2009). Distance metric learning for large margin nearest neighbor
    classification. Journal of Machine Learning Research 10.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import LMNN
    >>> X, y = load_wine(return_X_y=True)
    >>> lmnn = LMNN(n_components=2).fit(X[::2], y[::2])
    >>> lmnn.transform(X).shape
    (178, 2)
    >>> lmnn.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _own_rules: ClassVar = {
        "penalty_weight": NOT_NEGATIVE.or_("auto"),
        "targets": one_of("auto", "euclidean", "learned"),
    }

    n_neighbors: int = 3
    n_components: int | None = None
    units: str = "auto"
    pull_weight: float = 0.5
    n_passes: int = 1
    n_impostors: int | None = None
    init: str | MatrixLike = "auto"
    max_iter: int = 1000
    tol: float = 1e-3
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    exact: bool | str = "auto"
    checkpoint_dir: FilePath | None = None
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False
    penalty_weight: float | str = "auto"
    targets: str = "auto"

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the map from rows and their classes.

        {fit_on_labels}
        """
        with fitting(self, X) as run:
            data = for_search(check_data(self, X, y, needs="classes"), run)
            data = for_budget(data, run, Cost(products=15, sweeps=40))
            problem, labels = prepare(data, run), data.y.classes()
            k = min(self.n_neighbors, np.bincount(labels).max() - 1)
            is_sampled = data.anchors is not None
            self.penalty_weight_ = self._penalty_weight(problem, labels)
            has_pilot = is_sampled if self.targets == "auto" else self.targets == "learned"
            chooser: np.ndarray | None
            if has_pilot:
                chooser = pilot_map(problem)
            elif self.targets == "euclidean":
                chooser = problem.space.as_given()
            else:
                chooser = np.eye(problem.Z.shape[1])
            if chooser is None:
                new_engine = partial(engine_for, run, anchors=data.anchors)
                targets = find_targets(data.X, labels, k, new_engine, "own")
            else:
                targets = problem.engine().nearest(chooser, k, "same")
            del data  # Its copy of the rows would add to the peak.
            whiten_targets(problem.space, targets, problem.engine(resolution=0.1), run.workers)
            chooser = None if chooser is None else problem.space.from_unwhitened(chooser)
            loss = MarginLoss(k, self.pull_weight, n_impostors=self.n_impostors)
            store(self, problem, *self._solve(problem, loss, targets, chooser, has_pilot))
        return self

    def _penalty_weight(self, problem: Problem, labels: np.ndarray) -> float:
        if self.penalty_weight != "auto":
            return float(self.penalty_weight)
        if not problem.space.is_wide:
            return 0.0
        rows = some_rows(labels, _TRIAL_ROWS, np.random.RandomState(0))
        rows = np.arange(len(labels)) if rows is None else rows
        rows = rows[np.argsort(labels[rows], kind="stable")]
        seconds = problem.run.progress.seconds_left
        trial = LMNN(
            n_neighbors=self.n_neighbors,
            n_components=self.n_components,
            units="own",
            pull_weight=self.pull_weight,
            n_impostors=self.n_impostors,
            tol=_LOOSEST_TOL,
            time_budget=None if seconds == np.inf else max(seconds / 12, 1e-3),
            n_jobs=self.n_jobs,
        )
        own = np.unique(labels[rows], return_inverse=True)[1]
        return at_rows(problem.Z, rows, partial(_best_penalty, trial, own))

    def _solve(
        self,
        problem: Problem,
        loss: MarginLoss,
        targets: EdgeList,
        chooser: np.ndarray | None,
        has_pilot: bool,
    ) -> Solution:
        """`chooser` is the map in which the `targets` were chosen."""
        resolution, progress = np.sqrt(problem.Z.shape[1]), problem.run.progress
        engine, resumed = problem.engine(resolution), problem._resumed()
        is_named = isinstance(self.init, str)
        objective = Margins(engine, targets, loss, is_rough_start=is_named and resumed is None)
        weight = self.penalty_weight_
        if has_pilot and is_named and chooser is not None:
            L = objective.rescaled(chooser)
        else:
            L = problem._initial(objective.rescaled) if weight or resumed is None else resumed
        objective.penalty = penalty = Penalty.toward(L, weight * objective.n_targets / len(L))
        # Where the map has as many cells as there are rows, finer steps only fit those rows' luck.
        loose = progress.tol * min(2 * L.size / engine.n_anchors, 10)
        progress.tol = max(progress.tol, min(loose, _LOOSEST_TOL))
        L, value = solve(problem, objective, L if resumed is None else resumed)
        for _ in range(1, self.n_passes):
            new = engine.nearest(L, loss.n_targets, "same")
            if not progress.converged or _same_edges(targets, new):
                break
            objective, targets, chooser = Margins(engine, new, loss), new, L
            objective.penalty = penalty
            L, value = solve(problem, objective, L)
        if problem.anchors is None and objective.is_sampled:
            warn(
                "The classes overlap so much that LMNN used a weighted sample of the "
                "impostors, so objective_ is an estimate. NCA suits such data better."
            )
        if chooser is not None and (problem.anchors is not None or objective.is_sampled):
            return Solution(L, _estimate(problem, loss, chooser, L))
        return Solution(L, (value - penalty.value(L)) * engine.n_rows / engine.n_anchors)


def _best_penalty(trial: LMNN, labels: np.ndarray, Z: np.ndarray) -> float:
    """A lighter one must rank held-out rows' whole classes better, and their nearest no worse."""
    held = _every_third(labels)
    if np.count_nonzero(held) < _FEWEST_HELD or not np.ptp(Z[~held], axis=0).any():
        return _WIDE_PENALTIES[0]
    if trial.n_components is not None:
        trial.n_components = min(trial.n_components, Z.shape[1])

    def scores(weight: float) -> tuple[float, float]:
        """The accuracy of the nearest row, and the mean average precision."""
        with quiet():
            L = trial.set_params(penalty_weight=weight).fit(Z[~held], labels[~held]).components_
        order = cdist(Z[held] @ L.T, Z[~held] @ L.T).argsort(axis=1, kind="stable")
        hits = labels[~held][order] == labels[held, None]
        shares = hits * hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
        return float(hits[:, 0].mean()), float(np.mean(shares.sum(axis=1) / hits.sum(axis=1)))

    best, (accuracy, precision) = _WIDE_PENALTIES[0], scores(_WIDE_PENALTIES[0])
    for weight in _WIDE_PENALTIES[1:]:
        new_accuracy, new_precision = scores(weight)
        if new_accuracy < accuracy or new_precision <= precision:
            break
        best, accuracy, precision = weight, new_accuracy, new_precision
    return best


def _every_third(labels: np.ndarray) -> np.ndarray:
    """Of each class. The labels are sorted."""
    return (np.arange(len(labels)) - np.searchsorted(labels, labels)) % 3 == 2


def _estimate(problem: Problem, loss: MarginLoss, chooser: np.ndarray, L: np.ndarray) -> float:
    """The loss over all rows. The fit's own anchors would flatter it."""
    fresh = replace(problem, anchors=fresh_anchors(problem, _FRESH_ANCHORS))
    engine = fresh.engine(resolution=np.sqrt(problem.Z.shape[1]))
    targets = engine.nearest(chooser, loss.n_targets, "same")
    edges = engine.impostors(L, targets, 0.0, None, loss.n_impostors)
    return engine.value(L, edges, loss) * engine.n_rows / engine.n_anchors


def _same_edges(*lists: EdgeList) -> bool:
    first, second = (np.concatenate([block.heads for block in edges]) for edges in lists)
    return np.array_equal(first, second)


def pilot_map(problem: Problem) -> np.ndarray:
    """A map on ``problem.Z``. The sample is fixed, so that a resumed fit finds the same targets."""
    labels, seconds = problem.y.classes(), problem.run.progress.seconds_left
    count = _PILOT_ROWS if problem.anchors is None else min(_PILOT_ROWS, len(problem.anchors))
    rows = some_rows(labels, count, np.random.RandomState(0))
    rows = np.arange(len(labels)) if rows is None else rows
    rows = rows[np.argsort(labels[rows], kind="stable")]
    nca = NCA(
        n_components=min(problem.n_components, problem.Z.shape[1]),
        units="own",
        tol=0.01,
        time_budget=None if seconds == np.inf else max(seconds / 4, 1e-3),
        n_jobs=problem.run.settings.n_jobs,
    )
    own = np.unique(labels[rows], return_inverse=True)[1]
    return at_rows(problem.Z, rows, partial(_better_map, nca, own))


def _better_map(nca: NCA, labels: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """NCA follows classes of any shape. LDA is less noisy where each class is one cloud."""
    held = _every_third(labels)
    known, y = Z[~held], labels[~held]
    with quiet(ConvergenceWarning):
        flexible = nca.fit(known, y).components_
    if not held.any():
        return flexible

    def errors(L: np.ndarray) -> int:
        _, nearest = Lookup(known @ L.T, nca.n_jobs).nearest(Z[held] @ L.T, 1)
        return int(np.sum(y[nearest[:, 0]] != labels[held]))

    return min(flexible, _weighted_discriminants(known, y)[: len(flexible)], key=errors)


def _weighted_discriminants(Z: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """LDA's directions, best first, each weighted by the share of its variance between classes."""
    (n, d), residuals = Z.shape, within_groups(Z, labels)
    means = Z - residuals - Z.mean(axis=0)
    ratios, axes = eigh(means.T @ means, shrunk(residuals.T @ residuals, d / (n + d)))
    shares = ratios / (1 + ratios)
    return (axes * np.sqrt(np.maximum(shares, _LEAST_SHARE * (shares[-1] or 1.0)))).T[::-1]
