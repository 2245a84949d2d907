"""What the spectrum says of each vertex. The constants suit a surface whose area is about 5,000."""

import numpy as np
from sklearn.preprocessing import normalize

USUAL_AREA = 5000.0


def heat(values: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The heat kernel signature (Sun, Ovsjanikov and Guibas 2009), at 16 times, at length 1."""
    return normalize(squares @ np.exp(-np.outer(values, np.geomspace(8, 4096, 16))))


def scale_invariant_heat(values: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Its scale-invariant form (Bronstein and Kokkinos 2010), at 50 frequencies."""
    exponents = np.outer(values, 2 ** np.linspace(1, 20, 96))
    decay = np.exp(-np.minimum(exponents, 500))
    slopes = -np.log(2) * (squares @ (exponents * decay)) / (squares @ decay)
    return np.abs(np.fft.fft(slopes)[:, 1:51])


def heat_decay(values: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """How fast heat leaves each vertex, as ``-d log k / d log t``, at 12 times.

    It is 1 on a plane, 1/2 along a thin limb, and falls to 0 as the heat fills the surface.
    """
    exponents = np.outer(values, np.geomspace(2, 1024, 12))
    # The weights fade to 0, so that it does not matter which of two tied eigenfunctions was cut.
    decay = np.exp(-np.minimum(exponents, 500)) * (1 - values / values[-1])[:, None]
    return (squares @ (exponents * decay)) / (squares @ decay)


def band_means(signature: np.ndarray, shares: np.ndarray, n_bands: int = 12) -> np.ndarray:
    """Sort the surface by each column, cut it into bands of equal area, and average each band.

    Unlike one mean, this tells a thin limb on a stout trunk from an average one on an average one.
    """
    edges, means = np.linspace(0, 1, n_bands + 1), []
    for column in signature.T:
        order = np.argsort(column)
        area, total = (np.r_[0, np.cumsum(part[order])] for part in (shares, shares * column))
        means.append(n_bands * np.diff(np.interp(edges, area, total)))
    return np.concatenate(means)


def wave(values: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The wave kernel signature (Aubry, Schlickewei and Cremers 2011), at 100 energies."""
    logs = np.log(np.maximum(values, 1e-6))
    energies, step = np.linspace(logs[1], logs[-1] / 1.02, 100, retstep=True)
    bands = np.exp(-((logs[:, None] - energies) ** 2) / (2 * (6 * step) ** 2))
    return normalize(squares @ (bands / bands.sum(axis=0)))


SIGNATURES = {
    "decay": [heat_decay],
    "sihks": [scale_invariant_heat],
    "hks": [heat],
    "wks": [wave],
    "csd": [wave, scale_invariant_heat],
}
