"""The rows whose answers a model learned from, which no later test of it may count."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearwise.io.read.judgement_files import RowNames

TAUGHT = "taught_rows"
"""The part of a model's `source_` that holds their keys."""


def with_taught(source: Mapping[str, Any], names: RowNames, index: np.ndarray) -> dict[str, Any]:
    """The `source` of a model that has also learned from judgements of these rows."""
    new = names.keys.of(np.unique(index)) if names.keys and len(index) else []
    return {**source, TAUGHT: np.frombuffer(" ".join(_keys(source) + new).encode(), np.uint8)}


def are_taught(source: Mapping[str, Any], names: RowNames) -> np.ndarray:
    """For each row of a table, which may have been sorted or cut since."""
    found = np.zeros(names.n_rows + 1, bool)
    if names.keys and (keys := _keys(source)):
        found[names.keys.find(keys, -1 - np.arange(len(keys)))] = True
    return found[:-1]


def _keys(source: Mapping[str, Any]) -> list[str]:
    return bytes(source.get(TAUGHT, b"")).decode().split()
