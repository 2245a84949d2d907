"""From a smoother's scores to probabilities. `shares` are the classes' shares of the rows."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_MOST_CELLS = 200_000  # rows times classes, which is ample for three parameters
# Toward the usual values, which decide where held-out rows say little. Log odds are nearly right.
_PULLS, _PULLS_OF_LOG_ODDS = (0.02, 0.5, 0.045), (10.0, 10.0)


def class_numbers(Y: np.ndarray) -> np.ndarray:
    """From one column of 0 and 1 for two classes, or one for each of more."""
    return Y.argmax(axis=1) if Y.shape[1] > 1 else Y[:, 0].astype(int)


def probabilities(scores: np.ndarray, shares: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    return softmax(_logits(scores, shares, parameters), axis=1)


def _logits(scores: np.ndarray, shares: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Two classes have one score, their log odds. More have each a rough probability."""
    if len(shares) == 2:
        return np.column_stack([np.zeros(len(scores)), parameters[0] * scores + parameters[1]])
    slope, power, log_floor = parameters
    return slope * scores + power * np.log(scores.clip(0) + np.exp(log_floor) * shares)


def cautious_calibration(shares: np.ndarray) -> np.ndarray:
    """With no held-out row, a class gets about 2/3 at most, as Laplace's rule gives one success."""
    return np.array([0.25, 0.0] if len(shares) == 2 else [0.0, 1.0, np.log(0.5)])


def fit_calibration(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Minimise the log loss of held-out rows. For two classes this is Platt's scaling."""
    usual = np.array([1.0, 0.0] if len(shares) == 2 else [0.0, 1.0, -3.0])  # the scores as they are
    if not len(labels):
        return usual
    rows = slice(None, None, 1 + scores.size // _MOST_CELLS)
    scores, labels, weights = scores[rows], labels[rows], weights[rows] / weights[rows].mean()
    pulls = np.array(_PULLS_OF_LOG_ODDS if len(shares) == 2 else _PULLS)

    def loss(parameters: np.ndarray) -> float:
        logs = log_softmax(_logits(scores, shares, parameters), axis=1)
        return (
            pulls @ (parameters - usual) ** 2 - weights @ logs[np.arange(len(logs)), labels]
        ) / len(logs)

    bounds = [(0.05, 20), (-20, 20)] if len(shares) == 2 else [(0, 50), (0.05, 20), (-10, 3)]
    return minimize(loss, usual, bounds=bounds, tol=1e-6).x
