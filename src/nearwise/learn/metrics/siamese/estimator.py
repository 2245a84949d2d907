"""Siamese networks (Chopra, Hadsell and LeCun 2005; Hadsell, Chopra and LeCun 2006)."""

from __future__ import annotations

import copy
import math
from contextlib import ExitStack
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise.core import devices, extras
from nearwise.core.devices import on_host
from nearwise.core.hints import Device, MatrixLike, Seed, SupervisionLike
from nearwise.core.parameters import COUNT, SWITCH, Rule, one_of
from nearwise.core.registry import estimator
from nearwise.core.rows import check_rows, check_size, densified
from nearwise.core.workers import Workers
from nearwise.learn.base import Metric
from nearwise.learn.fitting.run import fitting_on
from nearwise.learn.geometry.columns import Columns, column_range, share_a_unit, varying_columns
from nearwise.learn.metrics.siamese.batches import batches_for

if TYPE_CHECKING:
    from torch.nn import Module

    from nearwise.learn.metrics.siamese.training import Twin

_USUAL_OUTPUTS = 128  # a usual width for embeddings of images


@estimator
class Siamese(Metric):
    """Train a neural network whose outputs are close for rows or images that are similar.

    The same network maps both members of every pair, which gives the method its name. Use it for
    images, or for many rows whose classes no linear map separates. It needs ``nearwise[torch]``.

    A tenth of the supervision is held out, if there is enough of it. When the loss on that part
    stops falling, the fit returns to its best weights, and finishes on all of the supervision with
    a falling learning rate. That can take many minutes, so consider setting `time_budget`.

    Parameters
    ----------
    network : torch.nn.Module or None
        The network to train. It is copied, and is given float32 rows or images of shape
        (n, channels, height, width). By default it is a multilayer perceptron for rows, and for
        images a small convolutional network that works at up to 48 pixels a side.
    loss : {"contrastive", "energy"}
        The loss on a pair; see the notes below.
    n_components : int or None
        The number of outputs. By default it is 128, or whatever your own network gives.
    units : {"auto", "equal", "own"}
        How `standardize` scales the columns of rows. "equal" gives each the same spread, and "own"
        keeps their proportions. "auto" is "own" for 32 or more columns of similar spread.
    n_neighbors : int
        In a fit with no `y`, how many of its nearest rows each row is taken to be similar to.
    image_shape : tuple of int or None
        Read flat rows as images of this (height, width) or (channels, height, width).
    augment : bool
        Whether to shift, rotate and stretch each training image a little, at random.
    standardize : bool
        Whether to centre and scale each column or channel before the network sees it.
    batch_size : int
        The number of rows in a minibatch.
    learning_rate : float
        The highest learning rate of the optimiser, which is AdamW.
    patience : int or None
        How many checks in a row may fail to lower the held-out loss. None never stops early.
    max_iter : int
        The largest number of minibatches to train on. A fit that is cut short by it warns.
    tol : float
        The fraction by which the held-out loss must fall for a check to count as an improvement.
    time_budget : float or None
        The seconds that the training may take. A fit that is cut short warns. None sets no limit.
    {random_state, n_jobs}
    device : str, torch.device or None
        The PyTorch device to run on, such as "cuda" or "mps". None uses the device of X if X is a
        tensor, and otherwise the CPU.
    {verbose}

    Attributes
    ----------
    weights_ : dict of ndarray
        The state of the network. A model file holds these arrays and no code, so after loading a
        model of your own network, give the module again with ``set_params(network=module)``.
    own_network_ : bool
        Whether the weights belong to a network that you gave.
    loss_ : str
        The loss that was used.
    n_components_ : int
        The number of outputs.
    shape_ : tuple of int
        The shape of one input: (n_features,) or (channels, height, width).
    mean_ : ndarray
        What is subtracted from each column or channel before the network sees it.
    scale_ : ndarray
        The factor that then multiplies each column or channel.
    objective_ : float
        The final mean loss on the part of the supervision that was held out at first.
    n_iter_ : int
        The number of minibatches that the network was trained on.
    converged_ : bool
        Whether the held-out loss stopped falling within the limits. If not, the fit also warned.
    {n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** The fit minimises the mean loss over pairs, where the similar and the dissimilar
    pairs each have half of the weight. With d the distance between the two outputs, a pair costs::

                       similar      dissimilar
        contrastive    d^2 / 2      max(0, 1 - d)^2 / 2
        energy         2 d^2 / Q    2 Q exp(-2.77 d / Q)

    For "contrastive", d is the Euclidean distance. For "energy", the outputs pass through tanh, d
    is the L1 distance, and Q is its largest possible value. A triplet or quadruplet costs a squared
    hinge on the difference of its two distances. The problem is not convex.

    **Cost.** A step is one forward and one backward pass over a minibatch, whatever the number of
    rows. With no `y`, one search for the neighbours of all rows comes first.

    References
    ----------
    Chopra, Hadsell and LeCun (2005). Learning a similarity metric discriminatively, with
    application to face verification. CVPR.

    Hadsell, Chopra and LeCun (2006). Dimensionality reduction by learning an invariant mapping.
    CVPR.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import Siamese
    >>> X, y = load_iris(return_X_y=True)
    >>> metric = Siamese(n_components=2, patience=1, tol=0.5).fit(X[::3], y[::3])
    >>> metric.transform(X).shape
    (150, 2)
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

    network: Module | None = field(default=None, kw_only=False)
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
    random_state: Seed = 0
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False

    def fit(self, X: MatrixLike, y: SupervisionLike | None = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like
            Rows of shape (n, n_features), or images of shape (n, height, width) or
            (n, channels, height, width).
        y : array-like of shape (n,), Pairs, Triplets, Quadruplets or None
            The class label of each row, or judgements about rows. With None, each row counts as
            similar to its nearest rows and dissimilar to all others, which is the DrLIM method.

        Returns
        -------
        self
            The fitted estimator.
        """
        extras.require("torch", "torch")
        from nearwise.learn.metrics.siamese.training import Training

        device = devices.find_device(devices.wanted_device(self.device, X) or "cpu")
        with (
            fitting_on(self, None) as run,
            devices.own_settings(device, run.workers.count),
            ExitStack() as stack,
        ):
            X, rng = self._rows(X, reset=True), run.rng()
            batches = batches_for(X, y, self, rng)
            self._learn_scale(X)
            stack.enter_context(devices.seeded(device, rng.randint(2**31)))
            twin, jitter = self._new_twin(X, device), self.augment and len(self.shape_) == 3
            training = Training(twin, X, batches, run.progress, self.learning_rate, jitter)
            self.objective_ = training.run(self.patience)
            if not np.ptp(on_host(twin.embed(X[:: 1 + len(X) // 256])), axis=0).max() > 0:
                raise ValueError(
                    "The network maps all rows to one point. Lower learning_rate, or check its "
                    "weights."
                )
            weights = twin.network.state_dict()
            self.weights_ = {name: on_host(w).copy() for name, w in weights.items()}
        return self

    def _new_twin(self, X: np.ndarray, device: Any) -> Twin:
        self.own_network_, self.loss_ = self.network is not None, self.loss
        self.n_components_ = self.n_components or _USUAL_OUTPUTS
        twin = self._twin(device)
        try:
            with devices.naming_lack_of_memory():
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
                "X must hold rows, or images of shape (n, height, width) or (n, channels, height, "
                f"width), but its shape is {X.shape}."
            )
        shape = None
        if X.ndim > 2:
            shape = (1, *X.shape[1:])[-3:]
            if X.ndim == 4 and shape[0] > 4 >= shape[2]:
                raise ValueError(
                    f"X has shape {X.shape}, but the channels must come before the height and "
                    "width. Pass X.transpose(0, 3, 1, 2)."
                )
            if not reset and shape != self.shape_:
                raise ValueError(
                    f"These images have shape {shape}, but those in the fit had {self.shape_}."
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
                    f"image_shape={self.image_shape} does not match the {X.shape[1]} columns of X."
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
        from nearwise.learn.metrics.siamese.training import Twin, default_network

        if self.own_network_ and self.network is None:
            raise ValueError(
                "This model holds the weights of your own network, but a model file holds no "
                "code. Call set_params(network=module) with a module of the same layers."
            )
        if self.own_network_:
            network = copy.deepcopy(self.network)
        else:
            network = default_network(self.shape_, self.n_components_, self.loss_)
        return Twin(network, self._prepared, self.loss_, device, **options)

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        torch = extras.require("torch", "torch")
        device = devices.find_device(devices.wanted_device(self.device, X) or "cpu")
        # float64 is cheap for a perceptron, and keeps a row's place the same in any batch.
        precise = len(self.shape_) == 1 and not self.own_network_ and device.type != "mps"
        with Workers(self.n_jobs) as workers, devices.own_settings(device, workers.count):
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
