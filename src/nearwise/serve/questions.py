"""The next question about a metric, chosen without a fit.

The verdict is on the answers, so the choice must favour neither distance. Rows that either of
them puts near are asked about alike, which also finds where the two disagree.
"""

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from nearwise.io.answer_file import Judgements, as_supervision
from nearwise.learn.geometry.pairs import squared_lengths
from nearwise.use.questions import Questions

_POOL, _NEAR_SHARE, _TRIES = 500, 0.3, 50


def _ranks(spaces: list[np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """Each pair's best rank by length, among the distances."""
    return np.min([rankdata(squared_lengths(E, pairs)) for E in spaces], axis=0)


class _NearInEither(Questions):
    """`Questions` leaves out the pairs that were asked, and those whose answer follows."""

    def __init__(self, spaces: list[np.ndarray], answers: Judgements, seed: int) -> None:
        numbers, self._spaces = np.arange(len(spaces[0]))[:, None], spaces
        super().__init__(numbers, as_supervision(answers, len(numbers)), random_state=seed)

    def _choose(self, pool: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        # Too few "same" so far narrow the choice to nearer pairs, and too many widen it.
        same = self.answers.similar[self.answers.weights > 0]
        share = 2 * expit(0.25 * (2 * same.sum() - len(same)) - 1.5)
        ranks = _ranks(self._spaces, pool)
        return pool[rng.choice(np.flatnonzero(ranks <= max(share * len(pool), ranks.min())))]


def next_pair(spaces: list[np.ndarray], answers: Judgements, seed: int) -> tuple[int, ...] | None:
    """`spaces` are the coordinates of the rows, under each distance."""
    return _NearInEither(spaces, answers, seed).ask()


def next_triplet(
    spaces: list[np.ndarray], answers: Judgements, seed: int
) -> tuple[int, ...] | None:
    """A row, and two that are both fairly near it."""
    n, rng = len(spaces[0]), np.random.default_rng([seed, len(answers)])
    asked = {(answer.rows[0], frozenset(answer.rows)) for answer in answers}
    for _ in range(_TRIES * (n > 2)):
        drawn = rng.choice(n, min(n, _POOL), replace=False)
        row, pool = int(drawn[0]), drawn[1:]
        ranks = _ranks(spaces, np.column_stack([np.full_like(pool, row), pool]))
        near = pool[np.argsort(ranks)[: max(4, int(_NEAR_SHARE * len(pool)))]]
        triplet = row, *sorted(rng.choice(near, 2, replace=False).tolist())
        if (row, frozenset(triplet)) not in asked:
            return triplet
    return None
