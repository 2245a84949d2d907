"""The weakest link of each entity, which shows where to look for false matches."""

import numpy as np
import pandas as pd
from scipy.special import expit

from nearwise.jobs.match.candidates import distinct_pairs, stable_order
from nearwise.jobs.match.linking import Linkage, Linker, Scored

_PARTNERS = 12  # of each record. An entity of up to twice as many is compared in full.


def doubtful_pairs(linker: Linker, linkage: Linkage) -> Scored:
    """For each entity, from the most doubtful, the two rows that a person should check.

    With two tables they are a row of each, since only such a pair can be answered.
    """
    if not linker.records.offset:
        found = weakest_links(linker, linkage.entities)
        return Scored(found[["left", "right"]].to_numpy(), found["probability"].to_numpy())
    links = linkage.links.take(np.argsort(linkage.links.scores, kind="stable"))
    links = links.take(~pd.Series(linkage.entities[links.pairs[:, 0]]).duplicated().to_numpy())
    return Scored(links.pairs, expit(links.scores.astype(float)))


def weakest_links(linker: Linker, entities: np.ndarray) -> pd.DataFrame:
    """Each row's best link may be sure, and yet the entity be two halves that one row joins."""
    records, groups = linker.records, pd.factorize(entities)[0]
    (rows,) = np.nonzero(np.bincount(groups)[groups] > 1)
    # One row for each record of an entity, in the order of the records.
    keys = groups[rows].astype(np.int64) << 32 | records.of_rows[rows]
    _, first, codes, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    members, by_key = rows[first], rows[stable_order(codes)]
    sizes = np.bincount(groups[members])[groups[members]]
    starts = np.searchsorted(groups[members], groups[members])
    (lone,) = np.nonzero(sizes == 1)  # Such an entity has only copies.
    pairs = [np.column_stack([members[lone], by_key[np.cumsum(counts)[lone] - 1]])]
    for step in range(1, _PARTNERS + 1):
        (own,) = np.nonzero(sizes >= 2 * step)
        others = starts[own] + (own - starts[own] + step) % sizes[own]
        pairs.append(np.column_stack([members[own], members[others]]))
    left, right = distinct_pairs(*np.vstack(pairs).T).T
    scores = linker.log_odds(np.sort(records.of_rows[np.column_stack([left, right])], axis=1))
    order = np.lexsort((records.of_rows[left] + records.of_rows[right], scores))
    order = order[~pd.Series(groups[left[order]]).duplicated().to_numpy()]
    return pd.DataFrame(
        {
            "entity": entities[left[order]],
            "n_rows": np.bincount(groups)[groups[left[order]]],
            "left": left[order],
            "right": right[order],
            "probability": expit(scores[order].astype(float)),
        }
    )
