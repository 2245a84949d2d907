"""From scored pairs to entities, or to one partner for each record."""

import heapq
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from nearwise.jobs.match.answers import Known
from nearwise.jobs.match.candidates import distinct_pairs
from nearwise.supervise.sampling import linked_groups

_FOLLOWED = 4  # links of each record, since following all would be quadratic in an entity's size
# In log-odds past the threshold. No link is so sure that a plain mismatch cannot outvote it.
_MOST_AGAINST, _MOST_FOR = -12.0, 7.0
# A pair with little to compare objects only this much, and more for each unit that it differs by.
_UNPROVEN, _FOR_A_DIFFERENCE = -2.0, 3
_UNSEEN = 1.5  # against a merge, for each record of the smaller group that lacks a scored pair


def implied_pairs(links: np.ndarray, strengths: np.ndarray, n: int, steps: int) -> np.ndarray:
    """The pairs that a chain of `steps` links joins. A bad link shows in their low scores."""
    starts, ends = np.vstack([links, links[:, ::-1]]).T
    order = np.lexsort((-np.tile(strengths, 2), starts))
    starts, ends = starts[order], ends[order]
    ranks = np.arange(len(starts)) - np.searchsorted(starts, starts)
    best = np.full((n, _FOLLOWED), -1, np.int32)
    best[starts[ranks < _FOLLOWED], ranks[ranks < _FOLLOWED]] = ends[ranks < _FOLLOWED]
    for _ in range(steps - 1):
        starts, ends = np.repeat(starts, _FOLLOWED), best[ends].ravel()
        is_onward = (ends >= 0) & (ends != starts)
        starts, ends = starts[is_onward], ends[is_onward]
    return distinct_pairs(starts, ends)


def pairs_within(groups: np.ndarray) -> np.ndarray:
    """Each record with a few others of its group, whose scores show whether it is one entity.

    Records are in the order of their hashes, so these are as good as random.
    """
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    starts, sizes = (np.cumsum(sizes) - sizes)[groups[order]], sizes[groups[order]]
    turns = np.arange(len(order)) - starts
    parts = []
    for step in range(1, _FOLLOWED + 1):
        (firsts,) = np.nonzero(sizes > step + 1)
        seconds = starts[firsts] + (turns[firsts] + step) % sizes[firsts]
        parts.append(order[np.column_stack([firsts, seconds])])
    return np.vstack(parts)


