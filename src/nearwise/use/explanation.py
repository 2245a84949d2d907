"""What a distance is made of, in the user's own columns."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import Estimator, TableLike
from nearwise.core.rows import check_rows, densified, feature_names
from nearwise.core.workers import spans
from nearwise.encode.steps import first_encoder, has_stages, steps_of, take_rows
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.learn.affine import as_affine
from nearwise.learn.base import is_metric

# Each pair is embedded once for every column, so a wide table gets fewer: about `_WORK` cells.
_MOST_PAIRS, _WORK = 200, 2e8


class Parts(NamedTuple):
    """The `Stages` of any metric or pipeline, with the names of the user's columns."""

    encoder: TableEncoder | None
    names: list[str]
    sources: np.ndarray  # each encoded column's position in `names`
    encode: Callable[[Any], np.ndarray]
    embed: Callable[[np.ndarray], np.ndarray]


def explain(
    model: Estimator, a: TableLike, b: TableLike, *, background: TableLike | None = None
) -> pd.DataFrame:
    """Say which columns set two rows apart, and which hold them together.

    A column's effect is the squared distance that its own difference would make, were the rows
    equal in all else. So it is never negative, and it is 0 where they agree.

    Parameters
    ----------
    model : estimator
        A fitted metric or predictor, or a pipeline that ends in one.
    a, b : array-like, pandas.Series or data frame
        The two rows.
    background : array-like, data frame or None
        Typical rows, from which to measure what each column usually does.

    Returns
    -------
    pandas.DataFrame
        A row for each column, the largest `share` first. It has the two values `a` and `b`, the
        column's `share` of all effects, and `imputed`, which is true if either cell was empty or
        unknown. With `background`, `usual_share` is the column's share between random rows. Two
        rows are close because they agree where that is large.

    Examples
    --------
    >>> from nearwise import PCA, explain
    >>> metric = PCA().fit([[0, 0, 0], [1, 2, 3], [3, 1, 0], [2, 5, 1]])
    >>> explain(metric, [0, 0, 0], [3, 4, 0])["share"].round(2).to_dict()
    {'x1': 0.64, 'x0': 0.36, 'x2': 0.0}
    """
    rows = [one_row(row) for row in (a, b)]
    parts = parts_of(model, rows[0])
    encoded = [parts.encode(row) for row in rows]
    if any(len(row) != 1 for row in encoded):
        raise ValueError("a and b must be one row each.")
    table = pd.DataFrame(index=pd.Index(parts.names, name="column"))
    table["a"], table["b"] = (
        values[0]
        if parts.encoder is None
        else parts.encoder.schema.named(row).astype(object).iloc[0].to_numpy()
        for row, values in zip(rows, encoded, strict=True)
    )
    table["share"] = _shares(parts, np.vstack(encoded), np.vstack(encoded[::-1]))
    table["imputed"] = False
    if parts.encoder is not None:
        table["imputed"] = np.any([parts.encoder.imputed(row).iloc[0] for row in rows], axis=0)
    if background is not None:
        table["usual_share"] = column_weights(model, background)
    return table.sort_values("share", ascending=False, kind="stable")


def column_weights(model: Estimator, X: TableLike) -> pd.Series:
    """Say how much of the distance between typical rows comes from each column.

    A column's effect on two rows is the squared distance that its own difference would make. The
    effects are summed over up to 200 random pairs of rows.

    Parameters
    ----------
    model : estimator
        A fitted metric or predictor, or a pipeline that ends in one.
    X : array-like or data frame
        Typical rows, such as the training rows.

    Returns
    -------
    pandas.Series
        Each column's share of all effects. The shares sum to 1.

    See Also
    --------
    column_importance : How much the held-out score depends on each column.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import LDA, column_weights
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> column_weights(LDA().fit(X, y), X).idxmax()
    'petal length (cm)'
    """
    parts = parts_of(model, X)
    count = int(np.clip(_WORK / len(parts.sources) / len(parts.names), 2, _MOST_PAIRS))
    table = X if parts.encoder is None else parts.encoder.schema.as_table(X)
    if not isinstance(table, pd.DataFrame):  # Only an encoder takes an array with empty cells.
        table = check_rows(X) if parts.encoder is None else parts.encoder.schema.named(X)
    picks = np.random.default_rng(0).integers(table.shape[0], size=2 * count)
    rows = parts.encode(take_rows(table, picks))
    return pd.Series(
        _shares(parts, rows[:count], rows[count:]), pd.Index(parts.names, name="column")
    )


def _shares(parts: Parts, A: np.ndarray, B: np.ndarray) -> np.ndarray:
    effects = column_effects(parts, A, B).sum(axis=1)
    return effects / (effects.sum() or 1.0)


def column_effects(parts: Parts, A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A row for each column, with its effect on each pair of encoded rows."""
    (m, d), base = A.shape, parts.embed(A)
    effects = np.zeros((len(parts.names), m))
    differ = np.unique(parts.sources[(A != B).any(axis=0)])
    for block in spans(len(differ), 1 + (1 << 21) // (m * d)):
        swapped = np.where(parts.sources == differ[block, None, None], B, A)
        moved = parts.embed(swapped.reshape(-1, d)).reshape(len(swapped), m, -1)
        effects[differ[block]] = np.sum((moved - base) ** 2, axis=2)
    return effects


def parts_of(model: Any, X: Any) -> Parts:
    check_is_fitted(model)
    steps = steps_of(model)
    if not steps or not (is_metric(steps[-1]) or as_affine(steps[-1])):
        raise ValueError(f"explain needs a nearwise metric, and a {type(model).__name__} is none.")
    first, encoder = steps[0], first_encoder(model)
    stages = first.stages if has_stages(first) else None

    def embed(rows: Any) -> np.ndarray:
        if stages:
            rows = stages.embed(rows)
        for step in steps[1:] if stages or encoder else steps:
            names = feature_names(step)
            rows = np.asarray(
                step.transform(rows if names is None else pd.DataFrame(rows, columns=names))
            )
        return rows

    if encoder is not None:
        sources = stages.sources if stages else encoder.schema.sources()
        encode = stages.encode if stages else encoder.schema.encode
        return Parts(encoder, list(encoder.columns_), sources, encode, embed)
    d, names = first.n_features_in_, feature_names(first)
    if names is None and isinstance(X, pd.DataFrame) and X.shape[1] == d and not is_metric(first):
        names = np.array(X.columns)  # The drop-in's estimators do not remember them.
    labels = [f"x{i}" for i in range(d)] if names is None else list(names)
    return Parts(None, labels, np.arange(d), partial(_numbers, first), embed)


def one_row(row: Any) -> Any:
    if isinstance(row, pd.Series):
        return row.to_frame().T.infer_objects()
    return [list(row)] if np.ndim(row) == 1 else row


def _numbers(first: Any, X: Any) -> np.ndarray:
    """The rows as the `first` step of a model takes them."""
    by_name = isinstance(X, pd.DataFrame) and (is_metric(first) or feature_names(first) is not None)
    rows = densified(check_rows(X, first if by_name else None)).astype(float)
    if rows.shape[1] != first.n_features_in_:
        raise ValueError(
            f"X has {rows.shape[1]} features, but {type(first).__name__} is expecting "
            f"{first.n_features_in_} features as input."
        )
    return rows
