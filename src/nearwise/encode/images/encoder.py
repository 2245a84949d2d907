"""Images as vectors of length 1."""

import os
from dataclasses import field
from functools import lru_cache
from hashlib import file_digest, sha256
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearwise.core import extras
from nearwise.core.hints import Device, FilePath, SupervisionLike, TableLike
from nearwise.core.parameters import COUNT, Rule
from nearwise.core.registry import estimator
from nearwise.core.workers import spans
from nearwise.encode.images.pictures import as_images, on_white, require_known_white, upright
from nearwise.encode.pretrained import cache, hub
from nearwise.learn.base import Learner
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.geometry.columns import unit_rows

_BATCH = 16  # images, after which the cache is written
_RECIPE = 2  # Part of each cache key. Raise it when an entry's meaning changes.
_HUB = hub.Hub("image model", "images", "transformers.AutoModel")


@estimator
class ImageEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    """Turn images into vectors of length 1, with a pretrained neural network.

    A vector joins the mean outputs of a few layers. The early layers describe colour and texture,
    and the late ones shape and subject, so a metric that is learned on the vectors can favour any
    of these. It needs ``nearwise[images]``. The vectors are cached on disk, by the content of each
    image, so that none is embedded twice.

    Parameters
    ----------
    model : str or path
        An image model of the transformers library, as its name on the Hugging Face hub, such as
        "facebook/dinov2-small", or its folder. Code that comes with a model is never run.
    n_layers : int
        The number of layers to join, evenly spaced from the first to the last. 1 takes the last.
    revision : str or None
        A branch, tag or commit of the model on the hub. None takes the latest.
    cache_dir : path, False or None
        The folder in which the vectors are cached. None means ``~/.cache/nearwise/images``, and
        False turns the cache off.
    device : str, torch.device or None
        The PyTorch device that runs the model, such as "cuda". None means the CPU.

    Attributes
    ----------
    revision_ : str
        The hash of the model's commit, or of the files in its folder. A saved encoder refuses any
        other version of the model.

    See Also
    --------
    Siamese : Train a small network of your own on images.

    Examples
    --------
    >>> from nearwise import ImageEncoder
    >>> photos = ["cat.jpg", "dog.jpg"]
    >>> ImageEncoder("facebook/dinov2-small").fit_transform(photos).shape  # doctest: +SKIP
    (2, 1536)

    A folder serves as well as a name. This one holds a tiny untrained network, whose last layer
    has 6 channels.

    >>> import numpy as np, tempfile, transformers
    >>> config = transformers.ResNetConfig(depths=[1], hidden_sizes=[6], layer_type="basic")
    >>> images = [np.zeros((32, 32, 3)), np.ones((32, 32, 3))]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     transformers.ResNetModel(config).save_pretrained(folder)
    ...     _ = transformers.ConvNextImageProcessor(size=32).save_pretrained(folder)
    ...     ImageEncoder(folder, n_layers=1, cache_dir=False).fit_transform(images).shape
    (2, 6)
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

    model: FilePath = field(kw_only=False)
    n_layers: int = 4
    revision: str | None = None
    cache_dir: FilePath | Literal[False] | None = None
    device: Device = None

    def fit(self, X: TableLike | None = None, y: SupervisionLike | None = None) -> Self:
        """Download the model if need be, and fix its revision. Nothing is learned.

        Parameters
        ----------
        X, y : None
            They are ignored, and are there so that pipelines can pass them.

        Returns
        -------
        self
            The fitted encoder.
        """
        with atomic_fit(self):
            self.revision_, _ = _HUB.find(os.fspath(self.model), self.revision)
        return self

    def transform(self, X: TableLike) -> np.ndarray:
        """Embed images.

        Parameters
        ----------
        X : list of paths, Pillow images or arrays
            The images, of any sizes. An array has the shape (h, w), (h, w, c) or (c, h, w), and
            holds integers from 0 to 255 or floats from 0 to 1. So does a file of floats.

        Returns
        -------
        ndarray of float32 of shape (n_images, n_dimensions)
            A vector of length 1 for each image.
        """
        images = as_images(X)
        batches = spans(len(images), _BATCH)
        blocks = ((rows, self._entries(images[rows])[:, self.n_layers :]) for rows in batches)
        return cache.gathered("images", len(images), blocks)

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
        loaded = load_network(os.fspath(self.model), self.revision_, hub.device_name(self.device))
        layers = _layers(*loaded, list(map(_decoded, images)), self.n_layers)
        widths = np.zeros((len(images), self.n_layers))
        widths[:, : len(layers)] = [layer.shape[1] for layer in layers]
        return np.hstack([widths, np.hstack(layers) / np.sqrt(len(layers))]).astype("<f4")

    @property
    def _n_features_out(self) -> int:
        return sum(layer_widths(self))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        return tags


def layer_widths(encoder: ImageEncoder) -> list[int]:
    """The columns of each layer in its vectors. A shallow network has fewer than `n_layers`."""
    [entry] = encoder._entries(as_images([np.zeros((8, 8))]))
    return [int(width) for width in entry[: encoder.n_layers] if width]


def _decoded(source: Any) -> Any:
    with upright(source) as image:
        require_known_white(image)
        return on_white(image)


def _digest(image: Any) -> bytes:
    """Of a file's content, so that one which is renamed is known, and one which changed is not."""
    if isinstance(image, str | os.PathLike):
        with open(image, "rb") as file:
            return file_digest(file, "sha256").digest()
    image = _decoded(image)
    return sha256(repr(image.size).encode() + image.tobytes()).digest()


def _layers(processor: Any, network: Any, images: list[Any], count: int) -> list[np.ndarray]:
    """For `count` layers from the first to the last, their mean outputs at length 1."""
    import torch

    with hub.full_precision(network.device), torch.inference_mode():
        pixels = processor(images, return_tensors="pt", input_data_format="channels_last")
        output = network(pixels["pixel_values"].to(network.device), output_hidden_states=True)
    # Not the pooler's output, since a classifier's checkpoint leaves its weights random.
    states = [*output.hidden_states[:-1], output.last_hidden_state]
    depths = np.unique(np.linspace(len(states) - 1, 0, count).round().astype(int))
    # A convolution gives (n, channels, h, w), and a transformer (n, patches, channels).
    means = [states[i].mean((2, 3) if states[i].ndim == 4 else 1).cpu().numpy() for i in depths]
    if not all(np.isfinite(mean).all() for mean in means):
        raise ValueError("The image model gave vectors that are not finite. Check its weights.")
    return [np.asarray(unit_rows(mean)) for mean in means]


@lru_cache(maxsize=2)
def load_network(model: str, revision: str, device: str) -> tuple[Any, Any]:
    """Its processor and network. Encoders share them, so that copying one copies no weights."""
    folder = _HUB.folder(model, revision)
    torch, library = (extras.require(name, _HUB.extra) for name in ("torch", "transformers"))
    safely = {"trust_remote_code": False, "local_files_only": True}
    with _HUB.loading(model, device):
        processor = library.AutoImageProcessor.from_pretrained(folder, **safely)
        network, report = library.AutoModel.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safely
        )
        hub.require_weights(report["missing_keys"])
    # A model of both images and texts, such as CLIP, keeps its image half under this name.
    return processor, getattr(network, "vision_model", network).to(device).eval()
