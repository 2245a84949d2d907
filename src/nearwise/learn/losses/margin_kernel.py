"""Compiled forms of the losses whose array form is too slow on a CPU."""

import numpy as np

from nearwise.core.jit import kernel


@kernel
def margin_loss(
    D: np.ndarray,
    first_row: int,
    starts: np.ndarray,
    heads: np.ndarray,
    multiplicity: np.ndarray,
    labels: np.ndarray,
    pull_weight: float,
    width: float,
    most: int,
    weights: np.ndarray,
) -> float:
    """`MarginLoss`, with the derivatives written to `weights`."""
    value, one, steepness = 0.0, np.uint64(1), 1 / width
    violators = np.empty(len(D), np.uint64)
    for a in range(len(starts) - 1):
        begin, end = np.uint64(starts[a]), np.uint64(starts[a + 1])
        split, outermost = begin, 0.0
        while split < end and labels[heads[split]] == labels[first_row + a]:
            value += pull_weight * D[split]
            outermost = max(outermost, 1.0 + D[split] + width / 2)
            split += one
        # Most impostors are near misses. Sift them out first, without a branch.
        count = np.uint64(0)
        for edge in range(split, end):
            weights[edge], violators[count] = 0, edge
            count += np.uint64(D[edge] < outermost)
        if 0 < most < count:
            for rank in range(most):
                for later in range(rank + 1, np.int64(count)):
                    if D[violators[later]] < D[violators[rank]]:
                        violators[rank], violators[later] = violators[later], violators[rank]
            count = np.uint64(most)
        push = (1 - pull_weight) * multiplicity[a]
        for target in range(begin, split):
            margin, slopes, hinges = 1.0 + D[target] + width / 2, 0.0, 0.0
            for position in range(count):
                edge = violators[position]
                excess = margin - D[edge]
                slope = min(max(excess * steepness, 0.0), 1.0)
                slopes += slope
                hinges += slope * (excess - slope * width / 2)
                weights[edge] -= push * slope
            value += push * hinges
            weights[target] = pull_weight + push * slopes
    return value
