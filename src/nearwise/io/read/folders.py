"""The files of a folder, and the classes that its subfolders give them."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from nearwise.core.memory import require_within
from nearwise.core.notices import warn
from nearwise.encode.tables.spelling import listed

MOST_FILES = 200_000  # Each is opened by itself, so more would take very long.
# So that the warning about skipped files stays a few lines long.
_MOST_NAMED, _MOST_KINDS = 5, 10
_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"}


def walk(
    folder: Path, is_litter: Callable[[str], bool] = lambda name: False
) -> Iterator[tuple[str, str]]:
    """Each file's name, and why it cannot be read, if so. Hidden files and litter are left out."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder.")
    waiting, seen, top = deque([""]), set(), folder.resolve()
    while waiting:
        prefix = waiting.popleft()
        real = (folder / prefix).resolve()
        above = top, (folder / prefix).parent.resolve()
        if real in seen or (prefix and any(path.is_relative_to(real) for path in above)):
            yield prefix, "a link that repeats a folder"
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(real), key=lambda entry: entry.name)
        except PermissionError:
            if not prefix:
                raise
            yield prefix, "no permission"
            continue
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _LITTER or is_litter(entry.name):
                continue
            name = prefix + entry.name
            if entry.is_symlink() and not os.path.exists(entry):
                yield name, "a broken link"
            elif not entry.is_dir():
                yield name, "" if entry.is_file() else "not a regular file"
            elif entry.is_symlink():  # Last, so that a folder goes by its own name, not a link's.
                waiting.append(f"{name}/")
            else:
                waiting.appendleft(f"{name}/")


def list_files(
    folder: Path, suffixes: Sequence[str], found: Iterable[tuple[str, str]] | None = None
) -> list[str]:
    """Names relative to `folder`, with "9" before "10". One warning tells of all other files.

    `found` stands in for what `walk` gives.
    """
    names, others = [], []
    for name, fault in walk(folder) if found is None else found:
        if fault or PurePosixPath(name).suffix.lower() not in suffixes:
            others.append((name, fault))
        else:
            names.append(name)
            require_within(len(names), MOST_FILES, "files", 0, str(folder), "Use a part of it.")
    if not names:
        rest = f" Skipped {_summary(others)}." if others else ""
        raise ValueError(f"{folder} holds no file that ends in {', '.join(suffixes)}.{rest}")
    if others:
        warn(f"In {folder}, skipped {_summary(others)}.")
    return sorted(names, key=_natural)


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.lower()), name


def _summary(others: list[tuple[str, str]]) -> str:
    """By kind, so that a thousand notes do not hide one photo."""
    kinds: dict[str, list[str]] = {}
    for name, fault in sorted(others, key=lambda other: _natural(other[0])):
        suffix = PurePosixPath(name).suffix.lower()
        kind = fault or (f"{suffix} files are not read" if suffix else "no suffix")
        kinds.setdefault(kind, []).append(name)
    parts = [
        f"{listed([*map(repr, names)], _MOST_NAMED, ',')} ({kind})"
        for kind, names in sorted(kinds.items(), key=lambda kind: -len(kind[1]))
    ]
    if len(parts) > _MOST_KINDS:
        parts[_MOST_KINDS:] = ["and other kinds"]
    return f"{len(others):,} {'files' if len(others) > 1 else 'file'}: {'; '.join(parts)}"


def subfolder_labels(names: Sequence[str]) -> list[str | None]:
    """The folder that holds each file. A file at the top has no class."""
    return [str(PurePosixPath(name).parent) if "/" in name else None for name in names]
