"""A verdict on one learner, for rows that stay in a Dask collection."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nearwise.auto.trials import CLASS_VOTERS, REAL_VOTERS, Classes, RealTargets, Trial
from nearwise.auto.verdict import Scores, Verdict, judge
from nearwise.engine.blocks import Blocked, each, largest
from nearwise.engine.opening import open_engine
from nearwise.learners.block_input import check_blocks
from nearwise.learners.columns import Columns
from nearwise.learners.thinning import row_marks

_MOST_HELD = 4000


def fit_and_judge(learner: Any, X: Any, y: np.ndarray, seed: int) -> Verdict:
    """Fit `learner` on all but a few rows, which then search among all the others.

    `y` is class numbers with -1 for none, or a matrix of real targets with NaN for none.
    """
    rng, Z = np.random.RandomState(seed), check_blocks(X, learner, reset=True)
    known = y >= 0 if y.ndim == 1 else ~np.isnan(y).any(axis=1)
    Z, groups = Z[known], pd.factorize(row_marks(Z[known]))[0]
    trial: Trial = Classes(y[known], groups) if y.ndim == 1 else RealTargets(y[known], groups)
    if (n_groups := groups.max() + 1) < 20:
        raise ValueError(f"A verdict needs 20 different rows with a target, not {n_groups}.")
    chosen = rng.permutation(n_groups)[: min(_MOST_HELD, n_groups // 4)]
    hidden = y.astype(float)
    hidden[~known] = hidden[np.flatnonzero(known)[np.isin(groups, chosen)]] = np.nan
    learner.fit(X, hidden)

    held, columns = np.unique(groups, return_index=True)[1][chosen], Columns(Z)
    plain = {
        "standardised": _scores(columns.rows, trial, held),
        "raw": _scores(columns.rows * columns.own_units, trial, held),
        "cosine": _scores(each(Z / np.array(largest(Z)), _unit_length), trial, held),
    }
    best = max(plain, key=lambda name: plain[name].mean())
    learned = _scores((Z - Z.mean(axis=0)) @ learner.components_.T, trial, held)
    return judge(plain[best], learned, trial.measure, best)


def _unit_length(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def _scores(E: Blocked, trial: Trial, held: np.ndarray) -> Scores:
    k, identity = CLASS_VOTERS if trial.kind == "classes" else REAL_VOTERS, np.eye(E.width)
    with open_engine(E / np.array(largest(E)), n_jobs=None, anchors=held) as engine:
        found = np.concatenate([block.heads for block in engine.nearest(identity, k)])
    return trial.score_found(held, found.reshape(-1, k))
