"""Comparisons of each row's nearest classmates with its nearest strangers."""

from __future__ import annotations

from typing import Any

import numpy as np

from nearwise.engine.interface import Engine, as_pairs
from nearwise.learners.inputs import Rows, random_stream
from nearwise.learners.judged import for_comparisons, require_some
from nearwise.supervision.tuples import Judgements, Quadruplets


def comparisons_or_labels(
    X: Rows, y: Any, learner: Any
) -> tuple[Rows, Quadruplets | None, np.ndarray | None]:
    """The rows to use, with either the user's comparisons or the rows' sorted classes."""
    if not isinstance(y, Judgements):
        X, labels = learner._neighbour_rows(X, y)
        return X, None, labels
    given = for_comparisons(X, y, learner).comparisons(random_stream(learner.random_state))
    require_some(given, learner)
    return X, given, None


def neighbour_comparisons(engine: Engine, width: int, n_near: int, n_far: int) -> Quadruplets:
    near, far = (
        np.vstack([as_pairs(block) for block in engine.nearest(np.eye(width), k, among)])  # type: ignore[arg-type]
        for k, among in ((n_near, "same"), (n_far, "other"))
    )
    first, end = (np.searchsorted(far[:, 0], near[:, 0], side) for side in ("left", "right"))
    rounds = [
        np.hstack([near[first + i < end], far[first[first + i < end] + i]]) for i in range(n_far)
    ]
    return Quadruplets(np.vstack(rounds), n_rows=engine.n_rows)
