"""Exact search on a PyTorch device, in tiles that are sized to its free memory.

As on the CPU, a matrix product only rules pairs out, and the rest are measured again. The product
is in float64, which no setting of PyTorch lowers in precision.
"""

import threading

import numpy as np
import torch

from nearwise.engine.interface import Among
from nearwise.engine.lookup import check_spread
from nearwise.engine.staged import Side
from nearwise.runtime.workers import spans

_BYTES_PER_CELL = 128  # at worst, when every pair of a tile must be measured again
_one_at_a_time = threading.Lock()  # Each search may take much of the free memory.


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.as_tensor(np.require(array, requirements=["C", "W"]), device=device)


def tile_cells(device: torch.device) -> int:
    if device.type != "cuda":
        return 1 << 20
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free = torch.cuda.mem_get_info(device)[0] + idle
    # A power of two, so that small changes in free memory do not change the order of any sum.
    return 1 << int(np.clip(np.log2(free / _BYTES_PER_CELL), 16, 27))


def squared_gaps(
    A: torch.Tensor, a: torch.Tensor, B: torch.Tensor, b: torch.Tensor
) -> torch.Tensor:
    size = 1 + tile_cells(A.device) // A.shape[1]
    runs = zip(a.split(size), b.split(size), strict=True)
    return torch.cat([(A[i] - B[j]).square_().sum(1) for i, j in runs])


def between(
    queries: Side, rows: Side, among: Among, k: int, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """See `Backend.between`."""
    with _one_at_a_time:
        device = rows.E.device
        labels = None if among == "all" else [to_device(s.labels, device) for s in (queries, rows)]
        found = search(
            queries.E, rows.E, k, to_device(bounds, device), labels, among, torch.float32
        )
        return found[0].cpu().numpy(), found[1].cpu().numpy()


def search(
    Q: torch.Tensor,
    R: torch.Tensor,
    k: int,
    bounds: torch.Tensor,
    labels: list[torch.Tensor] | None = None,
    among: Among = "all",
    ties: torch.dtype = torch.float64,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Squares that are equal in the type `ties` go to the earlier row."""
    centre = R[:: 1 + len(R) // 128].double().median(dim=0).values
    B, allowance = R.double() - centre, (R.shape[1] + 32) * torch.finfo(torch.float64).eps
    squares, slack = B.square().sum(1), 1 + (R.shape[1] + 32) * torch.finfo(R.dtype).eps
    slack += torch.finfo(ties).eps
    firsts, seconds = [], []
    for tile in spans(len(Q), max(16, tile_cells(R.device) // len(R))):
        A = Q[tile].double() - centre
        own = A.square().sum(1, keepdim=True)
        least = torch.addmm((1 - allowance) * squares, A, B.T, alpha=-2).add_((1 - allowance) * own)
        if labels is not None:
            same = labels[0][tile, None] == labels[1]
            least.masked_fill_(~same if among == "same" else same, torch.nan)
        reach = bounds[tile, None]
        if k:  # The k that may be nearest are certainly within their largest upper bound.
            lows, places = least.topk(k, largest=False, sorted=False)
            highs = (lows + 2 * allowance * (own + squares[places])).nan_to_num(torch.inf)
            reach = torch.minimum(reach, highs.amax(1, keepdim=True))
        a, b = (least <= reach * slack).nonzero(as_tuple=True)
        D = squared_gaps(Q[tile], a, R, b).to(ties if k else Q.dtype)
        a, b, D = (values[bounds[tile][a] >= D] for values in (a, b, D))
        first, second = _best(a, b, D, len(A), k) if k else (a + tile.start, b)
        firsts.append(first)
        seconds.append(second)
    return torch.cat(firsts), torch.cat(seconds)


def _best(
    a: torch.Tensor, b: torch.Tensor, D: torch.Tensor, count: int, k: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The `k` shortest of each query's pairs, which come in rising order of `a` and then `b`."""
    order = D.argsort(stable=True)
    order = order[a[order].argsort(stable=True)]
    rank = torch.arange(len(a), device=a.device) - torch.searchsorted(a.contiguous(), a)
    kept = rank < k
    squares, rows = D.new_full((count, k), torch.inf), b.new_zeros((count, k))
    squares[a[kept], rank[kept]], rows[a[kept], rank[kept]] = D[order[kept]], b[order[kept]]
    return squares, rows


class TorchLookup:
    """As `Lookup`, with the rows on a device."""

    def __init__(self, E: np.ndarray, device: torch.device) -> None:
        check_spread(E)
        self.rows, self._held = E, to_device(E, device)

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        Q = to_device(queries, self._held.device)
        squares, rows = search(Q, self._held, k, Q.new_full((len(Q),), torch.inf))
        return squares.sqrt().cpu().numpy(), rows.cpu().numpy()
