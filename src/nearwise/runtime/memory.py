"""A quick refusal for jobs that this machine cannot hold."""

import psutil


class TooLargeError(ValueError, MemoryError):
    """The input is past what the method can hold here."""


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    if n_bytes < 2e8:
        return
    free = psutil.virtual_memory().available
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
        needs = f"needs about {n_bytes / 1e9:,.1f} GB of memory, and "
        raise TooLargeError(
            f"{job} {needs * bool(n_bytes)}is past the limit of {limit:,} {noun}. {remedy}"
        )
    require_memory(n_bytes, job, remedy)
