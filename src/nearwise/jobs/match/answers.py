"""Judged pairs of records: what they imply, and how a saved matcher knows them again."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from nearwise.core.notices import ConflictWarning, warn
from nearwise.jobs.match.candidates import pair_keys
from nearwise.jobs.match.records import Numbering, RowHashes
from nearwise.supervise.base import Supervision
from nearwise.supervise.labels import Labels
from nearwise.supervise.links import Links
from nearwise.supervise.sampling import linked_groups, links_to_first
from nearwise.supervise.tuples import Chunks, Pairs


class Answers(NamedTuple):
    pairs: np.ndarray
    """Each once."""
    same: np.ndarray
    weights: np.ndarray
    are_labels: bool = False
    """Whether they tie every labelled record to its entity, so that all other pairs differ."""
    stands_for: np.ndarray | None = None
    """As in `Pairs`."""

    @property
    def are_typical(self) -> bool:
        """Whether none was chosen for being hard."""
        return self.stands_for is None or not (self.stands_for == 0).any()

    def take(self, kept: np.ndarray) -> "Answers":
        drawn = None if self.stands_for is None else self.stands_for[kept]
        pairs, same, weights = self.pairs[kept], self.same[kept], self.weights[kept]
        return Answers(pairs, same, weights, self.are_labels, drawn)

    def among(self, records: Numbering) -> "Answers":
        """From pairs of rows to pairs of records, each once and in order."""
        pairs = np.sort(records.of_rows[self.pairs], axis=1)
        kept = np.unique(pair_keys(*pairs.T), return_index=True)[1]
        return self._replace(pairs=pairs).take(kept)


NO_ANSWERS = Answers(np.empty((0, 2), np.int32), np.empty(0, bool), np.empty(0))


def read_answers(
    y: Any, sizes: list[int], asker: Any, name: Callable[[int], str] | None = None
) -> Answers:
    """`name` says what a message calls a record."""
    if y is None:
        return NO_ANSWERS
    y = Supervision.of(y, sizes[0], asker)
    if isinstance(y, Links):
        pairs, same = y.index + np.array([0, sizes[0]]), y.grades > 0
        weights = np.ones(len(pairs))
    elif len(sizes) == 2:
        raise ValueError(
            "For two tables, give the answers as Links(index, to, grades, n_rows=len(X))."
        )
    elif isinstance(y, Pairs | Chunks):
        y = y.constraints()
        pairs, same, weights = np.sort(y.index, axis=1), y.similar, y.weights
    else:
        labels = (y.without_minus_one() if isinstance(y, Labels) else y).classes()
        pairs = np.sort(links_to_first(labels), axis=1).astype(np.int32)
        return Answers(pairs, np.ones(len(pairs), bool), np.ones(len(pairs)), are_labels=True)
    _check_agreement(pairs, same, sizes, name or (lambda record: row_name(record, sizes)))
    kept = np.unique(pair_keys(*pairs.T), return_index=True)[1]
    kept = kept[np.not_equal(*pairs[kept].T)]
    return Answers(pairs.astype(np.int32), same, weights, False, y.stands_for).take(kept)


def row_name(record: int, sizes: list[int]) -> str:
    if len(sizes) == 1:
        return f"row {record}"
    return f"left row {record}" if record < sizes[0] else f"right row {record - sizes[0]}"


def _check_agreement(
    pairs: np.ndarray, same: np.ndarray, sizes: list[int], name: Callable[[int], str]
) -> None:
    n, apart, keys = sum(sizes), pairs[~same], pair_keys(*pairs.T)
    if len(both := apart[np.isin(keys[~same], keys[same])]):
        first, second = both[0]
        raise ValueError(
            f"The answers call {name(first)} and {name(second)} both the same and different. "
            "Remove one of the two."
        )
    clashes = apart[np.equal(*linked_groups(pairs[same], n)[apart.T])]
    if not len(clashes):
        return
    (first, last), graph = clashes[0], sparse.csr_array((same[same], tuple(pairs[same].T)), (n, n))
    before, chain = breadth_first_order(graph, last, directed=False)[1], [first]
    while chain[-1] != last:
        chain.append(before[chain[-1]])
    links = " = ".join(map(name, chain if len(chain) > 1 else [first, last]))
    clash = f"The answers call {name(first)} and {name(last)} different, but also say that {links}."
    if len(clashes) > 1:
        clash += f" There are {len(clashes)} such cases."
    if len(sizes) == 1:
        raise ValueError(f"{clash} Correct one of these answers.")
    # Between two tables, a record may rightly be linked to several that are not alike.
    warn(f"{clash} They are kept in different entities.", ConflictWarning)


class Known(NamedTuple):
    """What some answers say about the records at hand."""

    entities: np.ndarray
    """For each record, a number that it shares with those that must be the same, or -1."""
    apart: np.ndarray
    """Pairs of those numbers."""
    are_labels: bool
    links: np.ndarray
    """Pairs of records that were judged the same."""

    def among(self, records: Numbering) -> "Known":
        """From rows to records."""
        entities, links = self.entities[records.rows], records.of_rows[self.links]
        return self._replace(entities=entities, links=links)

    def take(self, rows: np.ndarray) -> "Known":
        """About these sorted rows alone."""
        links = self.links[np.isin(self.links, rows).all(axis=1)]
        return self._replace(entities=self.entities[rows], links=np.searchsorted(rows, links))

    def differ(self, pairs: np.ndarray) -> np.ndarray:
        first, second = self.entities[pairs.T]
        is_apart = self.are_labels or np.isin(pair_keys(first, second), pair_keys(*self.apart.T))
        return (first >= 0) & (second >= 0) & (first != second) & is_apart

    def agree(self, pairs: np.ndarray) -> np.ndarray:
        first, second = self.entities[pairs.T]
        is_link = np.isin(pair_keys(*pairs.T), pair_keys(*self.links.T))
        return ((first >= 0) & (first == second)) | is_link


def known_from(answers: Answers, n_records: int) -> Known:
    """The transitive closure of the matches, but for any group that an answer contradicts."""
    pairs, same = answers.pairs, answers.same
    if not len(pairs):
        return Known(np.full(n_records, -1, np.int32), pairs, answers.are_labels, pairs)
    groups, apart = linked_groups(pairs[same], n_records), pairs[~same]
    clashing = groups[apart[np.equal(*groups[apart.T]), 0]]
    entities = linked_groups(pairs[same & ~np.isin(groups[pairs[:, 0]], clashing)], n_records)
    entities[np.bincount(pairs.ravel(), minlength=n_records) == 0] = -1
    return Known(entities, entities[apart], answers.are_labels, pairs[same])


def to_save(answers: Answers, hashes: RowHashes) -> dict[str, Any]:
    """Rows are known by hashes of their values, so that their order may change."""
    by_table = len(hashes.sizes) > 1
    keys = _keys(hashes, by_table) if len(answers.pairs) else hashes.keys
    ends, are_labels = keys[answers.pairs], answers.are_labels
    return {"keys": ends, "same": answers.same, "are_labels": are_labels, "by_table": by_table}


def saved_with(saved: dict[str, Any], answers: Answers, hashes: RowHashes) -> dict[str, Any]:
    """With these answers in place of any about the same pairs. Labels become their matches."""
    if not len(saved["same"]):
        return to_save(answers, hashes)
    keys = np.vstack([_keys(hashes, saved["by_table"])[answers.pairs], saved["keys"]])
    same = np.append(answers.same, saved["same"])
    kept = np.unique(np.sort(keys, axis=1), axis=0, return_index=True)[1]
    return saved | {"keys": keys[kept], "same": same[kept], "are_labels": False, "quick_keys": None}


def recalled(saved: dict[str, Any], hashes: RowHashes) -> Known:
    """A row that is absent still links the others that were judged the same as it."""
    if not len(saved["same"]):
        return known_from(NO_ANSWERS, len(hashes.keys))
    ends, keys = pd.factorize(saved["keys"].ravel())
    answers = Answers(ends.reshape(-1, 2), saved["same"], np.empty(0), saved["are_labels"])
    known = known_from(answers, len(keys))
    positions = pd.Index(keys).get_indexer(_keys(hashes, saved["by_table"]))
    rows = np.full(len(keys) + 1, -1, np.int32)
    rows[positions] = np.arange(len(positions))
    links = rows[known.links]
    links = links[(links.min(axis=1) >= 0) & np.not_equal(*links.T)]
    if len(hashes.sizes) > 1:
        links = links[np.not_equal(*hashes.sides[links.T])]
    return known._replace(entities=np.append(known.entities, -1)[positions], links=links)


def _keys(hashes: RowHashes, by_table: bool) -> np.ndarray:
    keys = hashes.answer_keys()
    return np.where(by_table & (hashes.sides > 0), ~keys, keys)
