"""The energy rule (Weinberger and Saul 2009): the label that would add least to LMNN's loss."""

from dataclasses import dataclass

import numpy as np

from nearwise.core.jit import kernel
from nearwise.core.workers import Workers, spans

_MOST_PROBES = 10_000  # Each is compared with every row, and these tell two margins apart.


@dataclass(frozen=True)
class Energy:
    rows: np.ndarray  # embedded, and sorted by label
    labels: np.ndarray
    margins: np.ndarray  # 1 plus each squared target distance, or 0 where there is no target
    pull_weight: float
    n_jobs: int | None

    def classify(
        self, queries: np.ndarray, margin: float, own_rows: np.ndarray | None = None
    ) -> np.ndarray:
        """`margin` lies beyond the query's own targets. Each query ignores its `own_rows`."""
        centre = np.median(self.rows[:: 1 + len(self.rows) // 128], axis=0)
        rows, queries = self.rows - centre, queries - centre
        left = np.column_stack([-2 * queries, np.vecdot(queries, queries), np.ones(len(queries))])
        right = np.vstack([rows.T, np.ones(len(rows)), np.vecdot(rows, rows)])
        starts = np.searchsorted(self.labels, np.arange(self.labels[-1] + 2))
        settings = starts, self.margins, self.margins.max(axis=1), float(self.pull_weight), margin
        answers = np.zeros(len(queries), np.intp)

        def answer(block: slice) -> None:
            D = left[block] @ right
            if own_rows is not None:
                D[np.arange(len(D)), own_rows[block]] = np.inf
            _choose(D, *settings, answers[block])

        with Workers(self.n_jobs) as workers:
            workers.map(answer, spans(len(queries), 16 + (1 << 17) // len(rows)))
        return answers

    def better_margin(self) -> float:
        """The paper's 1, unless the 0 of its authors' code clearly errs less on left-out rows."""
        probes = np.arange(0, len(self.rows), -(-len(self.rows) // _MOST_PROBES))
        without, usual = (
            self.classify(self.rows[probes], margin, probes) == self.labels[probes]
            for margin in (0.0, 1.0)
        )
        gain = without.astype(float) - usual
        return 0.0 if gain.sum() > 2 * np.linalg.norm(gain) else 1.0


@kernel
def _choose(
    distances: np.ndarray,
    starts: np.ndarray,
    margins: np.ndarray,
    reach: np.ndarray,
    pull_weight: float,
    margin: float,
    answers: np.ndarray,
) -> None:
    n_classes, k, push = len(starts) - 1, margins.shape[1], 1 - pull_weight
    nearest, invaded, partial = np.empty((n_classes, k)), np.empty(n_classes), np.empty(n_classes)
    for query in range(len(distances)):
        D = distances[query]
        nearest[:], invaded[:] = np.inf, 0
        for c in range(n_classes):
            for row in range(np.uint64(starts[c]), np.uint64(starts[c + 1])):
                if D[row] < reach[row]:
                    for j in range(k):
                        invaded[c] += max(margins[row, j] - D[row], 0.0)
                if D[row] < nearest[c, k - 1]:
                    carried = D[row]
                    for j in range(k):
                        if carried < nearest[c, j]:
                            nearest[c, j], carried = carried, nearest[c, j]
        everywhere = invaded.sum()
        for c in range(n_classes):
            # A small class repeats its farthest row, or it would be favoured for its fewer terms.
            for j in range(1, k):
                if nearest[c, j] == np.inf:
                    nearest[c, j] = nearest[c, j - 1]
            partial[c] = pull_weight * min(nearest[c].sum(), 1e308) + push * (
                everywhere - invaded[c]
            )
        # The last term is dear and never negative, so it is added only where it can matter.
        least = np.inf
        while partial.min() < least:
            c = int(partial.argmin())
            energy, partial[c], edge = partial[c], np.inf, margin + nearest[c, k - 1]
            for row in range(len(D)):
                if D[row] < edge and not starts[c] <= row < starts[c + 1]:
                    for j in range(k):
                        energy += push * max(margin + nearest[c, j] - D[row], 0.0)
            if energy < least:
                least, answers[query] = energy, c
