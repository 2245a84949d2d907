"""A map that keeps each row beside its neighbours, by scikit-learn's t-SNE."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from nearwise.core.memory import require_within

_MOST_ROWS, _MOST_DIMENSIONS = 100_000, 3  # The first takes minutes, and Barnes-Hut has no more.
_PERPLEXITY = 30.0


@dataclass
class TSNE(BaseEstimator):
    """It suits its perplexity to few rows, and takes rows of any size and width."""

    n_components: int = 2
    random_state: int = 0

    def fit_transform(self, E: np.ndarray) -> np.ndarray:
        from sklearn import manifold  # Most runs never need this slow import.

        count, job = self.n_components, f"A t-SNE map of {len(E):,} rows"
        require_within(len(E), _MOST_ROWS, "rows", 0, job, "Map a sample, or use another method.")
        if count > _MOST_DIMENSIONS:
            raise ValueError(f"A t-SNE map has at most {_MOST_DIMENSIONS} dimensions.")
        if not can_map(E, count):
            raise ValueError(f"A t-SNE map needs at least {count + 2} rows, and some that differ.")
        E = (E - E.mean(axis=0)) / np.ptp(E, axis=0).max()
        # Its start is a PCA, which needs as many columns as the map has.
        E = np.pad(E, ((0, 0), (0, max(count - E.shape[1], 0))))
        perplexity = min(_PERPLEXITY, (len(E) - 1) / 3)
        mapper = manifold.TSNE(count, perplexity=perplexity, random_state=self.random_state)
        return mapper.fit_transform(E).astype(float)


def can_map(E: np.ndarray, n_components: int) -> bool:
    return len(E) > n_components + 1 and bool(np.ptp(E, axis=0).any())
