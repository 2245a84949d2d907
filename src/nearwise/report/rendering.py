"""Pictures as files, and templates with their pictures as one HTML file that needs no other."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from nearwise.core.atomic import replacing


def write_page(path: str | os.PathLike[str], template: str, **parts: Any) -> None:
    templates = Environment(
        loader=PackageLoader("nearwise", "report"), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template(template).render(**parts)
    with replacing(Path(path)) as file:
        file.write(page.encode(errors="replace"))


def png_of(draw: Callable[..., Any], height: float, n_axes: int = 1) -> str:
    figure, image = Figure(figsize=(8, height), layout="constrained"), io.BytesIO()
    draw(*figure.subplots(1, n_axes, squeeze=False)[0])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(image, format="png", dpi=150)
    return base64.b64encode(image.getvalue()).decode()


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def picture_format(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise ValueError(
            f"Cannot draw {path}: choose a name that ends in .png, .svg, .pdf or .jpg."
        )
    return suffix[1:]


@contextmanager
def picture(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of this size in inches, which is written to `path` once it is drawn."""
    kind, figure = picture_format(path), Figure((width, height), dpi=120, layout="constrained")
    yield figure
    with replacing(path) as file:
        figure.savefig(file, format=kind)


def label(text: Any, width: int = 36) -> str:
    """Short, and with no pair of dollar signs for Matplotlib to read as a formula."""
    text = "".join(c if c.isprintable() else " " for c in str(text))
    return shortened(text, width).replace("$", r"\$")
