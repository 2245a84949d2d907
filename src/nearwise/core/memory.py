"""A quick refusal for jobs that this machine cannot hold."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroup v2 and v1: the folder, the files of the limit and the use, and the statistics' prefix.
_LAYOUTS = {
    "": ("", "memory.max", "memory.current", ""),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


class TooLargeError(ValueError, MemoryError):
    """The input is past what the method can hold here."""


def free_memory() -> int:
    """The bytes that this process may still take, within any container's limit."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_headroom()]))


def _cgroup_headroom() -> Iterator[int]:
    """What is left under each limit, from this process's own control group up to the root."""
    try:
        groups = [line.split(":", 2) for line in _MEMBERSHIP.read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in groups:
        for controller in _LAYOUTS.keys() & controllers.split(","):
            top, *names = _LAYOUTS[controller]
            own = Path(path.lstrip("/"))
            for group in own, *own.parents:
                with suppress(OSError, ValueError):  # not mounted here, or a limit of "max"
                    yield _headroom(_CGROUPS / top / group, *names)


def _headroom(group: Path, limit: str, usage: str, prefix: str) -> int:
    left = int((group / limit).read_text()) - int((group / usage).read_text())
    with suppress(OSError):  # Cached files count as used, but give way.
        stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        left += sum(int(stats.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
    return left


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    if n_bytes < 2e8:  # Asking the system reads several files, which a small job would feel.
        return
    free = free_memory()
    if n_bytes > free:
        raise TooLargeError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is "
            f"free. {remedy}"
        )


def require_within(
    count: int, limit: int, noun: str, n_bytes: float, job: str, remedy: str
) -> None:
    """As `require_memory`, for a job whose time also sets a limit."""
    if count > limit:
        needs = f"needs about {n_bytes / 1e9:,.1f} GB of memory, and " if n_bytes else ""
        raise TooLargeError(f"{job} {needs}is past the limit of {limit:,} {noun}. {remedy}")
    require_memory(n_bytes, job, remedy)
