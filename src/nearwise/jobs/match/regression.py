"""Logistic regression whose coefficients keep their signs, and stay near given ones."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import expit

# On the squared change of a coefficient. A word is in few pairs, so its weight is held more firmly.
_PENALTY, _WORD_PENALTY = 0.4, 3.0
_MOST_STEPS = 40  # Only a guard, since Newton's method ends when a step gains next to nothing.


def log_loss(log_odds: np.ndarray, same: np.ndarray, weights: np.ndarray) -> float:
    return weights @ (np.logaddexp(0, log_odds) - log_odds * same)


def logistic(
    X: np.ndarray,
    same: np.ndarray,
    weights: np.ndarray,
    centre: np.ndarray,
    signs: np.ndarray,
    words: sparse.csr_array | None = None,
    offsets: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of `X`, whose first column is all 1, and those of the `words`.

    Each keeps its sign, so that agreement never counts against a match. scikit-learn's solver has
    neither bounds nor a penalty with a centre.
    """
    words = sparse.csr_array((len(X), 0)) if words is None else words
    d, offsets, by_word = X.shape[1], offsets + X @ centre, words.T.tocsr()
    # Centred columns take a fraction of the steps.
    means = np.append(0, np.average(X[:, 1:], axis=0, weights=weights)).astype(np.float32)
    X, penalties = X - means, np.repeat([_PENALTY, _WORD_PENALTY], [d, words.shape[1]])

    def loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        z = offsets + X @ change[:d].astype(np.float32) + words @ change[d:]
        slopes = weights * (expit(z) - same)
        gradient = np.append(slopes.astype(np.float32) @ X, by_word @ slopes) + penalties * change
        return log_loss(z, same, weights) + penalties @ change**2 / 2, gradient

    low, high = np.full((2, len(penalties)), [[-np.inf], [np.inf]])
    low[:d][signs > 0], high[:d][signs < 0] = -centre[signs > 0], -centre[signs < 0]
    change = minimize(
        loss, np.zeros(len(penalties)), jac=True, method="L-BFGS-B", bounds=Bounds(low, high),
        options={"maxiter": 120, "ftol": 1e-6},
    ).x  # fmt: skip
    change[0] -= means @ change[:d]
    return centre + change[:d], change[d:]


def newton(
    X: sparse.csr_array,
    same: np.ndarray,
    weights: np.ndarray,
    centre: np.ndarray,
    lowest: np.ndarray,
) -> np.ndarray:
    """Coefficients of at least `lowest`. Newton's method copes with very unequal weights."""

    def loss(coefficients: np.ndarray) -> float:
        change = coefficients - centre
        return log_loss(X @ coefficients, same, weights) + _PENALTY * change @ change / 2

    fitted, least = centre, loss(centre)
    for _ in range(_MOST_STEPS):
        chances = expit(X @ fitted)
        gradient = (weights * (chances - same)) @ X + _PENALTY * (fitted - centre)
        # The second term keeps a pair that is confidently wrong from having no curvature.
        curvature = weights * (chances * (1 - chances) + 0.01 * np.abs(chances - same))
        (curved,) = np.nonzero(curvature > 1e-5)
        hessian = (X[curved].T @ (X[curved] * curvature[curved, None])).toarray()
        hessian[np.diag_indices_from(hessian)] += _PENALTY
        step, is_free = np.zeros(len(centre)), (fitted > lowest + 1e-3) | (gradient < 0)
        step[is_free] = np.linalg.solve(hessian[np.ix_(is_free, is_free)], gradient[is_free])
        while (value := loss(trial := np.maximum(fitted - step, lowest))) > least:
            step /= 2
        fitted, least, gain = trial, value, least - value
        if gain < 1e-5 * (1 + least):
            break
    return fitted
