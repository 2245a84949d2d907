"""Work on blocks of records: on the current Dask cluster if there is one, and else on threads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nearwise.core.workers import Workers, spans
from nearwise.engine.blocks.runners import Cluster, current_client

BLOCK = 8192  # pairs


def map_blocks(
    function: Callable[[Any, np.ndarray], np.ndarray], shared: Any, items: np.ndarray, size: int
) -> np.ndarray:
    """Join ``function(shared, block)`` for all blocks. A worker is sent `shared` only once."""
    blocks = [items[span] for span in spans(len(items), size)] or [items]
    if (client := current_client()) is None:
        with Workers(None) as workers:
            return np.concatenate(workers.map(partial(function, shared), blocks))
    cluster = Cluster(client)
    (handle,) = client.scatter([partial(function, shared)], broadcast=True, hash=False)
    return np.concatenate(cluster.results([cluster.later(_call, handle, b) for b in blocks]))


def _call(function: Callable[[np.ndarray], np.ndarray], block: np.ndarray) -> np.ndarray:
    return function(block)
