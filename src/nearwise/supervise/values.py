"""A plain `y` as numbers: class labels of any type, or real targets."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

UNLABELLED = -1  # as in scikit-learn and in `pandas.factorize`


def check_given(y: Any, estimator: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def check_length(y: Any, n_rows: int) -> None:
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(y)}; they must match.")


def as_values(y: Any) -> np.ndarray:
    """A list as objects, or NumPy would turn a NaN among strings into the text "nan"."""
    return np.asarray(y, dtype=None if hasattr(y, "__array__") else object)


def number_classes(y: Any, n_rows: int) -> np.ndarray:
    """Number the classes as they first appear, so that their names cannot affect a fit.

    >>> number_classes(["oak", None, "ash", "oak"], 4).tolist()
    [0, -1, 1, 0]
    """
    y = y if issparse(y) else as_values(y)
    if issparse(y) or y.ndim == 0 or y.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"y must hold one label per row, but its shape is {y.shape}. If rows have several "
            "labels, give each row a set of them, or say which rows are alike with Pairs."
        )
    check_length(y, n_rows)
    labels, names = pd.factorize(y.ravel())
    for name in names.tolist():
        if isinstance(name, complex) or (isinstance(name, Real) and float(name) % 1 != 0):
            raise ValueError(
                f"y looks continuous: it holds {name}, and class labels are expected. Use MLKR, "
                "RFM or AutoRegressor for real targets, or pass the labels as text."
            )
    return labels


def check_classes(labels: np.ndarray) -> None:
    """Refuse labels from which nothing can be learned."""
    if (sizes := class_sizes(labels)).max() < 2:
        raise ValueError(
            f"No class has 2 rows: y has {len(sizes)} labels for {sizes.sum()} rows. "
            "Check that it is not a column of ids or of real targets."
        )


def class_sizes(labels: np.ndarray) -> np.ndarray:
    """Of two classes or more."""
    sizes = np.bincount(labels[labels != UNLABELLED])
    if np.count_nonzero(sizes) < 2:
        count = "1 class" if len(sizes) else "no labelled row"
        raise ValueError(f"y has {count}, and at least 2 classes are needed.")
    return sizes


def rows_by_class(labels: np.ndarray) -> np.ndarray:
    """The labelled rows, in a stable order of classes."""
    return np.argsort(labels, kind="stable")[np.count_nonzero(labels == UNLABELLED) :]


def real_targets(y: Any, n_rows: int) -> np.ndarray:
    """Return one or more columns of real targets, with NaN where a row has none."""
    try:
        targets = check_array(
            y, dtype=float, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y"
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y must hold real targets ({error}). For classes, use NCA or AutoClassifier."
        ) from None
    check_length(targets, n_rows)
    return targets


def vote(neighbours: np.ndarray) -> np.ndarray:
    """The commonest label in each row. Of those that tie, the one that comes first wins."""
    support = np.zeros(neighbours.shape, np.intp)
    for column in neighbours.T:
        support += neighbours == column[:, None]
    return np.take_along_axis(neighbours, support.argmax(axis=1)[:, None], axis=1)[:, 0]


def nearest_accuracy(labels: np.ndarray, nearest: Callable[..., np.ndarray]) -> float:
    """The share of the labelled rows whose nearest other such row has their label."""
    if len(known := np.flatnonzero(labels >= 0)) < 2:
        raise ValueError("A score needs at least 2 labelled rows.")
    return float(np.mean(labels[known][nearest(known, 1)[:, 0]] == labels[known]))
