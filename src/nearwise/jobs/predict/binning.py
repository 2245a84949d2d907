"""Encoded rows as small whole numbers, on which trees can split."""

from typing import NamedTuple

import numpy as np

from nearwise.encode.tables.bends import Blocks, Layout
from nearwise.encode.tables.mean_targets import fit_mean_targets, mean_targets
from nearwise.jobs.predict.tree_inputs import MOST_BINS

_SORTED_ROWS = 20_000  # Plenty for so few quantiles.


class Sample(NamedTuple):
    """Distinct training rows, in random order."""

    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray


class Binning(NamedTuple):
    """Each of the `numbers` is one column, and so is each block of `categories`, by mean target."""

    numbers: np.ndarray
    categories: Blocks
    keys: list[np.ndarray]
    means: list[np.ndarray]
    edges: list[np.ndarray]

    def apply(self, X: np.ndarray) -> np.ndarray:
        """A row for each column."""
        return self._binned(self._values(X))

    def _values(self, X: np.ndarray) -> list[np.ndarray]:
        parts = zip(self.categories, self.keys, self.means, strict=True)
        return [*X.T[self.numbers], *(mean_targets(X, *part) for part in parts)]

    def _binned(self, values: list[np.ndarray]) -> np.ndarray:
        return np.array([*map(np.searchsorted, self.edges, values)], np.uint8)


def fit_binning(rows: Sample, layout: Layout, before: Binning | None) -> tuple[Binning, np.ndarray]:
    """With the bins of these `rows`. Trees that were grown on the bins `before` fit these too."""
    X, blocks, n_few = rows.X, layout.categories + layout.hashed, len(layout.categories)
    is_number = X.min(axis=0) < X.max(axis=0)
    for block in blocks:
        is_number[slice(*block)] = False
    is_number[0] |= not blocks and not is_number.any()  # A tree needs a column, if only to ignore.
    found = [fit_mean_targets(X, block, *rows[1:]) for block in blocks]
    keys, means = [own.keys for own in found], [own.means for own in found]
    binning = Binning(np.flatnonzero(is_number), blocks, keys, means, [])
    if before is not None:  # A cut between two of a few categories needs them in the same order.
        keys[:n_few], means[:n_few] = before.keys[:n_few], before.means[:n_few]
        binning = before._replace(keys=keys, means=means)
    values = binning._values(X)
    # A rare category's mean would give away the row's own target.
    values[len(values) - len(layout.hashed) :] = [own.out_of_fold for own in found[n_few:]]
    if before is None:
        binning = binning._replace(edges=[_edges(column[:_SORTED_ROWS]) for column in values])
    return binning, binning._binned(values)


def _edges(column: np.ndarray) -> np.ndarray:
    """Halfway between values, so that no rounding moves a known value to another bin."""
    distinct, counts = np.unique(column, return_counts=True)
    gaps = np.arange(len(distinct) - 1)
    if len(distinct) > MOST_BINS:
        # A value that fills many rows gets one bin, and leaves the rest to the others.
        ends = np.cumsum(np.minimum(counts, len(column) / MOST_BINS))
        gaps = np.searchsorted(ends, ends[-1] * np.arange(1, MOST_BINS) / MOST_BINS)
        gaps = np.unique(gaps.clip(max=len(distinct) - 2))
    return distinct[gaps] / 2 + distinct[gaps + 1] / 2
