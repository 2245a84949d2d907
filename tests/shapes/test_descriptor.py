import igl
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ortho_group

import nearwise as nw
from bodies import troupe, tube
from nearwise.shapes import SpectralDescriptor, read_mesh, survey
from nearwise.shapes.spectrum import band_means, heat_decay, operators

V, F = tube()


def described(*meshes, signature="csd", **options):
    return SpectralDescriptor(signature=signature, n_eigenvalues=30, **options).fit_transform(
        meshes
    )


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
@pytest.mark.parametrize("signature", ["csd", "decay"])
def test_the_same_shape_gets_the_same_vector(change, signature):
    vectors = (described(mesh, signature=signature) for mesh in (SAME[change](), (V, F)))
    assert_allclose(*vectors, atol=1e-6)


def test_heat_decays_at_the_rate_of_the_surfaces_dimension():
    """On a flat torus it spreads in two dimensions, and on a thin one in one."""
    waves = np.arange(-300, 301) ** 2
    for sides, rate in ((300, 300), 1.0), ((2000, 1), 0.5):
        first, second = (waves * (2 * np.pi / side) ** 2 for side in sides)
        values = np.sort(np.add.outer(first, second).ravel())[: (30_000 if rate == 1 else 601)]
        assert_allclose(heat_decay(values, np.ones((1, len(values))))[0, 6:], rate, rtol=0.03)


def test_bands_are_the_means_of_equal_parts_of_the_sorted_surface():
    signature, counts = np.random.default_rng(0).normal(size=(5, 2)), np.array([1, 7, 2, 9, 5])
    expected = np.sort(np.repeat(signature, counts, axis=0).T).reshape(24, 2).mean(axis=1)
    assert_allclose(band_means(signature, counts / 24), expected)


@pytest.mark.parametrize("signature", ["csd", "decay"])
def test_a_pose_matters_less_than_a_shape(signature):
    straight, bent, stouter = described(tube(), tube(bend=0.6), tube(0.25), signature=signature)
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
