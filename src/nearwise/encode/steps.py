"""Any model as a list of steps, whether or not it is a pipeline."""

from typing import Any

from sklearn.pipeline import Pipeline


def steps_of(model: Any) -> list[Any]:
    """The steps that do something, with pipelines inside pipelines opened."""
    if not isinstance(model, Pipeline):
        return [] if model is None or isinstance(model, str) else [model]
    return [inner for _, step in model.steps for inner in steps_of(step)]
