"""Points of many classes, each of which can be told from the rest."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.patheffects import withStroke

from nearwise.report.rendering import label

COLOURS = [*(colormaps["tab10"](i) for i in range(10) if i != 7), "black"]  # Grey is for the rest.
_STYLES = list(product("o^sXDvP*<>pd", COLOURS))
_MARKED_SIZE = 14  # Smaller markers all look round.
_SMALL_FONT, _LETTERS_AN_INCH, _LINES_AN_INCH = 6.5, 17, 7.5  # of a legend of many classes
_KEY_LETTERS, _USUAL_COLUMNS = 22, 4


def are_many(labels: Any) -> bool:
    """Whether these are more classes than there are colours."""
    return labels is not None and pd.Series(np.ravel(labels)).nunique() > len(COLOURS)


def legend_height(labels: Any) -> float:
    """The inches that a figure needs for these classes, beyond the usual."""
    if not are_many(labels):
        return 0.0
    return (
        min(pd.Series(np.ravel(labels)).nunique(), len(_STYLES)) / _USUAL_COLUMNS / _LINES_AN_INCH
    )


def draw_classes(ax: Any, points: np.ndarray, labels: pd.Series, style: dict[str, Any]) -> None:
    """Many classes are also numbered on the map, since a crowd of markers hides their shape."""
    named = sorted(labels.value_counts().index[: len(_STYLES)], key=str)
    is_many, dots = len(named) > len(COLOURS), []
    marked = style | ({"s": max(style["s"], _MARKED_SIZE)} if is_many else {})
    for number, (name, (marker, colour)) in enumerate(zip(named, _STYLES, strict=False), 1):
        rows = points[(labels == name).to_numpy()]
        dots.append(ax.scatter(*rows.T, color=colour, marker=marker, **marked))
        if is_many:
            _write_number(ax, number, rows)
    keys = [label(name, _KEY_LETTERS) for name in named]
    if is_many:
        keys = [f"{number}: {key}" for number, key in enumerate(keys, 1)]
    if (rest := ~labels.isin(named).to_numpy()).any():
        dots.append(ax.scatter(*points[rest].T, color="#d5d9dd", zorder=0, **style))
        keys.append("no label" if labels[rest].isna().all() else "others")
    letters = int(_LETTERS_AN_INCH * ax.figure.get_figwidth() * ax.get_position().width / 0.775)
    width, size, most = (letters, _SMALL_FONT, 12) if is_many else (48, 8, 6)
    legend = ax.legend(
        dots, keys, loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False, fontsize=size,
        ncols=int(np.clip(width // (max(map(len, keys)) + 3), 1, most)),
        columnspacing=1.0, handletextpad=0.2,
    )  # fmt: skip
    for dot in legend.legend_handles:
        dot.set_sizes([30])


def _write_number(ax: Any, number: int, rows: np.ndarray) -> None:
    """On the row nearest the class's median, since a mean may lie between two of its clusters."""
    place = rows[np.linalg.norm(rows - np.median(rows, axis=0), axis=1).argmin()]
    outline = [withStroke(linewidth=2, foreground="white")]
    ax.annotate(
        str(number), place, (0, 4), textcoords="offset points", ha="center", fontsize=7,
        path_effects=outline,
    )  # fmt: skip
