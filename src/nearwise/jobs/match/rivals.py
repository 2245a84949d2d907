"""A pair's margin over the other candidates of each of its records."""

from typing import NamedTuple

import numpy as np

from nearwise.jobs.match.candidates import Candidates, places_among

N_MARGINS = 5  # for each record of a pair
_FLOOR = -8.0  # Log-odds below this are no rivalry.


class Rivals(NamedTuple):
    """Some records' lists of candidates, as places among the pairs that were scored."""

    rows: np.ndarray
    """In order."""
    lists: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, candidates: Candidates, rows: np.ndarray, scored: np.ndarray) -> "Rivals":
        lists = candidates.of(rows)
        return cls(rows, lists, places_among(scored, rows[:, None], lists))

    def scores(
        self, scores: np.ndarray, pairs: np.ndarray, floor: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best of the other candidates of each pair's first record, and a middle one.

        Where an entity has many records, the best rival is a match too, and the middle one is not.
        """
        lines = np.searchsorted(self.rows, pairs[:, 0])
        places = np.where(self.lists[lines] == pairs[:, 1:], -1, self.places[lines])
        ranked = np.sort(np.append(scores, np.float32(floor))[places], axis=1).clip(floor)
        return ranked[:, -1], ranked[:, ranked.shape[1] // 3]

    def margins(
        self, scores: np.ndarray, pairs: np.ndarray, own_scores: np.ndarray, sides: int
    ) -> np.ndarray:
        """Measures that rise as a pair's log-odds outdo the rivals of its first `sides` records."""
        margins = np.zeros((len(pairs), 2, N_MARGINS), np.float32)
        for side in range(sides):
            best, middle = self.scores(scores, pairs[:, [side, 1 - side]], _FLOOR)
            lead = own_scores - best
            margins[:, side] = np.column_stack(
                [
                    lead.clip(-8, 0) / 2,
                    lead.clip(0, 8) / 2,
                    np.tanh(lead),
                    -np.tanh(best / 2),
                    (own_scores - middle).clip(-8, 8) / 4,
                ]
            )
        return margins
