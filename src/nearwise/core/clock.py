"""A clock that stands still while kernels compile, so a first run gets its whole time budget."""

import time

_compile_seconds = 0.0  # so far, in this process


def now() -> float:
    return time.perf_counter() - _compile_seconds


def discount(seconds: float) -> None:
    global _compile_seconds
    _compile_seconds += seconds
