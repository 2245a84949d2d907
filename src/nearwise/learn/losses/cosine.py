"""The logarithmic NCA loss, on a grid of rows of length 1."""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace

from nearwise.engine.interface import Array, Grid
from nearwise.learn.losses.softmax import same_class

_NARROWEST_COMPILED = 0.1  # The kernel's exponential ends at 2 ** -58, and D reaches 4.


@dataclass(frozen=True)
class CosineLoss:
    """Minus the log of each anchor's chance to pick a row of its class, if its grid has one."""

    temperature: float

    def __call__(self, D: Array, grid: Grid) -> tuple[float, Array]:
        xp, width = array_namespace(D), 2 * self.temperature  # D is 2 less twice the cosine.
        if isinstance(D, np.ndarray) and D.dtype == np.float32 and width >= _NARROWEST_COMPILED:
            from nearwise.learn.losses.cosine_kernels import cosine_loss

            own, theirs = (grid.y[rows].astype(np.int32) for rows in (grid.rows, grid.heads))
            return cosine_loss(D, own, theirs, width, slopes := np.empty_like(D)), slopes
        P = xp.min(D, axis=1, keepdims=True) - D
        # The floor keeps float32 clear of subnormal numbers, which are very slow.
        P = xp.maximum(P, xp.full_like(D[:1, :], -60 * width))
        P *= 1 / width
        P = xp.exp(P)
        positive = same_class(D, grid)
        positive *= P
        right, total = (xp.sum(A, axis=1, keepdims=True) for A in (positive, P))
        counts = xp.astype(right > 0, D.dtype)
        right, total = right + (1 - counts), counts * total + (1 - counts)
        positive *= 1 / (width * right)
        P *= counts / (width * total)
        positive -= P
        return float(xp.sum(xp.log(total / right), dtype=xp.float64)), positive
