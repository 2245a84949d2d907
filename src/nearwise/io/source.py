"""What a model notes about the files that it was fitted on, so that others are read alike.

A model keeps this as `source_`, a plain dict that is saved with it. Only this module reads or
writes that attribute.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.pipeline import make_pipeline

from nearwise.encode.images.encoder import ImageEncoder
from nearwise.encode.steps import steps_of
from nearwise.io.model.file import load, save
from nearwise.io.read.judgement_files import RowNames


@dataclass(frozen=True)
class Source:
    """Saved files hold the names of the fields, so those never change."""

    @classmethod
    def of(cls, model: Any) -> Self:
        """The defaults stand for what was not noted, as for a fit on arrays or for no model."""
        noted = {} if model is None else vars(model).get("source_", {})
        return cls(**{part.name: noted[part.name] for part in fields(cls) if part.name in noted})

    def attach(self, model: Any) -> None:
        model.source_ = dict(vars(self))


@dataclass(frozen=True)
class TableSource(Source):
    """Of a metric or a predictor."""

    targets: Sequence[str] = ()
    id: str | None = None
    keep_case: bool = False
    units: Mapping[str, str] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The `conventions` of the file's `Reading`."""
    digest: str | None = None
    """Of a predictor's file, whose rows are its evidence."""
    image_shape: tuple[int, ...] | None = None
    image_encoder: ImageEncoder | None = None
    """Only between `load_model` and `save_model`."""
    taught_rows: np.ndarray | None = None
    """The keys of the rows whose judgements the model learned from, which no later test of it may
    count, as the bytes of one text. None if that is unknown."""

    def with_taught(self, names: RowNames, index: np.ndarray) -> Self:
        """For a model that has also learned from judgements of these rows."""
        new = names.keys.of(np.unique(index)) if names.keys and len(index) else []
        text = " ".join(self._taught_keys() + new)
        return replace(self, taught_rows=np.frombuffer(text.encode(), np.uint8))

    def are_taught(self, names: RowNames) -> np.ndarray:
        """For each row of a table, which may have been sorted or cut since."""
        found = np.zeros(names.n_rows + 1, bool)
        if names.keys and (keys := self._taught_keys()):
            found[names.keys.find(keys, -1 - np.arange(len(keys)))] = True
        return found[:-1]

    def _taught_keys(self) -> list[str]:
        return [] if self.taught_rows is None else bytes(self.taught_rows).decode().split()


@dataclass(frozen=True)
class SearchSource(Source):
    columns: Mapping[str, str | None] = field(default_factory=dict)
    """The fields of `Columns`."""
    from_vectors: bool = False


@dataclass(frozen=True)
class MatchSource(Source):
    ids: Sequence[str | None] = (None, None)
    """The id columns of the left and the right table."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The parts of the `Reading` that change what a cell means."""
    encoding: str | None = None
    stacked: bool = False
    """Whether several files were read as one table, with their names as its sources."""


@dataclass(frozen=True)
class ShapeSource(Source):
    folder: str = ""
    names: Sequence[str] = ()
    labels: Sequence[str | None] = ()


def load_model(path: Path) -> Any:
    """A model of images is saved as a pipeline that starts with its encoder, and so takes images.

    A command embeds each image once, as it reads it, and needs the rest of that pipeline by itself.
    """
    first, *rest = steps_of(whole := load(path))
    if not (isinstance(first, ImageEncoder) and rest):
        return whole
    model = make_pipeline(*rest) if rest[1:] else rest[0]
    replace(TableSource.of(whole), image_encoder=first).attach(model)
    return model


def save_model(model: Any, path: Path) -> None:
    if (source := TableSource.of(model)).image_encoder:
        del (rest := copy.copy(model)).source_
        model = make_pipeline(source.image_encoder, *steps_of(rest))
        replace(source, image_encoder=None).attach(model)
    save(model, path)
