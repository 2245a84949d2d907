"""Concave faces. The usual fan of triangles from one corner would reach outside them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearwise.core import extras


def concave_cuts(vertices: np.ndarray, polygons: Sequence[Any]) -> dict[int, np.ndarray]:
    """For each flat polygon that a fan gets wrong, triangles of its corners, counted from 0."""
    sizes, cuts = np.fromiter(map(len, polygons), int), {}
    for size in np.unique(sizes[sizes > 3]):
        numbers = np.flatnonzero(sizes == size)
        corners = np.array([polygons[number] for number in numbers.tolist()], np.intp)
        if corners.min() < 0 or corners.max() >= len(vertices):
            raise ValueError("a face names a vertex that the file does not have")
        spokes = vertices[corners] - vertices[corners[:, :1]]
        fans = np.cross(spokes[:, 1:-1], spokes[:, 2:])
        normals = fans.sum(axis=1)
        areas = np.linalg.norm(normals, axis=1)
        folds = -np.einsum("pcx,px->pc", fans, normals).min(axis=1)
        warps = np.ptp(np.einsum("pcx,px->pc", spokes, normals), axis=1) * np.sqrt(areas)
        # A warped polygon has no one right way to be cut, so it keeps its fan.
        is_flat = (warps < 0.05 * areas**2) & (warps < 0.1 * folds)
        for place in np.flatnonzero(is_flat & (folds > 1e-5 * areas**2)):
            cuts[int(numbers[place])] = _ears(spokes[place], normals[place])
    return cuts


def _ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    earcut = extras.require("mapbox_earcut", "shapes").triangulate_float64
    outline = np.ascontiguousarray(np.delete(points, np.abs(normal).argmax(), axis=1))
    triangles = earcut(outline, np.array([len(outline)], np.uint32)).reshape(-1, 3).astype(int)
    a, b, c = points[triangles.T]
    return triangles if np.cross(b - a, c - a).sum(axis=0) @ normal > 0 else triangles[:, ::-1]
