"""A picture of a mesh beside its best matches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb

from nearwise.report.rendering import label
from nearwise.shapes.meshes import Mesh

_LOOKS = {None: ("#b9c0c7", ""), True: ("#6fb1e4", "right"), False: ("#f0955a", "wrong")}


class Shown(NamedTuple):
    mesh: Mesh
    lines: Sequence[str]
    is_right: bool | None = None


def draw_meshes(figure: Any, shown: Sequence[Shown]) -> None:
    """Side by side at one scale, each seen from its broadest side."""
    spans = np.sum([np.ptp(item.mesh[0], axis=0) for item in shown], axis=0)
    up = 1 + int(spans[2] > spans[1])  # Files put either y or z upward.
    views = [_facing(item.mesh[0], up) for item in shown]
    reach = 1.04 * np.max([np.abs(view[:, :2]).max(axis=0) for view in views], axis=0)
    axes = figure.subplots(1, len(shown), squeeze=False)[0]
    for ax, view, ((_, faces), lines, is_right) in zip(axes, views, shown, strict=True):
        corners = view[faces[np.argsort(view[faces, 2].sum(axis=1))]]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        light = np.abs(normals @ [0.3, 0.4, 0.866]) / np.linalg.norm(normals, axis=1)
        colour, mark = _LOOKS[is_right]
        shades = np.outer(0.35 + 0.65 * np.minimum(light, 1), to_rgb(colour))
        ax.add_collection(PolyCollection(list(corners[..., :2]), color=shades, linewidths=0.2))
        ax.set(xlim=(-reach[0], reach[0]), ylim=(-reach[1], reach[1]), aspect="equal")
        ax.set_title("\n".join(label(line, 24) for line in [*lines, mark]), fontsize=9)
        ax.set_axis_off()


def _facing(vertices: np.ndarray, up: int) -> np.ndarray:
    """Across, upward and toward the eye, centred."""
    level = np.delete(vertices, up, axis=1)
    depth, across = (level @ np.linalg.eigh(np.cov(level.T))[1]).T
    view = np.column_stack([across, vertices[:, up], depth])
    return view - (view.min(axis=0) + view.max(axis=0)) / 2
