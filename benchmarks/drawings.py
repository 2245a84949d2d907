"""Drawings that can be alike in three ways: by colour, by shape or by pattern."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

COLOURS = {
    "red": (214, 68, 69), "green": (56, 160, 87), "blue": (60, 110, 220), "yellow": (235, 180, 40),
    "purple": (145, 85, 195),
}  # fmt: skip
SHAPES = "circle", "triangle", "square", "star", "cross"
PATTERNS = "plain", "stripes", "checks", "dots"
_SIDE = 448  # Twice what is saved, for smooth edges.


def _corners(shape):
    if shape == "cross":
        return np.outer(1j ** np.arange(4), [1 - 0.33j, 1 + 0.33j, 0.33 + 0.33j]).ravel()
    count = {"circle": 48, "triangle": 3, "square": 4, "star": 10}[shape]
    radii = np.resize([1, 0.42] if shape == "star" else [1], count)
    return radii * np.exp(2j * np.pi * np.arange(count) / count)


def _drawing(colour, shape, pattern, rng):
    turned = np.add.outer(1j * np.arange(_SIDE), np.arange(_SIDE)) * 1j ** rng.uniform(0, 4)
    across, down = np.sin(np.array([turned.real, turned.imag]) / rng.uniform(6, 10))
    marks = {"stripes": across > 0, "checks": across * down > 0, "dots": across + down > 1}
    ink = np.array(COLOURS[colour]) + rng.integers(-15, 16, 3)
    is_light = marks.get(pattern, np.zeros(turned.shape, bool))[..., None]
    image = Image.fromarray(np.where(is_light, (3 * ink + 255) / 4, ink).astype(np.uint8))
    points = _corners(shape) * rng.uniform(70, 130) * 1j ** rng.uniform(0, 4)
    points += complex(*rng.uniform(180, 268, 2))
    ImageDraw.Draw(image).polygon([(point.real, point.imag) for point in points], "white")
    return image.reduce(2)


def write_drawings(folder, count):
    """Returns each file's colour, shape and pattern, by its name."""
    rng, names = np.random.default_rng(0), [f"{number}.png" for number in range(count)]
    choices = {"colour": list(COLOURS), "shape": SHAPES, "pattern": PATTERNS}
    truth = pd.DataFrame({trait: rng.choice(own, count) for trait, own in choices.items()}, names)
    folder.mkdir(exist_ok=True)
    for name, *traits in truth.itertuples():
        _drawing(*traits, rng).save(folder / name)
    return truth
