"""NCA for embeddings: by cosine, within minibatches."""

from dataclasses import replace
from typing import Self

import numpy as np

from nearwise.core.hints import Device, MatrixLike, Seed, SupervisionLike
from nearwise.core.notices import warn
from nearwise.core.registry import estimator
from nearwise.engine.blocks.matrix import each
from nearwise.engine.interface import EdgeList, Grid
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import check_data
from nearwise.learn.fitting.problem import prepare, solve, store
from nearwise.learn.fitting.run import fitting
from nearwise.learn.fitting.sampling import Cost, for_budget, without_bulk_repeats
from nearwise.learn.geometry.directions import within_covariance
from nearwise.learn.losses.softmax import CosineLoss
from nearwise.learn.objectives.edges import EdgeObjective, Penalty
from nearwise.supervise.sampling import deal_batches


@estimator
class CosineNCA(LinearMetric):
    """Learn a linear map after which cosine similarity finds the rows of the same class.

    It is `NCA` for embeddings of texts or images, which are usually compared by cosine. `transform`
    centres the rows, maps them and scales them to length 1, so Euclidean distance on its output
    ranks rows as the learned cosine does.

    No Mahalanobis matrix gives that distance. `get_mahalanobis_matrix` therefore warns, and returns
    the M = L'L for which the cosine of centred rows a and b is ``a'Mb / sqrt(a'Ma b'Mb)``.

    Parameters
    ----------
    {n_components, units}
    temperature : float
        The temperature of the softmax. A low one attends only to the nearest rows, and a high one
        gathers whole classes.
    alpha : float
        The weight of the penalty that keeps the map near its start, against overfitting.
    batch_size : int
        The number of rows in a minibatch. A row is compared only with the rows of its minibatch.
    {init, max_iter, tol, time_budget, warm_start, random_state, n_jobs, device, verbose}

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The learned linear map L, in the units of X.
    mean_ : ndarray of shape (n_features,)
        The mean of the rows, which `transform` subtracts.
    objective_ : float
        The value of the objective, with its penalty, where the fit ended.
    {n_iter_, converged_, n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** The rows are split once into minibatches. Within its minibatch, row i picks row j
    with a probability proportional to ``exp(cosine / temperature)``, and p_i is the probability
    that it picks a row of its own class. With L0 the starting map, the fit minimises::

        -sum(log(p_i)) + alpha * n_components * |L - L0|^2 / |L0|^2

    The problem is not convex. The cosine, the minibatches and the penalty are changes to the
    published NCA.

    **Cost.** For n rows, d columns and p components, a step takes O(n p (d + batch_size)) time,
    which is linear in the rows.

    References
    ----------
    Goldberger, Roweis, Hinton and Salakhutdinov (2004). Neighbourhood components analysis. NIPS.

    Examples
    --------
    The metric is learned from half of the wines, and scored on the other half.

    >>> from sklearn.datasets import load_wine
    >>> from nearwise import CosineNCA
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = CosineNCA().fit(X[::2], y[::2])
    >>> metric.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _is_centred = _is_cosine = True

    n_components: int | None = None
    units: str = "auto"
    temperature: float = 0.1
    alpha: float = 5.0
    batch_size: int = 1024
    init: str | MatrixLike = "auto"
    max_iter: int = 1000
    tol: float = 1e-2
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Seed = 0
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Learn the map from rows and their classes.

        {fit_on_labels}
        """
        with fitting(self, X) as run:
            data = check_data(self, X, y, needs="classes")
            if data.n_components < 2:
                warn("In one dimension, a cosine can only be +1 or -1. Use NCA instead.")
            if (kept := without_bulk_repeats(data.X, data.y.classes())) is not None:
                data = data.take(kept)
            self.mean_ = np.ravel(each(data.X, lambda rows: rows.astype(float)).mean(axis=0))
            data = for_budget(data, run, Cost(products=8, sweeps=4))
            problem, labels = prepare(data, run), data.y.classes()
            del data  # Its copy of the rows would add to the peak.
            problem.space.whiten(within_covariance(problem.Z, labels), shrinkage=0.5)
            initial, start = problem._initial(), problem._resumed()
            order, grids = _batch_grids(labels, self.batch_size, run.rng())
            engine = replace(problem, anchors=order).engine(resolution=0.1)
            loss, penalty = CosineLoss(float(self.temperature)), Penalty.toward(initial, self.alpha)
            objective = EdgeObjective(engine, grids, loss, penalty, floor=0.1 * len(labels))
            store(self, problem, *solve(problem, objective, initial if start is None else start))
        return self


def _batch_grids(
    labels: np.ndarray, size: int, rng: np.random.RandomState
) -> tuple[np.ndarray, EdgeList]:
    """The rows in the order of their minibatches, and a grid for each minibatch."""
    order = np.argsort(labels, kind="stable")
    batches = [order[batch] for batch in deal_batches(labels[order], size, rng)]
    ends = np.cumsum([len(batch) for batch in batches]).tolist()
    grids = [
        Grid(slice(end - len(batch), end), np.sort(batch), cosine=True)
        for batch, end in zip(batches, ends, strict=True)
    ]
    return np.concatenate(batches), grids
