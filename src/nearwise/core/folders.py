"""Where nearwise keeps what it could compute again."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nearwise", name)


def make_private_folder(folder: Path) -> None:
    """Create it for this user alone. One that the user made keeps the access that they gave it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder == cache_folder(folder.name):
        keep_private(folder)


def keep_private(path: Path) -> None:
    """Take away any access of other users. This raises if they have some and the path is theirs."""
    if (mode := path.stat().st_mode) & 0o077:
        path.chmod(mode & 0o700)
