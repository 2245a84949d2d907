"""Adam at a steady rate until the held-out loss stalls, then at a falling rate on everything."""

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from nearwise.core import clock
from nearwise.core.workers import spans
from nearwise.learn.losses import pairwise as losses
from nearwise.learn.metrics.siamese.batches import Batch, Batches
from nearwise.learn.metrics.siamese.layers import jittered
from nearwise.learn.solvers.progress import Progress

_WARM_UP = 20  # steps
_FEWEST_BETWEEN_CHECKS, _MOST_BETWEEN_CHECKS = 25, 400
_AS_GOOD_AS_NONE = 0.05  # of the first loss, which on easy data shrinks by `tol` for ever
_STEADY = 0.6  # the share of the steps and of the time that the steady rate may take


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
            return torch.cat(
                [self.outputs(X[rows]) for rows in spans(len(X), 8 + (1 << 17) // X[0].size)]
            )

    def cost(self, E: torch.Tensor, batch: Batch) -> torch.Tensor:
        index = torch.as_tensor(batch.places, device=E.device)
        weights = torch.as_tensor(batch.weights, dtype=E.dtype, device=E.device)
        bound, is_energy = 2.0 * E.shape[1], self.loss == "energy"
        measure = from_table if E.is_cpu else from_differences
        near, *far = measure(E, index, 1 if is_energy else 2)
        if batch.similar is None:
            costs = losses.ranking(near, far[0], bound / 4 if is_energy else losses.MARGIN)
        else:
            similar = torch.as_tensor(batch.similar, device=E.device)
            costs = (
                losses.energy(near, similar, bound)
                if is_energy
                else losses.contrastive(near, similar)
            )
        return costs @ weights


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
            if (value := self._validation_loss()) < lowest - progress.tol * max(
                lowest, floor
            ) or best is None:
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
