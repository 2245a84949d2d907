"""Basis functions built from the Bellman error (Keller, Mannor and Precup 2006)."""

from __future__ import annotations

import sys
from dataclasses import field
from itertools import cycle, islice
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import ColumnLike, MatrixLike, Seed
from nearwise.core.memory import require_memory
from nearwise.core.notices import warn
from nearwise.core.parameters import COUNT, NOT_NEGATIVE, SHARE, Rule, one_of
from nearwise.core.registry import estimator
from nearwise.core.rows import check_rows, densified, random_stream
from nearwise.learn.base import Learner
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.metrics.closed_form.pca import PCA
from nearwise.rl.projections import (
    Partition,
    cells_of,
    count_cells,
    cut_into_cells,
    evidence_for,
    learn_projection,
)

# A round is kept if it predicts this share's errors by two standard errors, as chance seldom does.
_HELD_SHARE, _EVIDENCE = 0.25, 2.0
_ROWS_PER_CELL = 40  # With fewer, a cell's mean error is mostly noise.
_RETRIES = 12  # shifted cuts of earlier projections, which cost little beside a fit of MLKR


class Transitions(NamedTuple):
    states: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    discounts: np.ndarray  # 0 where the episode ended

    def take(self, rows: np.ndarray) -> Transitions:
        return Transitions(*(field[rows] for field in self))


