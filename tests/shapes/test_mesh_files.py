import struct

import numpy as np
import pytest

from nearwise.shapes import read_mesh
from nearwise.shapes.meshes import face_areas

# A prism on an L: two concave hexagons, five quads, and two triangles for the sixth side.
OUTLINE = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)]
V = np.array([(x, y, z) for z in (0.5, 1.5) for x, y in OUTLINE])
SIDES = [[i, i + 1, i + 7, i + 6] for i in range(5)]
F = [*SIDES, [5, 0, 6], [5, 6, 11], [0, 5, 4, 3, 2, 1], [6, 7, 8, 9, 10, 11]]
AREA, VOLUME = 14, 3
COUNTED = [[len(face), *face] for face in F]


def lines(rows, lead="", end=""):
    return "".join(f"{lead}{' '.join(map(str, row))}{end}\n" for row in rows)


def obj_faces(faces, form="{}"):
    return lines([[form.format(index + 1) for index in face] for face in faces], "f ")


def ply_header(form, face_lead="", face_end=""):
    return (
        f"ply\nformat {form} 1.0\ncomment note\nelement vertex 12\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face 9\n{face_lead}property list uchar int vertex_indices\n{face_end}end_header\n"
    )


def binary_ply(name, order):
    extras = "property short flag\n", "property list uchar float texcoord\n"
    faces = b"".join(
        struct.pack(f"{order}hB{n}iB{2 * n}f", 7, n, *face, 2 * n, *[0.5] * 2 * n)
        for n, *face in COUNTED
    )
    header = ply_header(f"binary_{name}_endian", *extras)
    return header.encode() + V.astype(f"{order}f4").tobytes() + faces


OBJ = "# note\n" + lines(V, "v ") + obj_faces(F)
OFF = "OFF\n# note\n12 9 0\n" + lines(V) + lines(COUNTED)
PLY = ply_header("ascii") + lines(V) + lines(COUNTED)
TEXTS = {"obj": OBJ, "off": OFF, "ply": PLY}
SOUND = {
    "relative.obj": "".join(
        lines(V[face], "v ") + "vt 0 0\n" + obj_faces([range(-len(face) - 1, -1)], "{}/-1")
        for face in F
    ),
    "forms.obj": lines(V, "v ", " 1 0 0")
    + "vt 0 0\nvn 0 0 1\ng a\nusemtl Material #1\n"
    + obj_faces(F[:5], "{}/1/1")
    + "usemtl b\nl 1 2\n"
    + obj_faces(F[5:7], "{}//1")
    + obj_faces(F[7:]),
    "continued.obj": "# from C:\\\n" + lines(V, "  v ") + obj_faces(F).replace(" 7", " \\\n7"),
    "remarks.obj": OBJ.replace("\n", " # remark\n"),
    "colours.off": "COFF 12 9 0\n" + lines(V, end=" 9 9 9 1") + lines(COUNTED, end=" .5 .5 .5"),
    "glued.off": "NOFF12 9 0\n" + lines(V, end=" 0 0 1") + lines(COUNTED),
    "little.ply": binary_ply("little", "<"),
    "big.ply": binary_ply("big", ">"),
}
for kind, text in TEXTS.items():
    SOUND[f"tabs.{kind}"] = text.replace(" ", "\t")
    SOUND[f"windows.{kind}"] = text.replace("\n", "\r\n").encode("utf-8-sig")
    SOUND[f"cp1252.{kind}"] = text.replace("note", "Größe").encode("cp1252")

DAMAGED = {
    "cut.obj": (OBJ + "f 1 2", "cut short"),
    "from_zero.obj": (lines(V, "v ") + lines(F, "f "), "outside 1 to 12"),
    "too_far_back.obj": (OBJ + "f -1 -2 -13\n", "outside 1 to 12"),
    "flat.obj": ("v 1 2\n" + OBJ, "lacks a coordinate"),
    "cut.off": (OFF.removesuffix(lines(COUNTED[-1:])), "cut short"),
    "cut_line.off": (OFF[:-4], "lacks a number"),
    "uncounted.off": (OFF.replace("12 9", "12 8"), "counts are wrong"),
    "other.off": (OBJ, "does not start with OFF"),
    "cut.ply": (PLY.removesuffix(lines(COUNTED[-1:])), "cut short"),
    "cut_line.ply": (PLY[:-4], "cut short"),
    "cut_binary.ply": (SOUND["big.ply"][:-3], "cut short"),
    "uncounted.ply": (SOUND["big.ply"].replace(b"face 9", b"face 8"), "more than its counts"),
    "other.ply": (OBJ, "no PLY header"),
}


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_mesh(path)


@pytest.mark.parametrize("name", SOUND)
def test_every_way_to_write_a_mesh_gives_its_shape(name, tmp_path):
    vertices, faces = read(tmp_path / name, SOUND[name])
    assert sorted(vertices.tolist()) == sorted(V.tolist())
    assert face_areas((vertices, faces)).sum() == pytest.approx(AREA)
    assert np.linalg.det(vertices[faces]).sum() / 6 == pytest.approx(VOLUME)


def test_a_hexagon_is_not_taken_for_a_textured_triangle(tmp_path):
    text = lines(V, "v ") + "vt 0 0\n" + obj_faces(F[5:6], "{}/1") + obj_faces([[4, 5, 0, 1, 2, 3]])
    assert face_areas(read(tmp_path / "t.obj", text)).sum() == pytest.approx(3.5)


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused(name, tmp_path):
    content, cause = DAMAGED[name]
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        read(tmp_path / name, content)
