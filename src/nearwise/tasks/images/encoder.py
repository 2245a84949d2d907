"""Images as vectors of length 1."""

import os
from dataclasses import field
from hashlib import file_digest, sha256
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise.fitting.run import atomic_fit
from nearwise.learners.base import Learner
from nearwise.registry import estimator
from nearwise.runtime.devices import find_device
from nearwise.runtime.memory import require_memory
from nearwise.runtime.workers import spans
from nearwise.tasks.images import network
from nearwise.tasks.images.pictures import as_images, on_white, upright
from nearwise.tasks.pretrained import cache
from nearwise.validation.parameters import COUNT, Rule

_BATCH = 16  # images, after which the cache is written
_RECIPE = 1  # Part of each cache key. Raise it when an entry's meaning changes.


@estimator
class ImageEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    """Turn images into float32 vectors of length 1, with a pretrained network.

    A vector joins the mean outputs of a few layers. The early ones tell colour and texture, and
    the late ones shape and subject, so a metric learned on the vectors can favour any of these.
    It needs the extra ``images``, and keeps the vectors on disk.

    Images are a list of paths, Pillow images or arrays. An array is (h, w), (h, w, c) or
    (c, h, w), of whole numbers from 0 to 255 or floats from 0 to 1.

    Parameters
    ----------
    model : str or path
        An image model of the transformers library: its name on the Hugging Face hub, or its
        folder. Code that comes with a model is never run.
    n_layers : int
        How many layers to join, evenly spaced from the first to the last. 1 takes the last.
    revision : str, optional
        A branch, tag or commit of the model on the hub. By default, the latest.
    cache_dir : path or False, optional
        Where the vectors are kept. By default, ``~/.cache/nearwise/images``.
    device : optional
        The PyTorch device of the model, such as "cuda". By default, the CPU.

    Attributes
    ----------
    revision_ : str
        The hash of the model's commit, or of its folder's files. A saved encoder uses no other.

    Examples
    --------
    >>> photos = ["cat.jpg", "dog.jpg"]
    >>> ImageEncoder("facebook/dinov2-small").fit_transform(photos).shape  # doctest: +SKIP
    (2, 1536)
    """

    _needs_y: ClassVar = False
    _own_rules: ClassVar = {
        "model": Rule(
            lambda v: isinstance(v, str | os.PathLike) and v != "",
            "the name or the folder of an image model, such as 'facebook/dinov2-small'",
        ),
        "n_layers": COUNT,
        "revision": Rule(lambda v: isinstance(v, str | None), "a string or None"),
        "cache_dir": cache.FOLDER_RULE,
    }

    model: str | os.PathLike[str] = field(kw_only=False)
    n_layers: int = 4
    revision: str | None = None
    cache_dir: str | os.PathLike[str] | Literal[False] | None = None
    device: Any = None

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Fetch the model and fix its revision. Nothing is learned from `X`."""
        with atomic_fit(self):
            self.revision_ = network.HUB.find_revision(os.fspath(self.model), self.revision)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the vectors of the images `X`."""
        from nearwise.fitting.display import count_display

        images, vectors = as_images(X), np.empty((0, 0), np.float32)
        with count_display("Embedding images", n := len(images)) as advance:
            for span in spans(n, _BATCH):
                entries = self._entries(images[span])
                block = entries[:, self.n_layers :]
                if not len(vectors):
                    require_memory(4 * n * block.shape[1], f"{n:,} vectors", "Embed them in parts.")
                    vectors = np.empty((n, block.shape[1]), np.float32)
                vectors[span] = block
                advance(len(block))
        return vectors

    def _entries(self, images: list[Any]) -> np.ndarray:
        """For each image, `n_layers` widths and its vector, so that neither needs the network."""
        check_is_fitted(self)
        recipe = repr((_RECIPE, self.revision_, self.n_layers)).encode()
        keys = [sha256(recipe + _digest(image)).digest() for image in images]
        path = cache.path_for(self.cache_dir, "images", self.revision_)
        found = cache.read(path, keys)
        if lacking := {k: image for k, image in zip(keys, images, strict=True) if k not in found}:
            new = dict(zip(lacking, map(bytes, self._computed([*lacking.values()])), strict=True))
            cache.write(path, new)
            found |= new
        return np.array([np.frombuffer(found[key], "<f4") for key in keys])

    def _computed(self, images: list[Any]) -> np.ndarray:
        device = "cpu" if self.device is None else str(find_device(self.device))
        loaded = network.load(os.fspath(self.model), self.revision_, device)
        layers = loaded.layers(list(map(_decoded, images)), self.n_layers)
        widths = np.zeros((len(images), self.n_layers))
        widths[:, : len(layers)] = [layer.shape[1] for layer in layers]
        return np.hstack([widths, np.hstack(layers) / np.sqrt(len(layers))]).astype("<f4")

    def _layer_widths(self) -> list[int]:
        """A shallow network has fewer layers than `n_layers`."""
        [entry] = self._entries(as_images([np.zeros((8, 8))]))
        return [int(width) for width in entry[: self.n_layers] if width]

    @property
    def _n_features_out(self) -> int:
        return sum(self._layer_widths())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        return tags


def _decoded(source: Any) -> Any:
    with upright(source) as image:
        return on_white(image)


def _digest(image: Any) -> bytes:
    """Of a file's content, so that one which is renamed is known, and one which changed is not."""
    if isinstance(image, str | os.PathLike):
        with open(image, "rb") as file:
            return file_digest(file, "sha256").digest()
    image = _decoded(image)
    return sha256(repr(image.size).encode() + image.tobytes()).digest()
