"""Choosing a PyTorch device, without loading PyTorch until one is asked for."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nearwise.core import extras
from nearwise.core.notices import warn

# Only CUDA's allocator has a class for it, so PyTorch's errors are known by their words.
_NO_MEMORY = "out of memory", "DefaultCPUAllocator", "_STATUS_ALLOC_FAILED"


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not any(words in str(error) for words in _NO_MEMORY):
            raise
        raise MemoryError(
            "PyTorch ran out of memory. Use fewer rows or columns, or a device with more free "
            "memory."
        ) from error


def is_tensor(X: Any) -> bool:
    return "torch" in sys.modules and isinstance(X, sys.modules["torch"].Tensor)


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask array, data frame or series."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)


def on_host(X: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    if not is_tensor(X):
        return X
    X = X.detach().cpu().to_dense()
    return (X.float() if X.is_floating_point() and X.element_size() < 4 else X).numpy()


def wanted_device(device: Any, X: Any) -> Any:
    """The `device` parameter, or else where `X` lies if it is a tensor, or else None."""
    return X.device if device is None and is_tensor(X) else device


def find_device(name: Any) -> Any:
    torch = extras.require("torch", "torch")
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda", "mps"):
        raise ValueError(
            f"device must be 'cpu', 'mps', 'cuda' or one such as 'cuda:1', not {name!r}."
        )
    if device.type == "cpu":
        return device
    is_cuda = device.type == "cuda"
    count = torch.cuda.device_count() if is_cuda else int(torch.backends.mps.is_available())
    if (device.index or 0) >= count:
        raise ValueError(
            f"device={str(name)!r} asks for a GPU, but PyTorch {torch.__version__} finds {count} "
            "here. Leave device out to use the CPU."
        )
    # Each thread has its own current GPU, so a bare "cuda" is pinned to the caller's.
    is_bare = is_cuda and device.index is None
    return torch.device("cuda", torch.cuda.current_device()) if is_bare else device


def engine_device(name: Any) -> Any:
    """The device for an engine, or None for the CPU's own."""
    if name is None:
        return None
    if (device := find_device(name)).type != "mps":
        return device
    warn("An exact search needs float64, which 'mps' lacks, so this runs on the CPU.")
    return None
