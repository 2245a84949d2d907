"""The files of a folder, and the classes that its subfolders give them."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from nearwise.runtime.memory import require_within

MOST_FILES = 200_000


def list_files(folder: Path, suffixes: Sequence[str]) -> list[str]:
    """Names relative to `folder`, with "9" before "10". Hidden ones are passed over."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder.")
    names = []
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if (
            path.suffix.lower() in suffixes
            and path.is_file()
            and not any(part.startswith(".") for part in name.parts)
        ):
            names.append(name.as_posix())
            require_within(len(names), MOST_FILES, "files", 0, str(folder), "Use a part of it.")
    if not names:
        raise ValueError(f"{folder} holds no file that ends in {', '.join(suffixes)}.")
    return sorted(
        names, key=lambda name: (re.sub(r"\d+", lambda m: m[0].zfill(20), name.lower()), name)
    )


def subfolder_labels(names: Sequence[str]) -> list[str | None]:
    """The folder that holds each file. A file at the top has no class."""
    return [str(PurePosixPath(name).parent) if "/" in name else None for name in names]