@estimator
class BellmanBasis(Learner):
    """Estimate the value of a fixed policy from its transitions, with features of its own making.

    Use it when the states have many columns, but their value depends on a few unknown directions.
    Each round solves for the values, learns by `MLKR` a projection in which states of similar
    Bellman error lie together, cuts it into cells that hold equally many states, and adds a feature
    for each cell. A round is kept only if its cells predict the errors of held-out transitions. The
    last solve uses all transitions, and one more set of cells along the first projection.

    Parameters
    ----------
    discount : float
        The weight, from 0 to 1, of the next state's value.
    n_components : {1, 2, 3}
        The number of dimensions of each projection.
    n_cells : int
        About how many cells a round adds. It adds fewer if each would hold under 40 transitions.
    max_features : int
        The largest number of features, from 9 to 5,000.
    patience : int or None
        The fit stops after this many rounds in a row are not kept. None keeps every round.
    ridge : float
        The regularisation of each solve. It does not apply to the constant feature.
    projection : {"learned", "random", "pca"}
        How the projections are chosen. The last two are for comparison.
    {random_state, n_jobs, verbose}

    Attributes
    ----------
    partitions_ : list of (ndarray, ndarray)
        For each round that was kept, its projection and the cuts along each axis.
    coef_ : ndarray
        The weight of each column of `transform`.
    converged_ : bool
        False if `max_features` ended the fit while rounds still helped.
    {n_features_in_, feature_names_in_}

    Notes
    -----
    **Objective.** A transition's Bellman error is ``reward + discount * V(next) - V(state)``.
    Least-squares temporal difference learning (LSTD) finds the weights at which these errors are
    uncorrelated with every feature. Each projection minimises the squared error of a kernel
    regression of the Bellman errors.

    **Cost.** A round fits `MLKR` to 1,024 states, refines its projection on up to 20,000 in linear
    time, and solves in O(n r^2 + f^3) time for n transitions, r earlier rounds and f features.

    References
    ----------
    Keller, Mannor and Precup (2006). Automatic basis function construction for approximate dynamic
    programming and reinforcement learning. ICML.

    Bradtke and Barto (1996). Linear least-squares algorithms for temporal difference learning.
    Machine Learning 22.

    Examples
    --------
    Two states alternate, and only the second pays a reward.

    >>> import numpy as np
    >>> from nearwise.rl import BellmanBasis
    >>> states = (np.arange(100) % 2)[:, None]
    >>> model = BellmanBasis(0.5, ridge=0).fit(states, states[:, 0], 1 - states)
    >>> model.predict([[0], [1]]).round(2).tolist()
    [0.67, 1.33]
    """

    _own_rules: ClassVar = {
        "discount": SHARE,
        "n_components": Rule(lambda v: COUNT.allows(v) and v <= 3, "1, 2 or 3"),
        "n_cells": Rule(lambda v: COUNT.allows(v) and v >= 2, "a whole number of at least 2"),
        "max_features": Rule(lambda v: COUNT.allows(v) and 9 <= v <= 5000, "from 9 to 5000"),
        "patience": COUNT.or_(None),
        "ridge": NOT_NEGATIVE,
        "projection": one_of("learned", "random", "pca"),
    }

    discount: float = field(default=0.95, kw_only=False)
    n_components: int = 1
    n_cells: int = 32
    max_features: int = 1000
    patience: int | None = 3
    ridge: float = 0.1
    projection: str = "learned"
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(
        self,
        states: MatrixLike,
        rewards: ColumnLike,
        next_states: MatrixLike,
        terminal: ColumnLike | None = None,
    ) -> Self:
        """Learn the features and their weights from transitions under the policy.

        Parameters
        ----------
        states : array-like of shape (n_transitions, n_features)
            The state in which each transition starts.
        rewards : array-like of shape (n_transitions,)
            The reward of each transition.
        next_states : array-like of shape (n_transitions, n_features)
            The state in which each transition ends.
        terminal : array-like of bool, or None
            Whether each transition ended an episode. Meeting a time limit does not count.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic_fit(self):
            data = self._checked(states, rewards, next_states, terminal)
            rng = random_stream(self.random_state)
            held = rng.permutation(len(data.rewards)) < _HELD_SHARE * len(data.rewards)
            self.partitions_: list[Partition] = []
            self._grow(data.take(~held), data.take(held), rng)
            self.coef_ = self._solve(data)
        if not self.converged_ and self.patience is not None:
            message = f"BellmanBasis was still gaining at max_features={self.max_features}."
            warn(message, ConvergenceWarning)
        elif not self.partitions_ and np.ptp(data.rewards) + np.ptp(data.discounts) > 0:
            warn(
                "BellmanBasis found no projection that predicts the Bellman error, so every state "
                "gets one value. Give more transitions, or raise n_components."
            )
        return self

    def _checked(self, states: Any, rewards: Any, next_states: Any, terminal: Any) -> Transitions:
        states = densified(check_rows(states, self, reset=True)).astype(float)
        next_states, n = densified(check_rows(next_states, self)).astype(float), len(states)
        rewards = np.asarray(rewards, float).ravel()
        ended = np.zeros(n) if terminal is None else np.asarray(terminal, float).ravel()
        for name, values in ("rewards", rewards), ("next_states", next_states), ("terminal", ended):
            if len(values) != n:
                raise ValueError(f"There are {n} states but {len(values)} {name}; they must match.")
        if not (is_finite := np.isfinite(rewards)).all():
            raise ValueError(f"rewards holds NaN or infinity at row {is_finite.argmin()}.")
        if not np.isin(ended, (0, 1)).all():
            raise ValueError("terminal must hold True or False for each transition.")
        if self.discount == 1 and not ended.any():
            raise ValueError(
                "With discount=1, values are finite only if some transitions are terminal."
            )
        if n < 20 or not np.ptp(states, axis=0).any():
            raise ValueError(
                f"BellmanBasis needs at least 20 transitions from states that differ; got {n}."
            )
        if self.n_components > states.shape[1]:
            raise ValueError(
                f"n_components={self.n_components} is over the states' {states.shape[1]} columns."
            )
        return Transitions(states, rewards, next_states, self.discount * (1 - ended))

    def _grow(self, train: Transitions, held: Transitions, rng: np.random.RandomState) -> None:
        wanted = min(self.n_cells, len(train.rewards) / _ROWS_PER_CELL, self.max_features - 1)
        side = max(2, int(wanted ** (1 / self.n_components) + 1e-9))
        failures, self.converged_ = 0, False
        while (len(self.partitions_) + 1) * side**self.n_components < self.max_features:
            self.coef_ = self._solve(train)
            errors, held_errors = self._errors(train), self._errors(held)
            if np.ptp(errors) <= 1e-10 * np.abs(self.coef_).max() or failures == self.patience:
                self.converged_ = True
                if failures and self.partitions_:
                    # The last solve has a third more transitions, which support finer cells.
                    L = self.partitions_[0][0]
                    self.partitions_.append(cut_into_cells(L, train.states, side, rng))
                return
            maps = self._projections(train, errors, rng)
            tried = [cut_into_cells(L, train.states, side, rng) for L in maps]
            observed = train.states, errors, held.states, held_errors
            evidence = [evidence_for(partition, *observed) for partition in tried]
            failures += 1
            if self.patience is None or max(evidence) > _EVIDENCE:
                self.partitions_.append(tried[np.argmax(evidence)])
                failures = 0
            if self.verbose:
                kept, size = len(self.partitions_), np.sqrt(np.mean(held_errors**2))
                print(f"BellmanBasis: {kept} kept, held-out error {size:.4g}", file=sys.stderr)

    def _projections(
        self, data: Transitions, errors: np.ndarray, rng: np.random.RandomState
    ) -> list[np.ndarray]:
        p, d = self.n_components, self.n_features_in_
        spread = np.where(np.ptp(data.states, axis=0), data.states.std(axis=0), np.inf)
        if self.projection == "random":
            return [rng.normal(size=(p, d)) / spread]
        if self.projection == "pca":
            axes = PCA().fit(data.states).components_
            return [axes.take(p * len(self.partitions_) + np.arange(p), axis=0, mode="wrap")]
        learned = learn_projection(data.states, errors, p, rng, self.n_jobs)
        if learned is None:
            learned = rng.normal(size=(p, d)) / spread
        # Each try shifts the cuts, and a projection that has helped is the likeliest to help again.
        kept = [L for L, _ in self.partitions_]
        return [learned, *islice(cycle(kept), max(len(kept), _RETRIES))]

    def _solve(self, data: Transitions) -> np.ndarray:
        following = sparse.diags_array(data.discounts) @ self._features(data.next_states)
        return lstd(self._features(data.states), following, data.rewards, self.ridge)

    def _errors(self, data: Transitions) -> np.ndarray:
        following = self._features(data.next_states) @ self.coef_
        return data.rewards + data.discounts * following - self._features(data.states) @ self.coef_

    def _features(self, states: np.ndarray) -> sparse.csr_array:
        firsts = np.cumsum([1, *(count_cells(cuts) for _, cuts in self.partitions_)])
        columns = np.zeros((len(states), len(firsts)), np.intp)
        for number, partition in enumerate(self.partitions_):
            columns[:, number + 1] = firsts[number] + cells_of(partition, states)
        starts = np.arange(len(states) + 1) * len(firsts)
        entries = np.ones(columns.size), columns.ravel(), starts
        return sparse.csr_array(entries, (len(states), firsts[-1]))

    def _features_of(self, states: MatrixLike) -> sparse.csr_array:
        check_is_fitted(self)
        return self._features(densified(check_rows(states, self)))

    def transform(self, states: MatrixLike) -> np.ndarray:
        """Compute the learned features of states.

        Parameters
        ----------
        states : array-like of shape (n_states, n_features)
            The states, with the same columns as in the fit.

        Returns
        -------
        ndarray of shape (n_states, n_basis_features)
            The constant 1, and then a one-hot code of the state's cell in each round.
        """
        features = self._features_of(states)
        n_bytes = 8 * np.prod(features.shape)
        require_memory(n_bytes, "The features", "Transform fewer states at once.")
        return features.toarray()

    def predict(self, states: MatrixLike) -> np.ndarray:
        """Estimate the value of states.

        Parameters
        ----------
        states : array-like of shape (n_states, n_features)
            The states, with the same columns as in the fit.

        Returns
        -------
        ndarray of shape (n_states,)
            The expected discounted sum of rewards from each state.
        """
        return self._features_of(states) @ self.coef_


def lstd(features: Any, discounted_next: Any, rewards: np.ndarray, ridge: float) -> np.ndarray:
    """The weights whose Bellman errors have no part along any feature. Both matrices are sparse.

    This is least-squares temporal difference learning (Bradtke and Barto 1996).
    The ridge spares the first feature, the constant, so that a shift of all values costs nothing.
    """
    system = sparse.csr_array(features.T @ (features - discounted_next)).toarray()
    system[np.diag_indices_from(system)] += np.r_[0, np.full(len(system) - 1, ridge)]
    return np.linalg.lstsq(system, features.T @ rewards, rcond=1e-13)[0]
