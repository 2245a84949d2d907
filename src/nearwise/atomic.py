"""Writes that either finish or leave the old file whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def check_writable(path: Path) -> None:
    folder = path.resolve().parent
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Give a file name.")
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {folder} is read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    check_writable(path)
    given, path = path, path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise _failed_write(given, error) from error
    finally:
        draft.unlink(missing_ok=True)


def append(path: Path, content: bytes) -> None:
    """Add all of `content` or none of it, and return only once it is on the disk."""
    is_new = not path.exists()
    size = 0 if is_new else path.stat().st_size
    file = path.open("ab")
    try:
        with file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        os.truncate(path, size)
        if is_new:
            path.unlink()
        raise _failed_write(path, error) from error


def _failed_write(path: Path, error: OSError) -> OSError:
    named = type(error)(f"Cannot write {path}: {error.strerror or error}.")
    named.errno = error.errno
    return named
