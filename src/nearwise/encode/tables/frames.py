"""A whole data frame: its columns found by name, and read."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from nearwise.encode.tables.columns import ColumnReader
from nearwise.encode.tables.reading import AS_TYPED, Reading
from nearwise.encode.tables.spelling import Names


def from_records(X: Any, names: Collection[str] = ()) -> Any:
    """A frame for a dict, a list of dicts, or one row of a frame that has all of these `names`.

    Anything else comes back as it is. With a single name, a series is more likely a column.
    """
    if isinstance(X, pd.Series) and len(names) > 1 and all(name in X.index for name in names):
        X = X.to_dict()
    if isinstance(X, dict) and not sparse.issparse(X):  # A dok_array is a dict too.
        return pd.DataFrame(X if any(map(pd.api.types.is_list_like, X.values())) else [X])
    return pd.DataFrame(X) if isinstance(X, list) and X and isinstance(X[0], dict) else X


def as_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        cells = check_array(
            X, dtype=object if isinstance(X, list) else None, ensure_all_finite=False
        )
        X = pd.DataFrame(cells).infer_objects()
    if X.empty:
        raise ValueError(f"The table is empty: it has {len(X)} rows and {X.shape[1]} columns.")
    given = X.columns.tolist()
    names = [str(name).strip() for name in given]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}. Give each its own name.")
    return X if names == given else X.set_axis(names, axis=1)


def read_columns(
    frame: pd.DataFrame, known: Mapping[str, Mapping[str, Any]], doubted: Collection[str] = ()
) -> tuple[pd.DataFrame, dict[str, dict[str, Any]]]:
    """The frame with floats and moments in place of their text, and what each column is.

    Stored numbers are taken as they are, unless they are `doubted`.
    """
    reader, read, columns = ColumnReader(frame, fitted=Reading(columns=known)), {}, {}
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
        part = known.get(name, {})
        stored = "number" if dtype.kind in "fiub" else "date" if dtype.kind in "mM" else None
        kind = part.get("kind", None if name in doubted else stored)
        has_marks = any(re.search(r"\d", mark) for mark in part.get("missing", ()))
        if kind and (
            (kind == stored and not has_marks) or (kind in AS_TYPED and "missing" not in part)
        ):
            columns[name] = {**part, "kind": kind}
        else:
            read[name] = reader.read(name)
            columns[name] = {**part, **reader.described[name]}
    if read:
        rest = frame.drop(columns=list(read)).reset_index(drop=True)
        arrays = pd.DataFrame({name: column.array for name, column in read.items()})
        frame = pd.concat([rest, arrays], axis=1)[frame.columns]
    return frame, columns


def selected(frame: pd.DataFrame, wanted: list[str]) -> pd.DataFrame:
    """These columns, in this order and spelling."""
    if (names := frame.columns.tolist()) == wanted:
        return frame
    positions = {name: position for position, name in enumerate(names)}
    if all(name in positions for name in wanted):
        return frame.take([positions[name] for name in wanted], axis=1)
    finder = Names(names)
    found = [positions[only_column(name, finder)] for name in wanted]
    return frame.iloc[:, found].set_axis(wanted, axis=1)


def only_column(wanted: str, names: Names) -> str:
    if (name := names.find(str(wanted))) is None:
        raise ValueError(f"The column {wanted!r} is needed, but the table has only {names}.")
    return name
