"""From scored pairs to entities, or to one partner for each record."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from nearwise.engine.blocks.runners import map_tasks
from nearwise.jobs.match.answers import Known
from nearwise.jobs.match.bars import Bars, Rules, bars_of, no_rules
from nearwise.jobs.match.candidates import distinct_pairs, stable_order
from nearwise.supervise.sampling import linked_groups, links_to_first

_FOLLOWED = 4  # links of each record, since following all would be quadratic in an entity's size
# In log-odds past the threshold. No link is so sure that a plain mismatch cannot outvote it.
_MOST_AGAINST, _MOST_FOR = -12.0, 7.0
# A pair with little to compare objects only this much, and more for each unit that it differs by.
_UNPROVEN, _FOR_A_DIFFERENCE = -2.0, 3
_PAIRS_IN_A_TASK = 100_000


def implied_pairs(links: np.ndarray, strengths: np.ndarray, steps: int) -> np.ndarray:
    """The pairs that a chain of `steps` links joins. A bad link shows in their low scores."""
    starts, ends = np.vstack([links, links[:, ::-1]]).T
    order = np.lexsort((-np.tile(strengths, 2), starts))
    starts, ends = starts[order], ends[order]
    ranks = np.arange(len(starts)) - np.searchsorted(starts, starts)
    best = np.full((links.max(initial=0) + 1, _FOLLOWED), -1, np.int32)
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
    (order,) = np.nonzero(np.bincount(groups)[groups] > 2)
    order = order[stable_order(groups[order])]
    sizes = np.bincount(groups[order])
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


def average_linkage(
    pairs: np.ndarray, leads: np.ndarray, known: Known, rules: Rules | None = None
) -> np.ndarray:
    """Entities, numbered in the order of their first records.

    Two groups merge while the pairs that were scored between them lead on average, unless an
    answer or a rule parts them. Two large groups need more than one weak link.
    """
    n, rules = len(known.entities), rules or no_rules(len(known.entities))
    # A unit is a record, or all the records that the answers and the identifiers tie together.
    ties = np.vstack([links_to_first(known.entities), links_to_first(rules.settled)])
    units = linked_groups(ties, n)
    ends, bars = units[pairs], bars_of(known, rules).among(units, n)
    is_between = np.not_equal(*ends.T)
    ends, leads = ends[is_between], leads[is_between].clip(_MOST_AGAINST, _MOST_FOR)
    entities = merged(ends, leads, bars)
    if len(bars.apart) or (known.are_labels and known.entities.max() >= 0):
        # A stray record that joined half of an entity early would keep the other half away for
        # ever. So the answers are also applied last, and each group keeps the better result.
        labelled = units[(known.entities >= 0) & known.are_labels]
        late = _merged_late(ends, leads, bars, labelled)
        groups = linked_groups(ends[leads >= 0], n)
        gains = leads * (np.equal(*late[ends.T]).astype(int) - np.equal(*entities[ends.T]))
        is_better = np.bincount(groups[ends[:, 0]], gains, n) > 0
        entities = np.where(is_better[groups], n + late, entities)
    return pd.factorize(entities[units])[0]


def _merged_late(
    ends: np.ndarray, leads: np.ndarray, bars: Bars, labelled: np.ndarray
) -> np.ndarray:
    """Groups form without the labelled units, and shed the looser unit of each pair apart."""
    is_free, apart, n = ~np.isin(ends, labelled).any(axis=1), bars.apart, len(bars.traits)
    groups = merged(ends[is_free], leads[is_free], bars._replace(apart=apart[:0]))
    is_inside = np.equal(*groups[ends.T])
    ties = np.bincount(ends[is_inside].ravel(), np.repeat(leads[is_inside], 2), n)
    clashes = apart[np.equal(*groups[apart.T])]
    strays = np.where(np.less(*ties[clashes.T]), *clashes.T)
    groups[strays] = n + strays
    return merged(groups[ends], leads, bars.among(groups, 2 * n))[groups]


def merged(ends: np.ndarray, leads: np.ndarray, bars: Bars) -> np.ndarray:
    """The group of each unit. `ends` are the two units of each scored pair."""
    is_between, n = np.not_equal(*ends.T), len(bars.traits)
    ends = np.vstack([ends[is_between], bars.apart.astype(ends.dtype)])
    leads = np.append(leads[is_between], np.full(len(bars.apart), -np.inf, leads.dtype))
    groups = linked_groups(ends[leads >= 0], n)
    # Most groups hold no pair that objects, and need no more thought.
    is_inside, is_doubted = np.equal(*groups[ends.T]), bars.are_broken(groups)
    is_doubted[groups[ends[is_inside & (leads < 0), 0]]] = True
    is_open = is_inside & is_doubted[groups[ends[:, 0]]]
    (order,) = np.nonzero(is_open)
    order = order[stable_order(groups[ends[order, 0]])]
    cuts = np.flatnonzero(np.diff(groups[ends[order, 0]], prepend=-1, append=-1))
    edges = np.unique(cuts[np.searchsorted(cuts, np.arange(0, len(order), _PAIRS_IN_A_TASK))])
    tasks = [
        _task(ends[own], leads[own], groups, bars) for own in np.split(order, edges) if len(own)
    ]
    return linked_groups(np.vstack([ends[(leads >= 0) & ~is_open], *map_tasks(_joins, tasks)]), n)


def _task(ends: np.ndarray, leads: np.ndarray, groups: np.ndarray, bars: Bars) -> tuple[Any, ...]:
    """Whole groups, with their units numbered afresh."""
    own, units = pd.factorize(ends.ravel())
    cuts = np.flatnonzero(np.diff(groups[ends[:, 0]], prepend=-1, append=-1))
    holders = pd.Index(units).get_indexer(bars.sources[:, 0])
    sources = np.column_stack([holders, bars.sources[:, 1]])[holders >= 0]
    return units, own.reshape(-1, 2), leads.astype(float), cuts, bars.traits[units], sources


def _joins(task: tuple[Any, ...]) -> np.ndarray:
    from nearwise.jobs.match.merging import merges

    units, *arguments = task
    return np.column_stack([units, units[merges(*arguments)]])
