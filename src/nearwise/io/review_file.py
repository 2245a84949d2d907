"""The file that keeps the answers of a review, so that it can be stopped and taken up again."""

import json
from collections.abc import Callable
from pathlib import Path

from nearwise.core.atomic import append
from nearwise.core.notices import warn
from nearwise.jobs.match.review import Review


class ReviewFile:
    """It has a line of JSON for each case. A later line about a case replaces an earlier one.

    Answers about other entities stay in the file, but estimate nothing about these.
    """

    def __init__(self, path: Path, review: Review, name: Callable[[int], str]) -> None:
        """`name` says what a reader of the file calls a row."""
        self.path, self.review, self._name = path, review, name
        self._run = review.fingerprint
        text, n_others = path.read_text(encoding="utf-8-sig") if path.exists() else "", 0
        self._is_ended = not text or text.endswith("\n")
        for number, line in enumerate(text.splitlines(), 1):
            if not line.strip():
                continue
            try:
                if (case := json.loads(line))["run"] == self._run:
                    review.tell(case["row"], case["same"])
                else:
                    n_others += 1
            except (ValueError, KeyError, TypeError):
                raise ValueError(
                    f"Line {number} of {path} is no answer of a review. Choose a new name."
                ) from None
        if n_others:
            warn(f"{n_others} answer(s) in {path} are about other entities, and were set aside.")

    def tell(self, row: int, same: list[int] | None) -> None:
        """Returns once the answer is on the disk."""
        before = dict(self.review.answers)
        self.review.tell(row, same)
        rows = self.review.answers[row]
        names = list(map(self._name, [row, *(rows or [])]))
        line = json.dumps({"run": self._run, "row": row, "same": rows, "names": names})
        try:
            append(self.path, f"{line}\n".encode() if self._is_ended else f"\n{line}\n".encode())
        except OSError:
            self.review.answers = before
            raise
        self._is_ended = True
