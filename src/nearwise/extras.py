"""Libraries that only some features need."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}, which comes with nearwise's extra {extra!r}. In a clone of "
            f"nearwise, run: pip install '.[{extra}]'"
        ) from error
