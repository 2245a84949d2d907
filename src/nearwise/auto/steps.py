"""Any model as a list of steps, whether or not it is a pipeline."""

from typing import Any

from sklearn.pipeline import Pipeline

from nearwise.auto.auto_metric import encoder_of
from nearwise.tasks.tables.encoder import TableEncoder


def steps_of(model: Any) -> list[Any]:
    """The steps that do something, with pipelines inside pipelines opened."""
    if not isinstance(model, Pipeline):
        return [] if model is None or isinstance(model, str) else [model]
    return [inner for _, step in model.steps for inner in steps_of(step)]


def first_encoder(model: Any) -> TableEncoder | None:
    """The encoder that reads the user's own table, if the model starts with one."""
    first = steps_of(model)[0]
    return first if isinstance(first, TableEncoder) else encoder_of(first)
