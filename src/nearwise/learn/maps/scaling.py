"""Classical scaling: coordinates from distances, by eigenvectors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import eigsh

from nearwise.core.notices import warn
from nearwise.learn.maps.base import principal_axes, with_columns

SPECTRUM_LENGTH = 12  # the fewest eigenvalues to keep, for `estimate_dimension`
_DENSE_UP_TO, _SHARE_ROWS = 600, 1000


class Scaling(NamedTuple):
    """Distances d to the landmarks map to ``d**2 @ projection + offset``."""

    projection: np.ndarray
    offset: np.ndarray
    eigenvalues: np.ndarray

    def turned_to(self, Y: np.ndarray) -> Scaling:
        """Centre and turn the map onto the main axes of the rows that it placed at `Y`."""
        mean, count = Y.mean(axis=0), np.count_nonzero(self.projection.any(axis=0))
        turn = np.eye(Y.shape[1])
        turn[:count, :count] = principal_axes((Y - mean)[:, :count])[1]
        return Scaling(self.projection @ turn, (self.offset - mean) @ turn, self.eigenvalues)


def scale(D: np.ndarray, n_components: int, n_values: int | None = None) -> Scaling:
    """Columns for which no eigenvalue is above 0 are 0. Fewer `n_values` take less time."""
    n, unit = len(D), D.max()
    B, means = _products(D / unit)
    count = min(n, n_values or max(n_components + 1, SPECTRUM_LENGTH))
    if n <= _DENSE_UP_TO or count > n / 8:
        values, vectors = np.linalg.eigh(B)
    else:
        start = np.random.default_rng(0).normal(size=n)
        values, vectors = eigsh(B, count, which="LA", v0=start, tol=1e-11)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    real = values > 1e-11 * values[0]
    projection = with_columns(vectors[:, real] / np.sqrt(values[real]) / -2, n_components)
    return Scaling(projection / unit, -unit * means @ projection, values * unit**2)


def _products(D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Overwrite distances with centred inner products. Also return the mean squared distances."""
    D *= D
    means = D.mean(axis=0)
    D -= means
    D -= (means - means.mean())[:, None]
    D *= -0.5
    return D, means


def negative_share(D: np.ndarray) -> float:
    """The share of the spectrum that no Euclidean map can show, among at most 1,000 rows."""
    stride = -(-len(D) // _SHARE_ROWS)
    values = np.linalg.eigvalsh(_products(D[::stride, ::stride] / D.max())[0])
    return float(-values[values < -1e-11 * values[-1]].sum() / (np.abs(values).sum() or 1)) + 0.0


def warn_of_empty_columns(model: Any, cause: str = "") -> None:
    count = np.count_nonzero(model.embedding_.any(axis=0))
    if count < model.n_components:
        warn(
            f"Only {count} eigenvalue(s) are positive, so {type(model).__name__} left the rest of "
            f"its {model.n_components} columns at zero.{cause}"
        )
