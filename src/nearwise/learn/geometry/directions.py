"""Covariances and their directions of spread: overall, within groups and between them."""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, eigh, solve_triangular, svd
from sklearn.utils.extmath import randomized_svd, safe_sparse_dot

from nearwise.core.rows import Rows
from nearwise.engine.blocks.matrix import Blocked, each, gram, largest, summed

_LEAST_SHRINKAGE = 1e-12  # keeps a column that is constant within classes, the best of all
# Sides of a matrix of products. The first still has its whole spectrum in a tenth of a second.
_LARGEST_EXACT, _LARGEST_PRODUCTS = 800, 6000


def rank_of(scatter: np.ndarray) -> int:
    spectrum = np.linalg.eigvalsh(scatter)
    return int(np.sum(spectrum > max(1e-11 * spectrum[-1], 1e-24)))


def shrunk(scatter: np.ndarray, shrinkage: float) -> np.ndarray:
    """Move a share of the way to the sphere of equal trace, or to the identity if that is 0."""
    result = (1 - shrinkage) * scatter
    result[np.diag_indices_from(result)] += shrinkage * (np.trace(scatter) / len(scatter) or 1.0)
    return result


def choose_shrinkage(setting: float | str | None, residuals: Rows, covariance: np.ndarray) -> float:
    if setting != "auto":
        return max(float(setting or 0), _LEAST_SHRINKAGE)
    n, d = residuals.shape
    if largest(residuals) < 1e-10:  # only rounding: each group is one repeated row
        return 1.0
    # Ledoit and Wolf: the covariance's sampling variance, over its squared distance from a sphere.
    # scikit-learn's function cannot take blocks, and forms two more products of all the columns.
    fourths = summed(residuals, lambda rows: np.sum(np.vecdot(rows, rows) ** 2)) / n
    size = np.vdot(covariance, covariance)
    distance = size - np.trace(covariance) ** 2 / d
    estimate = (fourths - size) / n / distance if distance > 1e-12 * size else 0.0
    # The estimate fails toward 0 on a handful of rows, just where shrinkage matters most.
    return float(np.clip(estimate, min(0.1, d / n**2 + 1e-6), 1))


def invertible_covariance(Z: np.ndarray) -> np.ndarray:
    """The covariance of centred rows, shrunk a little if it is singular."""
    covariance = gram(Z) / (len(Z) - 1)
    return shrunk(covariance, 0.01 * (rank_of(covariance) < len(covariance)))


def group_means(Z: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sizes = np.bincount(groups)

    def shares(rows: np.ndarray, own: np.ndarray) -> np.ndarray:
        cells = own, np.arange(len(rows))
        return sparse.csr_array((1 / sizes[own], cells), (len(sizes), len(rows))) @ rows

    return summed(Z, shares, groups)


def within_groups(Z: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row less its group's mean."""
    means = group_means(Z, groups)
    return each(Z, lambda rows, own: np.subtract(rows, result := means[own], out=result), groups)


def within_covariance(Z: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return gram(within_groups(Z, groups)) / len(groups)


def signs_of(Y: np.ndarray) -> np.ndarray:
    """For each column, the sign that makes its largest entry positive."""
    return np.where(Y[np.abs(Y).argmax(axis=0), np.arange(Y.shape[1])] < 0, -1, 1)


def with_fixed_signs(L: np.ndarray) -> np.ndarray:
    """Flip each row so that its largest entry is positive."""
    return L * signs_of(L.T)[:, None]


def principal_directions(Z: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal rows along which the centred `Z` varies most; approximate if it is wide."""
    d = Z.shape[1]
    if d > 512 and count < d / 4 and not isinstance(Z, Blocked):
        return randomized_svd(Z, count, random_state=0)[2]
    return with_fixed_signs(eigh(gram(Z), subset_by_index=(d - count, d - 1))[1].T[::-1])


def main_axes(rows: Rows, count: int) -> np.ndarray:
    """As `principal_directions`, by way of the smaller of the two matrices of products.

    Sparse rows are taken as they are, uncentred. Axes that the rows do not span are 0.
    """
    n, d = rows.shape
    if min(n, d) > _LARGEST_PRODUCTS:
        return randomized_svd(rows, count, n_iter=3, random_state=0)[2]
    products = safe_sparse_dot(*((rows.T, rows) if d <= n else (rows, rows.T)), dense_output=True)
    if len(products) > _LARGEST_EXACT:
        _, values, axes = randomized_svd(
            products.astype(np.float32), count, n_iter=1, random_state=0
        )
        axes = axes.astype(float)
    else:
        values, vectors = np.linalg.eigh(products)
        values, axes = values[::-1][:count], vectors.T[::-1][:count]
    if d <= n:
        return with_fixed_signs(axes)
    # Rough axes of the products are not quite orthogonal once they are carried over.
    is_real = values > 1e-12 * values[0]
    mixes = axes[is_real] / np.sqrt(values[is_real, None])
    mixes = solve_triangular(np.linalg.cholesky(mixes @ products @ mixes.T), mixes, lower=True)
    return np.pad(mixes, ((0, count - len(mixes)), (0, 0))) @ rows


def discriminant_directions(
    Z: np.ndarray, labels: np.ndarray, within: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows v with ``v' within v = 1`` that best part the class means, and their variances there."""
    factor, _ = cho_factor(within, lower=True)
    means = group_means(Z, labels) * np.sqrt(np.bincount(labels) / len(Z))[:, None]
    _, singular, axes = svd(solve_triangular(factor, means.T, lower=True).T, full_matrices=False)
    return solve_triangular(factor, axes[:count].T, lower=True, trans="T").T, singular**2


def class_directions(Z: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal rows: first those that part the classes, then the rest by variance."""
    n, d = Z.shape
    within = shrunk(within_covariance(Z, labels), d / (n + d))
    parting, _ = discriminant_directions(Z, labels, within, min(count, labels.max()))
    basis = np.linalg.qr(parting.T)[0].T
    if len(basis) == count:
        return basis
    rest = each(Z, lambda rows: rows - rows @ basis.T @ basis)
    return np.vstack([basis, principal_directions(rest, count - len(basis))])


def leading(L: np.ndarray, Z: np.ndarray, count: int) -> np.ndarray:
    """Cut `L` down to the `count` directions in which the embedded rows vary most."""
    return L if count >= len(L) else principal_directions(Z @ L.T, count) @ L


def factor_of(M: np.ndarray) -> np.ndarray:
    """L with ``L'L = M``, its heaviest row first."""
    spectrum, axes = np.linalg.eigh(M)
    return with_fixed_signs(axes.T[::-1]) * np.maximum(spectrum[::-1, None], 0) ** 0.5
