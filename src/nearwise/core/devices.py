"""PyTorch's devices, and its settings as a fit needs them. PyTorch loads only when asked for."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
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
            "here. Leave device= out to use the CPU."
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


def _wanted_flags(backends: Any) -> list[tuple[Any, str, Any]]:
    """Full float32 products, and convolutions that a seed fixes."""
    flags = [(backends.cudnn, "deterministic", True), (backends.cudnn, "benchmark", False)]
    if not hasattr(backends, "fp32_precision"):  # before PyTorch 2.9, which refuses a mix of both
        return [*flags, *((o, "allow_tf32", False) for o in (backends.cuda.matmul, backends.cudnn))]
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    # The root first, so that those which only inherit from it are left alone.
    roots = backends, cudnn
    owners = *roots, backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv
    return [*flags, *((owner, "fp32_precision", "ieee") for owner in owners)]


def _turn_off_older_switches(torch: Any, undo: ExitStack) -> None:
    """Reading one raises while it disagrees with `fp32_precision`, and `cudnn.flags` reads one.

    If it raises here, the caller has already left it behind.
    """
    backends = torch.backends
    with suppress(RuntimeError):
        if backends.cudnn.allow_tf32:
            undo.callback(setattr, backends.cudnn, "allow_tf32", True)
            backends.cudnn.allow_tf32 = False
    with suppress(RuntimeError):
        if (before := torch.get_float32_matmul_precision()) != "highest":
            for owner in backends.cuda.matmul, backends.mkldnn.matmul:  # The switch sets both.
                undo.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
            undo.callback(torch.set_float32_matmul_precision, before)
            torch.set_float32_matmul_precision("highest")


class _ProcessSettings:
    """Those that all threads share: the first fit in sets them, and the last out restores them."""

    def __init__(self) -> None:
        self._lock, self._open, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self, torch: Any, n_threads: int) -> Iterator[None]:
        with self._lock:
            if not self._open:
                self._n_threads = torch.get_num_threads()
                if hasattr(torch.backends, "fp32_precision"):
                    _turn_off_older_switches(torch, self._undo)
                for owner, name, value in _wanted_flags(torch.backends):
                    if (before := getattr(owner, name)) not in (value, "none"):
                        self._undo.callback(setattr, owner, name, before)
                        setattr(owner, name, value)
            self._open += 1
        try:
            torch.set_num_threads(n_threads)
            yield
        finally:
            with self._lock:
                # Not what this thread found: a new thread inherits another fit's count.
                torch.set_num_threads(self._n_threads)
                self._open -= 1
                if not self._open:
                    self._undo.close()


_process = _ProcessSettings()


@contextmanager
def own_settings(device: Any, n_threads: int) -> Iterator[None]:
    """Shut out the caller's autocast, grad mode, default device and lowered float32 precision."""
    torch = extras.require("torch", "torch")
    with naming_lack_of_memory(), ExitStack() as stack:
        stack.enter_context(_process.held(torch, n_threads))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for kind in {"cpu", device.type}:
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if not torch.empty(0).is_cpu:  # Only then, since it slows every call.
            stack.enter_context(torch.device("cpu"))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        yield


@contextmanager
def seeded(device: Any, seed: int) -> Iterator[None]:
    """Seed the CPU and `device` for a while. `torch.manual_seed` would reseed every GPU."""
    torch = extras.require("torch", "torch")
    is_gpu = device.type != "cpu"
    kind = device.type if is_gpu else "cuda"
    with torch.random.fork_rng([device] if is_gpu else [], device_type=kind):
        torch.default_generator.manual_seed(seed)
        if is_gpu:  # `own_settings` has made it the current one.
            getattr(torch, kind).manual_seed(seed)
        yield
