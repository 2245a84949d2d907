"""The forms in which an image is given, and its colours as a viewer shows them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

# Resampling leaves a few values just past black or white. These are shares of the whole range.
_MOST_CLIPPED, _MEAN_CLIPPED = 0.25, 0.01


@contextmanager
def upright(source: Any, *, at_least: int | None = None) -> Iterator[Any]:
    """Open a path or a Pillow image. A JPEG may then be decoded with only `at_least` such sides."""
    from PIL import Image, ImageOps

    if isinstance(source, Image.Image):
        yield ImageOps.exif_transpose(source)
        return
    with open(source, "rb") as content:
        try:
            image = Image.open(content)
            if at_least:
                image.draft(None, (at_least, at_least))
            yield ImageOps.exif_transpose(image)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(
                f"Cannot read {source} as an image ({error}). Repair or remove the file."
            ) from error


def deep_white(image: Any) -> int | None:
    """The value of white in an image of more than 8 bits, which Pillow would clip and not scale."""
    return {"I": 65535, "F": 1}.get(image.mode[0])


def require_known_white(image: Any) -> None:
    """Refuse an image of measurements, which no guess could put on one scale with others."""
    if deep_white(image) and _levels(image) is None:
        values = np.asarray(image)
        raise ValueError(
            f"The values of this image run from {values.min():g} to {values.max():g}, so it is not "
            "clear which is white. Scale all of the images alike, to floats from 0 to 1."
        )


def _levels(image: Any) -> np.ndarray | None:
    """A deep image from 0 for black to 1 for white, or None if its values fit no usual range."""
    values = np.asarray(image, np.float32)
    is_bytes = image.mode == "F" and values.max() > 1 and _are_bytes(values)
    levels = values / (255 if is_bytes else deep_white(image) or 1)
    clipped = np.clip(levels, 0, 1)
    lost = np.abs(levels - clipped)
    return clipped if lost.max() <= _MOST_CLIPPED and lost.mean() <= _MEAN_CLIPPED else None


def _stretched(image: Any) -> np.ndarray:
    """From the image's own lowest value to its highest, with black for those that are missing."""
    values = np.ma.masked_invalid(np.asarray(image, float))
    return np.ma.filled((values - values.min()) / (values.max() - values.min()), 0)


def _are_bytes(pixels: np.ndarray) -> bool:
    return bool(np.all((pixels >= 0) & (pixels <= 255) & (pixels == np.round(pixels))))


def on_white(image: Any) -> Any:
    """In 8-bit RGB, with white behind whatever is transparent."""
    from PIL import Image

    if deep_white(image):
        levels = _levels(image)
        image = _from_array(_stretched(image) if levels is None else levels)
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return flat.convert("RGB")


def as_images(X: Any) -> list[Any]:
    """A path or a Pillow image for each item."""
    from PIL import Image

    kinds = str | os.PathLike | Image.Image
    if isinstance(X, kinds):
        return [X]
    if not (items := list(X) if np.iterable(X) and not hasattr(X, "columns") else []):
        raise ValueError(
            f"Give a list of images or of their paths. This {type(X).__name__} is not one, or it "
            "is empty."
        )
    return [item if isinstance(item, kinds) else _from_array(np.asarray(item)) for item in items]


def _from_array(pixels: np.ndarray) -> Any:
    from PIL import Image

    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    is_shaped = pixels.ndim in (2, 3) and pixels.shape[2:] in ((), (1,), (3,), (4,))
    if not (is_shaped and pixels.size and pixels.dtype.kind in "buif"):
        raise ValueError(
            "An image is a path, a Pillow image, or numbers of shape (h, w), (h, w, c) or "
            f"(c, h, w) with 1, 3 or 4 channels, and not {pixels.dtype} of shape {pixels.shape}."
        )
    if pixels.dtype.kind in "bf" and pixels.max() <= 1:
        pixels = np.round(pixels * 255.0)
    if not _are_bytes(pixels):
        raise ValueError("Pixels must be whole numbers from 0 to 255, or floats from 0 to 1.")
    return Image.fromarray((pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).astype("u1"))
