"""Triangle meshes: read, welded into one sound surface, and brought to a workable size."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from nearwise.core import extras
from nearwise.core.hints import FilePath
from nearwise.core.memory import require_memory
from nearwise.shapes.plain_files import concave_cuts, off_as_ply, plain_obj, plain_ply
from nearwise.supervise.sampling import linked_groups

Mesh = tuple[np.ndarray, np.ndarray]
SUFFIXES = ".obj", ".off", ".ply", ".stl"
_WELD = 1e-6  # of the mesh's size: a few steps of float32, in which most files are written
_CRUMBS = 0.02  # the share of the area that may lie in loose parts


def read_mesh(path: FilePath) -> Mesh:
    """Read the vertices and triangles of an OBJ, OFF, PLY or STL file.

    Vertices at the same position are welded, and polygons are cut into triangles. It needs
    ``nearwise[shapes]``.

    Parameters
    ----------
    path : path
        The file, whose suffix names its format.

    Returns
    -------
    vertices : ndarray of shape (n_vertices, 3)
        The positions.
    faces : ndarray of shape (n_faces, 3)
        The numbers of each triangle's vertices.

    Raises
    ------
    ValueError
        If the file is damaged or holds no surface.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from nearwise.shapes import read_mesh
    >>> lines = ["v 0 0 0", "v 1 0 0", "v 1 1 0", "v 0 1 0", "f 1 2 3 4"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "square.obj")
    ...     _ = path.write_text(chr(10).join(lines))
    ...     vertices, faces = read_mesh(path)
    >>> vertices.shape, faces.shape
    ((4, 3), (2, 3))
    """
    trimesh, path = extras.require("trimesh", "shapes"), Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"Cannot read {path}: a mesh's name ends in {', '.join(SUFFIXES)}.")
    require_memory(30 * path.stat().st_size, f"Reading {path}", "Decimate it first.")
    content = path.read_bytes()
    try:
        return welded(_triangles(trimesh, content, path.suffix.lower()[1:]))
    except Exception as error:  # Damage can surface from any parser, as any exception.
        cause = "a number in it is damaged" if "unmatched data" in str(error) else str(error)
        raise ValueError(f"Cannot read {path}: {cause.rstrip('.')}.") from error


def _triangles(trimesh: Any, content: bytes, kind: str) -> Mesh:
    if kind == "obj":
        content = plain_obj(trimesh.util.decode_text(content))
    elif kind == "off":
        content, kind = off_as_ply(trimesh.util.decode_text(content)), "ply"
    elif kind == "ply":
        content = plain_ply(content)
    mesh = trimesh.load_mesh(io.BytesIO(content), kind, process=False, skip_materials=True)
    elements = mesh.metadata.get("_ply_raw", {})
    if isinstance(face := elements.get("face", {}).get("data"), dict):  # As text, so any polygons.
        vertices = np.column_stack([elements["vertex"]["data"][axis] for axis in "xyz"])
        polygons: Any = face.get("vertex_indices", face.get("vertex_index"))
        if cuts := concave_cuts(vertices.astype(float), polygons):
            parts: list[Any] = []
            for number, polygon in enumerate(polygons):
                parts.extend(polygon[cuts[number]] if number in cuts else [polygon])
            return vertices, trimesh.geometry.triangulate_quads(parts)
    return mesh.vertices, mesh.faces


def welded(mesh: Any) -> Mesh:
    """Join the vertices that coincide, and drop the triangles that repeat or have no area."""
    try:
        vertices, faces = np.asarray(mesh[0], float), np.asarray(mesh[1])
    except (TypeError, ValueError, LookupError):
        raise ValueError("it is not a (vertices, faces) pair") from None
    if not faces.size:
        raise ValueError("it has no triangles")
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
        raise ValueError("its vertices must be n x 3 numbers, and its faces m x 3 whole numbers")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise ValueError(f"a face names a vertex outside 0 to {len(vertices) - 1}")
    vertices, faces = _only_used(vertices, faces)
    if not np.isfinite(vertices).all():
        raise ValueError("a vertex is NaN or infinite")
    points, kinds = np.unique(vertices, axis=0, return_inverse=True)
    size = np.linalg.norm(points - points.mean(axis=0), axis=1).max()
    if len(points) > 1:
        gaps, near = KDTree(points).query(points, 2)
        groups = linked_groups(near[gaps[:, 1] <= _WELD * size], len(points))
        kinds = groups[kinds.ravel()]
    kinds = kinds.ravel()
    faces = np.unique(kinds, return_index=True)[1][kinds][faces]
    faces = faces[np.sort(np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1])]
    faces = faces[face_areas((vertices, faces)) > 1e-14 * size**2]
    if not len(faces):
        raise ValueError("it has no area")
    return _only_used(vertices, faces)


def _only_used(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    used, faces = np.unique(faces, return_inverse=True)
    return vertices[used], faces.reshape(-1, 3)


def face_areas(mesh: Mesh) -> np.ndarray:
    a, b, c = mesh[0][mesh[1].T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2


def one_surface(mesh: Mesh) -> Mesh:
    """The main part. Each loose one would add a zero to the spectrum, and shift all the rest."""
    vertices, faces = mesh
    parts = linked_groups(np.vstack([faces[:, :2], faces[:, 1:]]), len(vertices))[faces[:, 0]]
    areas = np.bincount(parts, face_areas(mesh))
    if areas.max() < (1 - _CRUMBS) * areas.sum():
        raise ValueError(
            f"it falls into {len(areas)} separate parts, and the largest has only "
            f"{areas.max() / areas.sum():.0%} of the area"
        )
    return _only_used(vertices, faces[parts == areas.argmax()])


def decimated(mesh: Mesh, most_faces: int | None) -> Mesh:
    vertices, faces = mesh
    if most_faces is None or len(faces) <= most_faces:
        return mesh
    simplify = extras.require("fast_simplification", "shapes").simplify
    # Its thresholds are absolute, so it gets the mesh at one size.
    centre, size = vertices.mean(axis=0), np.sqrt(face_areas(mesh).sum())
    points, faces = simplify((vertices - centre) / size, faces, target_count=most_faces)
    smaller = one_surface(welded((points, faces)))
    if abs(face_areas(smaller).sum() - 1) > 0.1:
        raise ValueError("decimation changes its area by over 10%; smooth it, or raise max_faces")
    return smaller[0] * size + centre, smaller[1]


def subdivided(mesh: Mesh) -> Mesh:
    """The same surface, with each triangle cut into four."""
    a, b, c = mesh[0][mesh[1].T]
    ab, bc, ca = (a + b) / 2, (b + c) / 2, (c + a) / 2
    corners = np.stack([a, ab, ca, ab, b, bc, ca, bc, c, ab, bc, ca], axis=1).reshape(-1, 3)
    return welded((corners, np.arange(len(corners)).reshape(-1, 3)))
