"""The rows and the supervision of one fit, checked."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearwise.engine.blocks.runners import persisted
from nearwise.engine.hashes import equal_rows
from nearwise.fitting.checkpoint import Checkpoint
from nearwise.supervision.base import Supervision
from nearwise.supervision.tuples import Pairs
from nearwise.validation.blocks import check_blocks
from nearwise.validation.parameters import Settings, count_map_rows
from nearwise.validation.rows import Rows


@dataclass(frozen=True)
class TrainingSet:
    """The rows `X` that a fit can use, and their `Supervision`, `y`. `check_data` makes it."""

    X: Rows
    y: Supervision
    n_components: int = 0
    previous: np.ndarray | None = None
    """With `warm_start`, the last fit's map."""
    checkpoint: Checkpoint | None = None
    anchors: np.ndarray | None = None
    """The sample of rows over which a loss is summed, if not all."""

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        """As `Supervision.pairs`, without any that join two equal rows."""
        pairs = self.y.pairs(rng, dissimilar=dissimilar)
        return pairs if pairs is self.y else pairs._subset(~equal_rows(self.X, pairs.index))

    def _take(self, rows: np.ndarray) -> TrainingSet:
        y = self.y[rows]
        if y.labels is not None:  # Some classes may be gone.
            y.labels = np.unique(y.labels, return_inverse=True)[1]
        return replace(self, X=self.X[rows], y=y)


def usable(estimator: Any, X: Rows, y: Any) -> TrainingSet:
    """For rows that are checked already."""
    return TrainingSet(*Supervision.of(y, X.shape[0], estimator)._usable(X))


def check_data(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    needs: str | None = None,
    square: bool = False,
    tall: bool = False,
) -> TrainingSet:
    """Check what was passed to `fit`, and leave out the rows and judgements that teach nothing.

    Labelled rows come back sorted by class, unless they are in blocks, as a Dask array always is.

    Parameters
    ----------
    needs : "classes" or "real", optional
        Refuse any other kind of `y`. Plain numbers are classes, unless this is "real".
    square : bool
        By default, give the map a row for each column, even if `X` has fewer rows than that.
    tall : bool
        Read an array of over 65,000 rows in blocks too, so that it is never copied whole.
    """
    settings = Settings.of(estimator)
    X, y = persisted(X, y)
    X = check_blocks(X, estimator, reset=True, tall=tall or settings.may_sample)
    previous = vars(estimator).get("components_") if settings.warm_start else None
    start = previous if isinstance(settings.init, str) else settings.init
    if settings.n_components is None and start is not None:
        count = len(start)
    else:
        count = count_map_rows(settings.n_components, X.shape, square=square)
    y = Supervision.of(y, X.shape[0], estimator, task=needs or "classes")
    if needs:  # Asking is what refuses another kind.
        {"classes": y.classes, "real": y.targets}[needs]()
    X, y = y._usable(X)
    checkpoint = None if settings.checkpoint_dir is None else Checkpoint(estimator, X, y._values)
    return TrainingSet(X, y, count, previous, checkpoint)
