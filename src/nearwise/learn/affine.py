"""The form that every linear metric takes, with its centring and normalisation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from nearwise.core.registry import register
from nearwise.core.rows import Rows
from nearwise.core.workers import spans
from nearwise.learn.base import LinearMetric
from nearwise.learn.geometry.columns import unit_rows


@register
@dataclass(frozen=True, eq=False)
class Affine:
    """Maps x to ``matrix @ (x - centre)``, with either end scaled to length 1 if it says so.

    A `matrix` with one axis is a diagonal one.
    """

    centre: np.ndarray
    matrix: np.ndarray
    normalize_input: bool = False
    normalize_output: bool = False

    def apply(self, X: Rows) -> Rows:
        """Sparse rows stay sparse, and so uncentred, under a diagonal matrix."""
        if sparse.issparse(X):
            X = unit_rows(X) if self.normalize_input else X
            if self.matrix.ndim == 1:
                return X @ sparse.diags_array(self.matrix)
            E = X @ self.matrix.T - self.matrix @ self.centre
        else:
            E = np.empty((len(X), len(self.matrix)))
            product, factor = np.multiply if self.matrix.ndim == 1 else np.matmul, self.matrix.T
            for rows in spans(len(X), 256 + (1 << 17) // X.shape[1]):
                part = (unit_rows(X[rows]) if self.normalize_input else X[rows]) - self.centre
                product(part, factor, out=E[rows])
        return unit_rows(E) if self.normalize_output else E

    def then(self, L: np.ndarray) -> Affine:
        return replace(self, matrix=L * self.matrix if self.matrix.ndim == 1 else L @ self.matrix)

    def followed_by(self, after: Affine) -> Affine:
        """Both maps as one. Neither may scale rows to length 1 where they meet."""
        A, L = self.matrix, after.matrix
        if A.ndim == 1:
            shift = after.centre / A
        else:
            shift = np.linalg.lstsq(A @ A.T, after.centre)[0] @ A if after.centre.any() else 0.0
        joined = self.then(L) if L.ndim == 2 else replace(self, matrix=(L * A.T).T)
        return replace(joined, centre=self.centre + shift, normalize_output=after.normalize_output)


def affine_of(learner: Any, before: Affine | None = None) -> Affine | None:
    """The fitted `learner`, if it is linear, applied to what `before` gives."""
    if not isinstance(learner, LinearMetric):
        return None
    own = _of_linear_metric(learner)
    return own if before is None else before.followed_by(own)


@singledispatch
def as_affine(step: Any) -> Affine | None:
    """What a fitted transformer does, if that is affine. Higher layers register their classes."""
    return None


@as_affine.register(LinearMetric)
def _of_linear_metric(learner: Any) -> Affine:
    L = learner.components_
    centre = learner.mean_ if learner._is_centred else np.zeros(L.shape[1])
    return Affine(centre, L, normalize_output=learner._is_cosine)


@as_affine.register(StandardScaler)
def _of_standard_scaler(step: Any) -> Affine:
    return _scaling(step, step.mean_ if step.with_mean else None, step.scale_)


@as_affine.register(RobustScaler)
def _of_robust_scaler(step: Any) -> Affine:
    return _scaling(step, step.center_, step.scale_)


@as_affine.register(MinMaxScaler)
def _of_min_max_scaler(step: Any) -> Affine | None:
    return None if step.clip else _scaling(step, -step.min_ / step.scale_, 1 / step.scale_)


@as_affine.register(MaxAbsScaler)
def _of_max_abs_scaler(step: Any) -> Affine | None:
    return None if getattr(step, "clip", False) else _scaling(step, None, step.scale_)


def _scaling(step: Any, centre: np.ndarray | None, spread: np.ndarray | None) -> Affine:
    ones = np.ones(step.n_features_in_)
    centre = 0 * ones if centre is None else ones * centre
    return Affine(centre, ones if spread is None else ones / spread)
