"""Search results that were marked as right or wrong, and the votes that follow from them."""

import threading
from typing import Any

import numpy as np
import pandas as pd

from nearwise.core.notices import quiet, warn
from nearwise.io.mark_file import Mark, MarkFile, key_of
from nearwise.jobs.search.adapter import SearchAdapter, marked_votes
from nearwise.supervise.links import Links
from nearwise.use.votes import Votes, names_of


class Marking:
    """It changes the votes of the `adapter`, which a search reads once."""

    def __init__(self, adapter: SearchAdapter, X: Any, names: list[str], file: MarkFile) -> None:
        """`names` are those that the file has for the documents `X`."""
        self.file, self._adapter, self._X, self._names = file, adapter, X, names
        self._rows = {name: row for row, name in enumerate(names)}
        self._unmarked, self._lock = adapter.votes_, threading.Lock()
        if n_gone := sum(mark.document not in self._rows for mark in file.marks.values()):
            warn(f"{n_gone} mark(s) in {file.path} name no served document, and were set aside.")
        adapter.votes_ = self._with(self._unmarked, list(file.marks.values()))

    def mark_of(self, query: str, row: int) -> bool | None:
        mark = self.file.marks.get(key_of(query, self._names[row]))
        return None if mark is None else mark.is_right

    def wrong_rows(self, query: str) -> list[int]:
        """They have left the query's results, so only here can a mistake be found again."""
        name, marks = key_of(query, "")[0], self.file.marks.items()
        wrong = (mark.document for key, mark in marks if key[0] == name and not mark.is_right)
        return [self._rows[document] for document in wrong if document in self._rows]

    def set(self, query: str, row: int, is_right: bool | None) -> None:
        """Returns once the mark is on the disk, and counts in the searches."""
        if not self._names[row]:
            raise ValueError("An empty document cannot be marked.")
        with self._lock:
            was_marked = self.mark_of(query, row) is not None
            self.file.set(query, self._names[row], is_right)
            marks = list(self.file.marks.values())
            if was_marked:
                self._adapter.votes_ = self._with(self._unmarked, marks)
            elif is_right is not None:
                self._adapter.votes_ = self._with(self._adapter.votes_, marks[-1:])

    @quiet()
    def _with(self, votes: Votes | None, marks: list[Mark]) -> Votes | None:
        for are_right in True, False:
            own = [m for m in marks if m.is_right == are_right and m.document in self._rows]
            if not own:
                continue
            texts = [mark.query for mark in own]
            numbers = pd.factorize(names_of(texts, len(texts)))[0]
            queries = [texts[first] for first in np.unique(numbers, return_index=True)[1]]
            documents = self._X[[self._rows[mark.document] for mark in own]]
            index = np.column_stack([numbers, range(len(own))])
            links = Links(index, documents, n_rows=len(queries))
            votes = marked_votes(self._adapter, votes, queries, links, are_right=are_right)
        return votes
