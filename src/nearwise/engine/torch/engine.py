"""The engine for rows on a PyTorch device. They stay there; L goes in and a gradient comes out."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from nearwise.engine import edge_lists, interface
from nearwise.engine.cosine import cosine_forces
from nearwise.engine.cpu.grids import grids
from nearwise.engine.interface import EdgeList, Edges, Grid, Loss, PairEdges
from nearwise.engine.staged import Backend, Placements, Search, Side, StagedSearch, search_block
from nearwise.engine.torch.search import between, squared_gaps, tile_cells, to_device
from nearwise.runtime.workers import Workers, spans


def backend_on(device: torch.device) -> Backend:
    def embed(Z: np.ndarray, L: np.ndarray) -> torch.Tensor:
        return to_device(Z, device) @ to_device(L, device).T

    return Backend(partial(TorchEngine, device), embed, between)


class TorchEngine(StagedSearch):
    """See `Engine`."""

    def __init__(
        self, device: torch.device, Z: np.ndarray, y: np.ndarray, dtype: Any, workers: Workers
    ) -> None:
        self._device, self._dtype = device, dtype
        self._Z, self._y = to_device(Z.astype(dtype, copy=False), device), to_device(y, device)
        self._labels = y if y.ndim == 1 else np.zeros(len(y), np.int32)
        self.n_rows = self.n_anchors = len(Z)
        self._placements = Placements[list[tuple[Any, Any]]]()

    def grids(self, n_heads: int) -> EdgeList:
        return grids(self.n_rows, min(n_heads, self.n_rows), self._Z.shape[1])

    def value(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> float:
        if isinstance(edges[0], PairEdges):
            return interface.pair_slopes(self, L, edges[0], loss)[0]
        return self._sum(self._embed(L), edges, loss, None)

    def evaluate(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        if isinstance(edges[0], PairEdges):
            return interface.evaluate_pairs(self, L, edges[0], loss)
        E = self._embed(L)
        F = torch.zeros_like(E)
        return self._sum(E, edges, loss, F), self._gradient_of(F)

    def distances(self, L: np.ndarray, edges: EdgeList) -> np.ndarray:
        E, placed = self._embed(L), self._placements.of(edges, self._place)
        return torch.cat([squared_gaps(E, a, E, block.heads) for block, a in placed]).cpu().numpy()

    def lengths(self, L: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        E, (a, b) = self._embed(L), self._ends(pairs)
        return squared_gaps(E, a, E, b).double().cpu().numpy()

    def gradient(self, L: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        E, (a, b) = self._embed(L), self._ends(pairs)
        F = torch.zeros_like(E)
        _push(F, E, a, b, to_device(weights.astype(self._dtype), self._device))
        return self._gradient_of(F)

    def _scan(self, L: np.ndarray, search: Search) -> Iterator[tuple[int, Any]]:
        rows = Side(self._embed(L), self._labels, np.arange(self.n_rows))
        yield 0, search_block(backend_on(self._device), rows, rows, search)

    def _embed(self, L: np.ndarray) -> torch.Tensor:
        return self._Z @ to_device(L.astype(self._dtype), self._device).T

    def _ends(self, pairs: np.ndarray) -> torch.Tensor:
        return to_device(pairs.T.astype(np.int64), self._device)

    def _gradient_of(self, F: torch.Tensor) -> np.ndarray:
        """``2 F'Z``, with the blocks' products added in float64."""
        runs = spans(len(F), max(256, -(-len(F) // 16)))
        return 2 * torch.stack([(F[r].T @ self._Z[r]).double() for r in runs]).sum(0).cpu().numpy()

    def _place(self, edges: EdgeList) -> list[tuple[Any, Any]]:
        """Each block on the device, with the anchor of each listed edge."""
        put = partial(to_device, device=self._device)
        if isinstance(edges[0], Grid):
            return [(g._replace(heads=put(g.heads).long(), y=self._y), None) for g in edges]
        # Blocks were cut for a CPU's cache, and a GPU wants few large ones.
        count = 1 + 8 * sum(len(block.heads) for block in edges) // tile_cells(self._device)
        placed = []
        for run in spans(len(edges), -(-len(edges) // count)):
            block = edge_lists.joined(edges[run])
            anchors, heads = self._ends(interface.as_pairs(block))
            starts, multiplicity = put(block.starts), put(block.multiplicity)
            placed.append((Edges(block.first_row, starts, heads, multiplicity, self._y), anchors))
        return placed

    def _sum(self, E: torch.Tensor, edges: EdgeList, loss: Loss, F: torch.Tensor | None) -> float:
        total = 0.0
        for block, anchors in self._placements.of(edges, self._place):
            if anchors is None:
                total += _sweep(E, block, loss, F)
            elif len(anchors):
                value, weights = loss(squared_gaps(E, anchors, E, block.heads), block)
                total += value
                if F is not None:
                    _push(F, E, anchors, block.heads, weights)
        return total


def _push(
    F: torch.Tensor, E: torch.Tensor, a: torch.Tensor, b: torch.Tensor, weights: torch.Tensor
) -> None:
    """Add the force of each edge from `a` to `b` to both of its ends."""
    active = weights.nonzero()[:, 0]
    for run in active.split(1 + tile_cells(E.device) // E.shape[1]):
        force = (E[a[run]] - E[b[run]]) * weights[run, None]
        for ends, own in (a[run], force), (b[run], -force):
            # Each of these adds in a fixed order on that kind of device alone.
            if F.is_cuda:
                F.index_put_((ends,), own, accumulate=True)
            else:
                F.index_add_(0, ends, own)


def _sweep(E: torch.Tensor, grid: Grid, loss: Loss, F: torch.Tensor | None) -> float:
    if grid.cosine:
        value, forces = cosine_forces(E, grid, loss, tile_cells(E.device))
        if F is not None:
            F[grid.rows] += forces
        return value
    centre = E[grid.heads[:: 1 + len(grid.heads) // 64]].median(dim=0).values
    B, total = E[grid.heads] - centre, 0.0
    squares = B.square().sum(1)
    for tile in spans(grid.rows.stop - grid.rows.start, 1 + tile_cells(E.device) // len(B)):
        rows = slice(grid.rows.start + tile.start, grid.rows.start + tile.stop)
        A = E[rows] - centre
        is_own = torch.arange(rows.start, rows.stop, device=E.device)[:, None] == grid.heads
        D = torch.addmm(squares, A, B.T, alpha=-2).add_(A.square().sum(1, keepdim=True))
        value, weights = loss(
            D.masked_fill_(is_own, torch.finfo(D.dtype).max / 4), grid._replace(rows=rows)
        )
        total += value
        if F is not None:
            weights.masked_fill_(is_own, 0)
            F[rows] += weights.sum(1, keepdim=True) * A - weights @ B
            F[grid.heads] += weights.sum(0)[:, None] * B - weights.T @ A
    return total
