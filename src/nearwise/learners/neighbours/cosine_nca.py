"""NCA for embeddings: by cosine, within minibatches."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise.base import (
    EdgeObjective,
    LinearMetric,
    Penalty,
    check_data,
    fitting,
    prepare,
    solve,
    store,
)
from nearwise.engine.blocks.matrix import each, gram
from nearwise.engine.interface import EdgeList, Grid
from nearwise.fitting.sampling import without_bulk_repeats
from nearwise.fitting.screening import Cost, for_budget
from nearwise.geometry.directions import within_groups
from nearwise.losses.cosine import CosineLoss
from nearwise.notices import warn
from nearwise.registry import estimator
from nearwise.supervision.sampling import deal_batches


@estimator
class CosineNCA(LinearMetric):
    """Learn a linear map after which cosine similarity finds the rows of one class.

    The rows are split once into minibatches. In its batch, row i picks row j with a chance in
    proportion to ``exp(cosine / temperature)``, and p_i is its chance to pick its own class.
    With L0 the start, the fit minimises::

        -sum(log(p_i)) + alpha * n_components * |L - L0|^2 / |L0|^2

    Time grows only in proportion to the rows. `transform` centres, maps and scales to length 1,
    so Euclidean distance on its output ranks rows as the learned cosine does. No Mahalanobis
    matrix gives that distance: `get_mahalanobis_matrix` warns, and returns the M = L'L for which
    the cosine of centred rows is ``a'Mb / sqrt(a'Ma b'Mb)``.

    Parameters
    ----------
    temperature : float
        Lower attends to the nearest rows alone, and higher gathers whole classes.
    alpha : float
        The pull toward the start.
    batch_size : int
    n_components, init, max_iter, tol, units, time_budget, warm_start, random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.
    device
        See docs/scale.md.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    mean_ : array of shape (n_features,)
    objective_ : float
        Both terms.
    n_iter_, converged_
    """

    _is_centred = _is_cosine = True

    n_components: int | None = None
    units: str = "auto"
    temperature: float = 0.1
    alpha: float = 5.0
    batch_size: int = 1024
    init: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-2
    time_budget: float | None = None
    warm_start: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    device: Any = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        with fitting(self, X) as run:
            data = check_data(self, X, y, needs="classes")
            if data.n_components < 2:
                warn("In one dimension, a cosine is only a sign. Use NCA.")
            if (kept := without_bulk_repeats(data.X, data.y.classes())) is not None:
                data = data._take(kept)
            self.mean_ = np.asarray(
                each(data.X, lambda rows: rows.astype(float)).mean(axis=0)
            ).ravel()
            data = for_budget(data, run, Cost(products=8, sweeps=4))
            problem, labels = prepare(data, run), data.y.classes()
            del data  # Its copy of the rows would add to the peak.
            problem.space.whiten(
                gram(within_groups(problem.Z, labels)) / len(labels), shrinkage=0.5
            )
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