def one_partner_each(links: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Which links to keep for the highest sum of `leads`, their log-odds past the threshold."""
    kept = np.bincount(links.ravel())[links].max(axis=1, initial=0) == 1
    (contested,) = np.nonzero(~kept)
    if len(contested):
        left, right = (np.unique(side, return_inverse=True)[1] for side in links[contested].T)
        gains = sparse.csr_array((1.001 + leads[contested].astype(float), (left, right)))
        # Each left record may also stay alone, which gains 1. A link at the threshold beats that.
        options = sparse.hstack([gains, sparse.eye_array(gains.shape[0])], format="csr")
        partners = min_weight_full_bipartite_matching(options, maximize=True)[1]
        kept[contested] = partners[left] == right
    return kept


def votes(scores: np.ndarray, threshold: float, prior: float) -> np.ndarray:
    """Each pair's lead past the threshold, as it counts for or against joining two groups.

    Two sparse records may have little to compare. They object only if that little differs.
    """
    return np.maximum(
        scores - threshold, _UNPROVEN + _FOR_A_DIFFERENCE * np.minimum(scores - prior, 0)
    )


def average_linkage(pairs: np.ndarray, leads: np.ndarray, known: Known) -> np.ndarray:
    """Entities, numbered in the order of their first records.

    Two groups merge while the pairs that were scored between them lead on average, unless an
    answer parts them. Two large groups need more than one weak link.
    """
    n = len(known.entities)
    # A unit is a record, or all the records that the answers tie together.
    units = np.where(known.entities < 0, np.arange(n) + known.entities.max() + 1, known.entities)
    ends, n_units = units[pairs], max(units.max(), known.apart.max(initial=0)) + 1
    is_between = np.not_equal(*ends.T)
    ends, leads = ends[is_between], leads[is_between].clip(_MOST_AGAINST, _MOST_FOR)
    labelled = np.unique(known.entities[known.entities >= 0]) if known.are_labels else units[:0]
    entities = _merged(ends, leads, known.apart, labelled, n_units)
    if len(labelled) or len(known.apart):
        # A stray record that joined half of an entity early would keep the other half away for
        # ever. So the answers are also applied last, and each group keeps the better result.
        late = _merged_late(ends, leads, known.apart, labelled, n_units)
        groups = linked_groups(ends[leads >= 0], n_units)
        gains = leads * (np.equal(*late[ends.T]).astype(int) - np.equal(*entities[ends.T]))
        is_better = np.bincount(groups[ends[:, 0]], gains, n_units) > 0
        entities = np.where(is_better[groups], n_units + late, entities)
    return pd.factorize(entities[units])[0]


def _merged_late(
    ends: np.ndarray, leads: np.ndarray, apart: np.ndarray, labelled: np.ndarray, n: int
) -> np.ndarray:
    """Groups form without the labelled units, and shed the looser unit of each pair `apart`."""
    is_free = ~np.isin(ends, labelled).any(axis=1)
    groups = _merged(ends[is_free], leads[is_free], apart[:0], labelled[:0], n)
    is_inside = np.equal(*groups[ends.T])
    ties = np.bincount(ends[is_inside].ravel(), np.repeat(leads[is_inside], 2), n)
    clashes = apart[np.equal(*groups[apart.T])]
    strays = np.where(np.less(*ties[clashes.T]), *clashes.T)
    groups[strays] = n + strays
    return _merged(groups[ends], leads, groups[apart], groups[labelled], 2 * n)[groups]


def _merged(
    ends: np.ndarray, leads: np.ndarray, apart: np.ndarray, labelled: np.ndarray, n: int
) -> np.ndarray:
    """The group of each of `n` units. `ends` are the two units of each scored pair."""
    is_between = np.not_equal(*ends.T)
    ends = np.vstack([ends[is_between], apart])
    leads = np.append(leads[is_between], np.full(len(apart), -np.inf))
    groups = linked_groups(ends[leads >= 0], n)
    # Most groups hold no pair that objects, and need no more thought.
    is_inside = np.equal(*groups[ends.T])
    is_doubted = np.bincount(groups[labelled], minlength=n) > 1
    is_doubted[groups[ends[is_inside & (leads < 0), 0]]] = True
    is_open = is_inside & is_doubted[groups[ends[:, 0]]]
    merges = _merges(ends[is_open].tolist(), leads[is_open].tolist(), set(labelled.tolist()))
    sure = ends[(leads >= 0) & ~is_open]
    return linked_groups(np.vstack([sure, np.array(merges, int).reshape(-1, 2)]), n)


def _merges(ends: list[list[int]], leads: list[float], labelled: set[int]) -> list[tuple[int, int]]:
    """The best two groups first. Those that each hold a `labelled` one never merge."""
    between: dict[int, dict[int, tuple[float, int]]] = defaultdict(dict)
    queue: list[tuple[float, int, int]] = []

    def add(first: int, second: int, total: float, count: int) -> None:
        old_total, old_count = between[first].get(second, (0.0, 0))
        total, count = total + old_total, count + old_count
        between[first][second] = between[second][first] = total, count
        if total >= 0:
            heapq.heappush(queue, (-total / count, first, second))

    for (first, second), lead in zip(ends, leads, strict=True):
        add(first, second, lead, 1)
    merges, sizes = [], defaultdict[int, int](lambda: 1)
    while queue:
        cost, kept, gone = heapq.heappop(queue)
        total, count = between[kept].get(gone, (-1.0, 1))
        if cost != -total / count or {kept, gone} <= labelled:
            continue
        if total < _UNSEEN * (min(sizes[kept], sizes[gone]) - count):
            continue
        if len(between[kept]) < len(between[gone]):
            kept, gone = gone, kept
        merges.append((kept, gone))
        sizes[kept] += sizes[gone]
        if gone in labelled:
            labelled.add(kept)
        for other, sums in between.pop(gone).items():
            del between[other][gone]
            if other != kept:
                add(kept, other, *sums)
    return merges
