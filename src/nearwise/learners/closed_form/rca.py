"""Relevant component analysis (Bar-Hillel, Hertz, Shental and Weinshall 2005)."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from nearwise.engine.blocks import each, gram
from nearwise.learners.base import LinearMetric
from nearwise.learners.closed_form.lda import choose_shrinkage
from nearwise.learners.columns import Columns
from nearwise.learners.coordinates import Coordinates, rank_of
from nearwise.learners.directions import leading, within_groups
from nearwise.learners.inputs import Rows
from nearwise.learners.judged import check_chunks, for_pairs
from nearwise.supervision.conversions import linked_groups
from nearwise.supervision.tuples import Pairs


class RCA(LinearMetric):
    """Shrink the directions in which rows that are alike still differ.

    M is the inverse of the covariance within chunks. A chunk is a class, one of `Chunks`, or the
    rows that similar `Pairs` link, at their mean weight. Dissimilar pairs are not used.

    Parameters
    ----------
    n_components : int, optional
        Keep the directions in which the chunks lie farthest apart.
    shrinkage : float from 0 to 1, "auto" or None
        How far that covariance moves toward a sphere. "auto" is the Ledoit-Wolf estimate, which
        helps with few rows per column. None uses it only if there is no inverse, and warns if
        that is for want of rows.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    shrinkage_ : float
    """

    _takes_blocks = True

    def __init__(
        self, *, n_components: int | None = None, shrinkage: float | str | None = None
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage

    def _learn(self, X: Rows, y: Any) -> np.ndarray:
        count = self._count_components(X)
        X, given, labels = for_pairs(X, y, self)
        if isinstance(given, Pairs):
            ids, weights = _chunks_of(given)
        else:
            ids, weights = given.ids if labels is None else labels, np.ones(X.shape[0])
        check_chunks(ids)
        columns = Columns(X)
        space = Coordinates(columns, columns.better_units(labels))
        rows = np.flatnonzero(ids >= 0)
        residuals = within_groups(space.Z[rows], np.unique(ids[rows], return_inverse=True)[1])
        residuals = each(
            residuals, np.multiply, np.sqrt(weights / weights[rows].mean())[rows, None]
        )
        within = gram(residuals) / len(rows)
        setting = self.shrinkage
        if not setting and (rank := rank_of(within)) < len(within):
            setting = "auto"
            if len(rows) - len(np.unique(ids[rows])) < len(within):
                warnings.warn(
                    f"The spread within chunks has rank {rank} of {len(within)}, so RCA shrank it "
                    "toward a sphere. Give more rows that are alike, or set shrinkage.",
                    stacklevel=4,
                )
        self.shrinkage_ = choose_shrinkage(setting, residuals, within)
        space.whiten(within, self.shrinkage_)
        assigned = space.Z[rows] - space.Z[rows].mean(axis=0)
        return space.to_input(leading(np.eye(len(within)), assigned, count), count)


def _chunks_of(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Each row's chunk, or -1, and that chunk's weight."""
    links, n = pairs.index[pairs.similar], pairs.n_rows
    if not len(links):
        raise ValueError("RCA got 0 similar pairs. ITML learns from dissimilar ones alone.")
    ids = linked_groups(links, n)
    n_links = np.bincount(ids[links[:, 0]], minlength=n)[ids]
    total = np.bincount(ids[links[:, 0]], pairs.weights[pairs.similar], minlength=n)[ids]
    return np.where(n_links > 0, ids, -1), total / np.maximum(n_links, 1)
