"""Any model as a list of steps, whether or not it is a pipeline."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from nearwise.core.rows import Rows
from nearwise.encode.tables.encoder import TableEncoder


class Stages(NamedTuple):
    """A distance in two stages: from the user's rows to encoded ones, and then to coordinates.

    A model that encodes tables for itself has these as its property `stages`.
    """

    encoder: TableEncoder | None
    """None if the user's rows are numbers already."""
    encode: Callable[[Any], Rows]
    embed: Callable[[Rows], np.ndarray]
    sources: np.ndarray
    """For each encoded column, the position of the user's column that it came from."""


def steps_of(model: Any) -> list[Any]:
    """The steps that do something, with pipelines inside pipelines opened."""
    if not isinstance(model, Pipeline):
        return [] if model is None or isinstance(model, str) else [model]
    return [inner for _, step in model.steps for inner in steps_of(step)]


def has_stages(model: Any) -> bool:
    """Such models lie in a higher layer. Their class is asked, since they may not be fitted."""
    return hasattr(type(model), "stages")


def first_encoder(model: Any) -> TableEncoder | None:
    """The encoder that reads the user's own table, if the model starts with one."""
    first = steps_of(model)[0]
    if has_stages(first):
        return first.stages.encoder
    return first if isinstance(first, TableEncoder) else None
