"""Whether a file still holds the rows that a predictor learned from."""

import hashlib
from pathlib import Path

import numpy as np

from nearwise.cli.model_input import ModelInput, source_of
from nearwise.jobs.predict.classifier import AutoClassifier
from nearwise.jobs.predict.predictor import Predictor


def file_digest(path: Path) -> str | None:
    """For a model's `source_`. A folder or a pipe has none."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_training_file(model: Predictor, rows: ModelInput) -> bool:
    """The cells are compared too, since a model may have no digest, or a file be read otherwise."""
    source = source_of(model)
    if source.get("digest") and file_digest(rows.table.path) not in (source["digest"], None):
        return False
    if not model._was_fitted_on(rows.X) or not model._has_seen_rows(rows.X):
        return False
    # Any other column is shown only because the user asked for it.
    own = source.get("targets")
    if not rows.targets or (own and rows.table.find(own[0], by_position=False) != rows.targets[0]):
        return True
    return model._has_seen_targets(_targets(model, rows))


def _targets(model: Predictor, rows: ModelInput) -> np.ndarray:
    """Numbers, or places among the model's classes. NaN stands for anything else."""
    table, name = rows.table, rows.targets[0]
    if not isinstance(model, AutoClassifier):
        return table.values([name], allow_text=False)[name].to_numpy(float)
    classes = {label: place for place, label in enumerate(model.classes_.tolist())}
    written = {str(label).strip(): place for label, place in classes.items()}
    folded = {text.casefold(): place for text, place in written.items()}
    labels = table.labels(name, keep_case=source_of(model).get("keep_case", False))
    # From the strictest reading to the loosest, since a fit in Python may have had True or 1.0.
    readings = [
        (table.text(name), written),
        (table.spelled(name, labels), written),
        (labels, classes),
        (table.text(name).str.casefold(), folded),
    ]
    found = np.full(len(table), np.nan)
    for cells, places in readings:
        found = np.where(np.isnan(found), [places.get(cell, np.nan) for cell in cells], found)
    return found
