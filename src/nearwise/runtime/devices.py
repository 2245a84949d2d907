"""Choosing a PyTorch device, without loading PyTorch until one is asked for."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nearwise import extras


def is_tensor(X: Any) -> bool:
    return "torch" in sys.modules and isinstance(X, sys.modules["torch"].Tensor)


def on_host(X: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    if not is_tensor(X):
        return X
    X = X.detach().to_dense()
    return (X.float() if X.is_floating_point() and X.element_size() < 4 else X).cpu().numpy()


def wanted_device(device: Any, X: Any) -> Any:
    """The `device` parameter, or else where `X` lies if it is a tensor, or else None."""
    return X.device if device is None and is_tensor(X) else device


def find_device(name: Any) -> Any:
    torch = extras.require("torch", "torch")
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda' or one such as 'cuda:1', not {name!r}.")
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(
            f"device={str(name)!r} asks for a GPU, but PyTorch {torch.__version__} finds {count} "
            "here. Leave device out to use the CPU."
        )
    return device


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    torch = extras.require("torch", "torch")
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
