"""A table of mixed columns as a matrix of numbers."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import field
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import ColumnLike, FilePath, SupervisionLike, TableLike
from nearwise.core.notices import warn
from nearwise.core.parameters import Rule
from nearwise.core.registry import estimator
from nearwise.core.rows import as_pandas, feature_names
from nearwise.encode.tables import categories, dates, numeric, texts
from nearwise.encode.tables.frames import as_frame, from_records, selected
from nearwise.encode.tables.leaks import LeakTest
from nearwise.encode.tables.reading import KINDS
from nearwise.encode.tables.schema import NUMERIC, Schema
from nearwise.encode.tables.spelling import lookalikes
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
_documented = documented_with("""
X : data frame, array-like or list of str
    The table. A data frame, of pandas, polars or Arrow, is matched to the fit by its column
    names, and other columns are ignored. A list of dicts serves too, and so does one row as a
    dict or a series. An array must have the columns of the fit, in order.
""")


@estimator
@_documented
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
    columns_: dict[str, dict[str, Any]] = field(init=False)
    dropped_: dict[str, str] = field(init=False)
    leaks_: list[str] = field(init=False)

    @property
    def schema(self) -> Schema:
        """The fitted columns and their positions, as the other parts of nearwise read them."""
        check_is_fitted(self)
        return Schema(
            self.columns_, self.dropped_, self.n_features_in_, feature_names(self), self.standardize
        )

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
                warn_of_leaks(self, fit_and_read(self, X, y), y)
            else:
                fit_and_read(self, X)
        return self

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
        return self.schema.encode(X)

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
        frame = self.schema.matched(X)
        marks = np.empty(frame.shape[::-1], bool)
        for positions, block in self.schema.blocks(frame):
            marks[positions] = np.isnan(block)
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
                names += [f"{name}#{index}" for index in range(part["n_columns"])]
            if part["kind"] in NUMERIC:
                names += [name, *dates.cycle_names(name, part.get("cycles", []))]
            if "values" in part:
                names += categories.names_out(name, part)
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def fit_and_read(
    encoder: TableEncoder, X: Any, y: Supervision | None = None, most_texts: int | None = None
) -> pd.DataFrame:
    """Fit it, with no test for leaks, and its text encoders on `most_texts` cells in all.

    Return all columns as they were read, which the other methods then take unconverted.
    """
    declared = encoder.kinds or {}
    if (column := texts.as_column(X)) is not None:
        X, declared = column, {texts.COLUMN: "text", **declared}
    frame = as_frame(X)
    encoder.n_features_in_ = frame.shape[1]
    encoder.__dict__.pop("feature_names_in_", None)
    if isinstance(X, pd.DataFrame):
        encoder.feature_names_in_ = np.array(frame.columns, dtype=object)
    frame, columns, dropped = survey(frame, declared, encoder.keep, y)
    encoder.dropped_ = dict(dropped)
    encoder.dropped_kinds_ = {name: columns[name]["kind"] for name in dropped}
    encoder.columns_ = {name: columns[name] for name in columns if name not in dropped}
    if not encoder.columns_:
        raise ValueError(
            f"No column is left to learn from (n_samples={len(frame)}): "
            + _listed(encoder.dropped_)
        )
    schema, used = encoder.schema, selected(frame, list(encoder.columns_))
    _limit_values(schema, used)
    _measure(schema, used)
    _limit_width(schema, used)
    _measure_texts(schema, used, encoder.encoder, most_texts)
    if dropped:
        is_guess = any(reason.is_a_guess for reason in dropped.values())
        mend = " To use such an id, pass keep=." if is_guess else ""
        warn(f"Left out the columns that cannot be used: {_listed(encoder.dropped_)}{mend}")
    for name, part in schema.categories().items():
        if part["kind"] == "category" and (alike := lookalikes(part["values"])):
            warn(
                f"In column {name!r}, {alike[0][0]!r} and {alike[0][1]!r} are two categories, "
                "though they look alike. If they mean the same, spell them the same way."
            )
    encoder.leaks_ = []
    return frame


def _limit_values(schema: Schema, frame: pd.DataFrame) -> None:
    """Note the limits that wild values are pulled in to. `frame` has just the used columns."""
    found = numeric.find_limits(frame, schema.columns)
    if names := [name for name in found if "limits" not in schema.columns[name]]:
        for name in names:
            schema.columns[name]["limits"] = found[name]
        warn(
            f"Some values of {', '.join(map(repr, names[:5]))} lie far outside the rest of their "
            "column, and were pulled in so that they do not set its scale. If such a value means "
            "that a cell is unknown, empty those cells or pass missing= to read_table."
        )


def _measure(schema: Schema, frame: pd.DataFrame) -> None:
    """Note each column's categories, or its median, mean and spread."""
    for name, part in schema.categories().items():
        part.update(categories.measure(schema.labels(name, frame), part))
    parts = list(schema.columns.values())
    for positions, block in numeric.blocks(frame, schema.columns):
        some = [parts[position] for position in positions]
        measures = numeric.measure(numeric.within_limits(block, some))
        for part, measured in zip(some, measures, strict=True):
            part.update(measured)


def _limit_width(schema: Schema, frame: pd.DataFrame) -> None:
    """Hash the rarer categories of the columns that have too many."""
    counts = {name: len(part["values"]) for name, part in schema.categories().items()}
    sizes = {}
    for name, width in categories.width_limits(counts).items():
        part = schema.columns[name]
        part.update(categories.measure(schema.labels(name, frame), part | {"width": width}))
        sizes[name] = f"has {counts[name]:,} categories in {width} columns"
    if sizes:
        warn(
            "There are too many categories to give each a column, so the rarer ones are hashed: "
            + _listed(sizes)
        )


def _measure_texts(schema: Schema, frame: pd.DataFrame, model: Any, most: int | None) -> None:
    """Fit an encoder for each column of free text."""
    parts = schema.texts()
    if model is not None and not parts:
        warn(
            "No column holds free text, so the text encoder was not used. To treat a column as "
            "text, pass kinds={COL: 'text'}."
        )
    for name, part in parts.items():
        limit = texts.width_limit(len(frame), len(parts), len(schema.columns))
        part.update(texts.measure(frame[name], part, model, limit, most and most // len(parts)))


def warn_of_leaks(encoder: TableEncoder, X: Any, y: Supervision) -> None:
    """Set `leaks_`, and warn of them."""
    if (target := y.row_values) is None:
        return
    test, found = LeakTest(target, len(encoder.columns_)), np.zeros(len(encoder.columns_), bool)
    for positions, block in encoder.schema.blocks(encoder.schema.matched(X)):
        found[positions] = test.leaks(block)
    encoder.leaks_ = list(compress(encoder.columns_, found))
    if encoder.leaks_:
        warn(
            f"Column {', '.join(map(repr, encoder.leaks_[:5]))} alone predicts the target almost "
            "perfectly. If it is derived from the target, or will not be known for new rows, "
            "leave it out."
        )


def refitted(encoder: TableEncoder, X: Any) -> TableEncoder:
    """The same columns, with the medians, spreads and categories of these rows alone.

    The text encoders stay, since they are costly and have seen no supervision.
    """
    refit = copy.copy(encoder)
    refit.columns_ = {name: dict(part) for name, part in encoder.columns_.items()}
    _measure(refit.schema, encoder.schema.matched(X))
    return refit


def _listed(reasons: dict[str, str]) -> str:
    more = f", and {len(reasons) - 12} more" if len(reasons) > 12 else ""
    shown = [f"{name!r} {reason}" for name, reason in list(reasons.items())[:12]]
    return f"{', '.join(shown)}{more}."
