"""Libraries that cannot share a process, with empty packages in their place."""

import sys

import pytest

from nearwise.core import extras


@pytest.fixture
def openmp(tmp_path, monkeypatch):
    """The library that FAISS's wheel for macOS holds."""
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    for name in "faiss", "torch", "transformers":
        (tmp_path / name / ".dylibs").mkdir(parents=True)
        (tmp_path / name / "__init__.py").touch()
        monkeypatch.setitem(sys.modules, name, None)  # So the stand-in is dropped afterwards.
        del sys.modules[name]
    (path := tmp_path / "faiss" / ".dylibs" / "libomp.dylib").touch()
    return path


@pytest.mark.parametrize("names", ["faiss torch", "torch faiss", "faiss transformers"])
def test_on_macos_a_second_openmp_is_refused_before_it_loads(names, openmp, monkeypatch):
    first, second = names.split()
    monkeypatch.setattr(sys, "platform", "darwin")
    extras.require(first, "all")
    with pytest.raises(ImportError, match="conda-forge"):
        extras.require(second, "all")
    assert second not in sys.modules
    openmp.unlink()
    assert extras.require(second, "all").__name__ == second
