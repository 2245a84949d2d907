"""A table of mixed columns as a matrix of numbers."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import ColumnLike, FilePath, SupervisionLike, TableLike
from nearwise.core.memory import require_memory
from nearwise.core.notices import warn
from nearwise.core.parameters import Rule
from nearwise.core.registry import estimator
from nearwise.core.rows import as_pandas, feature_names
from nearwise.core.workers import spans
from nearwise.encode.tables import categories, cycles, mixed, numeric, texts
from nearwise.encode.tables.bends import Blocks, Layout
from nearwise.encode.tables.frames import as_frame, from_records, read_columns, selected
from nearwise.encode.tables.leaks import LeakTest
from nearwise.encode.tables.reading import KINDS
from nearwise.encode.tables.spelling import Names, lookalikes
from nearwise.encode.tables.survey import survey
from nearwise.encode.text.encoder import ENCODER_RULE, TextEncoder
from nearwise.learn.base import Learner
from nearwise.learn.fitting.run import atomic_fit
from nearwise.supervise.base import Supervision
from nearwise.supervise.task import guess_task

KINDS_RULE = Rule(
    lambda v: (
        isinstance(v, Mapping) and all(isinstance(k, Mapping) or k in KINDS for k in v.values())
    ),
    f"a dict from column names to {', '.join(map(repr, KINDS))}",
).or_(None)
_FEW_ROWS = 32
_NUMERIC = "number", "date", "mixed"
_documented = documented_with("""
X : data frame, array-like or list of str
    The table. A data frame, of pandas, polars or Arrow, is matched to the fit by its column
    names, and other columns are ignored. A list of dicts serves too, and so does one row as a
    dict or a series. An array must have the columns of the fit, in order.
""")


class _Span(NamedTuple):
    """A column's encoded columns: any number and its cycles, and from `labels` on the rest."""

    start: int
    labels: int
    stop: int


