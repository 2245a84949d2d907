"""Which column of a file of links says how relevant each one is: a grade, or clicks."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.io.read.collection_files import plain_name
from nearwise.io.read.tables import as_floats, first_of
from nearwise.supervise.links import Links

GRADE_NAMES = "score", "grade", "relevance", "rel", "relevant", "is relevant"
CLICK_NAMES = (
    "clicked", "click", "clicks", "is clicked", "is click", "was clicked", "has click",
    "num clicks", "n clicks", "click count",
)  # fmt: skip
WANTED_NAMES = "purchased", "converted", "selected", "chosen", "label"
"""These count as clicks if they hold only yes and no."""
_POSITION_NAMES = "position", "rank", "pos", "result position", "result rank", "avg position"
_IMPRESSION_NAMES = "impressions", "num impressions", "n impressions", "impression count"
_YES_AND_NO = {
    "true": "1",
    "yes": "1",
    "y": "1",
    "t": "1",
    "false": "0",
    "no": "0",
    "n": "0",
    "f": "0",
}

Place = Callable[[int], str]
"""The number of a link -> where it stands in its file."""


class Grades(NamedTuple):
    """Each array has an entry for each line."""

    values: np.ndarray
    are_clicks: bool = False
    positions: np.ndarray | None = None
    impressions: np.ndarray | None = None

    def of_links(
        self, index: np.ndarray, kept: np.ndarray, n_documents: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The queries and documents of the `kept` lines, and their grades. A log's are summed."""
        if not self.are_clicks or not kept.any():
            return index[kept], self.values[kept]
        links = Links.from_clicks(
            index[kept],
            range(n_documents),
            self.values[kept],
            n_rows=int(index[:, 0].max()) + 1,
            positions=None if self.positions is None else self.positions[kept],
            impressions=None if self.impressions is None else self.impressions[kept],
        )
        return links.index, links.grades


def read_grades(
    cells: pd.DataFrame, queries: np.ndarray, path: Path, place: Place, given: str | None
) -> Grades:
    """`cells` are the lines without their query and document. `given` is the user's column."""

    def column(names: Iterable[str]) -> pd.Series | None:
        own = [plain_name(str(name)) for name in cells.columns]
        found = (own.index(key) for key in map(plain_name, names) if key in own)
        return None if (position := next(found, None)) is None else cells.iloc[:, position]

    def numbers(names: Iterable[str], what: str) -> np.ndarray | None:
        return None if (own := column(names)) is None else _numbers(own, what, path, place)

    # A log's score is the old ranking's, so its clicks come first.
    wanted = [n for n in WANTED_NAMES if (own := column([n])) is not None and _is_yes_or_no(own)]
    usual = [*GRADE_NAMES[1:], *CLICK_NAMES, *wanted, GRADE_NAMES[0]]
    if (grades := column([given] if given else usual)) is None:
        if given and given.casefold() != "none":
            raise ValueError(f"{path} has no column {given!r} beside its queries and documents.")
        if not given:
            _refuse_unnamed_grades(cells, queries, path)
        return Grades(np.ones(len(cells)))
    key = plain_name(str(grades.name))
    is_yes_or_no = key not in map(plain_name, GRADE_NAMES) and _is_yes_or_no(grades)
    if not is_yes_or_no and key not in map(plain_name, CLICK_NAMES):
        return Grades(_numbers(grades, "grade", path, place))
    clicks = _numbers(grades.replace("", "0"), "click", path, place)
    return Grades(
        clicks, True, numbers(_POSITION_NAMES, "position"), numbers(_IMPRESSION_NAMES, "count")
    )


def _refuse_unnamed_grades(cells: pd.DataFrame, queries: np.ndarray, path: Path) -> None:
    """A yes or no that differs among one query's documents may say which of them were wanted."""
    if len(np.unique(queries)) == len(queries):
        return
    for name, own in cells.items():
        if _is_yes_or_no(own) and (own.groupby(queries).nunique() > 1).mean() > 0.5:
            raise ValueError(
                f"Column {name!r} of {path} may say which documents were relevant. If so, pass "
                f"grade_column={name!r}. If every line is relevant, pass grade_column='none'."
            )


def _is_yes_or_no(cells: pd.Series) -> bool:
    values = set(cells.str.lower().unique()) - {""}
    return bool(values) and values <= {*_YES_AND_NO, "0", "1", "0.0", "1.0"}


def _numbers(cells: pd.Series, what: str, path: Path, place: Place) -> np.ndarray:
    """TREC marks spam and broken pages by grades below 0."""
    values = as_floats(cells.str.lower().replace(_YES_AND_NO).str.replace(",", "."))
    if (link := first_of(~np.isfinite(values))) is not None:
        zero = (
            "" if what in ("position", "count") else ", with 0 for a document that is not relevant"
        )
        raise ValueError(
            f"On {place(link)}, {path} has the {what} {cells.iloc[link][:40]!r}. "
            f"Write a number{zero}."
        )
    return np.maximum(values, 0)
