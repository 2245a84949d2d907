"""A table of mixed columns as a matrix of numbers."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from nearwise.fitting.run import atomic_fit
from nearwise.learners.base import Learner
from nearwise.notices import warn
from nearwise.registry import estimator
from nearwise.runtime.memory import TooLargeError, require_memory
from nearwise.supervision.base import Supervision
from nearwise.tasks.tables import kinds
from nearwise.tasks.tables.leaks import leaks
from nearwise.tasks.tables.spelling import name_key
from nearwise.validation.rows import feature_names


@estimator
class TableEncoder(TransformerMixin, Learner):
    """Turn numbers, dates and categories, with missing cells, into numbers.

    Dates become days, and an empty number or date gets its column's median. Categories are
    one-hot encoded, whatever their case and spacing; an empty or unseen one is all zeros.
    Id, constant and free-text columns are left out, with a warning. Given `y`, it also warns of
    a column that alone gives the target away. Later tables are matched by column name.

    Parameters
    ----------
    standardize : bool
        Give numbers and dates mean 0 and variance 1, so that they weigh as much as a category.
    keep : list of column names
        Use these even if they look like ids or free text.

    Attributes
    ----------
    columns_ : dict, from each column that is used to how it is encoded
    dropped_ : dict, from each column that is left out to the reason
    leaks_ : list of column names

    Examples
    --------
    >>> table = pd.DataFrame({"size": [1, None, 5], "wood": ["oak", "Elm", "OAK "]})
    >>> TableEncoder(standardize=False).fit_transform(table).tolist()
    [[1.0, 0.0, 1.0], [3.0, 1.0, 0.0], [5.0, 0.0, 1.0]]
    """

    standardize: bool = True
    keep: Sequence[str] = ()

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Choose how to encode each column of `X`. A `y` serves only to find leaks."""
        with atomic_fit(self):
            frame = _as_frame(X)
            self.n_features_in_ = frame.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if isinstance(X, pd.DataFrame):
                self.feature_names_in_ = np.array(frame.columns, dtype=object)
            kept = {_find(name, frame) for name in self.keep}
            self.columns_, self.dropped_ = {}, {}
            for name, column in frame.items():
                description = kinds.describe(name, column)
                reason = kinds.reason_to_drop(name, column, description)
                if reason and not (name in kept and reason.startswith("looks")):
                    self.dropped_[name] = reason
                else:
                    self.columns_[name] = description
            if not self.columns_:
                raise ValueError(
                    f"No column of these {len(frame)} sample(s) is left to learn from. "
                    + _listed(self.dropped_)
                )
            self._measure(frame)
            if self.dropped_:
                warn(f"Left out: {_listed(self.dropped_)}")
            self.leaks_: list[str] = []
            if y is not None and isinstance(X, pd.DataFrame):
                self._warn_of_leaks(X, Supervision.of(y, len(X), task="auto"))
        return self

    def _warn_of_leaks(self, X: Any, y: Supervision) -> None:
        if (target := y._values) is None:
            return
        frame = self._matched(X)
        self.leaks_ = [name for name in self.columns_ if leaks(self._cells(name, frame), target)]
        if self.leaks_:
            warn(
                f"Column {', '.join(map(repr, self.leaks_[:5]))} alone predicts the target almost "
                "perfectly. If that leaks the answer, leave it out."
            )

    def _measure(self, frame: pd.DataFrame) -> None:
        self.columns_ = copy.deepcopy(self.columns_)
        for name, description in self.columns_.items():
            if description["kind"] == "category":
                values = kinds.distinct_text(frame[name])[1]
                if len(values) > kinds.MOST_CATEGORIES:
                    raise TooLargeError(
                        f"Column {name!r} has {len(values):,} categories, past the limit of "
                        f"{kinds.MOST_CATEGORIES:,}. Group them, or leave the column out."
                    )
                description["values"] = sorted(values)
            else:
                numbers = kinds.read_values(name, frame[name], description)
                numbers = numbers[~np.isnan(numbers)] if np.isfinite(numbers).any() else np.zeros(1)
                size = np.abs(numbers).max() or 1.0  # Divided out, so that no square overflows.
                mean, spread = size * np.mean(numbers / size), size * np.std(numbers / size)
                spread = spread if np.ptp(numbers) else 1.0
                description.update(
                    fill=float(np.median(numbers)), mean=float(mean), spread=float(spread)
                )

    def _refitted(self, X: Any) -> Self:
        """The same columns, with the medians, spreads and categories of these rows alone."""
        encoder = copy.copy(self)
        encoder._measure(self._matched(X))
        return encoder

    def _cells(self, name: str, frame: pd.DataFrame) -> np.ndarray:
        """A column as floats, or as places among its categories, with NaN where it has neither."""
        description = self.columns_[name]
        if description["kind"] != "category":
            return kinds.read_values(name, frame[name], description)
        codes, text = kinds.distinct_text(frame[name])
        places = np.append(pd.Index(description["values"], dtype=object).get_indexer(text), -1)
        return np.where(places < 0, np.nan, places)[codes]

    def _matched(self, X: Any) -> pd.DataFrame:
        """The columns that are used, under their fitted names."""
        check_is_fitted(self)
        frame, names = _as_frame(X), feature_names(self)
        if not (isinstance(X, pd.DataFrame) and names is not None):
            if frame.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.shape[1]} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input."
                )
            unnamed = [str(place) for place in range(frame.shape[1])]
            frame.columns = unnamed if names is None else names
        return frame[[_find(name, frame) for name in self.columns_]].set_axis(
            list(self.columns_), axis=1
        )

    def transform(self, X: Any) -> np.ndarray:
        """Return the encoded rows."""
        return self._encode(X)

    def _encode(self, X: Any) -> np.ndarray:
        frame, sources = self._matched(X), self._sources()
        n, d = len(frame), len(sources)
        require_memory(16 * n * d, f"{n} rows of {d} encoded columns", "Leave some columns out.")
        encoded = np.zeros((n, d), order="F")
        starts = np.searchsorted(sources, np.arange(len(self.columns_)))
        for start, (name, description) in zip(starts, self.columns_.items(), strict=True):
            cells = self._cells(name, frame)
            known = ~np.isnan(cells)
            if description["kind"] == "category":
                encoded[known, start + cells[known].astype(int)] = 1
                continue
            encoded[:, start] = np.where(known, cells, description["fill"])
            if self.standardize:
                encoded[:, start] = (encoded[:, start] - description["mean"]) / description[
                    "spread"
                ]
        return np.ascontiguousarray(encoded)

    def _sources(self) -> np.ndarray:
        """For each encoded column, its place in `columns_`."""
        widths = [len(description.get("values", [0])) for description in self.columns_.values()]
        return np.repeat(np.arange(len(widths)), widths)

    def _spreads(self) -> np.ndarray:
        return np.array([part.get("spread", 1.0) for part in self.columns_.values()])[
            self._sources()
        ]

    def imputed(self, X: Any) -> pd.DataFrame:
        """Mark the cells that are empty, or hold a category that the fit did not see."""
        frame = self._matched(X)
        return pd.DataFrame({name: np.isnan(self._cells(name, frame)) for name in self.columns_})

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the encoded columns, as ``column`` or ``column=value``."""
        check_is_fitted(self)
        names = [
            f"{name}={value}" if "values" in description else name
            for name, description in self.columns_.items()
            for value in description.get("values", [0])
        ]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _as_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        cells = check_array(
            X, dtype=object if isinstance(X, list) else None, ensure_all_finite=False
        )
        X = pd.DataFrame(cells).infer_objects()
    if X.empty:
        raise ValueError(f"The table has {len(X)} rows and {X.shape[1]} columns.")
    names = [str(name).strip() for name in X.columns]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}. Give each its own name.")
    return X.set_axis(names, axis=1)


def _find(wanted: str, frame: pd.DataFrame) -> str:
    if wanted in frame:
        return wanted
    alike = [name for name in frame if name_key(name) == name_key(str(wanted))]
    if len(alike) != 1:
        raise ValueError(f"The column {wanted!r} is needed, and the table lacks it.")
    return alike[0]


def _listed(reasons: dict[str, str]) -> str:
    more = f", and {len(reasons) - 12} more" if len(reasons) > 12 else ""
    return (
        ", ".join(f"{name!r} {reason}" for name, reason in list(reasons.items())[:12]) + more + "."
    )
