"""One self-contained HTML page about the matches that a Matcher found."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import FilePath
from nearwise.core.workers import thread_limit
from nearwise.io.read.judgement_files import RowNames
from nearwise.jobs.match.applying import linker_of
from nearwise.jobs.match.columns import Column, tables_of
from nearwise.jobs.match.explanation import explanations
from nearwise.jobs.match.linking import Linkage, Linker
from nearwise.jobs.match.matcher import Matcher
from nearwise.report.rendering import png_of, shortened, write_page
from nearwise.supervise.links import Links

_SHOWN, _LONGEST = 10, 200  # pairs on each side of the threshold, and characters of a cell


class Shown(NamedTuple):
    """A table, as the page shows it."""

    cells: pd.DataFrame
    names: RowNames
    title: str


def write_match_report(
    matcher: Matcher, X: Any, y: Any, path: FilePath, ids: Any, title: str
) -> None:
    """`y` only brings the second table, if it is `Links`."""
    check_is_fitted(matcher)
    to = y.to if isinstance(y, Links) else None
    if to is None and len(matcher.sizes_) == 2:
        raise ValueError(
            "The fit had two tables. Give y as Links, such as Links([], to, n_rows=n)."
        )
    tables = tables_of(X, to)
    if ids is not None and len(ids := pd.Series(np.asarray(ids, object))) != len(tables[0]):
        raise ValueError(f"There are {len(ids)} ids for {len(tables[0])} rows. Give one for each.")
    titles = ["the table"] if to is None else ["the left table", "the right table"]
    shown = [
        Shown(table, RowNames(own, len(table)), name)
        for table, own, name in zip(tables, (ids, None), titles, strict=False)
    ]
    with thread_limit(matcher.n_jobs):
        linker = linker_of(matcher, X, to)
        write_match_page(matcher, linker, linker.link(one_to_one=False), shown, path, title)


def write_match_page(
    matcher: Matcher,
    linker: Linker,
    found: Linkage,
    tables: list[Shown],
    path: FilePath,
    title: str | None = None,
) -> None:
    (pairs, scores), (cells, names, titles) = found.scored, map(list, zip(*tables, strict=True))
    is_open = ~(linker.known.agree(pairs) | linker.known.differ(pairs) | np.equal(*pairs.T))
    leads, records = scores - linker.threshold, linker.records
    sides = (np.flatnonzero(is_open & side) for side in (leads >= 0, leads < 0))
    above, below = (side[np.argsort(np.abs(leads[side]), kind="stable")[:_SHOWN]] for side in sides)
    shown = np.concatenate([above, below])
    rows = records.rows_of(pairs[shown])
    reasons = explanations(linker.whole, cells, rows + records.row_shift)
    described = [
        {
            "left": names[0].name(left),
            "right": names[-1].name(right),
            "probability": expit(score),
            "lines": [
                (name, _cell(a), _cell(b), effect) for name, a, b, effect in why.itertuples()
            ],
        }
        for (left, right), score, why in zip(rows, scores[shown], reasons, strict=True)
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
        title=title or f"Matches in {' and '.join(titles)}",
        summary=found.summary(records.row_sizes, titles),
        matcher=matcher,
        columns=[Column(**part) for part in matcher.columns_],
        histogram=is_open.any() and png_of(histogram, 2.8),
        doubtful={
            "Just accepted": described[: len(above)],
            "Just rejected": described[len(above) :],
        },
    )


def _cell(value: Any) -> str:
    return "" if pd.isna(value) is True else shortened(str(value), _LONGEST)
