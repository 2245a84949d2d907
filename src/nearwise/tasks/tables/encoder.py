"""A table of mixed columns as a matrix of numbers."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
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
from nearwise.runtime.memory import require_memory
from nearwise.runtime.workers import spans
from nearwise.supervision.base import Supervision
from nearwise.tasks.tables import categories, kinds, numeric
from nearwise.tasks.tables.leaks import LeakTest
from nearwise.tasks.tables.spelling import name_key
from nearwise.validation.rows import as_pandas, feature_names


@estimator
class TableEncoder(TransformerMixin, Learner):
    """Turn numbers, dates and categories, with missing cells, into numbers.

    Dates become days, and an empty number or date gets its column's median. Categories are
    one-hot encoded, whatever their case and spacing; an empty or unseen one is all zeros.
    A column of more than 64 categories gets at most 96 columns: its frequent values are one-hot,
    and the others share a hash code.
    Id, constant and free-text columns are left out, with a warning. Given `y`, it also warns of
    a column that alone gives the target away. Later tables are matched by column name.

    A table is a data frame of pandas, polars or Arrow, or an array.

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
    dropped_kinds_ : dict, from each of those to "number", "date" or "category"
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
            frame = _as_frame(X := as_pandas(X))
            self.n_features_in_ = frame.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if isinstance(X, pd.DataFrame):
                self.feature_names_in_ = np.array(frame.columns, dtype=object)
            kept = {_find(name, frame) for name in self.keep}
            columns = kinds.describe(frame)
            self.dropped_ = {
                name: reason
                for name, reason in _reasons_to_drop(frame, columns).items()
                if reason and not (name in kept and reason.startswith("looks"))
            }
            self.dropped_kinds_ = {name: columns[name]["kind"] for name in self.dropped_}
            self.columns_ = {name: columns[name] for name in columns if name not in self.dropped_}
            if not self.columns_:
                raise ValueError(
                    f"No column of these {len(frame)} sample(s) is left to learn from. "
                    + _listed(self.dropped_)
                )
            self._measure(used := _selected(frame, list(self.columns_)))
            self._limit_width(used)
            if self.dropped_:
                warn(f"Left out: {_listed(self.dropped_)}")
            self.leaks_: list[str] = []
            if y is not None and isinstance(X, pd.DataFrame):
                self._warn_of_leaks(X, Supervision.of(as_pandas(y), len(X), task="auto"))
        return self

    def _limit_width(self, frame: pd.DataFrame) -> None:
        counts = {name: len(part["values"]) for name, part in self._categories().items()}
        limits = categories.width_limits(counts)
        for name, limit in limits.items():
            self.columns_[name].update(categories.measure(frame[name], limit))
        if limits:
            sizes = {name: f"has {counts[name]:,} in {limits[name]} columns" for name in limits}
            warn(
                f"Too many categories for a column each, so rarer ones are hashed: {_listed(sizes)}"
            )

    def _categories(self) -> dict[str, dict[str, Any]]:
        return {name: part for name, part in self.columns_.items() if part["kind"] == "category"}

    def _warn_of_leaks(self, X: Any, y: Supervision) -> None:
        if (target := y._values) is None:
            return
        test, found = LeakTest(target, len(self.columns_)), np.zeros(len(self.columns_), bool)
        for places, block in self._blocks(self._matched(X)):
            found[places] = test.leaks(block)
        self.leaks_ = list(compress(self.columns_, found))
        if self.leaks_:
            warn(
                f"Column {', '.join(map(repr, self.leaks_[:5]))} alone predicts the target almost "
                "perfectly. If that leaks the answer, leave it out."
            )

    def _measure(self, frame: pd.DataFrame) -> None:
        """`frame` has just the columns that are used."""
        self.columns_ = {name: dict(part) for name, part in self.columns_.items()}
        for name, part in self._categories().items():
            part.update(categories.measure(frame[name], part.get("width")))
        parts = list(self.columns_.values())
        for places, block in numeric.blocks(frame, self.columns_):
            for place, measures in zip(places, numeric.measure(block), strict=True):
                parts[place].update(measures)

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
        places = categories.places(frame[name], description)
        return np.where(places < 0, np.nan, places)

    def _blocks(self, frame: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The `_cells` of all columns, some lines at a time, with their places in `columns_`."""
        yield from numeric.blocks(frame, self.columns_)
        names = list(self.columns_)
        places = np.flatnonzero([part["kind"] == "category" for part in self.columns_.values()])
        for span in spans(len(places), 1 + numeric.BLOCK_CELLS // len(frame)):
            yield places[span], np.array([self._cells(names[i], frame) for i in places[span]])

    def _matched(self, X: Any) -> pd.DataFrame:
        """The columns that are used, under their fitted names."""
        check_is_fitted(self)
        frame, names = _as_frame(X := as_pandas(X)), feature_names(self)
        if not (isinstance(X, pd.DataFrame) and names is not None):
            if frame.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.shape[1]} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input."
                )
            unnamed = [str(place) for place in range(frame.shape[1])]
            frame = frame.set_axis(unnamed if names is None else names, axis=1)
        return _selected(frame, list(self.columns_))

    def transform(self, X: Any) -> np.ndarray:
        """Return the encoded rows."""
        return self._encode(X)

    def _encode(self, X: Any) -> np.ndarray:
        frame, sources = self._matched(X), self._sources()
        n, d = len(frame), len(sources)
        require_memory(16 * n * d, f"{n} rows of {d} encoded columns", "Leave some columns out.")
        encoded, parts = np.zeros((n, d)), list(self.columns_.values())
        starts = np.searchsorted(sources, np.arange(len(parts)))
        for places, block in numeric.blocks(frame, self.columns_):
            fill, mean, spread = (
                np.array([parts[place][key] for place in places.tolist()])[:, None]
                for key in ("fill", "mean", "spread")
            )
            block = np.where(np.isnan(block), fill, block)
            encoded[:, starts[places]] = ((block - mean) / spread if self.standardize else block).T
        for start, (name, part) in zip(starts, self.columns_.items(), strict=True):
            if part["kind"] == "category":
                categories.encode(frame[name], part, encoded[:, start:])
        return encoded

    def _sources(self) -> np.ndarray:
        """For each encoded column, its place in `columns_`."""
        parts = self.columns_.values()
        widths = [len(part.get("values", [0])) + part.get("n_bits", 0) for part in parts]
        return np.repeat(np.arange(len(widths)), widths)

    def _spreads(self) -> np.ndarray:
        return np.array([part.get("spread", 1.0) for part in self.columns_.values()])[
            self._sources()
        ]

    def imputed(self, X: Any) -> pd.DataFrame:
        """Mark the cells that are empty, or hold a category that the fit did not see."""
        frame = self._matched(X)
        marks = np.empty(frame.shape[::-1], bool)
        for places, block in self._blocks(frame):
            marks[places] = np.isnan(block)
        return pd.DataFrame(marks.T, columns=frame.columns)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the encoded columns, as ``column``, ``column=value`` or, if hashed, ``column#0``."""
        check_is_fitted(self)
        names = [
            encoded
            for name, part in self.columns_.items()
            for encoded in (categories.names_out(name, part) if "values" in part else [name])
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
    given = X.columns.tolist()
    names = [str(name).strip() for name in given]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}. Give each its own name.")
    return X if names == given else X.set_axis(names, axis=1)


def _reasons_to_drop(
    frame: pd.DataFrame, columns: dict[str, dict[str, Any]]
) -> dict[str, str | None]:
    names = list(columns)
    reasons = {
        name: kinds.reason_to_drop_text(name, frame[name]) if part["kind"] == "category" else None
        for name, part in columns.items()
    }
    for places, block in numeric.blocks(frame, columns):
        some = [names[place] for place in places]
        found = kinds.reasons_to_drop_numbers(some, block, columns[some[0]]["kind"] == "date")
        reasons.update(zip(some, found, strict=True))
    return reasons


def _selected(frame: pd.DataFrame, wanted: list[str]) -> pd.DataFrame:
    """These columns, in this order and spelling."""
    if (names := frame.columns.tolist()) == wanted:
        return frame
    places = {name: place for place, name in enumerate(names)}
    keys = {} if places.keys() >= set(wanted) else _by_key(names)
    found = [places[name if name in places else _only(name, keys)] for name in wanted]
    return frame.iloc[:, found].set_axis(wanted, axis=1)


def _find(wanted: str, frame: pd.DataFrame) -> str:
    return wanted if wanted in frame else _only(wanted, _by_key(frame.columns.tolist()))


def _by_key(names: list[str]) -> dict[str, list[str]]:
    keys: dict[str, list[str]] = {}
    for name in names:
        keys.setdefault(name_key(name), []).append(name)
    return keys


def _only(wanted: str, keys: dict[str, list[str]]) -> str:
    alike = keys.get(name_key(str(wanted)), [])
    if len(alike) != 1:
        raise ValueError(f"The column {wanted!r} is needed, and the table lacks it.")
    return alike[0]


def _listed(reasons: dict[str, str]) -> str:
    more = f", and {len(reasons) - 12} more" if len(reasons) > 12 else ""
    return (
        ", ".join(f"{name!r} {reason}" for name, reason in list(reasons.items())[:12]) + more + "."
    )
