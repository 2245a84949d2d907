"""Groups of rows that the user did not name, but that would flatter a verdict if split.

They are only suspected, so they never change a model. They give it a second test.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.notices import warn
from nearwise.encode.tables.kinds import distinct_text
from nearwise.engine.lookup import Lookup
from nearwise.judge.folds import Folds, TooFewRowsError
from nearwise.judge.verdict import OUTCOMES, Verdict
from nearwise.supervise.base import Supervision
from nearwise.supervise.row_info import read_groups
from nearwise.supervise.sampling import linked_groups

_MOST_ROWS, _PROBES = 50_000, 300  # so that the search is a small part of a fit
_LARGEST_GROUP = 48  # rows. Larger groups are more like categories than like patients.
# A ratio of successive distances, the fewest rows inside it, and the share of rows that must show
# it. Rows scattered along a line, the worst case, show these 44%, 71%, 42% and 62% of the time.
_JUMPS: Any = (3.0, 1, 0.6), (2.0, 1, 0.9), (2.0, 2, 0.6), (1.5, 3, 0.8)
# Noise in the other columns hides groups, so ever fewer of the weightiest are tried.
_MAIN_COLUMNS, _MOST_COLUMNS = (16, 8, 6, 5, 4, 3, 2), 256
_MOST_DISAGREEMENT, _FEWEST_PAIRS = 0.25, 50  # within a group, and the pairs that can show it
_OTHER_SCORE = 0.05  # Two tests of one model on different rows often differ by a few points.


class Suspects(NamedTuple):
    groups: np.ndarray
    what: str
    """What the rows of a group have in common, as the subject of a sentence."""


def suspected_groups(data: Folds, matrix: np.ndarray | None = None) -> Suspects | None:
    """`matrix` is a learned map on the encoded columns, which may show what noise had hidden."""
    if not data.is_split_at_random or data.y.row_values is None:
        return None
    rows = data.validation.rows  # Copies would make any column seem to decide the target.

    def is_suspect(groups: np.ndarray) -> bool:
        y = data.y[rows]
        return decide_the_target(groups[rows], y) and _are_cases(groups[rows], y)

    for name, column in _naming_columns(data).items():
        codes = distinct_text(column)[0]
        groups = read_groups(np.where(codes < 0, np.nan, codes), len(codes))
        if groups is not None and is_suspect(groups):
            return Suspects(groups, f"Rows with the same {name!r}")
    if (equal := data.repeats.replicates) is not None:
        return Suspects(equal, "Rows that are equal") if is_suspect(equal) else None
    if sparse.issparse(data.X):
        return None
    spread, copies = data.spreads(), data.validation.info.copies
    even = np.full_like(spread, spread.max()) if data.vectors else spread
    groups = near_copies(data.X, even, copies, data.y)
    if groups is None and matrix is not None and matrix.shape[1:] == spread.shape:
        # Texts on one topic cluster in a few of their columns, and are no copies for that.
        own = np.arange(len(spread))
        own = np.setdiff1d(own, data.encoder.schema.text_columns()) if data.encoder else own
        X = data.X if len(own) == len(spread) else data.X[:, own]
        weights = np.linalg.norm(matrix * spread, axis=0)
        groups = near_copies_in_main_columns(X, spread[own], weights[own], copies, data.y)
    if groups is None or not is_suspect(groups):
        return None
    return Suspects(groups, "Rows that are near-copies of each other")


def _naming_columns(data: Folds) -> dict[str, pd.Series]:
    """Those whose values may each stand for a patient, a user or a document."""
    found = {} if data.others is None else dict(data.others.items())
    if (encoder := data.encoder) is not None and len(encoder.columns_) > 1:
        found |= {
            name: data.table[name]
            for name in [*encoder.schema.categories(), *encoder.schema.texts()]
        }
    return found


def _are_cases(groups: np.ndarray, y: Supervision) -> bool:
    """Large groups, such as departments, are a category, unless each was given its one target."""
    if len(groups) <= _LARGEST_GROUP * len(np.unique(groups)):
        return True
    assert y.row_values is not None
    groups, values = groups[y.is_known], y.row_values[y.is_known]
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return bool(np.mean(values == values[first[inverse]]) > 0.99)


def with_second_reading(
    verdict: Verdict, suspects: Suspects | None, test: Callable[[np.ndarray], Verdict]
) -> Verdict:
    """Test again with the groups kept whole. If that differs, the more cautious verdict leads."""
    if suspects is None:
        return verdict
    try:
        grouped = replace(test(suspects.groups), on_suspected_groups=True)
    except TooFewRowsError:
        return verdict
    noise = sum(own.interval[1] - own.interval[0] for own in (verdict, grouped)) / 2
    is_other_score = abs(verdict.score - grouped.score) > max(_OTHER_SCORE, noise)
    if _kindness(grouped) == _kindness(verdict) and not is_other_score:
        return verdict
    advice = (
        f"{suspects.what} share their target, so the model was tested both on whole groups of them "
        "and on rows drawn at random. The former holds if new rows come from new groups, as new "
        "patients do. To have the model chosen for that, name the groups with groups=."
    )
    warn(advice)
    first, second = sorted([grouped, verdict], key=_kindness)
    reason = f"{verdict.reason} {advice}".strip()
    return replace(first, reason=reason, other_reading=replace(second, reason=""))


def _kindness(verdict: Verdict) -> list[int]:
    return [OUTCOMES.index(own.outcome) for own in (verdict, verdict.boosting) if own]


def decide_the_target(groups: np.ndarray, y: Supervision) -> bool:
    """Whether many rows share a group, and a group's rows share their target."""
    if (values := y.row_values) is None:
        return False
    groups, values = groups[y.is_known], values[y.is_known]
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    later = first[inverse] != np.arange(len(groups))
    # Groups that are the classes themselves are no more than classes.
    fewest = max(8, 2 * len(np.unique(values))) if values.ndim == 1 else 8
    if later.sum() < len(groups) / 3 or len(first) < fewest:
        return False
    leaders = values[first[inverse]][later]
    return _disagreement(values[later], leaders, values) < _MOST_DISAGREEMENT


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

    probes = np.random.default_rng(0).permutation(len(E))[:_PROBES]
    probed, nearest = neighbours(probes)
    # Rows that share their categories and counts lie in clumps anyway, so there it takes more.
    is_continuous = (X[:1000] % 1 != 0).any(axis=0).all()
    rules = _JUMPS if is_continuous else _JUMPS[:2]
    jumps = []
    for *rule, share in rules:
        has_jump = within_jump(probed, *rule)[:, 0]
        pairs = first[probes[has_jump]], first[nearest[has_jump, 0]]
        if has_jump.mean() >= share and _may_share_targets(*pairs, y):
            jumps.append(rule)
    if not jumps:
        return None
    distances, found = neighbours(np.arange(len(E)))
    for rule in jumps:
        is_near = within_jump(distances, *rule)
        # Where groups lie close, a jump may enclose two, and so a tighter radius is tried too.
        radius = np.median((distances * is_near).max(axis=1)[is_near[:, 0]])
        for is_linked in [is_near, distances <= radius] if is_continuous else [is_near]:
            links = np.column_stack([np.nonzero(is_linked)[0], found[is_linked]])
            groups = linked_groups(links, len(E))[np.unique(copies, return_inverse=True)[1]]
            if decide_the_target(groups, y):
                return groups
    return None


def _may_share_targets(rows: np.ndarray, others: np.ndarray, y: Supervision) -> bool:
    """`decide_the_target` on a few pairs and with room for luck, to spare a search of all rows."""
    assert y.row_values is not None
    values, are_known = y.row_values, y.is_known[rows] & y.is_known[others]
    if np.count_nonzero(are_known) < _FEWEST_PAIRS:
        return True
    pairs = values[rows[are_known]], values[others[are_known]]
    return _disagreement(*pairs, values[y.is_known]) < 2 * _MOST_DISAGREEMENT


def _disagreement(own: np.ndarray, others: np.ndarray, values: np.ndarray) -> float:
    """That of these pairs of targets, where random pairs of the `values` have 1."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if values.ndim == 1:
            shares = np.bincount(values) / len(values)
            return float(np.mean(own != others) / (1 - shares @ shares))
        size = np.abs(values).max(axis=0)
        squares = np.mean((own / size - others / size) ** 2, axis=0)
        return float(np.fmin.reduce(squares / (2 * (values / size).var(axis=0))))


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
