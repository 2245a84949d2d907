"""Moving arrays to a device, sizing the work there, and the sums over edges that all else uses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.functional import embedding_bag

_BYTES_PER_CELL = 128  # at worst, when every pair of a tile must be measured again


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.as_tensor(np.require(array, requirements=["C", "W"]), device=device)


class OnHost:
    """A tensor for NumPy code that reads only some of its rows. No others leave the device."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor, self.shape = tensor, tuple(tensor.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self._tensor[rows].cpu().numpy()


def tile_cells(device: torch.device) -> int:
    """How many pairs of rows a search compares at once."""
    if device.type != "cuda":
        return 1 << 22
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free = torch.cuda.mem_get_info(device)[0] + idle
    # A power of two, so that small changes in free memory do not change the order of any sum.
    return 1 << int(np.clip(np.log2(free / _BYTES_PER_CELL), 16, 27))


def pass_cells(device: torch.device) -> int:
    """The size of an array that is passed over several times. On a CPU it stays in cache."""
    return tile_cells(device) if device.type == "cuda" else 1 << 18


def _differences(A: torch.Tensor, B: torch.Tensor, pairs: torch.Tensor) -> Iterator[torch.Tensor]:
    """``A[a] - B[b]`` for a run of the pairs at a time."""
    size = max(1, min(len(pairs), pass_cells(A.device) // A.shape[1]))
    if A is not B:
        for run in pairs.split(size):
            yield A.index_select(0, run[:, 0]).sub_(B.index_select(0, run[:, 1]))
        return
    # A bag of two rows, weighted 1 and -1, reads and subtracts them in one pass.
    signs, starts = A.new_tensor([1, -1]).repeat(size), 2 * torch.arange(size, device=A.device)
    for run in pairs.split(size):
        weights, offsets = signs[: 2 * len(run)], starts[: len(run)]
        yield embedding_bag(run.flatten(), A, offsets, mode="sum", per_sample_weights=weights)


def squared_gaps(A: torch.Tensor, B: torch.Tensor, pairs: torch.Tensor) -> torch.Tensor:
    """From the differences, so that rows far from the origin lose nothing."""
    return torch.cat([gaps.square_().sum(1) for gaps in _differences(A, B, pairs)])


def push(F: torch.Tensor, E: torch.Tensor, pairs: torch.Tensor, weights: torch.Tensor) -> None:
    """Add the force of each pair to both of its ends."""
    active, done = weights.nonzero()[:, 0], 0
    pairs, weights = pairs.index_select(0, active), weights.index_select(0, active)
    a, b = pairs.T.contiguous()
    for forces in _differences(E, E, pairs):
        run = slice(done, done := done + len(forces))
        forces *= weights[run, None]
        _add_rows(F, a[run], forces)
        _add_rows(F, b[run], forces.neg_())


def _add_rows(F: torch.Tensor, positions: torch.Tensor, rows: torch.Tensor) -> None:
    # Each of these adds in a fixed order on that kind of device alone.
    if F.is_cuda:
        F.index_put_((positions,), rows, accumulate=True)
    else:
        F.index_add_(0, positions, rows)
