"""The spectra of many meshes: in parallel, and through a cache that a killed run picks up."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from rich.console import Console
from rich.progress import track
from typing_extensions import TypeAliasType

from nearwise.core.atomic import replacing
from nearwise.core.folders import keep_private, make_private_folder
from nearwise.core.hints import FilePath, MatrixLike
from nearwise.core.workers import Workers
from nearwise.shapes.meshes import Mesh, face_areas, one_surface, read_mesh, welded
from nearwise.shapes.spectrum import Spectrum, spectrum_of

MeshLike = TypeAliasType("MeshLike", "FilePath | tuple[MatrixLike, MatrixLike]")
"""A mesh file's path, or the vertices and faces of a mesh."""

_RECIPE = 2  # Part of each cache key. Raise it when a spectrum's meaning changes.
_WORTH_PROCESSES = 24  # meshes. Fewer are done sooner than new processes start.


def is_path(mesh: Any) -> bool:
    return isinstance(mesh, str | os.PathLike)


def surface_of(mesh: Any) -> Mesh:
    return one_surface(read_mesh(mesh) if is_path(mesh) else welded(mesh))


class Survey(NamedTuple):
    n_eigenvalues: int
    max_faces: int | None
    cache_dir: Any

    def area(self, mesh: Any) -> float:
        if self.cache_dir is not None:  # The spectrum is wanted next, so one reading serves both.
            return self.spectrum(mesh).area
        return float(face_areas(surface_of(mesh)).sum())

    def spectrum(self, mesh: Any) -> Spectrum:
        if self.cache_dir is None:
            return spectrum_of(surface_of(mesh), self.n_eigenvalues, self.max_faces)
        digest = hashlib.sha256(repr((_RECIPE, self.n_eigenvalues, self.max_faces)).encode())
        for content in [Path(mesh).read_bytes()] if is_path(mesh) else welded(mesh):
            digest.update(content if isinstance(content, bytes) else content.tobytes())
        path = Path(self.cache_dir, f"{digest.hexdigest()[:40]}.npz").expanduser()
        damaged = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile
        with suppress(*damaged), path.open("rb") as file, np.load(file) as saved:
            arrays = saved["eigenvalues"], saved["squares"], saved["shares"]
            return Spectrum(*arrays, float(saved["area"]))
        spectrum = self._replace(cache_dir=None).spectrum(mesh)
        make_private_folder(path.parent)
        with replacing(path) as draft:
            np.savez(draft, **spectrum._asdict())
        keep_private(path)
        return spectrum


def each(
    function: Callable[[Any], Any], meshes: Sequence[Any], n_jobs: int | None, title: str | None
) -> Iterator[Any]:
    """Yield `function` of each mesh in order, or the `ValueError` that says why it is broken."""
    with Workers(n_jobs) as workers:
        count = workers.count if len(meshes) >= _WORTH_PROCESSES else 1
        tasks = (delayed(_guarded)(function, mesh, number) for number, mesh in enumerate(meshes))
        results = Parallel(count, return_as="generator")(tasks)
        if title:
            results = track(results, title, len(meshes), console=Console(stderr=True))
        yield from results


def _guarded(function: Callable[[Any], Any], mesh: Any, number: int) -> Any:
    try:
        return function(mesh)
    except ValueError as error:
        name = str(mesh) if is_path(mesh) else f"mesh {number}"
        return ValueError(str(error) if name in str(error) else f"Cannot use {name}: {error}.")
