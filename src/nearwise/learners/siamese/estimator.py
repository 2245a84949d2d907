"""Siamese networks (Chopra, Hadsell and LeCun 2005; Hadsell, Chopra and LeCun 2006)."""

from __future__ import annotations

import copy
import math
from contextlib import ExitStack
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise import extras
from nearwise.fitting.run import fitting_on
from nearwise.geometry.columns import Columns, column_range, share_a_unit, varying_columns
from nearwise.learners.base import Metric
from nearwise.networks.batches import batches_for
from nearwise.registry import estimator
from nearwise.runtime.devices import find_device, on_host, wanted_device
from nearwise.runtime.torch_settings import own_settings, seeded
from nearwise.runtime.workers import Workers
from nearwise.validation.parameters import COUNT, SWITCH, Rule, one_of
from nearwise.validation.rows import check_rows, check_size, densified

if TYPE_CHECKING:
    from nearwise.networks.training import Twin

_USUAL_OUTPUTS = 128


@estimator
class Siamese(Metric):
    """Train one network so that its outputs lie near for rows or images that are alike.

    `X` holds rows, or images as (n, h, w) or (n, c, h, w). `y` is labels, `Pairs`, `Triplets` or
    `Quadruplets`. With no `y`, a row is like its nearest neighbours and unlike the rest (DrLIM).

    A tenth of the supervision is held out, if there is enough. Once the loss on it stalls, the fit
    goes back to its best weights, and ends with a falling learning rate on all of it.

    Parameters
    ----------
    network : torch.nn.Module, optional
        It is copied, and gets float32 rows or (n, c, h, w) images. By default, a perceptron or a
        small convolutional network that works at up to 48 pixels a side.
    loss : "contrastive" or "energy"
        With d the distance between outputs, "contrastive" costs ``d^2 / 2`` for a similar pair and
        ``max(0, 1 - d)^2 / 2`` for another. "energy" puts the outputs through tanh, and with d
        the L1 distance and Q its bound costs ``2 d^2 / Q`` and ``2 Q exp(-2.77 d / Q)``.
        Comparisons take a squared hinge on the difference of their two distances.
    n_components : int, optional
        The default network's outputs, 128 if not given.
    n_neighbors : int
        For a fit with no `y`.
    image_shape : tuple, optional
        Read flat rows as images of this (h, w) or (c, h, w).
    augment : bool
        Shift, turn and stretch each training image a little.
    standardize : bool
        Centre and scale each column or channel before the network sees it.
    batch_size, learning_rate
        For AdamW.
    patience : int or None
        How many checks in a row may fail to lower the held-out loss by `tol`. None never stops.
    max_iter, tol, units, time_budget, random_state, n_jobs, device, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    weights_ : dict of arrays
        The network's state. A model file holds these and no code, so after loading a model of
        your own module, hand the module back with ``set_params(network=module)``.
    objective_ : float
        The mean loss on the part that was held out at first.
    n_iter_, converged_
    """

    _own_rules: ClassVar = {
        "network": Rule(
            lambda v: v is None or hasattr(v, "state_dict"), "a torch.nn.Module or None"
        ),
        "loss": one_of("contrastive", "energy"),
        "augment": SWITCH,
        "patience": COUNT.or_(None),
        "image_shape": Rule(
            lambda v: np.shape(v) in ((2,), (3,)) and all(map(COUNT.allows, v)),
            "(h, w) or (c, h, w)",
        ).or_(None),
    }

    network: Any = field(default=None, kw_only=False)
    loss: str = "contrastive"
    n_components: int | None = None
    units: str = "auto"
    n_neighbors: int = 5
    image_shape: tuple[int, ...] | None = None
    augment: bool = True
    standardize: bool = True
    batch_size: int = 128
    learning_rate: float = 2e-3
    patience: int | None = 8
    max_iter: int = 50_000
    tol: float = 1e-2
    time_budget: float | None = None
    random_state: Any = 0
    n_jobs: int | None = None
    device: Any = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the rows or images `X`, and any supervision `y`."""
        extras.require("torch", "torch")
        from nearwise.networks.training import Training

        device = find_device(wanted_device(self.device, X) or "cpu")
        with (
            fitting_on(self, None) as run,
            own_settings(device, run.workers.count),
            ExitStack() as stack,
        ):
            X, rng = self._rows(X, reset=True), run.rng()
            batches = batches_for(X, y, self, rng)
            self._learn_scale(X)
            stack.enter_context(seeded(device, rng.randint(2**31)))
            twin, jitter = self._new_twin(X, device), self.augment and len(self.shape_) == 3
            training = Training(twin, X, batches, run.progress, self.learning_rate, jitter)
            self.objective_ = training.run(self.patience)
            if not np.ptp(on_host(twin.embed(X[:: 1 + len(X) // 256])), axis=0).max() > 0:
                raise ValueError(
                    "The network maps all rows to one point. Lower learning_rate, or check its "
                    "weights."
                )
            self.weights_ = {
                name: on_host(w).copy() for name, w in twin.network.state_dict().items()
            }
        return self

    def _new_twin(self, X: np.ndarray, device: Any) -> Twin:
        self.own_network_, self.loss_ = self.network is not None, self.loss
        self.n_components_ = self.n_components or _USUAL_OUTPUTS
        twin = self._twin(device)
        try:
            self.n_components_ = twin.embed(X[:2]).shape[1]
        except RuntimeError as error:
            raise ValueError(
                f"The network does not take batches of shape (n, *{self.shape_}): {error}"
            ) from error
        if self.n_components not in (None, self.n_components_):
            raise ValueError(
                f"n_components={self.n_components}, but the network gives "
                f"{self.n_components_} outputs."
            )
        return twin

    def _rows(self, X: Any, *, reset: bool = False) -> np.ndarray:
        X = on_host(X) if hasattr(X, "shape") else np.asarray(X)
        if X.ndim > 4:
            raise ValueError(
                f"X must hold rows, or images as (n, h, w) or (n, c, h, w), not {X.shape}."
            )
        shape = None
        if X.ndim > 2:
            shape = (1, *X.shape[1:])[-3:]
            if X.ndim == 4 and shape[0] > 4 >= shape[2]:
                raise ValueError(
                    f"X has shape {X.shape}, and channels come first. Pass X.transpose(0, 3, 1, 2)."
                )
            if not reset and shape != self.shape_:
                raise ValueError(
                    f"These images have shape {shape}, and the fitted ones {self.shape_}."
                )
            X = X.reshape(len(X), math.prod(shape))
            X = X.astype(np.float32) if X.dtype.itemsize <= 2 else X
        X = densified(check_rows(X, self, reset=reset))
        if reset:
            self.shape_: tuple[int, ...] = shape or (
                X.shape[1:] if self.image_shape is None else (1, *self.image_shape)[-3:]
            )
            if math.prod(self.shape_) != X.shape[1]:
                raise ValueError(
                    f"image_shape={self.image_shape} does not make {X.shape[1]} columns."
                )
        return X

    def _learn_scale(self, X: np.ndarray) -> None:
        varying_columns(*column_range(X))
        width = self.shape_[0]
        self.mean_, self.scale_ = np.zeros(width), np.ones(width)
        if not self.standardize:
            return
        sample = X[:: 1 + X.size // (1 << 23)]
        cells = sample.reshape(len(sample), width, -1).transpose(0, 2, 1).reshape(-1, width)
        columns = Columns(cells)
        self.mean_, self.scale_ = cells.mean(axis=0, dtype=float), np.zeros(width)
        shared = share_a_unit(columns.spread) if self.units == "auto" else self.units == "own"
        shared &= len(self.shape_) == 1
        self.scale_[columns.kept] = 1 / (np.median(columns.spread) if shared else columns.spread)

    def _prepared(self, X: np.ndarray) -> np.ndarray:
        cells = (X.reshape(len(X), self.shape_[0], -1) - self.mean_[:, None]) * self.scale_[:, None]
        return cells.reshape(-1, *self.shape_)

    def _twin(self, device: Any, **options: Any) -> Twin:
        from nearwise.networks.layers import default_network
        from nearwise.networks.training import Twin

        if self.own_network_ and self.network is None:
            raise ValueError(
                "This model holds the weights of your own network, but a model file holds no "
                "code. Call set_params(network=module) with a module of the same layers."
            )
        network = (
            copy.deepcopy(self.network)
            if self.own_network_
            else default_network(self.shape_, self.n_components_, self.loss_)
        )
        return Twin(network, self._prepared, self.loss_, device, **options)

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        torch = extras.require("torch", "torch")
        device = find_device(wanted_device(self.device, X) or "cpu")
        # float64 is cheap for a perceptron, and keeps a row's place the same in any batch.
        precise = len(self.shape_) == 1 and not self.own_network_ and device.type != "mps"
        with Workers(self.n_jobs) as workers, own_settings(device, workers.count):
            with torch.random.fork_rng([]):
                twin = self._twin(device, dtype=torch.float64 if precise else torch.float32)
            twin.network.load_state_dict({k: torch.tensor(w) for k, w in self.weights_.items()})
            E = on_host(twin.embed(self._rows(X))).astype(float)
        check_size(E)
        return E

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array, tags.target_tags.required = True, False
        return tags
