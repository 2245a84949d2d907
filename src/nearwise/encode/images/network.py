"""One revision of an image model of the transformers library, and what it makes of images."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nearwise.core import extras
from nearwise.encode.pretrained.hub import Hub
from nearwise.encode.pretrained.loading import full_precision, require_weights, silenced
from nearwise.learn.geometry.columns import unit_rows

HUB = Hub("image model", "images", "transformers.AutoModel")


class Network(NamedTuple):
    processor: Any
    model: Any

    def layers(self, images: list[Any], count: int) -> list[np.ndarray]:
        """For `count` layers from the first to the last, their mean outputs at length 1."""
        import torch

        with full_precision(self.model.device), torch.inference_mode():
            pixels = self.processor(images, return_tensors="pt", input_data_format="channels_last")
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
        with silenced(), full_precision(device):
            processor = library.AutoImageProcessor.from_pretrained(folder, **safely)
            network, report = library.AutoModel.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True,
                **safely,
            )  # fmt: skip
        require_weights(report["missing_keys"])
    except Exception as error:  # Damage can surface from any parser, as any exception.
        raise HUB.failed_load(model, error) from error
    # A model of both images and texts, such as CLIP, keeps its image half under this name.
    return Network(processor, getattr(network, "vision_model", network).to(device).eval())
