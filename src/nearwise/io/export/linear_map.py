"""A fitted model as one affine map on the user's own columns, which is what an export holds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.preprocessing import Normalizer
from sklearn.utils.validation import check_is_fitted

from nearwise.core.memory import require_memory
from nearwise.core.notices import warn
from nearwise.core.rows import Rows, check_rows, feature_names
from nearwise.encode.steps import first_encoder, steps_of
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.jobs.metric.auto_metric import AutoMetric, encoder_of
from nearwise.learn.affine import Affine, as_affine

_MOST_BLUR = 0.02  # of the spread of the mapped rows


@dataclass(frozen=True, eq=False)
class LinearMap:
    """Of the input's `columns`, those that are `used` have NaN set to `fill` and go to `affine`."""

    affine: Affine
    columns: list[str]
    used: np.ndarray
    fill: np.ndarray | None
    limits: np.ndarray | None = None
    """A row of lows and one of highs, if the table had wild values that were pulled in."""

    def widened(self, array: np.ndarray) -> np.ndarray:
        """From a value for each used column to one for each column, with zeros for the rest."""
        wide = np.zeros((*array.shape[:-1], len(self.used)), array.dtype)
        wide[..., self.used] = array
        return wide


def linear_map(model: Any) -> LinearMap:
    check_is_fitted(model)
    encoder, affine = first_encoder(model), _folded(steps_of(model))
    d = len(affine.centre)
    if affine.matrix.ndim == 1:
        require_memory(24 * d * d, f"A {d} x {d} matrix", "Fit again with n_components.")
        affine = replace(affine, matrix=np.diag(affine.matrix))
    if encoder is None:
        names = feature_names(steps_of(model)[0])
        columns = [f"x{i}" for i in range(d)] if names is None else list(map(str, names))
        return LinearMap(affine, columns, np.ones(d, bool), None)
    if texts := list(encoder.schema.texts()):
        how = "encoder_.transform" if encoder_of(steps_of(model)[0]) else "TableEncoder's transform"
        how += " with standardize=False" if encoder.standardize else ""
        warn(
            f"An export does not read text. For column {texts[0]!r} it takes the numbers "
            f"{texts[0]}#0, {texts[0]}#1 and so on, which the model's {how} gives."
        )
    unused = _unused_numbers(encoder)
    columns = list(map(str, encoder.get_feature_names_out()))
    if unused:
        order = feature_names(encoder)
        wanted = {*columns, *unused}
        everything = map(str, range(encoder.n_features_in_) if order is None else order)
        columns = [name for name in everything if name in wanted]
    used = np.array([name not in unused for name in columns])
    limits = encoder.schema.of_numbers("limits", (-np.inf, np.inf)).T
    fill = encoder.schema.of_numbers("fill", 0.0)
    return LinearMap(affine, columns, used, fill, limits if np.isfinite(limits).any() else None)


def input_rows(model: Any, X: Any) -> Rows:
    """`X` as the affine map takes it."""
    first, encoder = steps_of(model)[0], first_encoder(model)
    if encoder is not None:
        rows = encoder.schema.encode(X)
        if encoder.standardize:
            return rows * encoder.schema.spreads() + encoder.schema.of_numbers("mean", 0.0)
        return rows
    rows = check_rows(X, None if feature_names(first) is None else first)
    if rows.shape[1] != first.n_features_in_:
        raise ValueError(
            f"X has {rows.shape[1]} features, but {type(first).__name__} is expecting "
            f"{first.n_features_in_} features as input."
        )
    return rows


def blurred_column(model: Any, linear: LinearMap) -> str | None:
    """The column that float32 rounds most, if its mean and spread show that this matters."""
    if (encoder := first_encoder(model)) is None:
        return None
    weights = np.linalg.norm(linear.affine.matrix, axis=0)
    blur = weights * np.abs(encoder.schema.of_numbers("mean", 0.0)) * np.finfo(np.float32).eps
    if np.linalg.norm(blur) <= _MOST_BLUR * np.linalg.norm(weights * encoder.schema.spreads()):
        return None
    return str(encoder.get_feature_names_out()[blur.argmax()])


def _unused_numbers(encoder: TableEncoder) -> set[str]:
    """In a table of numbers, the columns that were left out. Its vectors still have them."""
    if len(encoder.schema.sources()) > len(encoder.columns_) or any(
        part["kind"] != "number" for part in encoder.columns_.values()
    ):
        return set()
    return {name for name, kind in encoder.dropped_kinds_.items() if kind == "number"}


def _folded(steps: list[Any]) -> Affine:
    whole: Affine | None = None
    for index, step in enumerate(steps):
        if index and (isinstance(step, TableEncoder) or encoder_of(step)):
            raise ValueError("Only the first step of an exported pipeline may encode a table.")
        if isinstance(step, Normalizer) and step.norm == "l2" and whole is not None:
            is_first = whole.matrix.ndim == 1 and (whole.matrix == 1).all()
            is_first &= not (whole.centre.any() or whole.normalize_output)
            if is_first:
                whole = replace(whole, normalize_input=True)
            else:
                whole = replace(whole, normalize_output=True)
            continue
        for part in _maps(step):
            if whole is not None and (whole.normalize_output or part.normalize_input):
                raise ValueError(
                    "An export scales rows to length 1 only at its start or its end, and this "
                    "pipeline does so between two steps."
                )
            whole = part if whole is None else whole.followed_by(part)
    assert whole is not None
    return whole


def _maps(step: Any) -> list[Affine]:
    if isinstance(step, AutoMetric):
        return [step.map_, *([] if step.learner_ is None else _maps(step.learner_))]
    if isinstance(step, TableEncoder):
        mean, spread = step.schema.of_numbers("mean", 0.0), step.schema.spreads()
        return [Affine(mean, 1 / spread) if step.standardize else _identity(len(mean))]
    if isinstance(step, Normalizer) and step.norm == "l2":
        return [replace(_identity(step.n_features_in_), normalize_input=True)]
    if (affine := as_affine(step)) is None:
        raise ValueError(
            f"Only a linear metric can be exported, and {type(step).__name__} is not one."
        )
    return [affine]


def _identity(d: int) -> Affine:
    return Affine(np.zeros(d), np.ones(d))
