"""One self-contained HTML page about the matches that a Matcher found."""

import os
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from nearwise.io.judgement_files import RowNames
from nearwise.matching.columns import Column
from nearwise.matching.linking import Linker
from nearwise.matching.matcher import Matcher, explanations
from nearwise.report.rendering import png_of, write_page

_SHOWN, _LONGEST = 10, 200  # pairs on each side of the threshold, and characters of a cell


def write_match_report(
    matcher: Matcher,
    linker: Linker,
    pairs: np.ndarray,
    scores: np.ndarray,
    tables: list[pd.DataFrame],
    path: str | os.PathLike[str],
    *,
    names: list[RowNames],
    summary: str,
    title: str,
) -> None:
    """`pairs` are all that the linker scored."""
    is_open = ~(linker.known.agree(pairs) | linker.known.differ(pairs))
    leads, offset = scores - linker.threshold, linker.scorer.records.offset
    sides = (np.flatnonzero(is_open & side) for side in (leads >= 0, leads < 0))
    above, below = (side[np.argsort(np.abs(leads[side]), kind="stable")[:_SHOWN]] for side in sides)
    shown = np.concatenate([above, below])
    described = [
        {
            "left": names[0].name(pairs[place, 0]),
            "right": names[-1].name(pairs[place, 1] - offset),
            "probability": expit(scores[place]),
            "lines": [
                (name, _cell(a), _cell(b), effect) for name, a, b, effect in why.itertuples()
            ],
        }
        for place, why in zip(shown, explanations(linker.scorer, tables, pairs[shown]), strict=True)
    ]

    def histogram(ax: Any) -> None:
        ax.hist(expit(scores[is_open]), np.linspace(0, 1, 51), color="#9aa3ab")
        ax.axvline(matcher.threshold_, color="black", linewidth=1, label="threshold")
        ax.set(xlabel="probability of a match", ylabel="pairs", xlim=(0, 1), ylim=(0.5, None))
        ax.set_yscale("log")
        ax.legend(frameon=False)

    write_page(
        path,
        "match.html",
        title=title,
        summary=summary,
        matcher=matcher,
        columns=[Column(**part) for part in matcher.columns_],
        histogram=is_open.any() and png_of(histogram, 2.8),
        doubtful={
            "Just accepted": described[: len(above)],
            "Just rejected": described[len(above) :],
        },
    )


def _cell(value: str | None) -> str:
    return value[: _LONGEST - 1] + "…" if value and len(value) > _LONGEST else value or ""
