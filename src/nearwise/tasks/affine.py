"""The form that every linear metric takes, with its centring and normalisation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from nearwise.geometry.columns import unit_rows
from nearwise.learners.base import LinearMetric
from nearwise.registry import register
from nearwise.validation.rows import Rows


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
            for rows in gen_batches(len(X), 1 + (1 << 21) // X.shape[1]):
                part = (unit_rows(X[rows]) if self.normalize_input else X[rows]) - self.centre
                E[rows] = part * self.matrix if self.matrix.ndim == 1 else part @ self.matrix.T
        return unit_rows(E) if self.normalize_output else E

    def then(self, L: np.ndarray) -> Affine:
        return replace(self, matrix=L * self.matrix if self.matrix.ndim == 1 else L @ self.matrix)


def affine_of(learner: Any, before: Affine | None = None) -> Affine | None:
    """The fitted `learner`, if it is linear, applied to what `before` gives."""
    if not isinstance(learner, LinearMetric):
        return None
    L, is_cosine = learner.components_, learner._is_cosine
    centre = learner.mean_ if learner._is_centred else np.zeros(L.shape[1])
    if before is None:
        return Affine(centre, L, normalize_output=is_cosine)
    if before.matrix.ndim == 1:
        shift = centre / before.matrix
    else:
        A = before.matrix
        shift = np.linalg.lstsq(A @ A.T, centre)[0] @ A if centre.any() else 0.0
    return replace(before.then(L), centre=before.centre + shift, normalize_output=is_cosine)
