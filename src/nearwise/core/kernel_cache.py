"""Where compiled kernels are kept: a folder for each state of the package's source.

numba's own cache looks only at a kernel's own file, has no checksums, and writes an index before
the code that it names. So numba works in a scratch folder, and what it leaves there is kept as one
archive, which is checked when it is read and is written whole or not at all.
"""

import hashlib
import os
import re
import shutil
import sys
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba

from nearwise.core.atomic import replacing
from nearwise.core.folders import cache_folder

_PACKAGE = Path(__file__).parents[1]
_KEPT_STATES = 4  # Several installations may share one place.


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]


def _source_state() -> str:
    parts = [str(_PACKAGE), sys.version, numba.__version__, llvmlite.__version__]
    for path in sorted(_PACKAGE.rglob("[!.]*.py")):
        parts += [str(path), hashlib.sha256(path.read_bytes()).hexdigest()]
    return _digest("\n".join(parts))


_IMPORTED_STATE = _source_state()


@cache
def _folder(chosen: str) -> Path:
    """In the first place that can be written. The folders that were used longest ago go."""
    parents = [Path(chosen, "nearwise")] if chosen else []
    for parent in [*parents, _PACKAGE / "__pycache__" / "kernels"]:
        with suppress(OSError):
            return _opened(parent)
    return _opened(cache_folder("kernels"))


def _opened(parent: Path) -> Path:
    folder = parent.resolve() / _IMPORTED_STATE
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)  # This also fails if the folder is read-only.
    with suppress(OSError):  # Another process may be tidying too.
        others = [p for p in folder.parent.iterdir() if re.fullmatch("[0-9a-f]{24}", p.name)]
        others.remove(folder)
        for stale in sorted(others, key=os.path.getmtime, reverse=True)[_KEPT_STATES - 1 :]:
            shutil.rmtree(stale, ignore_errors=True)
    return folder


def archive_for(key: str) -> Path:
    return _folder(numba.config.CACHE_DIR) / f"{_digest(key)}.zip"


def unpack(archive: Path, scratch: Path) -> None:
    """Leave `scratch` empty unless all of the archive is sound."""
    try:
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(scratch)
    except Exception:  # Damage in a header can raise nearly anything.
        shutil.rmtree(scratch)
        scratch.mkdir(mode=0o700)


def pack(scratch: Path, archive: Path) -> None:
    if _source_state() != _IMPORTED_STATE:
        return  # The package changed under this process, which may hold parts of both states.
    archive.parent.mkdir(parents=True, exist_ok=True)
    with replacing(archive) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as packed:
        for path in scratch.rglob("*"):
            packed.write(path, path.relative_to(scratch))
