"""The default networks, and the training of any network.

Saved weights belong to these exact layers, so they never change. Training is by Adam, at a steady
rate until the held-out loss stalls, and then at a falling rate on everything.
"""

import copy
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from nearwise.core import clock
from nearwise.core.workers import spans
from nearwise.learn.losses import pairwise as losses
from nearwise.learn.metrics.siamese.batches import Batch, Batches
from nearwise.learn.solvers.progress import Progress

LONGEST_SIDE = 48  # Larger images are averaged down to this.
_WIDTHS = 32, 64, 128, 128
_FEWEST_ON_A_SPHERE = 8  # outputs
# The type is named, since PyTorch's default one would change the weights that a seed gives.
_linear = partial(nn.Linear, dtype=torch.float32)

_WARM_UP = 20  # steps
_FEWEST_BETWEEN_CHECKS, _MOST_BETWEEN_CHECKS = 25, 400
_AS_GOOD_AS_NONE = 0.05  # of the first loss, which on easy data shrinks by `tol` for ever
_STEADY = 0.6  # the share of the steps and of the time that the steady rate may take


class _OntoSphere(nn.Module):
    """Unrelated outputs then lie just past the unit margin, with no need to collapse any class.

    So the network keeps what tells apart classes that it has not seen.
    """

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        return 0.75 * functional.normalize(outputs)


class _Shrink(nn.AdaptiveAvgPool2d):
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if images.is_mps:  # There each side must be a multiple of the new one.
            return super().forward(images.cpu()).to(images.device)
        return super().forward(images)


