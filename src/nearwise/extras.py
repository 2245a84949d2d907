"""Libraries that only some features need."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}, which comes with nearwise's extra {extra!r}. Install "
            "nearwise again with that extra, or with 'all'. In a clone of nearwise, run: pip "
            f"install '.[{extra}]'"
        ) from error
