"""The logarithmic NCA loss, compiled for float32."""

import numpy as np

from nearwise.core.jit import summing_kernel
from nearwise.engine.cpu.lanes import exp2

_F = np.float32


@summing_kernel
def cosine_loss(
    D: np.ndarray, own: np.ndarray, theirs: np.ndarray, width: float, slopes: np.ndarray
) -> float:
    """`CosineLoss`, with the derivatives written to `slopes`. The labels are `own` and `theirs`."""
    value, rate = 0.0, _F(-np.log2(np.e) / width)
    for a in range(len(D)):
        label, right, total = own[a], _F(0), _F(0)
        for j in range(D.shape[1]):
            weight = exp2(rate * min(D[a, j], _F(4))) * _F(D[a, j] < _F(1e37))
            slopes[a, j] = weight
            total += weight
            right += weight * _F(theirs[j] == label)
        if right == 0:
            slopes[a] = 0
            continue
        value += np.log(np.float64(total) / right)
        other = _F(-1 / (width * total))
        same = _F(1 / (width * right)) + other
        for j in range(D.shape[1]):
            slopes[a, j] *= same if theirs[j] == label else other
    return value