def default_network(shape: tuple[int, ...], n_outputs: int, loss: str) -> nn.Module:
    """A perceptron for rows, and a convolutional network for (channels, height, width)."""
    layers: list[nn.Module] = []
    width = shape[0]
    if len(shape) == 1:
        layers, width = [_linear(width, 256), nn.ReLU()], 256
    else:
        sides = [max(1, round(side * min(1, LONGEST_SIDE / max(shape[1:])))) for side in shape[1:]]
        layers.append(nn.Identity() if max(shape[1:]) <= LONGEST_SIDE else _Shrink(sides))
        for wider in _WIDTHS:
            pool = nn.MaxPool2d(2, ceil_mode=True)
            layers += [
                nn.Conv2d(width, wider, 3, padding=1, bias=False, dtype=torch.float32),
                pool,
                nn.BatchNorm2d(wider),
                nn.ReLU(),
            ]
            width, sides = wider, [-(-side // 2) for side in sides]
            if max(sides) <= 4:
                break
        layers.append(nn.Flatten())
        width *= math.prod(sides)
        if loss == "contrastive" and n_outputs >= _FEWEST_ON_A_SPHERE:
            return nn.Sequential(*layers, _linear(width, n_outputs), _OntoSphere())
    return nn.Sequential(*layers, _linear(width, 256), nn.ReLU(), _linear(256, n_outputs))


def jittered(images: torch.Tensor) -> torch.Tensor:
    """Each image shifted, turned and stretched by a few percent."""
    if images.is_mps:  # Not every release has border padding there.
        return jittered(images.cpu()).to(images.device)
    largest = images.new_tensor([[0.1, 0.1, 0.12], [0.1, 0.1, 0.12]])
    draws = torch.rand(len(images), 2, 3, dtype=images.dtype, device=images.device)
    moves = torch.eye(2, 3, dtype=images.dtype, device=images.device) + largest * (2 * draws - 1)
    grid = functional.affine_grid(moves, images.shape, align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


@dataclass
class Twin:
    """One network that embeds both ends of every pair."""

    network: torch.nn.Module
    prepare: Callable[[np.ndarray], np.ndarray]
    loss: str
    device: torch.device
    dtype: torch.dtype = torch.float32

    def __post_init__(self) -> None:
        self.network.to(self.device, self.dtype)

    def outputs(self, X: np.ndarray, *, jitter: bool = False) -> torch.Tensor:
        batch = torch.as_tensor(self.prepare(X), dtype=self.dtype, device=self.device)
        batch = jittered(batch) if jitter else batch
        if batch.ndim == 4 and isinstance(self.network, torch.nn.Sequential):
            batch = batch.to(memory_format=torch.channels_last)  # Much quicker to pool on a CPU.
        E = self.network(batch).reshape(len(X), -1)
        return torch.tanh(E) if self.loss == "energy" else E

    def embed(self, X: np.ndarray) -> torch.Tensor:
        self.network.eval()
        with torch.no_grad():
            blocks = spans(len(X), 8 + (1 << 17) // X[0].size)
            return torch.cat([self.outputs(X[rows]) for rows in blocks])

    def cost(self, E: torch.Tensor, batch: Batch) -> torch.Tensor:
        index = torch.as_tensor(batch.positions, device=E.device)
        weights = torch.as_tensor(batch.weights, dtype=E.dtype, device=E.device)
        bound, is_energy = 2.0 * E.shape[1], self.loss == "energy"
        measure = from_table if E.is_cpu else from_differences
        near, *far = measure(E, index, 1 if is_energy else 2)
        if batch.similar is None:
            return losses.ranking(near, far[0], bound / 4 if is_energy else losses.MARGIN) @ weights
        similar = torch.as_tensor(batch.similar, device=E.device)
        if is_energy:
            return losses.energy(near, similar, bound) @ weights
        return losses.contrastive(near, similar) @ weights


def from_table(E: torch.Tensor, index: torch.Tensor, norm: int) -> list[torch.Tensor]:
    """The distances along each two columns of `index`. On a CPU, a seed fixes the gradient."""
    D = torch.cdist(E, E, norm, "donot_use_mm_for_euclid_dist").flatten()
    return [D.index_select(0, ends[:, 0] * len(E) + ends[:, 1]) for ends in index.split(2, dim=1)]


def from_differences(E: torch.Tensor, index: torch.Tensor, norm: int) -> list[torch.Tensor]:
    """The same for a GPU, where the gradient of `index_select` adds up in no fixed order."""
    return [
        torch.linalg.vector_norm(E[ends[:, 0]] - E[ends[:, 1]], norm, dim=1)
        for ends in index.split(2, dim=1)
    ]


@dataclass
class Training:
    twin: Twin
    X: np.ndarray
    batches: Batches
    progress: Progress
    learning_rate: float
    jitter: bool

    def run(self, patience: int | None) -> float:
        """Return the last validation loss."""
        self._optimiser = torch.optim.AdamW(self.twin.network.parameters(), self.learning_rate)
        progress, seconds = self.progress, self.progress.seconds_left
        self._steady(patience, (1 - _STEADY) * seconds if np.isfinite(seconds) else 0)
        n_steps = min(progress.max_iter - progress.n_iter, int(progress.n_iter * (1 / _STEADY - 1)))
        seconds = progress.seconds_left - self._validation_seconds
        began = clock.now()
        for step, batch in zip(range(n_steps), self._minibatches(everything=True), strict=False):
            if (spent := clock.now() - began) >= seconds:
                break
            self._step(batch, 1 - max(step / n_steps, spent / seconds))
        return self._validation_loss()

    def _steady(self, patience: int | None, reserve: float) -> None:
        progress, network = self.progress, self.twin.network
        between = np.clip(len(self.X) // 128, _FEWEST_BETWEEN_CHECKS, _MOST_BETWEEN_CHECKS)
        lowest, best, stalls = self._validation_loss(), None, 0
        floor = _AS_GOOD_AS_NONE * lowest
        for batch in self._minibatches(everything=False):
            self._step(batch, min(1, (progress.n_iter + 1) / _WARM_UP))
            if progress.n_iter >= _STEADY * progress.max_iter or not progress.may_step(reserve):
                progress.obstacle = self._cut_short()
                return
            if patience is None or progress.n_iter % between:
                continue
            stalls += 1
            value = self._validation_loss()
            if best is None or value < lowest - progress.tol * max(lowest, floor):
                lowest, best, stalls = value, copy.deepcopy(network.state_dict()), 0
            if stalls >= patience:
                network.load_state_dict(best)
                progress.converged = True
                return

    def _cut_short(self) -> str:
        progress = self.progress
        limit = progress.name_limit(steps=progress.n_iter >= _STEADY * progress.max_iter)
        return f"stopped at {limit} before its held-out loss stopped falling. Raise that limit."

    def _minibatches(self, *, everything: bool) -> Iterator[Batch]:
        return itertools.chain.from_iterable(map(self.batches.epoch, itertools.repeat(everything)))

    def _step(self, batch: Batch, pace: float) -> None:
        self.twin.network.train()
        self._optimiser.param_groups[0]["lr"] = pace * self.learning_rate
        self._optimiser.zero_grad()
        cost = self.twin.cost(self.twin.outputs(self.X[batch.rows], jitter=self.jitter), batch)
        if not torch.isfinite(cost):
            raise ValueError("The network's loss is no longer finite. Lower learning_rate.")
        cost.backward()
        self._optimiser.step()
        self.progress.record(cost.item())

    def _validation_loss(self) -> float:
        began, validation = clock.now(), self.batches.validation
        value = self.twin.cost(self.twin.embed(self.X[validation.rows]), validation).item()
        self._validation_seconds = clock.now() - began
        return value
