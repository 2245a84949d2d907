"""A saved model, and the columns of a file that it needs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli.wording import note
from nearwise.core.rows import feature_names
from nearwise.encode.steps import first_encoder, steps_of
from nearwise.encode.tables.reading import Reading
from nearwise.io.file_rows import FileRows, read_image_rows
from nearwise.io.read.tables import Table
from nearwise.io.source import TableSource, load_model
from nearwise.jobs.predict.predictor import Predictor
from nearwise.learn.base import is_metric, is_similarity


def load_metric(path: Path, *, coordinates: bool = False) -> Any:
    return as_metric(load_model(path), path, coordinates=coordinates)


def as_metric(model: Any, path: Path, *, coordinates: bool = False) -> Any:
    if isinstance(model, nw.SearchAdapter):
        raise ValueError(
            f"{path} holds a search model, which ranks documents for queries. Use 'nearwise "
            "search', or 'nearwise export' for its vectors."
        )
    if isinstance(model, nw.PairVerifier):
        TableSource.of(model).attach(model := model.learner_)
    has_distance = any(map(is_metric, steps_of(model)[-1:]))
    if not (has_distance or is_similarity(model)):
        raise ValueError(f"{path} holds a {type(model).__name__}, and a metric is needed here.")
    if coordinates and not has_distance:
        raise ValueError(
            f"{path} holds a similarity, which gives no coordinates. Use 'nearwise neighbors'."
        )
    return model.set_output(transform="default") if has_distance else model


def conventions_of(model: Any) -> Reading:
    """How the model's own table was written."""
    source, encoder = TableSource.of(model), first_encoder(model)
    columns = {name: dict(part) for name, part in (encoder.columns_ if encoder else {}).items()}
    for name, unit in source.units.items():
        columns.setdefault(name, {})["unit"] = unit
    return Reading(**source.reading, columns=columns)


def read_for(
    model: Any,
    path: Path,
    reading: Reading,
    id_column: str | None = None,
    targets: list[str] | None = None,
) -> FileRows:
    """Match columns by name. A model fitted on an array takes the numeric ones, in order."""
    source, shape = TableSource.of(model), image_shape_of(model)
    if source.image_encoder or shape:
        return read_image_rows(path, source.image_encoder, shape)
    encoder, conventions = first_encoder(model), conventions_of(model)
    model = steps_of(model)[0]
    fitted = feature_names(model) if encoder is None else encoder.columns_
    features = [] if fitted is None else list(fitted)
    id_name, target_names = id_column or source.id, targets or source.targets
    expected = [*features, *filter(None, [id_name]), *target_names]
    table = Table(path, reading, conventions, expected=expected)
    ids = table.require(id_column) if id_column else None
    if source.id and not id_column:
        ids = table.find(source.id, by_position=False)
    found = [
        table.require(name) if targets else table.find(name, by_position=False)
        for name in target_names
    ]
    if features:
        # By name alone: a number that fell back on a position could take the wrong column.
        names = [table.require(name, by_position=False) for name in features]
        X = table.values(names, allow_text=encoder is not None)[names].set_axis(features, axis=1)
    else:
        others = [name for name in table.names if name != ids and name not in found]
        numbers = table.values(others, allow_text=True).select_dtypes("number")
        if numbers.shape[1] > model.n_features_in_:  # Then "5 kg" is a remark, like other text.
            numbers = numbers.drop(columns=list(filter(table.unit, numbers)))
        X = numbers.to_numpy()
        if X.shape[1] != model.n_features_in_:
            raise ValueError(
                f"The model was fitted on {model.n_features_in_} unnamed columns, but {path} has "
                f"{X.shape[1]} columns of numbers. Keep only the model's, in their order."
            )
    note_imputed(encoder, X)
    return FileRows(X, table.text(ids) if ids else None, table, [name for name in found if name])


def image_shape_of(model: Any) -> tuple[int, ...] | None:
    """Of the images whose pixels the model takes."""
    first = steps_of(model)[0]
    own = first.shape_ if isinstance(first, nw.Siamese) and len(first.shape_) == 3 else None
    return TableSource.of(model).image_shape or own


def note_imputed(encoder: nw.TableEncoder | None, X: Any) -> None:
    if encoder is None:
        return
    counts = encoder.imputed(X).sum()
    if counts.any():
        columns = ", ".join(map(repr, counts[counts > 0].index[:5]))
        more = " and more" if (counts > 0).sum() > 5 else ""
        note(f"Filled in {counts.sum()} empty or unseen cell(s), in {columns}{more}.")


def predictor_targets(model: Predictor, rows: FileRows) -> pd.Series:
    """Numbers, or the model's own classes. Anything else is missing."""
    table, name = rows.table, rows.targets[0]
    if not isinstance(model, nw.AutoClassifier):
        return table.values([name], allow_text=False)[name]
    classes = {label: label for label in model.classes_.tolist()}
    written = {str(label).strip(): label for label in classes}
    folded = {text.casefold(): label for text, label in written.items()}
    labels = table.labels(name, keep_case=TableSource.of(model).keep_case)
    # From the strictest reading to the loosest, since a fit in Python may have had True or 1.0.
    readings = [
        (table.text(name), written),
        (table.spelled(name, labels), written),
        (labels, classes),
        (table.text(name).str.casefold(), folded),
    ]
    found = np.full(len(table), None)
    for cells, known in readings:
        found = np.where(pd.isna(found), np.array([*map(known.get, cells)], object), found)
    return pd.Series(found, dtype=object)