@_documented
@estimator
class TableEncoder(TransformerMixin, Learner):
    """Turn a table of numbers, dates, categories and free text into a matrix of numbers.

    Put it before a learner in a pipeline. `AutoMetric`, `AutoClassifier` and `AutoRegressor` use
    one by themselves. It works out what each column holds, and fills the empty cells. It leaves
    out, with a warning, only constants, row numbers and codes that differ in nearly every row. A
    column's name plays no part.

    Parameters
    ----------
    standardize : bool
        Whether to give each number and date mean 0 and variance 1, so that it weighs about as
        much as a category. The columns of one text then have a total variance of 1.
    keep : sequence of str
        The names of columns to use even if they look like ids. Free text that is named here is
        treated as a category.
    kinds : dict or None
        The kinds of some columns, by name, in place of a guess: "number", "date", "duration",
        "category", "code", "name", "text" or "mixed". A value may also say how the column is
        written, such as ``{"kind": "number", "decimal": ","}`` or
        ``{"kind": "date", "order": "dmy"}``.
    encoder : str, path, TextEncoder or None
        How free text is embedded: the name or folder of a sentence-transformers model, or a
        `TextEncoder` to copy. None uses word and character n-grams, and needs no download.

    Attributes
    ----------
    columns_ : dict
        For each column that is used, its "kind" and what was measured to encode it.
    dropped_ : dict of str to str
        For each column that is left out, the reason.
    dropped_kinds_ : dict of str to str
        For each column that is left out, its kind.
    leaks_ : list of str
        The columns that by themselves predict `y` almost perfectly, if `y` was given.
    {n_features_in_, feature_names_in_}

    See Also
    --------
    TextEncoder : The encoder of free text.

    Notes
    -----
    A number may be written as text, such as "39.1 mm", "1.234,5" or "12%". A date becomes days
    since 1970, followed by its hour, weekday and season where those vary. A duration such as
    "1:20:35" becomes seconds. An empty cell of these kinds gets the median of its column, and a
    wild value, such as 9999999 among ages, is pulled in to just outside the others.

    A category is one-hot encoded, ignoring case and spacing, and an empty or unseen one is all
    zeros. A column of more than 64 categories gets at most 96 columns: its frequent values are
    one-hot, and the others get a hash code. Free text becomes a block of columns, which are all
    zeros for an empty cell.

    Examples
    --------
    >>> import pandas as pd
    >>> from nearwise import TableEncoder
    >>> table = pd.DataFrame({"size": [1, None, 5], "wood": ["oak", "Elm", "OAK "]})
    >>> encoder = TableEncoder(standardize=False).fit(table)
    >>> encoder.get_feature_names_out().tolist()
    ['size', 'wood=elm', 'wood=oak']
    >>> encoder.transform(table).tolist()
    [[1.0, 0.0, 1.0], [3.0, 1.0, 0.0], [5.0, 0.0, 1.0]]
    """

    _own_rules: ClassVar = {"kinds": KINDS_RULE, "encoder": ENCODER_RULE}

    standardize: bool = True
    keep: Sequence[str] = ()
    kinds: Mapping[str, str | Mapping[str, object]] | None = None
    encoder: FilePath | TextEncoder | None = None

    def fit(self, X: TableLike, y: SupervisionLike | None = None) -> Self:
        """Work out what each column holds, and how to encode it.

        Parameters
        ----------
        X : data frame, array-like or list of str
            The table: a data frame of pandas, polars or Arrow, a list of dicts, or an array. A
            list of strings is one column of free text.
        y : array-like of shape (n_rows,) or None
            Labels or real targets. They show which whole numbers are also codes, as store numbers
            are, and which single words tell something by their spelling. They also serve to warn
            of a column that by itself predicts them almost perfectly.

        Returns
        -------
        self
            The fitted encoder.
        """
        with atomic_fit(self):
            X = from_records(as_pandas(X))
            if y is not None and isinstance(X, pd.DataFrame):
                y = Supervision.of(y := as_pandas(y), len(X), task=guess_task(y, X))
                self._warn_of_leaks(self._fit(X, y), y)
            else:
                self._fit(X)
        return self

    def _fit(
        self, X: Any, y: Supervision | None = None, most_texts: int | None = None
    ) -> pd.DataFrame:
        """Returns all columns as they were read, which the other methods then take unconverted."""
        declared = self.kinds or {}
        if (column := texts.as_column(X)) is not None:
            X, declared = column, {texts.COLUMN: "text", **declared}
        frame = as_frame(X)
        self.n_features_in_ = frame.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(X, pd.DataFrame):
            self.feature_names_in_ = np.array(frame.columns, dtype=object)
        frame, columns, dropped = survey(frame, declared, self.keep, y)
        self.dropped_: dict[str, str] = dict(dropped)
        self.dropped_kinds_ = {name: columns[name]["kind"] for name in dropped}
        self.columns_ = {name: columns[name] for name in columns if name not in dropped}
        if not self.columns_:
            raise ValueError(
                f"No column is left to learn from (n_samples={len(frame)}): "
                + _listed(self.dropped_)
            )
        used = selected(frame, list(self.columns_))
        self._limit_values(used)
        self._measure(used)
        self._limit_width(used)
        self._measure_texts(used, most_texts)
        if dropped:
            is_guess = any(reason.is_a_guess for reason in dropped.values())
            mend = " To use such an id, pass keep= or --keep." if is_guess else ""
            warn(f"Left out the columns that cannot be used: {_listed(self.dropped_)}{mend}")
        for name, part in self._categories().items():
            if part["kind"] == "category" and (alike := lookalikes(part["values"])):
                warn(
                    f"In column {name!r}, {alike[0][0]!r} and {alike[0][1]!r} are two categories, "
                    "though they look alike. If they mean the same, spell them the same way."
                )
        self.leaks_: list[str] = []
        return frame

    def _limit_values(self, frame: pd.DataFrame) -> None:
        found = numeric.find_limits(frame, self.columns_)
        found = {name: own for name, own in found.items() if "limits" not in self.columns_[name]}
        for name, limits in found.items():
            self.columns_[name]["limits"] = limits
        if found:
            warn(
                f"Some values of {', '.join(map(repr, list(found)[:5]))} lie far outside the rest "
                "of their column, and were pulled in so that they do not set its scale. If such "
                "a value means that a cell is unknown, empty those cells or pass --missing."
            )

    def _limit_width(self, frame: pd.DataFrame) -> None:
        counts = {name: len(part["values"]) for name, part in self._categories().items()}
        limits = categories.width_limits(counts)
        for name, limit in limits.items():
            self.columns_[name] |= categories.measure(
                self._labels(name, frame), self.columns_[name] | {"width": limit}
            )
        if limits:
            sizes = {
                name: f"has {counts[name]:,} categories in {limits[name]} columns"
                for name in limits
            }
            warn(
                "There are too many categories to give each a column, so the rarer ones are "
                f"hashed: {_listed(sizes)}"
            )

    def _measure_texts(self, frame: pd.DataFrame, most: int | None) -> None:
        if not (parts := self._texts()):
            if self.encoder is not None:
                warn(
                    "No column holds free text, so the text encoder was not used. To treat a "
                    "column as text, pass kinds={COL: 'text'}, or --kind COL=text on the "
                    "command line."
                )
            return
        limit = texts.width_limit(len(frame), len(parts), len(self.columns_))
        most = most and most // len(parts)
        for name, part in parts.items():
            part.update(texts.measure(frame[name], part, self.encoder, limit, most))

    def _texts(self) -> dict[str, dict[str, Any]]:
        return {name: part for name, part in self.columns_.items() if part["kind"] == "text"}

    def _text_blocks(self) -> Blocks:
        """Where each text's encoded columns start and stop."""
        found = zip(self.columns_.values(), self._spans(), strict=True)
        return tuple((span.start, span.stop) for part, span in found if part["kind"] == "text")

    def _spans(self) -> list[_Span]:
        found, start = [], 0
        for part in self.columns_.values():
            labels = start + (part["kind"] in _NUMERIC) + 2 * len(part.get("cycles", ()))
            width = len(part.get("values", ())) + part.get("n_bits", 0) + part.get("n_columns", 0)
            found.append(_Span(start, labels, labels + width))
            start = labels + width
        return found

    def _layout(self) -> Layout:
        found = list(zip(self.columns_.values(), self._spans(), strict=True))
        labelled = [(part, (span.labels, span.stop)) for part, span in found if part.get("values")]
        return Layout(
            tuple(span.start for part, span in found if part["kind"] in _NUMERIC),
            tuple(block for part, block in labelled if "rare" not in part),
            tuple((span.labels, span.stop) for part, span in found if "rare" in part),
        )

    def _as_table(self, X: Any) -> Any:
        """A model of one text column also takes a plain sequence of texts."""
        if len(self.columns_) == 1 and self._texts():
            column = texts.as_column(X, *self.columns_)
            return as_pandas(X) if column is None else column
        return as_pandas(X)

    def _categories(self) -> dict[str, dict[str, Any]]:
        """The columns that are categories, or that have some beside their number."""
        return {
            name: part
            for name, part in self.columns_.items()
            if part["kind"] in ("category", "mixed") or part.get("is_code")
        }

    def _labels(self, name: str, frame: pd.DataFrame) -> pd.Series:
        """The cells that name the categories of such a column."""
        is_mixed = self.columns_[name]["kind"] == "mixed"
        return mixed.read_words(frame[name]) if is_mixed else frame[name]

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
                "perfectly. If it is derived from the target, or will not be known for new rows, "
                "leave it out."
            )

    def _measure(self, frame: pd.DataFrame) -> None:
        """`frame` has just the columns that are used."""
        self.columns_ = {name: dict(part) for name, part in self.columns_.items()}
        for name, part in self._categories().items():
            part.update(categories.measure(self._labels(name, frame), part))
        parts = list(self.columns_.values())
        for places, block in numeric.blocks(frame, self.columns_):
            block = numeric.within_limits(block, [parts[place] for place in places])
            for place, measures in zip(places, numeric.measure(block), strict=True):
                parts[place].update(measures)

    def _refitted(self, X: Any) -> Self:
        """The same columns, with the medians, spreads and categories of these rows alone.

        The text encoders stay, since they are costly and have seen no supervision.
        """
        encoder = copy.copy(self)
        encoder._measure(self._matched(X))
        return encoder

    def _cells(self, name: str, frame: pd.DataFrame) -> np.ndarray:
        """A column's places among its categories, or NaN."""
        places = categories.places(frame[name], self.columns_[name])
        return np.where(places < 0, np.nan, places)

    def _blocks(self, frame: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """All columns as floats, some lines at a time, with their places in `columns_`."""
        yield from numeric.blocks(frame, self.columns_)
        names = list(self.columns_)
        places = np.flatnonzero([part["kind"] == "category" for part in self.columns_.values()])
        for span in spans(len(places), 1 + numeric.BLOCK_CELLS // len(frame)):
            yield places[span], np.array([self._cells(names[i], frame) for i in places[span]])
        for name, part in self._texts().items():  # Only whether a cell is empty.
            filled = texts.is_filled(frame[name], part)
            yield np.array([names.index(name)]), np.where(filled, 0.0, np.nan)[None]

    def _matched(self, X: Any) -> pd.DataFrame:
        """The columns that are used, with their text read as numbers and dates."""
        return read_columns(self._named(X), self.columns_)[0]

    def _read_whole(self, X: Any) -> pd.DataFrame:
        """The table as `_fit` returns it: with the columns that are used read, beside the rest."""
        frame = self._with_names(X)
        used, finder = self._matched(frame), Names(frame.columns.tolist())
        rest = {name: frame[own].array for name in self.dropped_ if (own := finder.find(name))}
        return pd.concat([used, pd.DataFrame(rest, used.index)], axis=1)

    def _named(self, X: Any) -> pd.DataFrame:
        """The columns that are used, under their fitted names."""
        return selected(self._with_names(X), list(self.columns_))

    def _with_names(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        given = from_records(as_pandas(X), self.columns_)
        frame, names = as_frame(X := self._as_table(given)), feature_names(self)
        if X is given and not (isinstance(X, pd.DataFrame) and names is not None):
            if frame.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.shape[1]} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input."
                )
            unnamed = [str(place) for place in range(frame.shape[1])]
            frame = frame.set_axis(unnamed if names is None else names, axis=1)
        return frame

    def transform(self, X: TableLike) -> np.ndarray:
        """Encode the rows of a table as numbers.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, n_encoded)
            The encoded rows. `get_feature_names_out` names their columns.
        """
        return self._encode(X)

    def _encode(self, X: Any, before: np.ndarray | None = None) -> np.ndarray:
        """`before` is these rows' text columns as encoded before, which need no embedding again."""
        frame, spans = self._matched(X), self._spans()
        n, d = len(frame), spans[-1].stop
        require_memory(16 * n * d, f"{n} rows of {d} encoded columns", "Leave some columns out.")
        encoded, parts = np.zeros((n, d)), list(self.columns_.values())
        starts = np.array([span.start for span in spans])
        # For a few rows, pandas takes longer to hand out each column than to give all the cells.
        cells = frame.to_numpy(object).T if n <= _FEW_ROWS else None
        for places, block in numeric.blocks(frame, self.columns_, cells):
            own = [parts[place] for place in places.tolist()]
            if own[0].get("cycles"):  # A date is a block by itself.
                span = spans[places[0]]
                encoded[:, span.start + 1 : span.labels] = cycles.encode(block[0], own[0]["cycles"])
            fill = np.array([part["fill"] for part in own])[:, None]
            block = np.where(np.isnan(block), fill, numeric.within_limits(block, own))
            encoded[:, starts[places]] = block.T
        for place, (name, part) in enumerate(self.columns_.items()):
            out = encoded[:, spans[place].labels : spans[place].stop]
            if "values" in part and cells is not None and part["kind"] != "mixed":
                categories.encode(cells[place], part, out)
            elif "values" in part:
                categories.encode(self._labels(name, frame), part, out)
            elif part["kind"] == "text" and before is None:
                texts.encode(frame[name], part, out)
        if before is not None:
            encoded[:, self._text_columns()] = before
        if self.standardize:
            encoded -= self._of_numbers("mean", 0.0)
            encoded /= self._spreads()
        return encoded

    def _text_columns(self) -> np.ndarray:
        return np.array([i for block in self._text_blocks() for i in range(*block)], int)

    def _sources(self) -> np.ndarray:
        """For each encoded column, its place in `columns_`."""
        widths = [span.stop - span.start for span in self._spans()]
        return np.repeat(np.arange(len(widths)), widths)

    def _of_numbers(self, key: str, default: Any) -> np.ndarray:
        """For each encoded column, what was measured of it if it is a number or a date."""
        spans = self._spans()
        found = np.full((spans[-1].stop, *np.shape(default)), default, float)
        for part, span in zip(self.columns_.values(), spans, strict=True):
            if part["kind"] in _NUMERIC:
                found[span.start] = part.get(key, default)
        return found

    def _spreads(self) -> np.ndarray:
        spans = self._spans()
        spreads = np.ones(spans[-1].stop)
        for part, span in zip(self.columns_.values(), spans, strict=True):
            if part["kind"] == "text":
                spreads[span.start : span.stop] = part["spread"]
            elif part["kind"] in _NUMERIC:
                spreads[span.start] = part["spread"]
                spreads[span.start + 1 : span.labels] = cycles.SPREAD
        return spreads

    def _numbers(self, X: Any) -> np.ndarray:
        """The numbers and dates, in the order of the `_layout`, with NaN where a cell is empty."""
        frame = self._matched(X)
        found = {
            place: line
            for block in numeric.blocks(frame, self.columns_)
            for place, line in zip(*block, strict=True)
        }
        return np.reshape([found[place] for place in sorted(found)], (-1, len(frame))).T

    def imputed(self, X: TableLike) -> pd.DataFrame:
        """Mark the cells that are empty, or that hold a category which the fit did not see.

        Parameters
        ----------
        {X}

        Returns
        -------
        pandas.DataFrame of bool
            True for each such cell. It has the rows of `X`, numbered from 0, and the columns that
            the encoder uses.
        """
        frame = self._matched(X)
        marks = np.empty(frame.shape[::-1], bool)
        for places, block in self._blocks(frame):
            marks[places] = np.isnan(block)
        return pd.DataFrame(marks.T, columns=frame.columns)

    def get_feature_names_out(self, input_features: ColumnLike | None = None) -> np.ndarray:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str or None
            It is ignored, and is there so that pipelines can pass it.

        Returns
        -------
        ndarray of str
            The column's own name for a number or a date, ``column=value`` for a category, and
            ``column#0``, ``column#1`` and so on for a hash code or a text. A date's cycles are
            named like ``column#weekday_sin``.
        """
        check_is_fitted(self)
        names = []
        for name, part in self.columns_.items():
            if part["kind"] == "text":
                names += [f"{name}#{place}" for place in range(part["n_columns"])]
            if part["kind"] in _NUMERIC:
                names += [name, *cycles.names_out(name, part.get("cycles", []))]
            if "values" in part:
                names += categories.names_out(name, part)
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _listed(reasons: dict[str, str]) -> str:
    more = f", and {len(reasons) - 12} more" if len(reasons) > 12 else ""
    return (
        ", ".join(f"{name!r} {reason}" for name, reason in list(reasons.items())[:12]) + more + "."
    )
