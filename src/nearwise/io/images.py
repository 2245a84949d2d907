"""A folder of images as rows of pixels, all at one size."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.io.folders import list_files, subfolder_labels
from nearwise.io.tables import Table
from nearwise.runtime.memory import require_memory

# Pillow's own list also has videos, vector drawings and scientific data.
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".jpe", ".jif", ".pjpeg", ".pjp", ".mpo", ".apng"),
    *(".avif", ".avifs", ".webp", ".gif", ".bmp", ".dib", ".tif", ".tiff"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    *(".tga", ".icb", ".vda", ".vst", ".sgi", ".rgb", ".rgba", ".bw", ".ras", ".pcx", ".dcx"),
    *(".ico", ".icns", ".cur", ".psd", ".qoi", ".dds", ".blp", ".xbm", ".xpm", ".im", ".msp"),
)
FILE, CLASS = "file", "class"
_LONGEST_SIDE = 48


class Images(NamedTuple):
    rows: np.ndarray
    shape: tuple[int, ...]  # channels, height, width
    table: Table
    """Each image's `FILE` and `CLASS`."""


def read_images(path: Path, shape: tuple[int, ...] | None = None) -> Images:
    """Read a folder, or one image. By default at the usual size among them, or smaller."""
    folder, names = (
        (path, list_files(path, SUFFIXES)) if path.is_dir() else (path.parent, [path.name])
    )
    files = [folder / name for name in names]
    channels, height, width = shape or _usual_shape(files)
    require_memory(
        60 * len(files) * channels * height * width, f"Reading {path}", "Use fewer images."
    )
    pixels = np.array([_pixels(file, channels, (width, height)) for file in files])
    if shape is None and not np.ptp(pixels, axis=1).any():
        pixels = pixels[:, :1]
    table = Table.of(
        path, pd.DataFrame({FILE: names, CLASS: subfolder_labels(names)}, dtype="string")
    )
    return Images(pixels.reshape(len(files), -1), pixels.shape[1:], table)


@contextmanager
def _upright(file: Path) -> Iterator[Any]:
    from PIL import Image, ImageOps

    with file.open("rb") as content:
        try:
            yield ImageOps.exif_transpose(Image.open(content))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(
                f"Cannot read {file} as an image ({error}). Mend or remove it."
            ) from error


def _usual_shape(files: list[Path]) -> tuple[int, ...]:
    sizes = []
    for file in files[:: 1 + len(files) // 50]:
        with _upright(file) as image:
            sizes.append(image.size[::-1])
    sides = np.median(sizes, axis=0)
    return 3, *(max(1, round(side * min(1, _LONGEST_SIDE / sides.max()))) for side in sides)


def _pixels(file: Path, channels: int, size: tuple[int, int]) -> np.ndarray:
    """From 0 to 1, with white behind whatever is transparent."""
    from PIL import Image

    with _upright(file) as image:
        if image.mode[0] in "IF":  # Pillow would clip these to 8 bits, not scale them.
            bands, white = [image.convert("F")] * channels, 65535 if image.mode[0] == "I" else 1
        else:
            flat = Image.alpha_composite(
                Image.new("RGBA", image.size, "white"), image.convert("RGBA")
            )
            bands, white = flat.convert("L" if channels == 1 else "RGB").split(), 255
        return np.array([band.resize(size) for band in bands], np.float32) / white
