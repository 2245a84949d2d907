"""Model files, as the commands see them.

A model of images is saved as a pipeline that starts with its `ImageEncoder`, so that it takes
images in Python too. A command embeds each image once, as it reads it, and so needs the rest of
that pipeline by itself. The encoder then waits in the model's `source_`.
"""

import copy
from pathlib import Path
from typing import Any

from sklearn.pipeline import make_pipeline

from nearwise.encode.images.encoder import ImageEncoder
from nearwise.encode.steps import steps_of
from nearwise.io.model.file import load, save


def load_model(path: Path) -> Any:
    first, *rest = steps_of(whole := load(path))
    if not (isinstance(first, ImageEncoder) and rest):
        return whole
    model = make_pipeline(*rest) if rest[1:] else rest[0]
    model.source_ = vars(whole).get("source_", {}) | {"image_encoder": first}
    return model


def save_model(model: Any, path: Path) -> None:
    source = dict(vars(model).get("source_", {}))
    if encoder := source.pop("image_encoder", None):
        del (rest := copy.copy(model)).source_
        model = make_pipeline(encoder, *steps_of(rest))
        model.source_ = source
    save(model, path)
