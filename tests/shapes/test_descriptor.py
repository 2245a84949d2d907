import igl
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ortho_group

import nearwise as nw
from bodies import troupe, tube
from nearwise.shapes import SpectralDescriptor, read_mesh, survey
from nearwise.shapes.spectrum import operators

V, F = tube()


def described(*meshes, **options):
    return SpectralDescriptor(signature="csd", n_eigenvalues=30, **options).fit_transform(meshes)


def test_the_operators_are_libigls():
    vertices = V + np.random.default_rng(0).normal(0, 0.02, V.shape)  # Some angles turn obtuse.
    stiffness, areas = operators((vertices, F))
    assert_allclose(stiffness.toarray(), -igl.cotmatrix(vertices, F).toarray(), atol=1e-10)
    assert_allclose(areas, igl.massmatrix(vertices, F, igl.MASSMATRIX_TYPE_VORONOI).diagonal())


@pytest.mark.parametrize("max_faces", [None, 2500])
def test_a_sphere_has_its_known_spectrum(max_faces):
    ball = trimesh.creation.icosphere(4, radius=2)
    values = SpectralDescriptor(n_eigenvalues=16, max_faces=max_faces).eigenvalues(
        (ball.vertices, ball.faces)
    )
    assert_allclose(values, np.repeat([0, 2, 6, 12], [1, 3, 5, 7]) / 4, rtol=0.02)


def shuffled(vertices, faces):
    order = np.random.default_rng(0).permutation(len(vertices))
    return vertices[order], np.argsort(order)[faces][::-1, ::-1]


SAME = {
    "turned": lambda: (V @ ortho_group.rvs(3, random_state=0) + 50, F),
    "renumbered": lambda: shuffled(V, F),
    "another unit": lambda: (V * 1000, F),
    "loose triangles": lambda: (V[F].reshape(-1, 3), np.arange(F.size).reshape(-1, 3)),
    "repeated and empty faces": lambda: (V, np.vstack([F, F[:9], [[0, 0, 1]]])),
    "a crumb": lambda: (np.vstack([V, V / 50 + 3]), np.vstack([F, F + len(V)])),
}


@pytest.mark.parametrize("change", SAME)
def test_the_same_shape_gets_the_same_vector(change):
    assert_allclose(described(SAME[change]()), described((V, F)), atol=1e-6)


def test_a_pose_matters_less_than_a_shape():
    straight, bent, stouter = described(tube(), tube(bend=0.6), tube(0.25))
    assert np.linalg.norm(straight - bent) < np.linalg.norm(straight - stouter) / 4


@pytest.mark.parametrize("suffix", ["obj", "off", "PLY", "stl"])
def test_every_format_gives_one_welded_surface(suffix, tmp_path):
    path = tmp_path / f"tube.{suffix}"
    trimesh.Trimesh(V, F).export(path, suffix.lower())
    assert [len(part) for part in read_mesh(path)] == [len(V), len(F)]
    assert_allclose(described(path), described((V, F)), atol=1e-5)


BROKEN = {
    "2 separate parts": (np.vstack([V, V + 3]), np.vstack([F, F + len(V)])),
    "NaN": (np.where(V[7, 0] == V, np.nan, V), F),
    "a vertex outside": (V, F + 1),
    "no triangles": (V, F[:0]),
    "no area": (V * [1, 0, 0], F),
}


@pytest.mark.parametrize("reason", BROKEN)
def test_a_broken_mesh_is_named(reason):
    with pytest.raises(ValueError, match=f"mesh 1.*{reason}"):
        described((V, F), BROKEN[reason])


def test_a_mesh_in_another_unit_gets_a_warning():
    with pytest.warns(UserWarning, match="another unit: number 2"):
        described((V, F), (V, F), (V * 10, F))
    assert_allclose(*described((V, F), (V * 10, F), scale="each"), atol=1e-6)


def test_a_second_run_computes_only_what_the_cache_lacks(tmp_path, monkeypatch):
    meshes, computed, real = troupe(1, 3)[0], [], survey.spectrum_of
    first = described(*meshes, cache_dir=tmp_path)
    next(tmp_path.iterdir()).write_bytes(b"PK\x03\x04 cut short")
    monkeypatch.setattr(survey, "spectrum_of", lambda *a: computed.append(1) or real(*a))
    assert_array_equal(described(*meshes, cache_dir=tmp_path), first)
    assert len(computed) == 1


def test_processes_change_nothing():
    meshes = troupe(1, 24)[0]
    assert_allclose(described(*meshes, n_jobs=2), described(*meshes, n_jobs=1), atol=1e-9)


def test_a_model_file_does_not_choose_where_to_write(tmp_path):
    nw.save(SpectralDescriptor(cache_dir=tmp_path).fit([(V, F)]), tmp_path / "model.nw")
    assert nw.load(tmp_path / "model.nw").cache_dir is None
