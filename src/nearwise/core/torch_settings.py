"""PyTorch's settings as a fit needs them, with the caller's put back afterwards."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from nearwise.core import extras
from nearwise.core.devices import naming_lack_of_memory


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
    with torch.random.fork_rng([device] * is_gpu, device_type=kind):
        torch.default_generator.manual_seed(seed)
        if is_gpu:  # `own_settings` has made it the current one.
            getattr(torch, kind).manual_seed(seed)
        yield
