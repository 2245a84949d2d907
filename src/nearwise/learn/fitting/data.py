"""The rows and the supervision of one fit, checked, and the checkpoint that belongs to them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np
from scipy.sparse import csr_array

from nearwise.core.atomic import check_writable, replacing
from nearwise.core.hints import Estimator, MatrixLike, SupervisionLike
from nearwise.core.parameters import Settings, count_map_rows
from nearwise.core.rows import Rows, densified
from nearwise.engine.blocks.checks import check_blocks
from nearwise.engine.blocks.matrix import Blocked, loaded
from nearwise.engine.blocks.runners import persisted
from nearwise.engine.hashes import equal_rows, row_hashes
from nearwise.supervise.base import Supervision
from nearwise.supervise.labels import Labels
from nearwise.supervise.tuples import Pairs
from nearwise.supervise.values import UNLABELLED

_FREE_TO_CHANGE = {
    "checkpoint_dir", "device", "max_iter", "n_jobs", "random_state", "time_budget", "tol",
    "verbose", "warm_start",
}  # fmt: skip


class Checkpoint:
    """The best map of a long fit so far, in a file whose name only the same job finds again."""

    def __init__(self, learner: Any, X: Rows, y: Any) -> None:
        settings = {k: v for k, v in learner.get_params().items() if k not in _FREE_TO_CHANGE}
        mark = joblib.hash((settings, X.shape, row_hashes(X), y))
        folder = Path(learner.checkpoint_dir).expanduser()
        self._path = folder / f"{type(learner).__name__}-{mark}.npz"
        folder.mkdir(parents=True, exist_ok=True)
        check_writable(self._path)
        self.saved = self._read()

    def _read(self) -> dict[str, np.ndarray]:
        if not self._path.exists():
            return {}
        try:
            with self._path.open("rb") as file, np.load(file) as saved:
                return dict(saved)
        except (BadZipFile, EOFError, ValueError):
            raise ValueError(f"{self._path} is damaged. Delete it to start afresh.") from None

    def write(self, **arrays: Any) -> None:
        with replacing(self._path) as file:
            np.savez(file, **arrays)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


@dataclass(frozen=True)
class TrainingSet:
    """The checked rows and supervision of one fit. `check_data` makes it, and `prepare` takes it.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The rows that the fit can use: an array, a sparse matrix, or blocks of rows.
    y : Supervision
        What is known about those rows.
    n_components : int
        The number of rows of the map to learn.
    previous : ndarray or None
        With `warm_start`, the map of the previous fit.
    checkpoint : Checkpoint or None
        With `checkpoint_dir`, the file that keeps the best map so far.
    anchors : ndarray or None
        The numbers of the rows over which a loss is summed, if that is only a sample.

    Examples
    --------
    >>> from nearwise import NCA, base
    >>> X, y = [[0, 0], [1, 20], [4, 0], [5, 20]], ["a", "a", "b", "b"]
    >>> data = base.check_data(NCA(), X, y)
    >>> data.X.shape, data.y.classes().tolist(), data.n_components
    ((4, 2), [0, 0, 1, 1], 2)
    """

    X: np.ndarray | csr_array | Blocked
    y: Supervision
    n_components: int = 0
    previous: np.ndarray | None = None
    checkpoint: Checkpoint | None = None
    anchors: np.ndarray | None = None

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        """Return similar and dissimilar pairs, without any that join two equal rows.

        Parameters
        ----------
        rng : numpy.random.RandomState
            The source of randomness, if the pairs must be drawn.
        dissimilar : bool
            Whether to refuse a kind of supervision that never says that two rows differ.

        Returns
        -------
        Pairs
            The pairs that were given, or a sample of those that the supervision implies.
        """
        pairs = self.y.pairs(rng, dissimilar=dissimilar)
        return pairs if pairs is self.y else pairs.subset(~equal_rows(self.X, pairs.index))

    def dense_rows(self) -> np.ndarray:
        """Return the rows as one array, or raise a `MemoryError` if that would be too large.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The rows of `X`, whether they were held in an array, a sparse matrix or blocks.
        """
        return densified(loaded(self.X))

    def take(self, rows: np.ndarray) -> TrainingSet:
        """Return the data of some of the rows.

        Parameters
        ----------
        rows : ndarray
            The numbers of the rows to keep, or a mask.

        Returns
        -------
        TrainingSet
            Those rows and their supervision. The classes that remain are numbered afresh.
        """
        y = self.y[rows]
        if y.labels is not None:  # Some classes may be gone.
            y.labels = np.unique(y.labels, return_inverse=True)[1]
        return replace(self, X=self.X[rows], y=y)


def usable(estimator: Any, X: Rows, y: Any) -> TrainingSet:
    """For rows that are checked already."""
    return TrainingSet(*Supervision.of(y, X.shape[0], estimator).usable(X))


def check_data(
    estimator: Estimator,
    X: MatrixLike,
    y: SupervisionLike | None,
    *,
    needs: str | None = None,
    square: bool = False,
    tall: bool = False,
) -> TrainingSet:
    """Check what was passed to `fit`, and leave out the rows and judgements that teach nothing.

    It also sets the estimator's `n_features_in_`, and its `feature_names_in_` if X has names.

    Parameters
    ----------
    estimator : estimator
        The learner that is being fitted.
    X : array-like of shape (n_rows, n_features)
        The rows: an array, a sparse matrix, a data frame, a tensor or a Dask array.
    y : array-like or Supervision
        What is known about the rows.
    needs : {"classes", "real", "nothing"} or None
        With "classes" or "real", refuse any other kind of `y`. Plain numbers are classes, unless
        this is "real". With "nothing", ignore `y` and keep all rows in their order, unlabelled.
    square : bool
        By default, give the map a row for each column, even if `X` has fewer rows than that.
    tall : bool
        Read an array of over 65,000 rows in blocks too, so that it is never copied whole.

    Returns
    -------
    TrainingSet
        The usable rows and their supervision. Labelled rows come back sorted by class, unless they
        are in blocks, as a Dask array always is.

    Examples
    --------
    >>> from nearwise import NCA, base
    >>> X = [[0, 0], [1, 20], [4, 0], [5, 20]]
    >>> len(base.check_data(NCA(), X, ["a", "a", "b", None]).y)
    3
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
    if needs == "nothing":
        return TrainingSet(X, Labels(np.full(X.shape[0], UNLABELLED)), count, previous)
    y = Supervision.of(y, X.shape[0], estimator, task=needs or "classes")
    if needs:  # Asking is what refuses another kind.
        {"classes": y.classes, "real": y.targets}[needs]()
    X, y = y.usable(X)
    checkpoint = None if settings.checkpoint_dir is None else Checkpoint(estimator, X, y.row_values)
    return TrainingSet(X, y, count, previous, checkpoint)
