"""Mesh files restated in the plain forms that trimesh reads right.

By itself it counts an OBJ's relative indices from the end of the file, wants single spaces, takes
all faces of a binary PLY to be like the first, and accepts text files that are cut short.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from nearwise.core import extras

_CUT_SHORT = "it is cut short, or its counts are wrong"
# The codes of `struct` for PLY's types, under their older names and under NumPy's.
_PLY_TYPES = (
    {"char": "b", "short": "h", "int": "i", "uchar": "B", "ushort": "H", "uint": "I"}
    | {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
    | {"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"}
    | {"float": "f", "double": "d", "float16": "e", "float32": "f", "float64": "d"}
)
_Element = tuple[int, list[list[str]]]  # how many rows, and the words of each property


def plain_obj(text: str) -> bytes:
    """With single spaces, absolute indices and no concave faces."""
    points: list[list[str]] = []
    head, faces, polygons, materials = [], list[list[tuple[str, str, str]]](), [], {}
    for line in re.sub(r"(?m)^[ \t]*#.*|\\[ \t]*\n", " ", _tidy(text)).split("\n"):
        key, *words = line.partition("#")[0].split() or [""]
        if key == "v":
            if len(words) < 3:
                raise ValueError(f"the vertex {line.strip()[:40]!r} lacks a coordinate")
            points.append(words[:3])
        elif key in ("vt", "vn"):
            head.append(" ".join([key, *words]))
        elif key == "usemtl":
            materials[len(faces)] = line.strip()
        elif key == "f":
            faces.append([word.partition("/") for word in words])
            polygons.append([_absolute(int(corner[0]), len(points)) for corner in faces[-1]])
    if faces and len(faces[-1]) < 3:
        raise ValueError("it is cut short in its last face")
    if any(not 0 <= index < len(points) for polygon in polygons for index in polygon):
        raise ValueError(f"a face names a vertex outside 1 to {len(points)}")
    cuts = concave_cuts(np.array(points, float), polygons)
    # trimesh takes faces with equally many numbers to be alike, as "1/1 2/2 3/3" and a hexagon.
    forms = {(len(f), sum(len(c[2].replace("/", " ").split()) + 1 for c in f)) for f in faces}
    keeps_rest = len(forms) == len({n_numbers for _, n_numbers in forms})
    lines = [f"v {' '.join(point)}" for point in points] + head
    for number, (face, polygon) in enumerate(zip(faces, polygons, strict=True)):
        if number in materials:
            lines.append(" ".join(materials[number].split()))
        words = [
            f"{index + 1}{slash}{rest}" if keeps_rest and not cuts else str(index + 1)
            for index, (_, slash, rest) in zip(polygon, face, strict=True)
        ]
        parts = np.array(words)[cuts[number]] if number in cuts else [words]
        lines += [f"f {' '.join(part)}" for part in parts if len(part) > 2]
    return "\n".join(lines).encode()


def _absolute(index: int, n_above: int) -> int:
    return n_above + index if index < 0 else index - 1


def _tidy(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\N{BYTE ORDER MARK}"))


def off_as_ply(text: str) -> bytes:
    """Without the colours and normals that may follow each vertex and face."""
    _, *rest = re.split("(?<![4n])OFF", re.sub("#.*", "", _tidy(text)), maxsplit=1)
    lines = [words for line in "".join(rest).split("\n") if (words := line.split())]
    if not lines or len(lines[0]) < 2:
        raise ValueError("it does not start with OFF and the counts of its vertices and faces")
    n_vertices, n_faces = map(int, lines[0][:2])
    rows = _counted([" ".join(words) for words in lines[1:]], n_vertices + n_faces)
    header = (
        f"ply\nformat ascii 1.0\nelement vertex {n_vertices}\n"
        "property double x\nproperty double y\nproperty double z\n"
        f"element face {n_faces}\nproperty list int int vertex_indices\nend_header\n"
    )
    for number, words in enumerate(lines[1 : 1 + len(rows)]):
        size = 3 if number < n_vertices else 1 + int(words[0])
        if len(words) < size:
            raise ValueError(f"the line {rows[number][:40]!r} lacks a number")
        rows[number] = " ".join(words[:size])
    return (header + "\n".join(rows)).encode()


def _counted(rows: list[str], count: int) -> list[str]:
    if len(rows) < count or any(re.match(r"\s*(\d+\s+){3}\d", row) for row in rows[count:]):
        raise ValueError(_CUT_SHORT)
    return rows[:count]


def plain_ply(content: bytes) -> bytes:
    """Without comments, and as text unless it is binary with only triangles."""
    top, *rest = re.split(rb"(?m)^\s*end_header[ \t]*\r?\n", content, maxsplit=1)
    if not rest:
        raise ValueError("it has no PLY header")
    found = re.findall(rb"(?m)^[ \t]*((?:format|element|property)\s.*)", top)
    (_, form, *_), *header = (line.decode("ascii", "ignore").split() for line in found)
    elements: list[_Element] = []
    for key, *words in header:
        if key == "element":
            elements.append((int(words[1]), []))
        else:
            elements[-1][1].append(words)
    body, elements = rest[0], [element for element in elements if element[0]]
    rows = []
    if form.lower() == "ascii":
        rows = [row for row in body.decode().splitlines() if row.strip()]
        rows = _counted(rows, sum(count for count, _ in elements))
        if rows and not _is_whole(rows[-1].split(), elements[-1][1]):
            raise ValueError(_CUT_SHORT)
    elif len(body) != _size_with_triangles(elements):
        rows = list(_unpacked(body, elements, ">" if "big" in form.lower() else "<"))
        form = "ascii"
    lines = ["ply", f"format {form} 1.0", *map(" ".join, header), "end_header\n"]
    if any("texcoord" in words for words in header) and _are_mixed(rows, elements):
        # trimesh fails to lay a texture on polygons of several sizes.
        lines = [line.replace("texcoord", "unused") for line in lines]
    return "\n".join(lines).encode() + ("\n".join(rows).encode() or body)


def _are_mixed(rows: list[str], elements: list[_Element]) -> bool:
    widths = (len(row.split()) for row in rows)
    return any(len(set(islice(widths, count))) > 1 for count, _ in elements)


def _is_whole(row: list[str], properties: list[list[str]]) -> bool:
    end = 0
    for words in properties:
        end += 1 + (int(float(row[end])) if words[0] == "list" and end < len(row) else 0)
    return end <= len(row)


def _size_with_triangles(elements: list[_Element]) -> int:
    size = 0
    for count, properties in elements:
        for *types, name in properties:
            if types[0] == "list":
                types = [types[1], *types[2:] * (6 if name == "texcoord" else 3)]
            size += count * sum(struct.calcsize("<" + _PLY_TYPES[kind]) for kind in types)
    return size


def _unpacked(body: bytes, elements: list[_Element], order: str) -> Iterator[str]:
    offset = 0

    def take(kind: str, count: int = 1) -> tuple[int, ...]:
        nonlocal offset
        layout = f"{order}{count}{_PLY_TYPES[kind]}"
        start, offset = offset, offset + struct.calcsize(layout)
        if offset > len(body):
            raise ValueError(_CUT_SHORT)
        return struct.unpack_from(layout, body, start)

    for count, properties in elements:
        for _ in range(count if properties else 0):
            row: list[int] = []
            for words in properties:
                if words[0] == "list":  # Its count comes first, and then its items.
                    row += take(words[1])
                    row += take(words[2], row[-1])
                else:
                    row += take(words[0])
            yield " ".join(map(str, row))
    if body[offset:].strip():
        raise ValueError("it holds more than its counts say")


def concave_cuts(vertices: np.ndarray, polygons: Sequence[Any]) -> dict[int, np.ndarray]:
    """For each flat polygon that a fan gets wrong, triangles of its corners, counted from 0.

    The usual fan of triangles from one corner would reach outside a concave face.
    """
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
        for position in np.flatnonzero(is_flat & (folds > 1e-5 * areas**2)):
            cuts[int(numbers[position])] = _ears(spokes[position], normals[position])
    return cuts


def _ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    earcut = extras.require("mapbox_earcut", "shapes").triangulate_float64
    outline = np.ascontiguousarray(np.delete(points, np.abs(normal).argmax(), axis=1))
    triangles = earcut(outline, np.array([len(outline)], np.uint32)).reshape(-1, 3).astype(int)
    a, b, c = points[triangles.T]
    return triangles if np.cross(b - a, c - a).sum(axis=0) @ normal > 0 else triangles[:, ::-1]
