"""The questions that any kind of supervision answers, or refuses."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar

import numpy as np

from nearwise.core.hints import Estimator, Shaped, SupervisionLike
from nearwise.core.rows import as_pandas, in_memory
from nearwise.supervise import values
from nearwise.supervise.row_info import RowInfo
from nearwise.supervise.task import guess_task

if TYPE_CHECKING:
    from nearwise.supervise.judgements import Tuples
    from nearwise.supervise.tuples import Pairs, Quadruplets
    from nearwise.supervise.validation import Validation

Converted = TypeVar("Converted", bound="Supervision")
Held = TypeVar("Held", bound=Shaped)  # rows, in whatever way they are held

Gaps = Callable[[np.ndarray], np.ndarray]
"""(m, 2) pairs of rows -> for each, a number that rises as its rows grow less alike."""

Nearest = Callable[[np.ndarray, int], np.ndarray]
"""Some rows and k -> for each of them, the positions among them of its k nearest others."""


class Supervision:
    """What is known about the rows of X: the `y` of a fit, whatever its kind.

    A learner asks it for the form that the learner needs, such as `classes` or `pairs`. It converts
    itself if that claims no more than the user said. Otherwise it raises a `ValueError` that names
    a learner which takes it. Indexing it by row numbers gives the supervision of those rows.

    Make one with `Supervision.of`, or as `Pairs`, `Triplets`, `Quadruplets`, `Chunks` or `Links`.

    Attributes
    ----------
    n_rows : int
        The number of rows of X.
    labels : ndarray of shape (n_rows,) or None
        Each row's class number, with -1 for none. It is None if the rows have no classes.

    Examples
    --------
    >>> from nearwise.base import Supervision
    >>> y = Supervision.of(["oak", "elm", None, "oak"], 4)
    >>> y.classes().tolist(), y[[0, 3]].classes().tolist()
    ([0, 1, -1, 0], [0, 0])
    """

    n_rows: int
    labels: np.ndarray | None = None
    _taken_by: ClassVar[str]
    _asker = "This learner"

    @staticmethod
    def of(
        y: SupervisionLike,
        n_rows: int,
        estimator: Estimator | None = None,
        *,
        task: str = "classes",
    ) -> Supervision:
        """Check any `y`, and return it as a `Supervision`.

        Parameters
        ----------
        y : array-like or Supervision
            Class labels, real targets, a set of tags for each row, or a `Supervision`.
        n_rows : int
            The number of rows of X, which `y` must match.
        estimator : estimator or None
            The learner that is being fitted, so that errors can name it.
        task : {"classes", "real", "auto"}
            What plain numbers are. "auto" takes them for real targets if some have fractions, or
            if they are more than ten whole numbers that are spread as measurements are.

        Returns
        -------
        Supervision
            The checked supervision.
        """
        from nearwise.supervise.labels import Labels
        from nearwise.supervise.tags import Tags, looks_like_tags
        from nearwise.supervise.targets import Targets

        values.check_given(y, estimator)
        y = as_pandas(in_memory(y))
        if isinstance(y, Supervision):
            values.check_length(y := copy.copy(y), n_rows)
        elif task != "real" and looks_like_tags(y):
            y = Tags.read(y, n_rows)
        elif task == "real" or (task == "auto" and guess_task(y) == "real"):
            y = Targets(values.real_targets(y, n_rows))
        else:
            y = Labels(values.number_classes(y, n_rows), y)
        if estimator is not None:
            y._asker = type(estimator).__name__
        return y

    @property
    def shape(self) -> tuple[int]:
        return (self.n_rows,)

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, key: Any) -> Self:
        rows = np.arange(self.n_rows)[key]
        if rows.ndim != 1:
            raise TypeError(
                f"Index {type(self).__name__} with a slice, a mask or a list of row numbers."
            )
        part = copy.copy(self)
        part.n_rows = len(rows)
        vars(part).update(self._at(rows))
        return part

    def classes(self) -> np.ndarray:
        """Return the class of each row, or raise a `ValueError` if the rows have no classes.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's class number, counting from 0, with -1 for a row that has none.
        """
        self._refuse("class labels")

    def targets(self) -> np.ndarray:
        """Return the real targets of each row, or raise a `ValueError` if the rows have none.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            The targets, with NaN where a row has none.
        """
        self._refuse("real targets")

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return groups of similar rows, or raise a `ValueError` if none are known.

        Returns
        -------
        ids : ndarray of shape (n_rows,)
            Each row's group, with -1 for a row that is in none.
        weights : ndarray of shape (n_rows,)
            The weight of each row.
        """
        self._refuse("class labels, Pairs or Chunks")

    def pairs(self, rng: np.random.RandomState, *, dissimilar: bool = False) -> Pairs:
        """Return similar and dissimilar pairs, or raise a `ValueError` if none are known.

        Parameters
        ----------
        rng : numpy.random.RandomState
            The source of randomness, for a kind of supervision from which pairs must be drawn.
        dissimilar : bool
            Whether to refuse a kind of supervision that never says that two rows differ.

        Returns
        -------
        Pairs
            The pairs that were given, or a sample of those that the supervision implies.
        """
        self._refuse("class labels or Pairs" if dissimilar else "class labels, Pairs or Chunks")

    def comparisons(self, rng: np.random.RandomState) -> Quadruplets:
        """Return comparisons of two pairs, or raise a `ValueError` if none are known.

        Parameters
        ----------
        rng : numpy.random.RandomState
            The source of randomness, for a kind of supervision from which they must be drawn.

        Returns
        -------
        Quadruplets
            The comparisons that were given, or a sample of those that the supervision implies. A
            triplet (a, b, c) becomes (a, b, a, c).
        """
        self._refuse("class labels, Pairs, Triplets or Quadruplets")

    def tuples(self, rng: np.random.RandomState) -> Tuples:
        """Return judgements for a learner that takes both pairs and comparisons.

        Parameters
        ----------
        rng : numpy.random.RandomState
            The source of randomness, if they must be drawn.

        Returns
        -------
        Pairs or Quadruplets
            The pairs if those were given, and otherwise the `comparisons`.
        """
        return self.comparisons(rng)

    def constraints(self) -> Pairs:
        """Return must-link and cannot-link pairs, or raise a `ValueError` if none are known.

        Returns
        -------
        Pairs
            Pairs from which all else that is known follows. None is drawn at random.
        """
        self._refuse("class labels, Pairs or Chunks")

    def _refuse(self, takes: str) -> NoReturn:
        raise ValueError(
            f"{self._asker} learns from {takes}, and {type(self).__name__} cannot be "
            f"converted to those. Use {self._taken_by}, which takes them."
        )

    def passed_to(self, converted: Converted) -> Converted:
        """Make the errors of a conversion of this supervision name the same learner.

        Parameters
        ----------
        converted : Supervision
            The result of the conversion.

        Returns
        -------
        Supervision
            The same object, `converted`.
        """
        converted._asker = self._asker
        return converted

    def _at(self, rows: np.ndarray) -> dict[str, Any]:
        """The attributes that differ in the supervision of these rows."""
        raise NotImplementedError

    @property
    def row_values(self) -> np.ndarray | None:
        """The class numbers, or a matrix of real targets, or None if there are neither."""
        return None

    @property
    def class_names(self) -> np.ndarray | None:
        """The name in `y` of each class number, or None if the rows have no classes."""
        return None

    @property
    def is_known(self) -> np.ndarray:
        """Whether a fit can use each row. It cannot use one that lacks its label or target."""
        return np.ones(self.n_rows, bool)

    def as_y(self) -> SupervisionLike:
        """Return the supervision in a form to pass to any scikit-learn estimator.

        Returns
        -------
        ndarray or Supervision
            The class numbers or the real targets. Any other kind has no plain form, and gives
            itself.
        """
        return self

    def usable(self, X: Held) -> tuple[Held, Self]:
        """Leave out what teaches nothing, and raise a `ValueError` if that leaves too little.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The checked rows.

        Returns
        -------
        X : array-like
            The rows that a fit can use. Labelled rows are sorted by class, unless they are in
            blocks.
        y : Supervision
            Their supervision, without judgements that weigh 0 or that no metric could affect.
        """
        return X, self

    def agreement(self, gaps: Gaps, nearest: Nearest) -> float:
        """Measure how well a metric agrees with the supervision, as a learner's `score` does.

        Parameters
        ----------
        gaps : callable
            A function from an array of pairs of row numbers to their distances.
        nearest : callable
            A function from some row numbers and k to the positions, among those, of each one's k
            nearest others.

        Returns
        -------
        float
            The score, where higher is better.
        """
        raise NotImplementedError

    def validation(self, info: RowInfo, rng: np.random.RandomState) -> Validation:
        """Return the rules by which this kind of supervision is held out and scored.

        Parameters
        ----------
        info : RowInfo
            The rows' groups, times and weights, and which of them are copies.
        rng : numpy.random.RandomState
            The source of randomness, if the judgements to score must be drawn.

        Returns
        -------
        Validation
            The splits and the measure that `AutoMetric` and `evaluate` use.
        """
        raise NotImplementedError
