"""Finding equal rows quickly, wherever they are held."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.workers import spans
from nearwise.engine.blocks.matrix import Blocked, by_block


def row_hashes(X: Any) -> np.ndarray:
    """A number for each row, the same for equal rows and seldom for others."""
    if isinstance(X, Blocked):
        return np.concatenate(list(by_block(X, row_hashes)))
    rows = X[:, :: 1 + X.shape[1] // 4096] if isinstance(X, np.ndarray) else X
    probe = np.random.default_rng(0).uniform(1, 2, rows.shape[1]) / (2 * rows.shape[1])
    # Not BLAS, whose rounding depends on where a row lies.
    return np.einsum("ij,j->i", rows, probe) if isinstance(X, np.ndarray) else rows @ probe


def equal_rows(X: Any, pairs: np.ndarray) -> np.ndarray:
    """Which of these (m, 2) pairs join two equal rows."""
    hashes = row_hashes(X)
    equal = hashes[pairs[:, 0]] == hashes[pairs[:, 1]]
    if isinstance(X, Blocked):
        return equal
    suspects = np.flatnonzero(equal)
    for block in spans(len(suspects), 4096 if sparse.issparse(X) else 1 + (1 << 20) // X.shape[1]):
        a, b = pairs[suspects[block]].T
        equal[suspects[block]] = (X[a] != X[b]).sum(axis=1) == 0
    return equal


def hash_groups(X: Any) -> np.ndarray:
    """As `duplicate_groups`, but quicker, and very seldom two different rows share a number."""
    return pd.factorize(row_hashes(X))[0]


def firsts(groups: np.ndarray) -> np.ndarray:
    """For each entry, the position of the first one of its group."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first[inverse]


def duplicate_groups(X: Any) -> np.ndarray:
    """Give equal rows the same number."""
    if sparse.issparse(X):
        return hash_groups(X)
    return pd.factorize(np.array([hash((row + 0.0).tobytes()) for row in X]))[0]
