"""The searches that the torch engine and an index make, each an exact one among sketches."""

import threading
from typing import cast

import numpy as np
import torch

from nearwise.core.devices import own_settings
from nearwise.engine.cpu.sketch import Frame
from nearwise.engine.interface import Among
from nearwise.engine.lookup import check_spread
from nearwise.engine.staged import Side
from nearwise.engine.torch.sketches import Found, Searchable, Wanted
from nearwise.engine.torch.tensors import OnHost, to_device

_ROWS_TO_SHORTEN = 2048
_TIER_ROWS, _TIER_WORK, _MOST_TIERS = 1000, 100_000, 8  # Work is rows times columns, and 16 more.
_one_at_a_time = threading.Lock()  # Each search may take much of the free memory.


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
        own = to_device(queries.numbers, device).index_select(0, a)
        ends = torch.stack([own, to_device(met.numbers, device).index_select(0, b)], 1).int()
        reach = to_device(np.where(tiers[theirs] > tier, bounds[theirs], -np.inf), device)
        is_mutual = reach.index_select(0, b) >= squares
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
    wanted = Wanted(
        *ranges[among], to_device(bounds, Q.device), k, torch.float32 if k else Q.dtype, limit
    )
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
