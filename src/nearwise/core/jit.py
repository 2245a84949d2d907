"""The decorator for compiled kernels: cached on disk, free of the GIL, announced once."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial, update_wrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted, typeof_impl

from nearwise.core import clock, kernel_cache

_loading = threading.Lock()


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


class _Kernel:
    """A function that is loaded or compiled once for each kind of arguments."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        # No kernel is passed as a C function, and that wrapper takes a tenth of the compiling.
        options = options | {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        self._jit = partial(numba.njit, function, **options)
        self._loaded: dict[Hashable, Callable[..., Any]] = {}
        self._ready: dict[Hashable, Callable[..., Any]] = {}
        self.uncached = self._jit()

    def __call__(self, *args: Any) -> Any:
        if (kinds := _kinds(args)) not in self._ready:
            signature = tuple(map(numba.typeof, args))
            with _loading:
                if signature not in self._loaded:
                    self._loaded[signature] = self._load(signature)
            self._ready[kinds] = self._loaded[signature]
        return self._ready[kinds](*args)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _load(self, signature: tuple[Any, ...]) -> Callable[..., Any]:
        compiled = self.uncached
        if not is_jitted(compiled):  # NUMBA_DISABLE_JIT is set.
            return compiled
        name = f"{self._function.__module__}.{self._function.__qualname__}"
        # With nowhere to write, each process compiles the kernel again. RuntimeError is what numba
        # and Path.home raise when they find no folder.
        with suppress(OSError, RuntimeError), TemporaryDirectory(prefix="nearwise") as scratch:
            archive = kernel_cache.archive_for(f"{name}{signature}")
            kernel_cache.unpack(archive, Path(scratch))
            cached = self._cached_in(scratch)
            if Path(cached.stats.cache_path).is_relative_to(scratch):  # Settings can overrule it.
                compiled = cached
                compiled.compile(signature)
                if compiled.stats.cache_misses:
                    kernel_cache.pack(Path(scratch), archive)
        return compiled

    def _cached_in(self, folder: str) -> Any:
        """numba reads its setting only as it decorates, so other code keeps its own cache."""
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        try:
            return self._jit(cache=True)
        finally:
            numba.config.CACHE_DIR = usual


@typeof_impl.register(_Kernel)
def _typeof_kernel(called: _Kernel, context: Any) -> Any:
    """A kernel that another one calls becomes a part of that one's machine code."""
    return typeof_impl(called.uncached, context)


def _kinds(values: tuple[Any, ...]) -> Hashable:
    """Tell apart at least what `numba.typeof` does, in a small share of its time."""
    kinds: list[Any] = [type(values)]
    for value in values:
        if isinstance(value, np.ndarray):
            kinds.append((value.dtype, value.ndim, value.flags.num))
        else:
            kinds.append(_kinds(value) if isinstance(value, tuple) else type(value))
    return tuple(kinds)


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `function` on its first call. It takes numbers, arrays and tuples, by position."""
    return _Kernel(function, options)


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered, which lets them vectorise."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})
