"""Where cached results go, and who can read them."""

import os
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bodies
import nearwise as nw
from nearwise import shapes
from samples import hidden_classes

IMAGES = [np.eye(32)]
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes.")


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    before = os.umask(0o022)
    yield tmp_path
    os.umask(before)


def modes(folder):
    return [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())]


def test_a_cache_that_is_off_stays_off_after_saving(tiny_network, tmp_path):
    nw.save(nw.ImageEncoder(tiny_network, cache_dir=False).fit(), tmp_path / "m.nw")
    nw.load(tmp_path / "m.nw").transform(IMAGES)
    assert not list(tmp_path.rglob("*.sqlite"))
    table = nw.TableEncoder(encoder=nw.TextEncoder(cache_dir=False)).fit(["an oak", "an elm"])
    nw.save(table, tmp_path / "m.nw")
    assert nw.load(tmp_path / "m.nw").columns_["text"]["encoder"].cache_dir is False


def test_a_tilde_means_the_home_folder(tiny_network, home):
    found = nw.ImageEncoder("~/network", cache_dir="~/vectors").fit_transform(IMAGES)
    assert_array_equal(found, nw.ImageEncoder(tiny_network).fit_transform(IMAGES))
    shapes.SpectralDescriptor(cache_dir="~/spectra").fit([bodies.tube(0.2)])
    nw.NCA(checkpoint_dir="~/steps").fit(*hidden_classes())
    assert all((home / name).is_dir() for name in ("vectors", "spectra", "steps"))
    assert not list((home / "work").iterdir())


@posix
def test_new_caches_are_private(tiny_network, home):
    nw.ImageEncoder(tiny_network, cache_dir=home / "vectors").fit_transform(IMAGES)
    shapes.SpectralDescriptor(cache_dir=home / "spectra").fit([bodies.tube(0.2)])
    assert modes(home / "vectors") == modes(home / "spectra") == [0o700, 0o600]


@posix
def test_an_open_cache_is_closed_but_not_a_folder_of_the_users(tiny_network, home):
    usual, own = home / "cache" / "nearwise" / "images", home / "work"
    for folder, cache_dir, mode in (usual, None, 0o700), (own, own, 0o755):
        encoder = nw.ImageEncoder(tiny_network, cache_dir=cache_dir).fit()
        encoder.transform(IMAGES)
        for path in folder, *folder.iterdir():
            path.chmod(0o755)
        encoder.transform(IMAGES)
        assert modes(folder) == [mode, 0o700]
