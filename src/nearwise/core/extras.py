"""Libraries that only some features need."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_BRING_TORCH = "torch", "transformers", "sentence_transformers"


def require(module: str, extra: str) -> Any:
    if sys.platform == "darwin":
        _refuse_two_openmps(module)
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}, which comes with nearwise's extra {extra!r}. Install "
            "nearwise again with that extra, or with 'all'. In a clone of nearwise, run: pip "
            f"install '.[{extra}]'"
        ) from error


def _refuse_two_openmps(module: str) -> None:
    """On macOS, the OpenMP in FAISS's wheel and PyTorch's end the process when they meet."""
    other = "torch" if module == "faiss" else "faiss" if module in _BRING_TORCH else None
    # Whoever has set OpenMP's own switch for this has chosen to take the risk.
    if other not in sys.modules or "KMP_DUPLICATE_LIB_OK" in os.environ:
        return
    spec = find_spec("faiss")
    if spec and spec.origin and any(Path(spec.origin).parent.glob(".dylibs/libomp*")):
        raise ImportError(
            "On macOS, this build of FAISS and PyTorch each bring an OpenMP library, and together "
            "they would crash Python. Install faiss-cpu and pytorch from conda-forge, where they "
            "share one, or use them in separate processes. An exact index needs no FAISS."
        )
