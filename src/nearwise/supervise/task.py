"""Whether a plain `y` holds classes or quantities. Every guess of that is made here.

What the rows that share a value have in common, and whether the values' order matters to it, tells
whole numbers that measure something, such as prices, from those that only name it.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import issparse
from scipy.special import fdtrc

from nearwise.core.rows import as_pandas, in_memory
from nearwise.supervise.values import as_values

FEW_VALUES = 10
"""Whole numbers with no more different values than this, such as ratings, are classes."""
_MOST_ROWS, _MOST_COLUMNS = 20_000, 64  # of X, which are plenty to show an effect

_FALSE_ALARMS = 1e-5  # Rare classes make an F test too eager, and a table has many columns.
_LEAST_SHARE = 0.02  # of a column's variance, below which an effect is of no use
_ROUGH = 0.5  # halfway between a smooth effect and a random one


def guess_task(y: Any, X: Any = None) -> str:
    """Return "classes" or "real".

    Fractions are quantities, and a few whole numbers are classes. Many whole numbers are
    quantities if the rows of `X` with neighbouring numbers are alike, and classes if only those
    with equal numbers are. Where `X` shows neither, the numbers' own counts decide.
    """
    if has_fractions(y):
        return "real"
    numbers, is_typed = _as_numbers(y), isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    if numbers is None or numbers.shape[1:] not in ((), (1,)) or is_typed:
        return "classes"
    rows = np.flatnonzero(np.isfinite(numbers := numbers.ravel()))
    distinct, sizes = np.unique(numbers[rows], return_counts=True)
    if len(distinct) <= FEW_VALUES or _are_balanced_classes(distinct, sizes):
        return "classes"
    X = as_pandas(X)
    if getattr(X, "shape", ())[:1] == numbers.shape and len(X.shape) == 2:
        # In the order of their numbers, so that a sample keeps several rows of each class.
        rows = rows[np.argsort(numbers[rows], kind="stable")]
        step = max(1, min(len(rows) // _MOST_ROWS, int(np.median(sizes)) // 4))
        rows = rows[::step][: 2 * _MOST_ROWS]
        if (known := _numbers_of(X, rows)).size:
            # A repeated row would pass for a class that holds together.
            table = pd.DataFrame(known).assign(y=numbers[rows]).drop_duplicates()
            effect = effect_of(table.pop("y").to_numpy(), table.to_numpy())
            if effect and (effect.is_ordered or effect.is_unordered):
                return "real" if effect.is_ordered else "classes"
    return "real" if _are_spread_like_quantities(distinct, sizes) else "classes"


def has_fractions(y: Any) -> bool:
    """Whether `y` holds fractions, or several columns of floats, and so cannot be labels."""
    if (numbers := _as_numbers(y)) is None or numbers.dtype.kind != "f":
        return False
    return numbers.shape[1:] not in ((), (1,)) or bool((numbers[np.isfinite(numbers)] % 1).any())


def _as_numbers(y: Any) -> np.ndarray | None:
    y = as_pandas(in_memory(y))
    if issparse(y) or not (hasattr(y, "__array__") or isinstance(y, list | tuple | range)):
        return None
    values = as_values(y)
    if values.dtype == object:
        column = pd.Series(values.ravel())
        if pd.api.types.infer_dtype(column) not in ("integer", "floating", "mixed-integer-float"):
            return None
        values = pd.to_numeric(column).to_numpy().reshape(values.shape)
    return values if values.dtype.kind in "fiu" and values.ndim else None


def _numbers_of(X: Any, rows: np.ndarray) -> np.ndarray:
    """These rows of some of the columns that hold numbers."""
    if isinstance(X, pd.DataFrame):
        X = X.select_dtypes(["number", "bool"], exclude=["complex", "timedelta"])
        X = X.iloc[rows, :: 1 + X.shape[1] // _MOST_COLUMNS]
        return X.to_numpy(float, na_value=np.nan)
    if issparse(X):  # Each of its columns is too rare to show anything alone.
        mix = np.random.default_rng(0).standard_normal((X.shape[1], 16), np.float32)
        return X.tocsr()[rows] @ mix
    if isinstance(X, np.ndarray) and X.dtype.kind in "fiub":
        return X[:, :: 1 + X.shape[1] // _MOST_COLUMNS][rows].astype(float)
    return np.empty((len(rows), 0))


def _are_balanced_classes(distinct: np.ndarray, sizes: np.ndarray) -> bool:
    """No quantity has equally many rows at 0, 1, 2 and so on by chance."""
    is_numbering = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    return bool(is_numbering and sizes.min() > 2 and np.ptp(sizes) <= 1)


def _are_spread_like_quantities(distinct: np.ndarray, sizes: np.ndarray) -> bool:
    """Quantities seldom repeat, or thin out toward an end. Class numbers fill their range."""
    if np.ptp(sizes):  # A table that was repeated as a whole is spread as it was.
        sizes = sizes // np.gcd.reduce(sizes)
    if np.mean(sizes == 1) > 0.75:
        return True
    # One very large class must not make the others seem thin.
    weights = sizes.clip(max=np.quantile(sizes, 0.75))
    parts = np.histogram(distinct.astype(float), 5, weights=weights)[0]
    return bool(3 * min(parts[0], parts[-1]) < parts.max() and 3 * sizes.min() <= sizes.max())


class Effect(NamedTuple):
    roughness: float
    """How much neighbouring values differ in it, where any two values differ by 1."""
    error: float
    """The standard error that noise alone gives to that."""

    @property
    def is_ordered(self) -> bool:
        return self.roughness + 2 * self.error < _ROUGH

    @property
    def is_unordered(self) -> bool:
        return self.roughness - 2 * self.error > _ROUGH


def effect_of(values: np.ndarray, Y: np.ndarray) -> Effect | None:
    """On the columns of `Y`, by an analysis of variance of their ranks. None if it is not clear."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    is_shared = sizes[groups] > 1  # A lone row cannot show what its value's rows have in common.
    _, groups, sizes = np.unique(groups[is_shared], return_inverse=True, return_counts=True)
    n, k = len(groups), len(sizes)
    if k < 2 or not Y.size:
        return None
    ranks = pd.DataFrame(Y[is_shared]).rank().to_numpy()
    ranks = np.nan_to_num(ranks - (np.count_nonzero(~np.isnan(ranks), axis=0) + 1) / 2)
    ranks /= np.where(ranks.any(axis=0), ranks.std(axis=0), 1)
    means = sparse.csr_array((1 / sizes[groups], (groups, np.arange(n)))) @ ranks
    within = np.sum((ranks - means[groups]) ** 2, axis=0) / (n - k)
    ratios = sizes @ means**2 / (k - 1) / np.maximum(within, 1e-12)
    is_clear = fdtrc(k - 1, n - k, ratios) < _FALSE_ALARMS / Y.shape[1]
    is_clear &= within < 1 - _LEAST_SHARE
    return _roughness(means[:, is_clear], sizes, within[is_clear]) if is_clear.any() else None


def _roughness(means: np.ndarray, sizes: np.ndarray, within: np.ndarray) -> Effect:
    """Von Neumann's ratio of the groups' means, less what their noise adds to both of its parts."""
    # Large groups have the surer means, but a few of them must not speak for all.
    weights = sizes.clip(max=np.quantile(sizes, 0.75))
    noise = within.sum() / sizes
    spreads = np.sum((means - np.average(means, 0, weights)) ** 2, axis=1) - noise
    between = 2 * max(float(np.average(spreads, weights=weights)), 1e-12)
    shares = np.minimum(weights[1:], weights[:-1])
    shares, noise = shares / shares.sum(), noise[1:] + noise[:-1]
    steps = np.sum(np.diff(means, axis=0) ** 2, axis=1) - noise
    error = np.sqrt(3 * np.sum((shares * noise) ** 2) / len(within))
    return Effect(float(shares @ steps / between), float(error / between))
