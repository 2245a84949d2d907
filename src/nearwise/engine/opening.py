"""The choice of engine for some rows."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from nearwise.core.workers import Workers
from nearwise.engine.blocks.matrix import Blocked, is_on_cluster
from nearwise.engine.blocks.runners import Threads


@contextmanager
def _first_import() -> Iterator[None]:
    """Importing numba makes little garbage, but sets off collections for a third of its time."""
    pauses = gc.isenabled() and "numba" not in sys.modules
    if pauses:
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()


def new_engine(
    Z: np.ndarray | Blocked,
    y: np.ndarray | None,
    workers: Workers,
    *,
    precise: bool = True,
    device: Any = None,
    anchors: np.ndarray | None = None,
) -> Any:
    """An `Engine` that holds `Z` in float64 if `precise`, and else in float32.

    `y` is class numbers or a matrix of targets. A search needs the classes sorted, unless `Z` is
    `Blocked`. With `anchors`, edges leave those rows alone, and number them in that order.
    """
    with _first_import():
        from nearwise.engine.blocks.engine import BlockEngine
        from nearwise.engine.cpu.engine import CPU

    backend, dtype = CPU, np.float64 if precise else np.float32
    y = np.zeros(len(Z), np.int32) if y is None else y.astype(dtype if y.ndim > 1 else np.int32)
    if device is not None:
        if is_on_cluster(Z):
            raise ValueError("A fit on a Dask cluster uses its CPUs. Leave device= out.")
        from nearwise.engine.torch.engine import backend_on

        backend = backend_on(device)
    if anchors is not None and not isinstance(Z, Blocked):
        Z = Blocked.of(Threads(workers.count), [Z], [len(Z)], Z.shape[1])
    if isinstance(Z, Blocked):
        return BlockEngine(Z, y, anchors, dtype, backend, workers)
    return backend.hold(Z, y, dtype, workers)


@contextmanager
def open_engine(
    Z: np.ndarray | Blocked, y: np.ndarray | None = None, *, n_jobs: int | None, **options: Any
) -> Iterator[Any]:
    """`new_engine`, on threads of its own."""
    with Workers(n_jobs) as workers:
        yield new_engine(Z, y, workers, **options)
