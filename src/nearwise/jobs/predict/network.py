"""A linear map, learned by gradient descent as the first layer of a radial basis function network.

It costs the same for any number of rows, and with many rows it finds interactions that a
recursive feature machine misses. Only the map is kept.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from nearwise.core import clock
from nearwise.learn.solvers.kernel_ridge import distances

# A step costs the product of these three, and the most steps then bound the time for any rows.
# A small table needs the fewest steps, since its epochs are short. Decay fades as the rows grow.
_DIMENSIONS, _CENTRES, _BATCH = 16, 160, 256
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS, _WARM_UP = 16, 400, 1600, 20
_RATE, _OUTPUT_RATE, _DECAY_ROWS = 0.03, 0.09, 8000
_SOFTENING = 0.01  # The kernel has a corner at each centre.


class Weights(NamedTuple):
    map: np.ndarray
    centres: np.ndarray
    outputs: np.ndarray
    intercepts: np.ndarray


def gradients(net: Weights, Z: np.ndarray, Y: np.ndarray, are_classes: bool) -> Weights:
    """Of the mean log loss for classes, or else of half the mean squared error."""
    E = Z @ net.map
    D = distances(E, net.centres)
    K = np.exp(-D)
    scores = K @ net.outputs + net.intercepts
    if are_classes:
        scores = expit(scores) if Y.shape[1] == 1 else softmax(scores, axis=1)
    slopes = (scores - Y) / len(Y)
    pulls = slopes * net.outputs.T if Y.shape[1] == 1 else slopes @ net.outputs.T
    pulls *= K
    pulls /= np.add(D, _SOFTENING, out=D)
    on_rows = pulls @ net.centres - pulls.sum(axis=1, keepdims=True) * E
    on_centres = pulls.T @ E - pulls.sum(axis=0)[:, None] * net.centres
    return Weights(Z.T @ on_rows, on_centres, K.T @ slopes, slopes.sum(axis=0))


def learn_map(
    Z: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    are_classes: bool,
    deadline: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Run Adam, with weight decay on the map. The rate reaches 0 by the `deadline` at last."""
    Z, Y, began = Z.astype(np.float32, copy=False), Y.astype(np.float32), clock.now()
    n_steps = int(np.clip(_EPOCHS * len(Z) / _BATCH, _FEWEST_STEPS, _MOST_STEPS))
    batches = rng.choice(len(Z), (n_steps, _BATCH), p=weights / weights.sum())
    net, decay = _start(Z, Y, are_classes, rng), _DECAY_ROWS / len(Z)
    means, squares = ([np.zeros_like(part) for part in net] for _ in range(2))
    for step, rows in enumerate(batches, 1):
        spent = max(step / n_steps, (clock.now() - began) / max(deadline - began, 1e-3))
        if spent >= 1:
            break
        pace = min(step / _WARM_UP, 1) * (1 - spent)
        found = gradients(net, Z[rows], Y[rows], are_classes)
        net.map[:] *= 1 - pace * _RATE * decay
        for part, gradient, mean, square in zip(net, found, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            rate = pace * (_OUTPUT_RATE if part is net.outputs else _RATE)
            part -= rate * (1 - 0.99**step) ** 0.5 * mean / (np.sqrt(square) + 1e-9)
    return net.map.T.astype(float)


def _start(Z: np.ndarray, Y: np.ndarray, are_classes: bool, rng: np.random.Generator) -> Weights:
    L = rng.normal(size=(Z.shape[1], _DIMENSIONS))
    L /= np.sqrt(2 * (Z[:2000] @ L).var(axis=0).sum())
    centres, shares = Z[:_CENTRES] @ L, Y.mean(axis=0)
    intercepts = logit(shares.clip(1e-4, 1 - 1e-4)) if are_classes else shares
    parts = L, centres, np.zeros((len(centres), Y.shape[1])), intercepts
    return Weights(*(part.astype(np.float32) for part in parts))
