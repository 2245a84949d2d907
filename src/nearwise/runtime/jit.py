"""The decorator for compiled kernels: cached on disk, free of the GIL, announced once."""

import logging
import pickle
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core import caching, event, serialize
from numba.core.runtime import rtsys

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
                "nearwise is compiling its kernels (fast inner loops) for this kind of job. This "
                "takes a few seconds, and later runs on this machine reuse them."
            )

    def on_end(self, compilation: event.Event) -> None:
        self.depth -= 1
        if not self.depth:
            clock.discount(time.perf_counter() - self.began)


event.register("numba:compile", _CompileNotice())


class _Checksummed(caching.CompileResultCacheImpl):
    """Damaged machine code would crash the process, so zlib's checksum must catch it first."""

    def reduce(self, result: Any) -> bytes:
        *parts, environments = super().reduce(result)
        # An environment only holds constants, and even an empty one imports its module on loading.
        needed = tuple(environment for environment in environments if environment.consts)
        return zlib.compress(serialize.dumps((*parts, needed)), 1)

    def rebuild(self, context: Any, payload: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(payload)))


class _OptionalCache(caching.FunctionCache):
    """What cannot be read is compiled again, and what cannot be written is not kept."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own method first loads its whole compiler, which takes a third of a second.
        # Machine code that works on numbers and arrays needs only the memory manager.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # Unpickling damaged or stale bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `function` on its first call."""
    compiled = njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError, OSError):  # With nowhere to write, each process compiles it again.
        compiled._cache = _OptionalCache(function)
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered, which lets them vectorise."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})
