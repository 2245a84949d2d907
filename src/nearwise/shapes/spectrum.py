"""The Laplace-Beltrami spectrum of a mesh, by cotangent weights and mixed Voronoi areas."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh, splu

from nearwise.shapes.meshes import Mesh, decimated, face_areas, subdivided


class Spectrum(NamedTuple):
    """Of the mesh scaled to area 1."""

    eigenvalues: np.ndarray
    squares: np.ndarray  # of the eigenfunctions, one line for each vertex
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
        raise ValueError(
            "its spectrum does not converge; it may have many thin triangles"
        ) from None
    values, vectors = values[-count:], vectors[:, -count:]
    squares = (vectors[:, ::-1] ** 2 / shares[:, None]).astype(np.float32)
    return Spectrum(np.concatenate([[0], 1 / values[-2::-1] - 1]), squares, shares, area)
