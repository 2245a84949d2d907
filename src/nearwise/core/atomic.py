"""Writes that either finish or leave the old file whole."""

import errno
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_DRAFT = re.compile(r"\.[0-9a-f]{32}\.part")
_UNGUARDED_SECONDS = 60  # far longer than a live draft is ever without its lock
_FOLDER_SECONDS = 3600  # The draft of a folder has no lock, and is written far sooner than this.
# Listing a folder for every write would make filling a cache quadratic, so a large one waits.
_MANY_FILES = 500
_next_listing: dict[Path, float] = {}


def check_writable(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Give a file name.")
    check_parent(path)


def check_parent(path: Path) -> None:
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {folder} is read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    check_writable(path)
    given, path = path, path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    remove_abandoned_drafts(path.parent)
    try:
        with ExitStack() as until_renamed:
            with draft.open("xb") as file:
                until_renamed.enter_context(_claimed(file))
                if path.exists():
                    shutil.copymode(path, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise _failed_write(given, error) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def drafted_folder(path: Path) -> Iterator[Path]:
    """A name beside `path` for a folder that is being written. Nothing is left under it after."""
    path = path.resolve()
    remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def replace_folder(draft: Path, path: Path) -> None:
    with drafted_folder(path := path.resolve()) as old:
        try:
            if path.exists():  # No rename replaces a folder that has files.
                path.rename(old)
            draft.rename(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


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
        if is_new:
            _sync_folder(path.resolve().parent)
    except OSError as error:
        os.truncate(path, size)
        if is_new:
            path.unlink()
        raise _failed_write(path, error) from error


@contextmanager
def _claimed(draft: BinaryIO) -> Iterator[None]:
    """Hold a lock that outlasts the file object, and that ends if the process is killed."""
    with ExitStack() as stack:
        if sys.platform != "win32":  # There an open file cannot be removed, nor renamed.
            stack.callback(os.close, held := os.dup(draft.fileno()))
            with suppress(OSError):  # Where there are no locks, no draft is taken for abandoned.
                fcntl.flock(held, fcntl.LOCK_EX)
        yield


def remove_abandoned_drafts(folder: Path) -> None:
    """A killed process cannot remove its draft, so the next write in that folder does."""
    if time.monotonic() < _next_listing.get(folder, 0):
        return
    with suppress(OSError):  # A folder may take files, and yet not list them.
        if len(names := os.listdir(folder)) > _MANY_FILES:
            _next_listing[folder] = time.monotonic() + _UNGUARDED_SECONDS
        for name in filter(_DRAFT.fullmatch, names):
            with suppress(OSError):  # It is in use, or gone, or not ours to remove.
                _remove_unless_claimed(folder / name)


def _remove_unless_claimed(draft: Path) -> None:
    facts = draft.stat()
    if draft.is_dir() and time.time() - facts.st_mtime > _FOLDER_SECONDS:
        shutil.rmtree(draft)
    if not draft.is_file():
        return
    is_recent = time.time() - facts.st_mtime < _UNGUARDED_SECONDS
    # A writer locks its draft before the first byte. On Windows it closes it before the rename.
    if is_recent and (sys.platform == "win32" or not facts.st_size):
        return
    if sys.platform != "win32":
        with draft.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    draft.unlink()


def _sync_folder(folder: Path) -> None:
    """Until its folder is on the disk, a power cut can lose a new name."""
    try:
        with ExitStack() as stack:
            stack.callback(os.close, opened := os.open(folder, os.O_RDONLY))
            os.fsync(opened)
    except OSError as error:
        # Windows opens no folder, and some file systems sync none.
        if error.errno not in (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOTSUP):
            raise OSError(error.errno, error.strerror) from error


def _failed_write(path: Path, error: OSError) -> OSError:
    named = type(error)(f"Cannot write {path}: {error.strerror or error}.")
    named.errno = error.errno
    return named
