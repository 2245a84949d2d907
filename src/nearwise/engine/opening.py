"""The choice of engine for some rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from nearwise.engine.blocks import Blocked
from nearwise.engine.devices import find_device, torch_threads
from nearwise.engine.runners import Threads
from nearwise.engine.workers import Workers


@contextmanager
def open_engine(
    Z: np.ndarray | Blocked,
    y: np.ndarray | None = None,
    *,
    precise: bool = True,
    n_jobs: int | None,
    device: Any = None,
    anchors: np.ndarray | None = None,
) -> Iterator[Any]:
    """An `Engine` that holds `Z` in float64 if `precise`, and else in float32.

    `y` is class numbers, which are sorted unless `Z` is `Blocked`, or a matrix of targets.
    With `anchors`, edges leave those rows alone.
    """
    from nearwise.engine.block_engine import BlockEngine
    from nearwise.engine.cpu import CPU

    dtype = np.float64 if precise else np.float32
    y = np.zeros(len(Z), np.int32) if y is None else y.astype(dtype if y.ndim > 1 else np.int32)
    if anchors is not None and not isinstance(Z, Blocked):
        Z = Blocked.of(Threads(n_jobs), [Z], [len(Z)], Z.shape[1])
    with Workers(n_jobs) as workers, ExitStack() as stack:
        backend = CPU
        if device is not None:
            device = find_device(device)
            from nearwise.engine.torch_engine import backend_on

            backend = backend_on(device)
            stack.enter_context(torch_threads(workers.count))
        if isinstance(Z, Blocked):
            yield BlockEngine(Z, y, anchors, dtype, backend, workers)
        else:
            yield backend.hold(Z, y, dtype, workers)
