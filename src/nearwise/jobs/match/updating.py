"""The entities of a table whose earlier ones are known, from its new and changed rows alone."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise.engine.blocks.partitions import Frame
from nearwise.engine.blocks.runners import blocks_kept_local
from nearwise.jobs.match.applying import given_to, linker_for, linker_within, saved_keys
from nearwise.jobs.match.bars import bars_of
from nearwise.jobs.match.given import Given
from nearwise.jobs.match.large import limits
from nearwise.jobs.match.large.joins import rows_sharing
from nearwise.jobs.match.large.neighbours import neighbours
from nearwise.jobs.match.linking import Linkage, Linker, Scored
from nearwise.jobs.match.stable import renumbered
from nearwise.supervise.sampling import linked_groups, links_to_first

if TYPE_CHECKING:
    from nearwise.jobs.match.matcher import Matcher

FEWEST_ROWS = 10_000
"""A smaller table is always matched in full, which takes under a second."""
_MOST_NEW = 0.25  # of the rows. With more, their neighbours are most of the table.
# Some old rows are matched again. If this share of those with a match differ, the earlier entities
# came from another model. The rest of a large entity is unseen then, so a few always differ.
_N_PROBES, _MOST_DIFFERING, _FEW = 200, 0.4, 3


class Earlier(NamedTuple):
    entities: np.ndarray
    """Of each row, or -1."""
    is_changed: np.ndarray | None = None
    """Whether each row's cells have changed since, or None if that is unknown."""
    next_number: int = 0
    """No lower one is free."""


class Update(NamedTuple):
    linkage: Linkage
    linker: Linker | None
    """None if only some rows were matched again. The linkage then has only their links."""
    is_redone: np.ndarray
    """Whether it has all the links of each row."""
    next_number: int


def update(
    matcher: "Matcher", tables: list[Frame], y: Any, earlier: Earlier, *, one_to_one: bool
) -> Update:
    previous, sizes = earlier.entities, list(map(len, tables))
    may_skip = len(tables) == 1 and len(previous) >= FEWEST_ROWS
    given = given_to(matcher, tables, y, quickly=may_skip or limits.is_large(sizes))
    is_changed = _are_changed(matcher, given, earlier) if may_skip else None
    found = None if is_changed is None else _added(matcher, given, previous, is_changed)
    linker = None
    if found is None:
        linker = linker_for(matcher, given)
        found = linker.link(one_to_one), np.ones(len(previous), bool)
    linkage, is_redone = found
    # Until rows are deleted, their count is above every number that was given out.
    first = max(previous.max() + 1, np.count_nonzero(previous >= 0), earlier.next_number)
    digest = int(pd.util.hash_array(given.keys + previous.view(np.uint64)).sum() >> np.uint64(12))
    last_digest, last_first, last_next = matcher.issued_
    first = int(max(first, last_first if digest == last_digest else last_next))
    entities = renumbered(linkage.entities, previous, given.keys, first)
    next_number = max(first, int(entities.max()) + 1)
    matcher.issued_ = [digest, first, max(next_number, last_next)]
    return Update(linkage._replace(entities=entities), linker, is_redone, next_number)


def _are_changed(matcher: "Matcher", given: Given, earlier: Earlier) -> np.ndarray | None:
    """None if all rows must be matched again."""
    if earlier.is_changed is not None or matcher.seen_ is None:
        return earlier.is_changed
    order = np.argsort(given.keys)  # A search for sorted keys is many times quicker.
    keys, is_unseen = given.keys[order], np.empty(len(order), bool)
    is_unseen[order] = matcher.seen_.take(np.searchsorted(matcher.seen_, keys), mode="clip") != keys
    # A matcher that has seen all the new rows is younger than the earlier entities.
    return is_unseen if is_unseen[earlier.entities < 0].any() else None


