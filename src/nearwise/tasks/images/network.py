"""One revision of an image model of the transformers library, and what it makes of images."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nearwise import extras
from nearwise.geometry.columns import unit_rows
from nearwise.tasks.pretrained.hub import Hub

HUB = Hub("image model", "images", "transformers.AutoModel")


class Network(NamedTuple):
    processor: Any
    model: Any

    def layers(self, images: list[Any], count: int) -> list[np.ndarray]:
        """For `count` layers from the first to the last, their mean outputs at length 1."""
        import torch

        pixels = self.processor(images, return_tensors="pt", input_data_format="channels_last")
        with torch.inference_mode():
            output = self.model(
                pixels["pixel_values"].to(self.model.device), output_hidden_states=True
            )
        # Not the pooler's output, since a classifier's checkpoint leaves its weights random.
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        depths = np.unique(np.linspace(len(states) - 1, 0, count).round().astype(int))
        # A convolution gives (n, channels, h, w), and a transformer (n, patches, channels).
        means = [states[i].mean((2, 3) if states[i].ndim == 4 else 1).cpu().numpy() for i in depths]
        if not all(np.isfinite(mean).all() for mean in means):
            raise ValueError("The image model gave vectors that are not finite. Check its weights.")
        return [np.asarray(unit_rows(mean)) for mean in means]


@lru_cache(maxsize=2)
def load(model: str, revision: str, device: str) -> Network:
    """Encoders share the network through this cache, so that copying one copies no weights."""
    folder = HUB.folder(model, revision)
    torch, library = (extras.require(name, HUB.extra) for name in ("torch", "transformers"))
    safely = {"trust_remote_code": False, "local_files_only": True}
    try:
        with _silenced(library.logging):
            processor = library.AutoImageProcessor.from_pretrained(folder, **safely)
            network, report = library.AutoModel.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True,
                **safely,
            )  # fmt: skip
        if lacking := sorted(name for name in report["missing_keys"] if "pooler" not in name):
            raise ValueError(f"its files lack the weights {lacking[0]}")
    except Exception as error:  # Damage can surface from any parser, as any exception.
        raise HUB.failed_load(model, error) from error
    # A model of both images and texts, such as CLIP, keeps its image half under this name.
    return Network(processor, getattr(network, "vision_model", network).to(device).eval())


@contextmanager
def _silenced(logging: Any) -> Iterator[None]:
    """The library would show a bar, and list the weights of the classifier that is left out."""
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()
