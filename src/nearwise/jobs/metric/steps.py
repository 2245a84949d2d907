"""The encoder with which a model starts, whether or not it is a pipeline."""

from typing import Any

from nearwise.encode.steps import steps_of
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.jobs.metric.auto_metric import encoder_of


def first_encoder(model: Any) -> TableEncoder | None:
    """The encoder that reads the user's own table, if the model starts with one."""
    first = steps_of(model)[0]
    return first if isinstance(first, TableEncoder) else encoder_of(first)