@blocks_kept_local()
def _added(
    matcher: "Matcher", given: Given, previous: np.ndarray, is_changed: np.ndarray
) -> tuple[Linkage, np.ndarray] | None:
    """The linkage, and which rows were matched again. None if all must be."""
    n, is_new = len(previous), is_changed | (previous < 0)
    if is_new.mean() > _MOST_NEW:
        return None
    sizes = [int(np.count_nonzero(np.diff(np.sort(given.keys)))) + 1]
    keys = saved_keys(matcher, sizes[0]) if limits.is_large(sizes) else None
    is_probe = ~is_new & (given.keys < np.uint64(2**64 // n * _N_PROBES)) & (given.keys > 0)
    (anchors,), [table] = np.nonzero(is_new | is_probe), given.hashes
    read = table.take(anchors)
    if keys:
        near = rows_sharing(keys, read, table)
    else:
        near = neighbours(read, table, matcher.n_candidates)[:, 1]
        near = np.r_[near, np.flatnonzero(pd.Series(given.keys).isin(read.keys))]

    def linked(rows: np.ndarray, asked: np.ndarray) -> Linkage:
        linker = linker_within(matcher, given.take(rows), sizes, keys)
        found = linker.link(False, np.unique(linker.records.of_rows[np.searchsorted(rows, asked)]))
        return found._replace(links=found.links._replace(pairs=rows[found.links.pairs]))

    near = np.flatnonzero(np.bincount(np.r_[near, anchors]))
    found = linked(near, anchors)
    if _differ(found.entities, previous, near, is_probe[near], ~is_new[near]):
        return None
    groups, is_redone = _groups(given, previous, is_new, near, found.entities)
    entities, links = groups, found.links.take(is_new[found.links.pairs].any(axis=1))
    links = links.take(~is_redone[links.pairs].any(axis=1))
    if is_redone.mean() > _MOST_NEW:
        return None
    if len(rows := np.flatnonzero(is_redone)):
        again = linked(rows, rows)
        entities[rows] = groups.max() + 1 + again.entities
        links = Scored(*map(np.concatenate, zip(links, again.links, strict=True)))
    return Linkage(links.take(slice(0)), links, pd.factorize(entities)[0]), is_redone | is_new


def _differ(
    found: np.ndarray,
    previous: np.ndarray,
    rows: np.ndarray,
    is_probe: np.ndarray,
    is_old: np.ndarray,
) -> bool:
    """Whether the entities `found` for some `rows` contradict the earlier ones of the probes."""
    old = pd.DataFrame({"found": found, "previous": previous[rows]})[is_old]
    probes = is_probe[is_old]
    now = old.groupby("found")["found"].transform("size")[probes]
    both = old.groupby(["found", "previous"])["found"].transform("size")[probes]
    mates = pd.Series(previous[np.isin(previous, old["previous"][probes])]).value_counts()
    before = mates[old["previous"][probes]].to_numpy()
    n_differing = np.sum(((now > 1) & (2 * both <= now)) | ((before > 1) & (both == 1)))
    return bool(n_differing > _FEW + _MOST_DIFFERING * np.sum((now > 1) | (before > 1)))


def _groups(
    given: Given, previous: np.ndarray, is_new: np.ndarray, rows: np.ndarray, found: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The earlier entities with the new rows that join them, and whose group must be formed again.

    That is one that joins two earlier entities, has a changed row, or breaks a rule or an answer.
    """
    n = len(previous)
    units = pd.factorize(np.where(previous < 0, -1 - np.arange(n), previous), size_hint=n)[0]
    has_new = np.bincount(found, is_new[rows])[found] > 0
    ties = [rows[links_to_first(np.where(has_new, found, -1))]]
    ties += map(links_to_first, (given.known.entities, given.rules.settled))
    joined = linked_groups(units[np.vstack(ties)], units.max() + 1)
    groups, bars = joined[units], bars_of(given.known, given.rules)
    is_old = np.zeros(len(joined), bool)
    is_old[units[previous >= 0]] = True
    is_open = bars.are_broken(groups) | (np.bincount(joined[is_old], minlength=n) > 1)
    is_open[groups[is_new & (previous >= 0)]] = True
    is_open[groups[bars.apart[np.equal(*groups[bars.apart.T]), 0]]] = True
    return groups, is_open[groups]
