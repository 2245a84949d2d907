"""The map: a sample of the rows in a plane."""

import numpy as np

from nearwise.core.notices import quiet
from nearwise.learn.maps.classical_mds import ClassicalMDS
from nearwise.serve.schemas import Place

_MOST_POINTS = 1500


def sample_of(n_rows: int, most: int = _MOST_POINTS) -> np.ndarray:
    """The same rows every time, in a random order."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False)


class Chart:
    def __init__(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        """`vectors` are those of the sample, `rows`."""
        self._map = None
        if np.ptp(vectors, axis=0).any():
            with quiet():  # Rows on a line are drawn as a line.
                self._map = ClassicalMDS().fit(vectors)
        self.rows, self.points = rows, self.places(vectors)

    def places(self, vectors: np.ndarray) -> list[Place]:
        plane = self._map.transform(vectors) if self._map else np.zeros((len(vectors), 2))
        return [(x, y) for x, y in plane.tolist()]
