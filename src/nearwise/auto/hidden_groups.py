"""Groups of rows that the user did not name, but that would flatter a verdict if split."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise.engine.lookup import Lookup
from nearwise.supervision.base import Supervision
from nearwise.supervision.row_info import read_groups
from nearwise.supervision.sampling import linked_groups

_MOST_ROWS, _PROBES, _LARGEST_GROUP = 50_000, 300, 48
# A ratio of successive distances, the fewest rows inside it, and the share of rows that must show
# it. Rows scattered along a line, the worst case, show these 44%, 71%, 42% and 62% of the time.
_JUMPS: Any = (3.0, 1, 0.6), (2.0, 1, 0.9), (2.0, 2, 0.6), (1.5, 3, 0.8)
_MAIN_COLUMNS, _MOST_COLUMNS = (16, 8, 6, 5, 4, 3, 2), 256


def decide_the_target(groups: np.ndarray, y: Supervision) -> bool:
    """Whether many rows share a group, and a group's rows share their target."""
    if (values := y._values) is None:
        return False
    groups, values = groups[y._known], values[y._known]
    _, first, places = np.unique(groups, return_index=True, return_inverse=True)
    later = first[places] != np.arange(len(groups))
    # Groups that are the classes themselves are no more than classes.
    fewest = max(8, 2 * len(np.unique(values)) * (values.ndim == 1))
    if later.sum() < len(groups) / 3 or len(first) < fewest:
        return False
    own, leaders = values[later], values[first[places]][later]
    if values.ndim == 1:
        shares = np.bincount(values) / len(values)
        return bool(np.mean(own != leaders) < 0.25 * (1 - shares @ shares))
    size = np.abs(values).max(axis=0)
    return bool(
        np.any(np.mean(((own - leaders) / size) ** 2, axis=0) < 0.5 * (values / size).var(axis=0))
    )


def deciding_column(columns: pd.DataFrame, y: Supervision) -> tuple[str, np.ndarray] | None:
    """The first of these left-out columns whose values repeat and decide the target."""
    for name, column in columns.items():
        groups = read_groups(column.mask(column.astype(str) == ""), len(y))
        if groups is not None and decide_the_target(groups, y):
            return str(name), groups
    return None


def deciding_column_notice(name: str, kind: str = "left-out") -> str:
    return (
        f"The {kind} column {name!r} repeats and decides the target, so rows that share it were "
        "kept on one side of every split. To say so yourself, or to name other groups, pass "
        "groups= or --group."
    )


def near_copies(
    X: np.ndarray, spread: np.ndarray, copies: np.ndarray, y: Supervision
) -> np.ndarray | None:
    """Number the groups, if most rows have a few others far nearer than all the rest."""
    first = np.unique(copies, return_index=True)[1]
    if X.shape[1] < 2 or not 40 <= len(first) <= _MOST_ROWS:
        return None
    E, k = (X[first] - X[0]) / spread, min(_LARGEST_GROUP, len(first) // 6)
    lookup = Lookup(E, None)

    def neighbours(rows: np.ndarray) -> list[np.ndarray]:
        return [table[:, 1:] for table in lookup.nearest(E[rows], k + 1)]

    def within_jump(distances: np.ndarray, jump: float, fewest: int) -> np.ndarray:
        is_jump = (distances[:, 1:] > jump * distances[:, :-1]) & (np.arange(1, k) >= fewest)
        # The last jump, since two rows of a group may lie close by chance.
        sizes = np.where(is_jump.any(axis=1), k - 1 - is_jump[:, ::-1].argmax(axis=1), 0)
        return np.arange(k) < sizes[:, None]

    probed = neighbours(np.random.default_rng(0).permutation(len(E))[:_PROBES])[0]
    # Rows that share their categories and counts lie in clumps anyway, so there it takes more.
    is_continuous = (X[:1000] % 1 != 0).any(axis=0).all()
    rules = _JUMPS if is_continuous else _JUMPS[:2]
    jumps = [rule for *rule, share in rules if within_jump(probed, *rule)[:, 0].mean() >= share]
    if not jumps:
        return None
    distances, found = neighbours(np.arange(len(E)))
    for rule in jumps:
        is_near = within_jump(distances, *rule)
        # Where groups lie close, a jump may enclose two, and so a tighter reach is tried as well.
        reach = np.median((distances * is_near).max(axis=1)[is_near[:, 0]])
        for is_linked in [is_near, distances <= reach][: 1 + is_continuous]:
            links = np.column_stack([np.nonzero(is_linked)[0], found[is_linked]])
            groups = linked_groups(links, len(E))[np.unique(copies, return_inverse=True)[1]]
            if decide_the_target(groups, y):
                return groups
    return None


def near_copies_in_main_columns(
    X: np.ndarray, spread: np.ndarray, weights: np.ndarray, copies: np.ndarray, y: Supervision
) -> np.ndarray | None:
    """In the few columns that a metric weighs most. Counts and codes repeat anyway, so not them."""
    columns = np.flatnonzero((X[:1000] % 1 != 0).any(axis=0))
    if not 2 <= len(columns) <= _MOST_COLUMNS or len(X) > _MOST_ROWS:
        return None
    first = np.unique(copies, return_index=True)[1]
    Z = (X[np.ix_(first, columns)] - X[0, columns]) / spread[columns]
    for merit in weights[columns], _agreement_of_neighbours(Z):
        for count in _MAIN_COLUMNS:
            if count <= len(columns) and count < X.shape[1]:
                main = columns[np.argsort(-merit)[:count]]
                if (groups := near_copies(X[:, main], spread[main], copies, y)) is not None:
                    return groups
    return None


def _agreement_of_neighbours(Z: np.ndarray) -> np.ndarray:
    """Weigh each column by how well nearest rows agree in it, find them again, and repeat."""
    weights, probes = np.ones(Z.shape[1]), np.random.default_rng(0).permutation(len(Z))[:_PROBES]
    for _ in range(4):
        nearest = Lookup(Z * weights, None).nearest(Z[probes] * weights, 2)[1][:, 1]
        weights = 1 / np.sqrt(np.mean((Z[probes] - Z[nearest]) ** 2, axis=0) + 1e-3)
    return weights


def near_copies_notice(groups: np.ndarray) -> str:
    return (
        f"The rows come in {groups.max() + 1} groups of near-copies that share their target, so "
        "the verdict kept each group on one side. If rows belong to patients, users or the like, "
        "name those with groups= or --group."
    )
