"""Exact search among rows on a PyTorch device, in tiles that are sized to its free memory.

As on the CPU, a float32 matrix product only rules pairs out, with an allowance for its rounding,
and the rest are measured again from the rows themselves. One more pass over a tile takes the least
of each small group of its cells, and only the groups that hold a near row are read again.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch.nn.functional import pad

from nearwise.core.devices import own_settings
from nearwise.core.workers import spans
from nearwise.engine.cpu.sketch import Frame, earlier_copies
from nearwise.engine.cpu.tiles import Points
from nearwise.engine.interface import Among
from nearwise.engine.lookup import check_spread
from nearwise.engine.staged import Side
from nearwise.engine.torch.tensors import OnHost, pass_cells, squared_gaps, tile_cells, to_device

_ROWS_TO_SHORTEN = 2048  # With fewer, finding the axes takes longer than they save.
_TIER_ROWS, _TIER_WORK, _MOST_TIERS = 1000, 100_000, 8  # Work is rows times columns, and 16 more.
_one_at_a_time = threading.Lock()  # Each search may take much of the free memory.

_GROUP = 16  # cells whose least is tested first. Larger groups have more to read again.
_TILE_QUERIES = 256  # at least, since a thinner matrix product wastes the device
_LARGEST_NORM = 1e30  # squared, in float32
_MOST_DOUBTS = 64  # for each query, past which a product in float64 is cheaper than measuring them
_FEW_RANGES = 32  # in a tile, which are cheaper to cut one by one than with a mask
_BITS = {torch.float32: torch.int32, torch.float64: torch.int64}


class Wanted(NamedTuple):
    """Each query looks among the rows ``first:last``, which may go round past the end."""

    first: np.ndarray  # Neither falls from one query to the next.
    last: np.ndarray
    bounds: torch.Tensor  # squared
    k: int  # 0 lists every row within the bound
    ties: torch.dtype  # Squares that are equal in this type go to the earlier row.
    limit: float = np.inf  # A search that lists pairs may stop once it has more than this.


class Found(NamedTuple):
    """With `k`, a row for each query, nearest first; or else an entry for each pair."""

    squares: torch.Tensor
    rows: torch.Tensor  # or the (query, row) pairs


class Searchable:
    """Rows made ready for searches in float32, or in float64 where that proves too coarse."""

    def __init__(self, R: torch.Tensor, frame: Frame, labels: np.ndarray | None = None) -> None:
        self._narrow = cache(lambda: _Sketches(R, frame, torch.float32, labels))
        self._wide = cache(lambda: _Sketches(R, frame._replace(scale=1.0), torch.float64, labels))

    def find(self, Q: torch.Tensor, wanted: Wanted) -> Found:
        with suppress(_TooCoarseError):
            return self._narrow().find(Q, wanted)
        return self._wide().find(Q, wanted)


class _TooCoarseError(Exception):
    """float32 cannot hold these rows, or its rounding lets too many pairs through."""


class _Sketches:
    """Centred, scaled rows, whose products with queries never exceed half a squared distance."""

    def __init__(
        self, R: torch.Tensor, frame: Frame, dtype: torch.dtype, labels: np.ndarray | None
    ) -> None:
        self._R, self._frame, self._dtype, self._labels = R, frame, dtype, labels
        # The worst rounding of a dot product, and of the rows on their way into it.
        self._allowance = (R.shape[1] + 32) * torch.finfo(dtype).eps * 2
        self._underflow = 1e8 * torch.finfo(dtype).tiny
        self._rows = self._sketched(R)

    def _sketched(self, E: torch.Tensor) -> torch.Tensor:
        """Each row is followed by 1, and by half of its squared norm less the allowance."""
        centre, scale, axes = self._frame
        origin = to_device(centre.astype(float), E.device)
        turn = None if axes is None else to_device(axes, E.device)
        width = (E if turn is None else turn).shape[1]
        sketch = E.new_ones((len(E) + _GROUP, width + 2), dtype=self._dtype)
        for run in spans(len(E), 1 + pass_cells(E.device) // E.shape[1]):
            block = (E[run] - origin).div_(scale)
            sketch[run, :-2] = block = block if turn is None else block @ turn
            sketch[run, -1] = block.square_().sum(1) * (1 - self._allowance) / 2 - self._underflow
        if self._dtype == torch.float32 and not sketch[:, -1].max() < _LARGEST_NORM:
            raise _TooCoarseError
        return sketch

    @cached_property
    def _earlier_copies(self) -> np.ndarray | None:
        halves = self._rows[:, -1].cpu().numpy()
        return earlier_copies(Points(cast(Any, OnHost(self._R)), halves, halves, 1.0), self._labels)

    def find(self, Q: torch.Tensor, wanted: Wanted) -> Found:
        n, cells, B, k = len(self._R), tile_cells(Q.device), self._rows, wanted.k
        if k and (earlier := self._earlier_copies) is not None:
            B, is_surplus = B.clone(), to_device(earlier[:n] >= k, Q.device)
            B[:n, -1].masked_fill_(is_surplus, torch.inf)
        if wanted.last[-1] > n:
            B = torch.cat([B[:n], B])
        A = self._sketched(Q)[: len(Q)]
        A = torch.cat([-A[:, :-2], A[:, -2:].flip(1)], 1)
        # A near row's norm is bounded by the query's and their distance, and so is the rounding.
        blur = 7 * self._allowance * A[:, -2].abs().double() + 8 * self._underflow
        widest = max(1, int((wanted.last - wanted.first).max()))
        # A tile spans the ranges of all its queries, so they are few beside a short range.
        count = min(len(Q), max(_TILE_QUERIES, min(cells // widest, widest // 8)))
        if wanted.first[0] == wanted.first[-1] and wanted.last[0] == wanted.last[-1]:
            count = min(len(Q), max(count, cells // widest))
        width = min(cells // count, len(B))
        memory, answers, n_pairs = B.new_empty(count * (width + _GROUP)), [], 0
        for run in spans(len(Q), count):
            part = Wanted(wanted.first[run], wanted.last[run], wanted.bounds[run], k, wanted.ties)
            tiles = _tiles(A[run], B, part, width, memory)
            answers.append(self._in_tiles(Q[run], blur[run], part, tiles))
            if not k:
                answers[-1].rows[:, 0] += run.start
                if (n_pairs := n_pairs + len(answers[-1].rows)) > wanted.limit:
                    break
        return Found(*map(torch.cat, zip(*answers, strict=True)))

    def _in_tiles(
        self,
        Q: torch.Tensor,
        blur: torch.Tensor,
        wanted: Wanted,
        tiles: Iterator[tuple[int, torch.Tensor]],
    ) -> Found:
        bounds, k, ties, R = wanted.bounds, wanted.k, wanted.ties, self._R
        slack = 1 + (R.shape[1] + 32) * torch.finfo(R.dtype).eps + torch.finfo(ties).eps
        squares = Q.new_full((len(Q), k) if k else (0,), torch.inf, dtype=ties)
        found = [Found(squares, Q.new_zeros((len(Q), k) if k else (0, 2), dtype=torch.int64))]
        for start, tile in tiles:
            # Whole numbers compare faster. They misorder only cells below 0, which pass any gate.
            minima = tile.view(_BITS[tile.dtype]).amin(1).view(tile.dtype)
            radii = bounds * (0.5 / self._frame.scale**2)
            if 0 < k <= minima.shape[1]:
                farthest = (_kth_or_above(minima, k) + blur) / (1 - 5 * self._allowance)
                radii = torch.fmin(radii, farthest)
            gates = (radii * slack * (1 + self._allowance)).to(tile.dtype)
            a, b = _cells_below(tile, minima, gates)
            doubts = (blur > radii / 16).index_select(0, a).sum()
            if self._dtype == torch.float32 and doubts > (_MOST_DOUBTS + 2 * k) * len(Q):
                raise _TooCoarseError
            pairs = torch.stack([a, torch.where((b := b + start) < len(R), b, b - len(R))], 1)
            D = squared_gaps(Q, R, pairs).to(ties)
            inside = (bounds.index_select(0, a) >= D).nonzero()[:, 0]
            found.append(Found(D.index_select(0, inside), pairs.index_select(0, inside)))
            if k:
                found = [_merged(*found)]
                bounds = torch.minimum(bounds, found[0].squares[:, -1])
        return Found(*map(torch.cat, zip(*found, strict=True)))


def _tiles(
    A: torch.Tensor, B: torch.Tensor, wanted: Wanted, most: int, memory: torch.Tensor
) -> Iterator[tuple[int, torch.Tensor]]:
    """Yield the first row of each tile, and its products as (query, position in group, group).

    A group's rows lie far apart, since rows that follow each other are often alike.
    """
    first, last = wanted.first, wanted.last
    total = max(1, last[-1] - first[0])
    width = -(-total // -(-total // most))
    cuts = [0, *(np.flatnonzero(np.diff(first + last)) + 1), len(A)]
    for start in range(first[0], last[-1], width):
        size = min(width, last[-1] - start)
        group = int(np.clip(size // max(4 * wanted.k, 1), 1, _GROUP))
        stop = start + size + -size % group
        tile = memory[: len(A) * (stop - start)].view(len(A), -1)
        torch.mm(A, B[start:stop].T, out=tile)
        low, high = (np.clip(limits - start, 0, size) for limits in (first, last))
        if len(cuts) <= _FEW_RANGES:
            for top, bottom in pairwise(cuts):
                tile[top:bottom, : low[top]].fill_(torch.inf)
                tile[top:bottom, high[top] :].fill_(torch.inf)
        else:
            columns = torch.arange(stop - start, device=A.device)
            left, right = slice(low[-1]), slice(high[0], None)
            tile[:, left].masked_fill_(columns[left] < to_device(low[:, None], A.device), torch.inf)
            is_past = columns[right] >= to_device(high[:, None], A.device)
            tile[:, right].masked_fill_(is_past, torch.inf)
        yield start, tile.view(len(A), group, -1)


def _kth_or_above(minima: torch.Tensor, k: int) -> torch.Tensor:
    """A value that `k` cells of each row do not exceed. Selecting is slow, so it sees few."""
    fold = max(1, minima.shape[1] // (3 * k + 16))
    few = minima[:, : minima.shape[1] // fold * fold].unflatten(1, (fold, -1)).amin(1)
    return few.topk(k, largest=False, sorted=False).values.amax(1)


def _cells_below(
    tile: torch.Tensor, minima: torch.Tensor, gates: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The query and the column of each cell that lies below its query's gate, by rising query."""
    _, size, n_groups = tile.shape
    hits = (minima < gates[:, None]).flatten().nonzero()[:, 0].int()
    a = hits // n_groups
    steps = torch.arange(0, size * n_groups, n_groups, dtype=torch.int32, device=tile.device)
    members = ((hits + a * ((size - 1) * n_groups))[:, None] + steps).flatten()
    cells = tile.flatten().index_select(0, members).view(-1, size)
    hits = (cells < gates.index_select(0, a)[:, None]).flatten().nonzero()[:, 0].int()
    a = a.index_select(0, hits // size)
    return a.long(), (members.index_select(0, hits) - a * (size * n_groups)).long()


def _merged(best: Found, pairs: Found) -> Found:
    """The nearest of each query's `best` so far and its `pairs`, which come by rising query."""
    (count, k), D, (a, b) = best.squares.shape, pairs.squares, pairs.rows.T.contiguous()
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
    return Found(squares.gather(1, order), rows.gather(1, order))


def between(
    queries: Side, rows: Side, among: Among, k: int, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """See `Backend.between`."""
    frame = Frame.around(sample := cast(np.ndarray, OnHost(queries.E)))
    if not k and len(rows.E) > _ROWS_TO_SHORTEN:
        frame = frame.shortened(sample, bounds)
    squares, found = _find(queries, rows, among, k, bounds, frame)
    first, second = (squares, found) if k else found.T
    return first.cpu().numpy(), second.cpu().numpy()


def others_within(rows: Side, bounds: np.ndarray, limit: float = np.inf) -> np.ndarray | None:
    """The numbers of all (row, other-class row) pairs within the first one's squared bound.

    Rows go in tiers of falling bound. A pair from two tiers is met only once, by the end that
    reaches farther, and serves both. The answer is None if the pairs are more than `limit`.
    """
    n, device = len(bounds), rows.E.device
    frame = Frame.around(sample := cast(np.ndarray, OnHost(rows.E))).shortened(sample, bounds)
    worthwhile = min(n // _TIER_ROWS, n * (rows.E.shape[1] + 16) // _TIER_WORK)
    count, tiers = int(np.clip(worthwhile, 1, _MOST_TIERS)), np.empty(n, int)
    tiers[np.argsort(-bounds, kind="stable")] = np.arange(n) * count // n
    pairs = []
    for tier in range(count):
        (ours, queries), (theirs, met) = rows.by_class(tiers == tier), rows.by_class(tiers >= tier)
        squares, found = _find(queries, met, "other", 0, bounds[ours], frame, limit)
        a, b = found.T.contiguous()
        anchors = to_device(queries.numbers, device).index_select(0, a)
        ends = torch.stack([anchors, to_device(met.numbers, device).index_select(0, b)], 1).int()
        radii = to_device(np.where(tiers[theirs] > tier, bounds[theirs], -np.inf), device)
        is_mutual = radii.index_select(0, b) >= squares
        pairs += [ends, ends.index_select(0, is_mutual.nonzero()[:, 0]).flip(1)]
        if (limit := limit - len(ends) - len(pairs[-1])) < 0:
            return None
    return torch.cat(pairs).cpu().numpy()


def _find(
    queries: Side,
    rows: Side,
    among: Among,
    k: int,
    bounds: np.ndarray,
    frame: Frame,
    limit: float = np.inf,
) -> Found:
    Q, n = queries.E, len(rows.E)
    start, end = (np.searchsorted(rows.labels, queries.labels, side) for side in ("left", "right"))
    ranges = {"all": (0 * start, 0 * start + n), "same": (start, end), "other": (end, n + start)}
    ties = torch.float32 if k else Q.dtype
    wanted = Wanted(*ranges[among], to_device(bounds, Q.device), k, ties, limit)
    with _one_at_a_time:
        return Searchable(rows.E, frame, rows.labels).find(Q, wanted)


class TorchLookup:
    """As `Lookup`, with the rows on a device."""

    def __init__(self, E: np.ndarray, device: torch.device) -> None:
        check_spread(E)
        self.rows, self._device = E, device
        with _one_at_a_time, own_settings(device, torch.get_num_threads()):
            self._held = Searchable(to_device(E, device), Frame.around(E))

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        # The allowance is for a product in full float32, which the caller may have turned off.
        with _one_at_a_time, own_settings(self._device, torch.get_num_threads()):
            Q, first = to_device(queries, self._device), np.zeros(len(queries), int)
            bounds = Q.new_full((len(Q),), torch.inf)
            wanted = Wanted(first, first + len(self.rows), bounds, k, torch.float64)
            squares, rows = self._held.find(Q, wanted)
            return squares.sqrt().cpu().numpy(), rows.cpu().numpy()
