"""The model file: a zip archive of one JSON manifest and NumPy arrays, with no pickle."""

import json
import os
import struct
import zipfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.lib.format import read_array, write_array
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from nearwise.core.atomic import replacing
from nearwise.core.hints import Estimator, FilePath
from nearwise.core.parameters import SWITCH, check
from nearwise.core.registry import CUSTOM
from nearwise.io.model.migrations import FORMAT_VERSION, migrated
from nearwise.io.model.parts import check_whole
from nearwise.io.model.values import UnknownKindError, decode, encode
from nearwise.use.index import Index

_MANIFEST = "manifest.json"
SMALLEST_MAPPED = 1 << 22  # bytes. Less is read at once, and so has its checksum tested.
# In bytes: two parts of a member's header, and the alignment that NumPy gives its own files.
_HEADER, _ZIP64_FIELD, _ALIGNMENT = 30, 20, 64
_PADDING_FIELD = 0xD935  # as Android's zipalign marks it


def save(model: Estimator | Index, path: FilePath) -> None:
    """Write a fitted model, a pipeline or an `Index` to one file.

    The file is a zip archive of a JSON description and NumPy arrays. It holds no pickle, so
    opening it never runs code, and later versions of nearwise can read it. A write that fails
    leaves any earlier file as it was.

    Parameters
    ----------
    model : fitted estimator or Index
        A nearwise model, or a scikit-learn pipeline of such models and of the usual scalers. A
        class of your own must first be passed to `nearwise.base.register`.
    path : str or path
        The file to write. Its name usually ends in ".nw".

    See Also
    --------
    load : Read the file again.
    export : Write a metric for programs that do not use nearwise.

    Notes
    -----
    Some models hold training data: an `Index` its rows and metadata, a predictor the coordinates
    of its training rows, and a `TableEncoder` the names of its categories. A pretrained text or
    image model is not copied into the file, which holds only its name and revision.

    Examples
    --------
    >>> import tempfile
    >>> from nearwise import PCA, load, save
    >>> pca = PCA(n_components=1).fit([[0, 0], [1, 3], [9, 1]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(pca, f"{folder}/model.nw")
    ...     load(f"{folder}/model.nw")
    PCA(n_components=1)
    """
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    elif not isinstance(model, Index):
        raise TypeError(
            "save(model, path) takes a fitted model or an Index first, and this "
            f"{type(model).__name__} is neither."
        )
    try:
        check_whole(model)
    except ValueError as error:
        raise NotFittedError(f"This model is not completely fitted: {error}.") from None
    has_graph = isinstance(model, Index) and model.approximate and model.n_probes is None
    if has_graph and find_spec("faiss"):
        model.prepare()  # The graph is saved, so that no reader has to build it.
    with replacing(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:

        def store(array: np.ndarray) -> str:
            name = f"arrays/{len(archive.namelist())}.npy"
            with archive.open(aligned_member(name, file.tell()), "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)
            return name

        manifest = {"format": "nearwise", "version": FORMAT_VERSION, "model": encode(model, store)}
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))


def load(path: FilePath, *, mmap: bool = False) -> Estimator | Index:
    """Read a model that `save` or the command ``nearwise fit`` wrote.

    Nothing in the file is ever run as code. The whole file is read and its checksums are tested,
    so the model does not depend on the file afterwards.

    Parameters
    ----------
    path : str or path
        The model file.
    mmap : bool
        Whether to map the large arrays of an `Index` into memory in place of reading them. That
        opens it at once, but their checksums are not tested, and copying another file over this
        one can then crash the process. On Windows, a mapped file cannot be replaced by `save`.

    Returns
    -------
    fitted estimator or Index
        The model as it was saved.

    Raises
    ------
    ValueError
        If the file is not a model file, is damaged, comes from a newer nearwise, or holds a class
        of your own that has not been passed to `nearwise.base.register`.

    See Also
    --------
    save : Write a model file.

    Examples
    --------
    >>> import tempfile
    >>> from nearwise import Index, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(Index().add([[0], [5]], ids=["a", "b"]), f"{folder}/index.nw")
    ...     load(f"{folder}/index.nw").lookup([[4]], k=1)["id"].tolist()
    ['b']
    """
    check("mmap", mmap, SWITCH)
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, file, mmap=mmap)
        except UnknownKindError as error:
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


def is_model_file(path: Path) -> bool:
    """By its name, or else by what it holds. A workbook is a zip archive too."""
    with suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _MANIFEST in archive.namelist()
    return path.suffix.lower() == ".nw"


def _read(archive: zipfile.ZipFile, file: BinaryIO, *, mmap: bool) -> Any:
    # Stored members cannot swell into more memory than the file takes.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is a compressed archive")
    if sum(member.file_size for member in archive.infolist()) > os.fstat(file.fileno()).st_size:
        raise ValueError("its members overlap")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != "nearwise":
        raise ValueError("its manifest is another program's")
    if manifest["version"] > FORMAT_VERSION:
        raise UnknownKindError(f"format version {manifest['version']}")

    fetched, is_mapped = set(), mmap and manifest["model"]["kind"] == "Index"

    def fetch(name: str) -> np.ndarray:
        if name in fetched:
            raise ValueError(f"it names {name} more than once")
        fetched.add(name)
        if is_mapped and (array := mapped_array(file, archive.getinfo(name))) is not None:
            return array
        with archive.open(name) as member:
            array = read_array(member, allow_pickle=False)
            if member.read(1):  # The checksum is only tested at a member's end.
                raise ValueError(f"{name} is longer than its array")
        return array

    model = decode(migrated(manifest["model"], manifest["version"]), fetch)
    if not isinstance(model, BaseEstimator | Index):
        raise ValueError("it holds no model")
    check_whole(model)
    return model


def aligned_member(name: str, position: int) -> zipfile.ZipInfo:
    """A zip64 member whose content is aligned, if its header is written at `position`."""
    member, field = zipfile.ZipInfo(name), struct.Struct("<HHH")
    spare = -(position + _HEADER + len(name) + field.size + _ZIP64_FIELD) % _ALIGNMENT
    member.extra = field.pack(_PADDING_FIELD, 2 + spare, _ALIGNMENT) + bytes(spare)
    return member


def mapped_array(file: BinaryIO, member: zipfile.ZipInfo) -> np.ndarray | None:
    """None if the member is small or not aligned. Its checksum is not tested."""
    if member.file_size < SMALLEST_MAPPED:
        return None
    file.seek(member.header_offset + _HEADER - 4)
    start = file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
    if start % _ALIGNMENT or npy.read_magic(file) != (1, 0):
        return None
    shape, is_fortran, dtype = npy.read_array_header_1_0(file)
    if dtype.hasobject:
        raise ValueError(f"{member.filename} holds Python objects")
    array = np.memmap(file, dtype, "c", offset := file.tell(), shape, "F" if is_fortran else "C")
    if offset + array.nbytes != start + member.file_size:
        raise ValueError(f"{member.filename} is not as long as its array")
    return np.asarray(array)
