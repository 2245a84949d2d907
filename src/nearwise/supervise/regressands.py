"""Classes or real targets as columns that a regression can fit, with equal rows merged."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.supervise.base import Supervision
from nearwise.supervise.targets import within_one

_MOST_CODES = 64


def regressands(y: Supervision) -> np.ndarray:
    """Standardised targets, 0 or 1 for two classes, or else a code of length 1 for each class."""
    if y.labels is None:
        Y = within_one(y.targets().reshape(len(y), -1))
        return (Y - Y.mean(axis=0)) / np.where(np.ptp(Y, axis=0) > 0, Y.std(axis=0), 1)
    labels, names = pd.factorize(y.labels)
    if len(names) <= 2:
        return labels[:, None].astype(float)
    if len(names) <= _MOST_CODES:
        return np.eye(len(names))[labels]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(names), _MOST_CODES))
    return signs[labels] / np.sqrt(_MOST_CODES)


class Merged(NamedTuple):
    """One row for each group of copies, in random order. A copy would flatter leave-one-out."""

    rows: np.ndarray
    """The first of each group."""
    Y: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    """Each given row's place in `rows`."""


def merge_copies(
    copies: np.ndarray, Y: np.ndarray, weights: np.ndarray, keys: np.ndarray
) -> Merged:
    """`copies` holds the same number for equal rows. They get their mean and their total weight.

    The groups come in the order of their first rows' random `keys`.
    """
    _, first, places = np.unique(copies, return_index=True, return_inverse=True)
    order = np.argsort(keys[first], kind="stable")
    places = np.argsort(order)[places]
    members = sparse.csr_array((weights, (places, np.arange(len(places)))))
    totals = members.sum(axis=1)
    return Merged(first[order], members @ Y / totals[:, None], totals, places)
