"""The Laplace-Beltrami spectrum of a mesh, and the signatures that it gives each vertex.

The operator has cotangent weights and mixed Voronoi areas.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh, splu
from sklearn.preprocessing import normalize

from nearwise.shapes.meshes import Mesh, decimated, face_areas, subdivided

USUAL_AREA = 5000.0  # The times and energies of the signatures suit a surface of about this area.


class Spectrum(NamedTuple):
    """Of the mesh scaled to area 1."""

    eigenvalues: np.ndarray
    squares: np.ndarray  # of the eigenfunctions, one row for each vertex
    shares: np.ndarray  # each vertex's area
    area: float  # before the scaling


def operators(mesh: Mesh) -> tuple[sparse.csr_array, np.ndarray]:
    """The stiffness matrix, and each vertex's area."""
    vertices, faces = mesh
    n, areas = len(vertices), face_areas(mesh)[:, None]
    after, before = np.roll(faces, -1, axis=1), np.roll(faces, 1, axis=1)
    out, back = vertices[after] - vertices[faces], vertices[before] - vertices[faces]
    cotangents = np.vecdot(out, back) / (2 * areas)
    half = sparse.coo_array((cotangents.ravel() / 2, (after.ravel(), before.ravel())), (n, n))
    weights = sparse.csr_array(half + half.T)
    voronoi = np.vecdot(out, out) * np.roll(cotangents, 1, axis=1)
    voronoi += np.vecdot(back, back) * np.roll(cotangents, -1, axis=1)
    obtuse = cotangents < 0
    corners = np.where(obtuse.any(axis=1, keepdims=True), areas * (1 + obtuse) / 4, voronoi / 8)
    stiffness = sparse.diags_array(weights.sum(axis=1)) - weights
    return stiffness, np.bincount(faces.ravel(), corners.ravel(), n)


def spectrum_of(surface: Mesh, count: int, most_faces: int | None) -> Spectrum:
    area, mesh = float(face_areas(surface).sum()), decimated(surface, most_faces)
    if len(mesh[0]) <= count + 1:
        while len(mesh[0]) < 10 * count:
            mesh = subdivided(mesh)
    stiffness, shares = operators(mesh)
    shares /= shares.sum()
    roots, shifted = np.sqrt(shares), (stiffness + sparse.diags_array(shares)).tocsc()
    solve = splu(shifted, diag_pivot_thresh=0, options={"SymmetricMode": True}).solve
    inverse = LinearOperator(shifted.shape, lambda v: roots * solve(roots * v), dtype=float)
    try:
        start = np.random.default_rng(0).normal(size=len(roots))
        # A symmetric shape repeats eigenvalues, and Lanczos finds the copies late: so ask for more.
        asked = min(count + 12, len(roots) - 1)
        values, vectors = eigsh(inverse, asked, which="LA", v0=start, tol=1e-10)
    except ArpackError:
        cause = "its spectrum does not converge; it may have many thin triangles"
        raise ValueError(cause) from None
    values, vectors = values[-count:], vectors[:, -count:]
    squares = (vectors[:, ::-1] ** 2 / shares[:, None]).astype(np.float32)
    return Spectrum(np.concatenate([[0], 1 / values[-2::-1] - 1]), squares, shares, area)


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
