"""The decorator for compiled kernels: cached on disk, free of the GIL, announced once."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core import event

from nearwise.runtime import clock


class _CompileNotice(event.Listener):
    """numba compiles under one lock, so these calls nest but never interleave."""

    announced = False
    depth = 0

    def on_start(self, compilation: event.Event) -> None:
        if not self.depth:
            self.began = time.perf_counter()
        self.depth += 1
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("nearwise.") and not self.announced:
            self.announced = True
            logging.getLogger("nearwise").warning(
                "nearwise is compiling its kernels for this machine. "
                "This takes a few seconds, and later runs reuse them."
            )

    def on_end(self, compilation: event.Event) -> None:
        self.depth -= 1
        if not self.depth:
            clock.discount(time.perf_counter() - self.began)


event.register("numba:compile", _CompileNotice())


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `function` on its first call."""
    compiled = njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # With nowhere to write, each process compiles it again.
        compiled.enable_caching()
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered, which lets them vectorise."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})
