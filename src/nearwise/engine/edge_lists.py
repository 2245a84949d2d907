"""Edge lists as NumPy arrays, which every engine builds and any engine can read."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from nearwise.engine.cpu import edge_kernels
from nearwise.engine.interface import Edges, as_pairs

BLOCK_WORK = 1 << 21  # edges times columns, with some fixed work per edge

# Impostors are sampled once they pass both of these.
IMPOSTORS_IN_ALL, IMPOSTORS_PER_ROW = 4_000_000, 200
_DRAFT_STRIDE, _DRAFT_IMPOSTORS = 4, 24  # the least stride, and the most edges for each row

Within = Callable[[slice, float], np.ndarray | None]
"""Some rows and a limit -> the impostor pairs among those rows, or None if they pass the limit."""


def most_impostors(n_anchors: int) -> int:
    return max(IMPOSTORS_IN_ALL, IMPOSTORS_PER_ROW * n_anchors)


def draft_impostors(within: Within, n: int, L: np.ndarray, targets: list[Edges]) -> list[Edges]:
    """`Engine.impostors` among rows whose numbers differ by a multiple of a stride.

    That takes a fraction of the time, and the stride grows until the edges are few.
    """
    stride = _DRAFT_STRIDE
    while (pairs := _within_strides(within, n, stride)) is None:
        stride *= 4
    # A large map would overfit a thin sample.
    while len(pairs) > max(_DRAFT_IMPOSTORS * n, 8 * L.size) and n > 64 * stride:
        stride *= 2
        pairs = pairs[(pairs[:, 0] - pairs[:, 1]) & (stride - 1) == 0]
    edges = sort_by_anchor([*map(as_pairs, targets), pairs], n)
    return in_blocks(*edges, np.full(n, float(stride)), len(L))


def _within_strides(within: Within, n: int, stride: int) -> np.ndarray | None:
    found = []
    for first in range(min(stride, n)):
        if (pairs := within(slice(first, None, stride), most_impostors(n) / stride)) is None:
            return None
        found.append(pairs)
    return np.concatenate(found)


def in_blocks(
    sizes: np.ndarray, heads: np.ndarray, multiplicity: np.ndarray, width: int, fewest: int = 1
) -> list[Edges]:
    """Cut the edges, of which each anchor has `sizes`, into blocks of like work."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    per_block = min(max(BLOCK_WORK // (width + 32), len(heads) // 256), 1 + len(heads) // fewest)
    cuts = np.searchsorted(starts, np.arange(0, len(heads), per_block))
    return [
        Edges(a, starts[a : b + 1] - starts[a], heads[starts[a] : starts[b]], multiplicity[a:b])
        for a, b in pairwise(sorted({0, *cuts.tolist(), len(sizes)}))
    ]


def joined(blocks: list[Edges]) -> Edges:
    """Consecutive blocks as one."""
    fields = ((np.diff(block.starts), block.heads, block.multiplicity) for block in blocks)
    sizes, heads, multiplicity = map(np.concatenate, zip(*fields, strict=True))
    return Edges(blocks[0].first_row, np.concatenate([[0], np.cumsum(sizes)]), heads, multiplicity)


def sort_by_anchor(pairs: list[np.ndarray], n_anchors: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each anchor's number of edges, and the heads in a stable order of anchors."""
    sizes = np.zeros(n_anchors, np.int64)
    for part in pairs:
        edge_kernels.file_under_anchors(part, sizes, np.empty(0, np.int32))
    cursors, heads = np.cumsum(sizes) - sizes, np.empty(sizes.sum(), np.int32)
    for part in pairs:
        edge_kernels.file_under_anchors(part, cursors, heads)
    return sizes, heads


def longest(edges: Edges, D: np.ndarray) -> np.ndarray:
    """Each anchor's largest squared edge length, or -inf if it has no edge."""
    lengths = np.full(len(edges.starts) - 1, -np.inf)
    has_any = np.diff(edges.starts) > 0
    lengths[has_any] = np.maximum.reduceat(D, edges.starts[:-1][has_any])
    return lengths
