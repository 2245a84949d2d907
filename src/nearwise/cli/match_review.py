"""A review of drawn entities, in the terminal."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from nearwise.cli.output import print_table
from nearwise.cli.prompts import read_reply
from nearwise.cli.wording import note, printable, shortened
from nearwise.io.review_file import ReviewFile
from nearwise.jobs.match.review import USUAL_COUNT, Case, Review

_MOST_COLUMNS, _WIDTH = 10, 150  # so that a case fits on one screen
_SKIPS = "?", "skip"
_HELP = (
    "Rows marked = are in its entity. Press Enter if exactly those are the same as the first. "
    "Otherwise type the numbers whose marks are wrong, ? to skip, or q to quit."
)


def run_review(
    review: Review,
    path: Path,
    cells_of: Callable[[np.ndarray], pd.DataFrame],
    name: Callable[[int], str],
) -> None:
    """It asks for the usual count of cases, and for as many more at each later run."""
    file = ReviewFile(path, review, name)
    if done := len(review.answers):
        note(f"Continuing after the {done} case(s) in {path}.")
    goal = (done // USUAL_COUNT + 1) * USUAL_COUNT
    while len(review.answers) < goal and (case := review.ask()):
        print(f"\nCase {len(review.answers) + 1} of {goal}")
        _show(case, cells_of(np.r_[case.row, case.others]), name)
        if (reply := read_reply(f"{_HELP}\n> ", partial(_is_valid, len(case.others)))) is None:
            break
        is_same = case.is_member ^ np.isin(1 + np.arange(len(case.others)), _numbers(reply))
        file.tell(case.row, None if reply in _SKIPS else case.others[is_same].tolist())
    print(f"\n{review.accuracy()}")
    print(printable(f"{path} holds {len(review.answers)} case(s)."))


def _show(case: Case, cells: pd.DataFrame, name: Callable[[int], str]) -> None:
    text = cells.astype("string").fillna("")
    text = text.loc[:, (text != "").any()].iloc[:, :_MOST_COLUMNS]
    longest = text.map(len).max().to_numpy()
    # The longest columns give way first.
    width = next(
        (w for w in range(_WIDTH, 8, -1) if np.minimum(longest, w).sum() <= _WIDTH - 40), 8
    )
    marks = ["", *(f"{n} {'=' * own}" for n, own in enumerate(case.is_member.tolist(), 1))]
    lines = zip(marks, [case.row, *case.others], text.to_dict("records"), strict=True)
    print_table(
        [
            {"": mark, " ": name(row)} | {key: shortened(cell, width) for key, cell in own.items()}
            for mark, row, own in lines
        ]
    )


def _numbers(reply: str) -> list[int]:
    return [int(word) for word in reply.replace(",", " ").split() if word.isdecimal()]


def _is_valid(count: int, reply: str) -> bool:
    numbers = _numbers(reply)
    are_all_numbers = len(numbers) == len(reply.replace(",", " ").split())
    return reply in _SKIPS or (are_all_numbers and all(0 < n <= count for n in numbers))
