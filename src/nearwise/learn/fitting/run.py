"""The limits and resources of one fit, which either finishes or changes nothing."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearwise.core.devices import engine_device, own_settings, wanted_device
from nearwise.core.hints import Device, Estimator, MatrixLike
from nearwise.core.notices import keeping_filters, warn
from nearwise.core.parameters import Settings
from nearwise.core.rows import Rows, random_stream
from nearwise.core.workers import Workers
from nearwise.engine.opening import new_engine
from nearwise.learn.base import LinearMetric, check_parameters
from nearwise.learn.solvers.progress import Progress


@contextmanager
def atomic_fit(estimator: Any) -> Iterator[None]:
    """Check the parameters. If the block fails or is interrupted, the estimator stays as it was."""
    check_parameters(estimator)
    before = dict(vars(estimator))
    try:
        with keeping_filters():
            yield
    except BaseException:
        estimator.__dict__ = before
        raise


@dataclass(frozen=True)
class Run:
    """The limits and resources of one fit. `fitting` makes it, and `prepare` takes it.

    Parameters
    ----------
    settings : Settings
        The shared parameters, such as `max_iter` and `tol`, with defaults for those that the
        estimator lacks.
    progress : Progress
        The steps and the time used so far, and whether the fit has converged.
    resources : contextlib.ExitStack
        What is closed when the fit ends, such as its threads.
    device : torch.device or None
        The PyTorch device to compute on, or None for the CPU without PyTorch.

    Examples
    --------
    >>> from nearwise import NCA, base
    >>> with base.fitting(NCA(max_iter=50)) as run:
    ...     run.progress.converged = True  # A solver would set this.
    >>> run.settings.max_iter, run.rng().randint(10)
    (50, 5)
    """

    settings: Settings
    progress: Progress
    resources: ExitStack
    device: Device

    @cached_property
    def workers(self) -> Workers:
        """The threads of the fit. Once they have started, BLAS keeps to one thread in each."""
        return self.resources.enter_context(Workers(self.settings.n_jobs))

    def rng(self) -> np.random.RandomState:
        """Return the source of randomness that the estimator's `random_state` stands for.

        Returns
        -------
        numpy.random.RandomState
            With an integer seed, each call starts the same stream again.
        """
        return random_stream(self.settings.random_state)


def engine_for(run: Run, Z: Rows, y: np.ndarray | None = None, **options: Any) -> Any:
    return new_engine(Z, y, run.workers, device=run.device, **options)


@contextmanager
def fitting(estimator: Estimator, X: MatrixLike | None = None) -> Iterator[Run]:
    """Wrap the body of a `fit` in a ``with`` statement.

    It checks the shared parameters, and undoes a fit that fails. At the end it refuses a
    `components_` that is not finite or is all 0. If the learner has `max_iter` or calls `solve`, it
    also sets `n_iter_` and `converged_`, and warns if the fit was cut short.

    Parameters
    ----------
    estimator : estimator
        The learner that is being fitted.
    X : array-like or None
        The rows. If they are a tensor, the work is done on its device, unless the estimator's
        `device` names another.

    Yields
    ------
    Run
        The limits and resources of the fit.

    Examples
    --------
    >>> from nearwise import NCA, base
    >>> learner = NCA()
    >>> with base.fitting(learner) as run:
    ...     run.progress.converged = True  # A solver would set this.
    >>> learner.n_iter_, learner.converged_
    (0, True)
    """
    with fitting_on(estimator, wanted_device(Settings.of(estimator).device, X)) as run:
        yield run


@contextmanager
def fitting_on(estimator: Any, device: Any) -> Iterator[Run]:
    """`fitting`, with its engines on `device` whatever the estimator says."""
    with atomic_fit(estimator):
        name, settings = type(estimator).__name__, Settings.of(estimator)
        device, is_iterative = engine_device(device), "max_iter" in vars(estimator)
        progress = Progress(settings.max_iter, settings.tol, settings.time_budget)
        progress.can_go_on = settings.warm_start is not None
        with ExitStack() as stack:
            run = Run(settings, progress, stack, device)
            # Idle BLAS threads would spin against an engine's, but a formula needs them all.
            if is_iterative or device is not None:
                n_threads = run.workers.count
            if device is not None:
                stack.enter_context(own_settings(device, n_threads))
            if settings.verbose:
                from nearwise.learn.fitting.display import step_display

                progress.show = stack.enter_context(step_display(name))
            yield run
        if isinstance(estimator, LinearMetric) and "components_" in vars(estimator):
            store_map(estimator, estimator.components_)
        if is_iterative or progress.n_iter or progress.converged:
            estimator.n_iter_, estimator.converged_ = progress.n_iter, progress.shortfall is None
            if progress.shortfall:
                warn(f"{name} {progress.shortfall}", ConvergenceWarning)


def store_map(estimator: Any, components: np.ndarray) -> None:
    if not np.isfinite(components).all():
        raise ValueError("The metric overflows float64. Bring the columns of X nearer to 1.")
    if not components.any():
        raise ValueError(
            f"{type(estimator).__name__} found no direction in X that agrees with y, so its metric "
            "would put all rows at one point. Check y, or try a Kernelized learner."
        )
    estimator.components_ = np.ascontiguousarray(components)
