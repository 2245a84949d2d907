"""Learn what "near" means for your data. The names in `__all__` are the public interface.

Each name is imported when it is first used, so a program loads only the methods that it needs.
"""

from importlib import import_module
from importlib.util import find_spec

from nearwise.core.locations import MODULES, PUBLIC

__all__ = list(PUBLIC)


def __getattr__(name: str) -> object:
    if name in PUBLIC:
        value = getattr(import_module(MODULES[name]), name)
    elif name == "__version__":
        value = import_module("importlib.metadata").version("nearwise")
    elif name.isidentifier() and not name.startswith("_") and find_spec(f"nearwise.{name}"):
        value = import_module(f"nearwise.{name}")
    else:
        raise AttributeError(f"module 'nearwise' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__", "base", "rl", "shapes"})
