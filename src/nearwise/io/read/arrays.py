"""NumPy files as tables."""

import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from nearwise.core.notices import warn
from nearwise.io.read.limits import check_memory, check_size


def check_arrays(path: Path) -> None:
    """An archive may be compressed, so it is measured as it unpacks."""
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    check_memory(path, 4 * size)


def read_arrays(path: Path) -> pd.DataFrame:
    """The columns of a matrix are numbered from 0. In an archive, each vector keeps its name."""
    check_arrays(path)
    with path.open("rb") as file:
        content = np.load(file, allow_pickle=False)
        if isinstance(content, np.ndarray):
            arrays = {
                "X": content[:, None] if content.ndim == 1 and not content.dtype.names else content
            }
        else:
            arrays = {name: array for name, array in content.items() if array.ndim}
    shapes = ", ".join(f"{name} has the shape {array.shape}" for name, array in arrays.items())
    tables = [name for name, array in arrays.items() if array.ndim > 1 or array.dtype.names]
    main = ["X"] if "X" in tables else tables or list(arrays)
    lengths = Counter(len(arrays[name]) for name in main).most_common(2)
    is_tied = len(lengths) > 1 and lengths[0][1] == lengths[1][1]
    if not main or is_tied or any(arrays[name].ndim not in (1, 2) for name in main):
        raise ValueError(
            f"its arrays must be vectors or matrices with equally many rows, but {shapes}"
        )
    n = lengths[0][0]
    if others := [name for name, array in arrays.items() if len(array) != n or array.ndim > 2]:
        warn(
            f"Left out {', '.join(others)} of {path}, because the other arrays have {n} rows: "
            f"{shapes}."
        )
    arrays = {name: array for name, array in arrays.items() if name not in others}
    tables = [name for name in tables if name in arrays]
    parts = []
    for name, array in arrays.items():
        check_size(path, len(array), array[:1].size)
        check_memory(path, 16 * array.size)  # Bytes become floats.
        part = pd.DataFrame(np.array(array)) if name in tables else pd.DataFrame({name: array})
        parts.append(part.add_prefix(f"{name}_") if name in tables[1:] else part)
    return pd.concat(parts, axis=1)
