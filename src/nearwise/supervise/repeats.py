"""Which of a person's answers stand, where some repeat or contradict others."""

from collections import defaultdict

import numpy as np
import pandas as pd

from nearwise.supervise.sampling import linked_groups


def latest_answers(rows: np.ndarray, is_answer: np.ndarray, is_one_table: bool) -> np.ndarray:
    """The last answer about each pair or triplet, in order. No skip undoes an answer."""
    questions = rows.copy()
    if is_one_table:
        questions[:, -2:].sort(axis=1)
    order = np.argsort(is_answer, kind="stable")
    return np.sort(order[~pd.DataFrame(questions[order]).duplicated(keep="last").to_numpy()])


def contradictions(pairs: np.ndarray, same: np.ndarray, is_answer: np.ndarray) -> np.ndarray:
    """Whether each answer goes against what follows from the earlier ones that stand."""
    is_clash, same = np.zeros(len(pairs), bool), same & is_answer
    groups = linked_groups(pairs[same], pairs.max(initial=0) + 1)[pairs]
    is_inside = np.equal(*groups.T) & is_answer
    is_open = is_inside & np.isin(groups[:, 0], groups[is_inside & ~same, 0])
    entities: dict[int, set[int]] = {}
    apart: dict[int, set[int]] = defaultdict(set)
    for answer in np.flatnonzero(is_open):
        first, second = pairs[answer].tolist()
        own, other = (entities.setdefault(row, {row}) for row in (first, second))
        if any(apart[row] & other for row in own) if same[answer] else own is other:
            is_clash[answer] = True
        elif same[answer]:
            own |= other
            entities |= dict.fromkeys(other, own)
        else:
            apart[first].add(second)
            apart[second].add(first)
    return is_clash
