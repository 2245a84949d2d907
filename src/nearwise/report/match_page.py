"""One self-contained HTML page about the matches that a Matcher found."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import FilePath
from nearwise.core.workers import thread_limit
from nearwise.engine.blocks.partitions import Frame
from nearwise.io.read.judgement_files import RowNames, name_among
from nearwise.jobs.match.applying import columns_in, linker_of
from nearwise.jobs.match.columns import columns_of, frames_of
from nearwise.jobs.match.distance import Scorer
from nearwise.jobs.match.doubts import weakest_links
from nearwise.jobs.match.explanation import explanations
from nearwise.jobs.match.given import in_memory
from nearwise.jobs.match.large.hashing import rows_of
from nearwise.jobs.match.linking import Linkage, Linker
from nearwise.jobs.match.matcher import Matcher
from nearwise.report.rendering import png_of, shortened, write_page
from nearwise.supervise.links import Links

_SHOWN, _LONGEST = 10, 200  # pairs on each side of the threshold, and characters of a cell
_SHOWN_ENTITIES, _SHOWN_ROWS, _SHOWN_COLUMNS = 20, 6, 8  # which a reader can still take in
_SURE = 0.9995  # It would be shown as 100%.


class Shown(NamedTuple):
    """A table, as the page shows it."""

    cells: Frame
    records: Frame
    """As the matcher was given them."""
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
    tables = frames_of(X, to)
    if ids is not None and len(ids := pd.Series(np.asarray(ids, object))) != len(tables[0]):
        raise ValueError(f"There are {len(ids)} ids for {len(tables[0])} rows. Give one for each.")
    titles = ["the table"] if to is None else ["the left table", "the right table"]
    shown = [
        Shown(table, table, RowNames(own, len(table)), name)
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
    (pairs, scores), titles = found.scored, [table.title for table in tables]
    is_open = ~(linker.known.agree(pairs) | linker.known.differ(pairs) | np.equal(*pairs.T))
    is_open &= ~(linker.rules.forbid(pairs) | linker.rules.settle(pairs))
    leads, records = scores - linker.threshold, linker.records
    sides = (np.flatnonzero(is_open & side) for side in (leads >= 0, leads < 0))
    above, below = (side[np.argsort(np.abs(leads[side]), kind="stable")[:_SHOWN]] for side in sides)
    shown = np.concatenate([above, below])
    described = _described(matcher, linker, tables, np.sort(records.rows[pairs[shown]]))
    for pair, score in zip(described, scores[shown], strict=True):
        pair["probability"] = expit(score)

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
        columns=columns_in(matcher),
        histogram=is_open.any() and png_of(histogram, 2.8),
        entities=_doubtful_entities(linker, found.entities, tables, matcher),
        doubtful={
            "Just accepted": described[: len(above)],
            "Just rejected": described[len(above) :],
        },
    )


def _described(
    matcher: Matcher, linker: Linker, tables: list[Shown], pairs: np.ndarray
) -> list[dict[str, Any]]:
    """`pairs` are of rows. Of a large table only those are read, so they have no rivals."""
    cells, ends = [table.cells for table in tables], pairs
    if not len(pairs):
        return []
    if isinstance(scorer := linker.scorer, Scorer):
        frames = in_memory(cells)
    else:
        rows, ends = np.unique(pairs, return_inverse=True)
        X, *to = rows_of([table.records for table in tables], rows)
        frames, scorer = rows_of(cells, rows), linker_of(matcher, X, to[0] if to else None).whole
    return [
        {
            "left": _name(tables, left),
            "right": _name(tables, right),
            "lines": [
                (name, _cell(a), _cell(b), effect) for name, a, b, effect in why.itertuples()
            ],
        }
        for (left, right), why in zip(
            pairs, explanations(scorer, frames, ends.reshape(-1, 2)), strict=True
        )
    ]


def _doubtful_entities(
    linker: Linker, entities: np.ndarray, tables: list[Shown], matcher: Matcher
) -> list[dict[str, Any]]:
    """Each with some of its rows, of which the first two are its weakest link."""
    weakest = weakest_links(linker, entities)
    weakest = weakest[weakest["probability"] < _SURE].head(_SHOWN_ENTITIES)
    listed = [
        pd.unique(np.r_[left, right, np.flatnonzero(entities == entity)])[:_SHOWN_ROWS]
        for entity, left, right in weakest[["entity", "left", "right"]].to_numpy()
    ]
    if not listed:
        return []
    rows, columns = np.unique(np.concatenate(listed)), columns_in(matcher)
    frames = rows_of([table.cells for table in tables], rows)
    sides = [columns_of(frame, columns, side) for side, frame in enumerate(frames)]
    cells = (
        pd.concat(
            [
                pd.DataFrame(dict(enumerate(own)), frame.index)
                for own, frame in zip(sides, frames, strict=True)
            ]
        )
        .map(_cell)
        .set_axis(rows)
    )
    found = []
    for facts, own in zip(weakest.to_dict("records"), listed, strict=True):
        shown = cells.loc[own, (cells.loc[own] != "").any()].iloc[:, :_SHOWN_COLUMNS]
        lines = [(_name(tables, row), line) for row, *line in shown.itertuples()]
        found.append(facts | {"columns": [columns[n].label for n in shown], "lines": lines})
    return found


def _name(tables: list[Shown], row: int) -> str:
    return name_among([table.names for table in tables], row)


def _cell(value: Any) -> str:
    return "" if pd.isna(value) is True else shortened(str(value), _LONGEST)
