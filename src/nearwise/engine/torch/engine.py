"""The engine for rows on a PyTorch device. They stay there; L goes in and a gradient comes out."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from nearwise.core.workers import Workers, spans
from nearwise.engine import edge_lists, interface
from nearwise.engine.cpu.grids import cosine_forces, grids
from nearwise.engine.interface import EdgeList, Edges, Grid, Loss
from nearwise.engine.staged import Backend, Placements, Search, Side, StagedSearch, search_block
from nearwise.engine.torch.search import between, others_within
from nearwise.engine.torch.tensors import pass_cells, push, squared_gaps, tile_cells, to_device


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
        self._L, self._E = np.empty(0), self._Z[:0]
        self._measured: tuple[EdgeList, list[torch.Tensor]] | None = None

    def grids(self, n_heads: int) -> EdgeList:
        return grids(self.n_rows, min(n_heads, self.n_rows), self._Z.shape[1])

    def some_impostors(self, L: np.ndarray, targets: EdgeList, slack: float) -> EdgeList:
        side, bounds = self._side(L), self._margins(L, targets, slack)

        def within(rows: slice, limit: float) -> np.ndarray | None:
            return others_within(Side(*(field[rows] for field in side)), bounds[rows], limit)

        return edge_lists.draft_impostors(within, self.n_rows, L, targets)

    def _value(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> float:
        return self._sum(self._embed(L), edges, loss, None)

    def _evaluate(self, L: np.ndarray, edges: EdgeList, loss: Loss) -> tuple[float, np.ndarray]:
        E = self._embed(L)
        F = torch.zeros_like(E)
        return self._sum(E, edges, loss, F), self._gradient_of(F)

    def distances(self, L: np.ndarray, edges: EdgeList) -> np.ndarray:
        return torch.cat(self._measure(self._embed(L), edges)).cpu().numpy()

    def lengths(self, L: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        E = self._embed(L)
        return squared_gaps(E, E, self._ends(pairs)).double().cpu().numpy()

    def gradient(self, L: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        F = torch.zeros_like(E := self._embed(L))
        push(F, E, self._ends(pairs), to_device(weights.astype(self._dtype), self._device))
        return self._gradient_of(F)

    def _scan(self, L: np.ndarray, search: Search) -> Iterator[tuple[int, Any]]:
        rows = self._side(L)
        yield 0, search_block(backend_on(self._device), rows, rows, search)

    def _all_within(self, L: np.ndarray, bounds: np.ndarray, limit: float) -> np.ndarray | None:
        return others_within(self._side(L), bounds, limit)

    def _side(self, L: np.ndarray) -> Side:
        return Side(self._embed(L), self._labels, np.arange(self.n_rows))

    def _embed(self, L: np.ndarray) -> torch.Tensor:
        if not np.array_equal(L := L.astype(self._dtype), self._L):
            self._L, self._E, self._measured = L, self._Z @ to_device(L, self._device).T, None
        return self._E

    def _measure(self, E: torch.Tensor, edges: EdgeList) -> list[torch.Tensor]:
        """Each placed block's squared lengths. A solver often asks twice about one point."""
        placed = self._placements.of(edges, self._place)
        if self._measured is None or self._measured[0] is not edges:
            self._measured = edges, [squared_gaps(E, E, pairs) for _, pairs in placed]
        return self._measured[1]

    def _ends(self, pairs: np.ndarray) -> torch.Tensor:
        return to_device(pairs.astype(np.int64), self._device)

    def _gradient_of(self, F: torch.Tensor) -> np.ndarray:
        """``2 F'Z``, with the blocks' products added in float64."""
        runs = spans(len(F), max(256, -(-len(F) // 16)))
        return 2 * torch.stack([(F[r].T @ self._Z[r]).double() for r in runs]).sum(0).cpu().numpy()

    def _place(self, edges: EdgeList) -> list[tuple[Any, Any]]:
        """Each block on the device, with both ends of each listed edge."""
        put = partial(to_device, device=self._device)
        if isinstance(edges[0], Grid):
            return [(g._replace(heads=put(g.heads).long(), y=self._y), None) for g in edges]
        # Blocks were cut for a CPU's cache, and a GPU wants few large ones.
        count = 1 + 8 * sum(len(block.heads) for block in edges) // tile_cells(self._device)
        placed = []
        for run in spans(len(edges), -(-len(edges) // count)):
            block = edge_lists.joined(edges[run])
            pairs, heads = self._ends(interface.as_pairs(block)), put(block.heads).long()
            starts, multiplicity = put(block.starts), put(block.multiplicity)
            placed.append((Edges(block.first_row, starts, heads, multiplicity, self._y), pairs))
        return placed

    def _sum(self, E: torch.Tensor, edges: EdgeList, loss: Loss, F: torch.Tensor | None) -> float:
        placed, total = self._placements.of(edges, self._place), 0.0
        if isinstance(edges[0], Grid):
            return sum(_sweep(E, grid, loss, F) for grid, _ in placed)
        for (block, pairs), D in zip(placed, self._measure(E, edges), strict=True):
            if len(pairs):
                value, weights = loss(D.clone(), block)  # A loss may write over its distances.
                total += value
                if F is not None:
                    push(F, E, pairs, weights)
        return total


def _sweep(E: torch.Tensor, grid: Grid, loss: Loss, F: torch.Tensor | None) -> float:
    if grid.cosine:
        value, forces = cosine_forces(E, grid, loss, pass_cells(E.device))
        if F is not None:
            F[grid.rows] += forces
        return value
    # On CUDA, `median` along an axis raises if the caller asks for deterministic algorithms.
    sample = E[grid.heads[:: 1 + len(grid.heads) // 64]]
    centre = sample.sort(dim=0).values[(len(sample) - 1) // 2]
    B, total = E[grid.heads] - centre, 0.0
    squares = B.square().sum(1)
    for tile in spans(grid.rows.stop - grid.rows.start, max(32, pass_cells(E.device) // len(B))):
        rows = slice(grid.rows.start + tile.start, grid.rows.start + tile.stop)
        A = E[rows] - centre
        is_itself = torch.arange(rows.start, rows.stop, device=E.device)[:, None] == grid.heads
        D = torch.addmm(squares, A, B.T, alpha=-2).add_(A.square().sum(1, keepdim=True))
        D.masked_fill_(is_itself, torch.finfo(D.dtype).max / 4)
        value, weights = loss(D, grid._replace(rows=rows))
        total += value
        if F is not None:
            weights.masked_fill_(is_itself, 0)
            F[rows] += weights.sum(1, keepdim=True) * A - weights @ B
            F[grid.heads] += weights.sum(0)[:, None] * B - weights.T @ A
    return total
