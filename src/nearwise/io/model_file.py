"""The model file: a zip archive of one JSON manifest and NumPy arrays, with no pickle."""

import json
import os
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.format import read_array, write_array
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from nearwise.atomic import replacing
from nearwise.io.mapped_members import aligned_member, mapped_array
from nearwise.io.model_parts import check_whole
from nearwise.io.model_values import UnknownKindError, decode, encode
from nearwise.registry import CUSTOM
from nearwise.tasks.index import Index

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"


class _NewerFormatError(Exception):
    pass


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, pipeline or `Index`. A failed write leaves the old file whole."""
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    elif not isinstance(model, Index):
        raise TypeError(f"save(model, path) takes a model first, not a {type(model).__name__}.")
    try:
        check_whole(model)
    except ValueError as error:
        raise NotFittedError(f"This model is not wholly fitted: {error}.") from None
    has_graph = isinstance(model, Index) and model.approximate and model.n_probes is None
    if has_graph and find_spec("faiss"):
        model._ready()  # The graph is saved, so that no reader has to build it.
    with replacing(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:

        def store(array: np.ndarray) -> str:
            name = f"arrays/{len(archive.namelist())}.npy"
            with archive.open(aligned_member(name, file.tell()), "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)
            return name

        manifest = {"format": "nearwise", "version": FORMAT_VERSION, "model": encode(model, store)}
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` or ``nearwise fit`` wrote. Nothing in the file is ever run as code."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, file)
        except (_NewerFormatError, UnknownKindError) as error:
            if str(error).startswith(CUSTOM):
                raise ValueError(
                    f"{path} holds a {str(error).removeprefix(CUSTOM)}, which is not part of "
                    "nearwise. Pass that class to nearwise.base.register, and load it again."
                ) from None
            raise ValueError(
                f"{path} is from a newer nearwise: this one does not know {error}. "
                "Upgrade nearwise to open it."
            ) from None
        except Exception as error:  # Damage can surface from any parser, as any exception.
            raise ValueError(
                f"{path} is not a nearwise model file, or it is cut short or damaged ({error})."
            ) from error


def _read(archive: zipfile.ZipFile, file: BinaryIO) -> Any:
    # Stored members cannot swell into more memory than the file takes.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is a compressed archive")
    if sum(member.file_size for member in archive.infolist()) > os.fstat(file.fileno()).st_size:
        raise ValueError("its members overlap")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != "nearwise":
        raise ValueError("its manifest is another program's")
    if manifest["version"] > FORMAT_VERSION:
        raise _NewerFormatError(f"format version {manifest['version']}")

    fetched, is_index = set(), manifest["model"]["kind"] == "Index"

    def fetch(name: str) -> np.ndarray:
        if name in fetched:
            raise ValueError(f"it names {name} more than once")
        fetched.add(name)
        if is_index and (array := mapped_array(file, archive.getinfo(name))) is not None:
            return array
        with archive.open(name) as member:
            array = read_array(member, allow_pickle=False)
            if member.read(1):  # The checksum is only tested at a member's end.
                raise ValueError(f"{name} is longer than its array")
        return array

    model = decode(manifest["model"], fetch)
    if not isinstance(model, BaseEstimator | Index):
        raise ValueError("it holds no model")
    check_whole(model)
    return model
