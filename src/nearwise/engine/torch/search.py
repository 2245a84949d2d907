"""Exact search on a PyTorch device, in tiles that are sized to its free memory.

As on the CPU, a float32 matrix product only rules pairs out, with an allowance for its rounding,
and the rest are measured again from the rows themselves. One more pass over a tile takes the least
of each small group of its cells, and only the groups that hold a near row are read again.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch.nn.functional import pad

from nearwise.engine.cpu.copies import earlier_copies
from nearwise.engine.cpu.sketch import Frame
from nearwise.engine.cpu.tiles import Points
from nearwise.engine.interface import Among
from nearwise.engine.lookup import check_spread
from nearwise.engine.staged import Side
from nearwise.engine.torch.tensors import OnHost, pass_cells, squared_gaps, tile_cells, to_device
from nearwise.runtime.torch_settings import own_settings
from nearwise.runtime.workers import spans

_GROUP, _TILE_QUERIES = 16, 256
_LARGEST_NORM = 1e30  # squared, in float32
_MOST_DOUBTS = 64  # for each query, past which a product in float64 is cheaper than measuring them
_one_at_a_time = threading.Lock()  # Each search may take much of the free memory.


class _TooCoarseError(Exception):
    """float32 cannot hold these rows, or its rounding lets too many pairs through."""


class _Wanted(NamedTuple):
    """Each query looks among the rows ``first:last``, which may go round past the end."""

    first: np.ndarray  # Neither falls from one query to the next.
    last: np.ndarray
    bounds: torch.Tensor  # squared
    k: int  # 0 lists every row within the bound
    ties: torch.dtype  # Squares that are equal in this type go to the earlier row.


class _Search:
    """Rows `R`, as centred and scaled sketches that never overstate a distance."""

    def __init__(
        self, R: torch.Tensor, frame: Frame, dtype: torch.dtype, labels: np.ndarray | None = None
    ) -> None:
        self._R, self._frame, self._dtype = R, frame, dtype
        # The worst rounding of a dot product, and of the rows on their way into it.
        self._allowance = (R.shape[1] + 32) * torch.finfo(dtype).eps
        self._underflow = 1e8 * torch.finfo(dtype).tiny
        self._sketch = self._sketched(R)
        halves = self._sketch[:, -1].cpu().numpy()
        self._earlier_copies = cache(
            lambda: earlier_copies(Points(cast(Any, OnHost(R)), halves, halves, 1.0), labels)
        )

    def _sketched(self, E: torch.Tensor) -> torch.Tensor:
        """Each row is followed by half of its squared norm, less the allowance."""
        centre, scale, axes = self._frame
        centre, axes = (a if a is None else to_device(a, E.device).double() for a in (centre, axes))
        width = (E if axes is None else axes).shape[1]
        sketch = E.new_zeros((len(E) + _GROUP, width + 1), dtype=self._dtype)
        for run in spans(len(E), 1 + pass_cells(E.device) // E.shape[1]):
            block = (E[run] - centre).div_(scale)
            sketch[run, :-1] = block = block if axes is None else block @ axes
            sketch[run, -1] = block.square_().sum(1) * (1 - self._allowance) / 2 - self._underflow
        if self._dtype == torch.float32 and not sketch[:, -1].max() < _LARGEST_NORM:
            raise _TooCoarseError
        return sketch

    def find(self, Q: torch.Tensor, wanted: _Wanted) -> tuple[torch.Tensor, torch.Tensor]:
        """Each query's squares and rows, nearest first, or if k is 0 both ends of every pair."""
        n, cells, B = len(self._R), tile_cells(Q.device), self._sketch
        if wanted.k and (earlier := self._earlier_copies()) is not None:
            B = B.clone()
            B[:n, -1].masked_fill_(to_device(earlier[:n] >= wanted.k, Q.device), torch.inf)
        if wanted.last[-1] > n:
            B = torch.cat([B[:n], B])
        A = self._sketched(Q)[: len(Q)].neg_()
        halves, A[:, -1] = -A[:, -1].double(), 1
        widest = max(1, int((wanted.last - wanted.first).max()))
        # Few queries where their ranges are short, since a tile spans the ranges of them all.
        count = max(_TILE_QUERIES, min(cells // widest, widest))
        width = _even_share(widest + 2 * count, cells // count)
        memory = B.new_empty(min(count, len(Q)) * (width + _GROUP))
        answers = []
        for run in spans(len(Q), count):
            own = _Wanted(*(field[run] for field in wanted[:3]), *wanted[3:])
            first, second = self._find_some(
                Q[run], halves[run], own, _tiles(A[run], B, own, width, memory)
            )
            answers.append((first if wanted.k else first + run.start, second))
        firsts, seconds = zip(*answers, strict=True)
        return torch.cat(firsts), torch.cat(seconds)

    def _find_some(
        self,
        Q: torch.Tensor,
        halves: torch.Tensor,
        wanted: _Wanted,
        tiles: Iterator[tuple[int, torch.Tensor]],
    ) -> tuple[torch.Tensor, torch.Tensor]:
        (_, _, bounds, k, ties), R = wanted, self._R
        slack = 1 + (R.shape[1] + 32) * torch.finfo(R.dtype).eps + torch.finfo(ties).eps
        # A row's norm is bounded by the query's and their distance, and so is the rounding.
        blur = 7 * self._allowance * halves.abs() + 8 * self._underflow
        best = (
            Q.new_full((len(Q), k), torch.inf, dtype=ties),
            torch.zeros((len(Q), k), dtype=torch.int64, device=Q.device),
        )
        found = [best[1].new_empty((0, 2))]
        for start, tile in tiles:
            minima, reach = tile.amin(1), bounds * (0.5 / self._frame.scale**2)
            if 0 < k <= minima.shape[1]:
                farthest = (_kth_or_above(minima, k) + halves + blur) / (1 - 5 * self._allowance)
                reach = torch.fmin(reach, farthest)
            gates = (reach * slack * (1 + self._allowance) - halves).to(tile.dtype)
            a, b = _cells_below(tile, minima, gates)
            doubts = (blur > reach / 16).index_select(0, a).sum()
            if self._dtype == torch.float32 and doubts > (_MOST_DOUBTS + 2 * k) * len(Q):
                raise _TooCoarseError
            pairs = torch.stack([a, b.add_(start).remainder_(len(R))], 1)
            D = squared_gaps(Q, R, pairs).to(ties)
            inside = (bounds.index_select(0, a) >= D).nonzero()[:, 0]
            pairs = pairs.index_select(0, inside)
            if k:
                best = _merged(best, pairs, D.index_select(0, inside))
                bounds = torch.minimum(bounds, best[0][:, -1])
            else:
                found.append(pairs)
        a, b = best if k else torch.cat(found).T
        return a, b


def _even_share(count: int, most: int) -> int:
    return -(-count // -(-count // most))


def _tiles(
    A: torch.Tensor, B: torch.Tensor, wanted: _Wanted, width: int, memory: torch.Tensor
) -> Iterator[tuple[int, torch.Tensor]]:
    """Yield the first row of each tile, and its products as (query, place in group, group).

    A group's rows lie far apart, since rows that follow each other are often alike.
    """
    first, last = wanted.first, wanted.last
    for start in range(first[0], last[-1], width):
        size = min(width, last[-1] - start)
        group = int(np.clip(size // max(4 * wanted.k, 1), 1, _GROUP))
        stop = start + size + -size % group
        tile = memory[: len(A) * (stop - start)].view(len(A), -1)
        torch.mm(A, B[start:stop].T, out=tile)
        tile[:, size:] = torch.inf
        for limits, is_outside in (first, torch.lt), (last, torch.ge):
            low, high = np.clip(limits[[0, -1]] - start, 0, size)
            if low < high:
                columns = torch.arange(start + low, start + high, device=A.device)
                mask = is_outside(columns, to_device(limits, A.device)[:, None])
                tile[:, low:high].masked_fill_(mask, torch.inf)
        yield start, tile.view(len(A), group, -1)


def _kth_or_above(minima: torch.Tensor, k: int) -> torch.Tensor:
    """A value that `k` cells of each line do not exceed. Selecting is slow, so it sees few."""
    fold = max(1, minima.shape[1] // (3 * k + 16))
    few = minima[:, : minima.shape[1] // fold * fold].unflatten(1, (fold, -1)).amin(1)
    return few.topk(k, largest=False, sorted=False).values.amax(1)


def _cells_below(
    tile: torch.Tensor, minima: torch.Tensor, gates: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The query and the column of each cell that lies below its query's gate, by rising query."""
    _, size, n_groups = tile.shape
    a, groups = (minima < gates[:, None]).nonzero().T.contiguous()
    # Every run of cells that a group could be, so that one index picks a whole group.
    runs = tile.flatten().unfold(0, 1 + (size - 1) * n_groups, 1)[:, ::n_groups]
    cells = runs[a * (size * n_groups) + groups]
    hits, places = (cells < gates.index_select(0, a)[:, None]).nonzero().T.contiguous()
    return a.index_select(0, hits), groups.index_select(0, hits) + places * n_groups


def _merged(
    best: tuple[torch.Tensor, torch.Tensor], pairs: torch.Tensor, D: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The nearest of each query's `best` so far and its `pairs`, which come by rising query."""
    (count, k), (a, b) = best[0].shape, pairs.T.contiguous()
    sizes = torch.bincount(a, minlength=count)
    width = k + int(sizes.max())
    offsets = k + width * torch.arange(count, device=a.device) - (sizes.cumsum(0) - sizes)
    cells = torch.arange(len(a), device=a.device) + offsets.index_select(0, a)
    squares, rows = pad(best[0], (0, width - k), value=torch.inf), pad(best[1], (0, width - k))
    squares.view(-1)[cells], rows.view(-1)[cells] = D, b
    if D.dtype == torch.float32:  # Its bits and the row make one key, so nothing is sorted twice.
        order = (squares.view(torch.int32).long() << 32 | rows).topk(k, largest=False).indices
    else:
        order = rows.argsort()
        order = order.gather(1, squares.gather(1, order).argsort(stable=True)[:, :k])
    return squares.gather(1, order), rows.gather(1, order)


class _Rows:
    """Rows made ready for searches in float32, or in float64 where that proves too coarse."""

    def __init__(self, R: torch.Tensor, frame: Frame, labels: np.ndarray | None = None) -> None:
        self._narrow = cache(lambda: _Search(R, frame, torch.float32, labels))
        self._wide = cache(lambda: _Search(R, frame._replace(scale=1.0), torch.float64, labels))

    def find(self, Q: torch.Tensor, wanted: _Wanted) -> tuple[torch.Tensor, torch.Tensor]:
        with suppress(_TooCoarseError):
            return self._narrow().find(Q, wanted)
        return self._wide().find(Q, wanted)


def between(
    queries: Side, rows: Side, among: Among, k: int, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """See `Backend.between`."""
    (Q, R), n = (queries.E, rows.E), len(rows.E)
    start, end = (np.searchsorted(rows.labels, queries.labels, side) for side in ("left", "right"))
    ranges = {"all": (0 * start, 0 * start + n), "same": (start, end), "other": (end, n + start)}
    frame = Frame.around(sample := cast(np.ndarray, OnHost(Q)))
    if not k and n > 8 * _TILE_QUERIES:
        frame = frame.shortened(sample, bounds)
    with _one_at_a_time:
        wanted = _Wanted(
            *ranges[among], to_device(bounds, Q.device), k, torch.float32 if k else Q.dtype
        )
        first, second = _Rows(R, frame, rows.labels).find(Q, wanted)
        return first.cpu().numpy(), second.cpu().numpy()


class TorchLookup:
    """As `Lookup`, with the rows on a device."""

    def __init__(self, E: np.ndarray, device: torch.device) -> None:
        check_spread(E)
        self.rows, self._device = E, device
        self._held = _Rows(to_device(E, device), Frame.around(E))

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        # The allowance is for a product in full float32, which the caller may have turned off.
        with own_settings(self._device, torch.get_num_threads()):
            Q, first = to_device(queries, self._device), np.zeros(len(queries), int)
            bounds = Q.new_full((len(Q),), torch.inf)
            wanted = _Wanted(first, first + len(self.rows), bounds, k, torch.float64)
            squares, rows = self._held.find(Q, wanted)
        return squares.sqrt().cpu().numpy(), rows.cpu().numpy()
