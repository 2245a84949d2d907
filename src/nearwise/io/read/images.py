"""A folder of images as rows: pixels at one size, or the vectors of an encoder."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.core.memory import require_memory
from nearwise.encode.images.encoder import ImageEncoder
from nearwise.encode.images.pictures import deep_white, on_white, upright
from nearwise.io.read.folders import list_files, subfolder_labels, walk
from nearwise.io.read.tables import Table

# Pillow's own list also has videos, vector drawings and scientific data.
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".jpe", ".jif", ".pjpeg", ".pjp", ".mpo", ".apng"),
    *(".avif", ".avifs", ".webp", ".gif", ".bmp", ".dib", ".tif", ".tiff"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    *(".tga", ".icb", ".vda", ".vst", ".sgi", ".rgb", ".rgba", ".bw", ".ras", ".pcx", ".dcx"),
    *(".ico", ".icns", ".cur", ".psd", ".qoi", ".dds", ".blp", ".xbm", ".xpm", ".im", ".msp"),
)
PAGE_SUFFIXES = ".md", ".markdown", ".mdx", ".rst", ".adoc", ".html", ".htm", ".xhtml", ".pdf"
"""Those of documents that may show images. A .txt file beside an image is often its label."""
_FEWEST_PAGES, _IMAGES_PER_PAGE = 4, 5  # A data set may have a README, a licence and a paper.
FILE, CLASS = "file", "class"
_LONGEST_SIDE = 48  # pixels. Each is a column, so larger images would slow every learner.


class Images(NamedTuple):
    rows: np.ndarray
    shape: tuple[int, ...]  # channels, height, width
    table: Table
    """Each image's `FILE` and `CLASS`."""


def read_images(path: Path, shape: tuple[int, ...] | None = None) -> Images:
    """Read a folder, or one image. By default at the usual size among them, or smaller."""
    files, table = _listed(path)
    channels, height, width = shape or _usual_shape(files)
    require_memory(
        60 * len(files) * channels * height * width, f"Reading {path}", "Use fewer images."
    )
    pixels = np.array([pixels_of(file, (channels, height, width)) for file in files])
    if shape is None and not np.ptp(pixels, axis=1).any():
        pixels = pixels[:, :1]
    return Images(pixels.reshape(len(files), -1), pixels.shape[1:], table)


def embed_images(path: Path, encoder: ImageEncoder) -> tuple[np.ndarray, Table]:
    """As `read_images`, with the vectors of a fitted encoder in place of the pixels."""
    files, table = _listed(path)
    return encoder.transform(files), table


def are_illustrations(folder: Path) -> bool:
    """Whether any images only serve its pages. A data set has few pages, and many images."""
    kinds = Counter(Path(name).suffix.lower() for name, _ in walk(folder))
    n_pages, n_images = (sum(kinds[suffix] for suffix in own) for own in (PAGE_SUFFIXES, SUFFIXES))
    return n_pages >= max(_FEWEST_PAGES, n_images / _IMAGES_PER_PAGE)


def _listed(path: Path) -> tuple[list[Path], Table]:
    if path.is_dir() and are_illustrations(path):
        raise ValueError(
            f"{path} holds pages of text, and its images seem only to illustrate them. To search "
            "the pages, use 'nearwise search'. To use the images, name a folder of those alone."
        )
    folder = path if path.is_dir() else path.parent
    names = list_files(path, SUFFIXES) if path.is_dir() else [path.name]
    frame = pd.DataFrame({FILE: names, CLASS: subfolder_labels(names)}, dtype="string")
    return [folder / name for name in names], Table(path, frame=frame)


def _usual_shape(files: list[Path]) -> tuple[int, ...]:
    sizes = []
    for file in files[:: 1 + len(files) // 50]:
        with upright(file) as image:
            sizes.append(image.size[::-1])
    sides = np.median(sizes, axis=0)
    return 3, *(max(1, round(side * min(1, _LONGEST_SIDE / sides.max()))) for side in sides)


def pixels_of(source: Any, shape: tuple[int, ...]) -> np.ndarray:
    """From 0 to 1, with white behind whatever is transparent."""
    channels, height, width = shape
    with upright(source) as image:
        if white := deep_white(image):
            bands = [image.convert("F")] * channels
        else:
            bands, white = on_white(image).convert("L" if channels == 1 else "RGB").split(), 255
        return np.array([band.resize((width, height)) for band in bands], np.float32) / white
