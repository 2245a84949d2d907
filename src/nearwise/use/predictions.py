"""A prediction with all that comes with it, and the one that a query's nearest rows give."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise.judge.conformal import error_bound
from nearwise.supervise.labels import CLASS_VOTERS
from nearwise.supervise.targets import REAL_VOTERS
from nearwise.supervise.values import vote


class Predictions(NamedTuple):
    """Each part has an entry for each query, or is None if it does not apply."""

    prediction: np.ndarray
    probability: np.ndarray | None = None
    """That of the predicted class."""
    interval: np.ndarray | None = None
    """The low and the high end, for a number."""
    is_far: np.ndarray | None = None
    rows: np.ndarray | None = None
    """The positions of the known rows that the prediction rests on, the heaviest first."""
    weights: np.ndarray | None = None
    n_half: np.ndarray | None = None
    """How few of a predictor's training rows carry half of the weight."""
    sets: np.ndarray | None = None
    """For a classifier, whether each of its classes stays in at the coverage."""


def count_voters(k: int | None, *, is_real: bool) -> int:
    """By default, as many as a fit is tested with."""
    if k is not None:
        return k
    return REAL_VOTERS if is_real else CLASS_VOTERS


def by_voters(
    targets: np.ndarray,
    voters: np.ndarray,
    coverage: float | None = None,
    errors: np.ndarray | None = None,
) -> Predictions:
    """The mean of `targets` that are floats, or else their commonest class.

    `voters` holds the positions of each query's nearest rows, of which the nearest settles a tie.
    `errors` are the sorted ones of held-out rows, from which an interval takes its width.
    """
    votes, weights = targets[voters], np.full(voters.shape, 1 / voters.shape[1])
    if targets.dtype.kind != "f":
        if coverage is not None:
            raise ValueError(
                "coverage= is for a target that is a number, or for a predictor. For classes, the "
                "output already says how many of the neighbours agree."
            )
        codes, classes = pd.factorize(votes.ravel())
        winners = vote(codes := codes.reshape(voters.shape))
        shares = np.mean(codes == winners[:, None], axis=1)
        return Predictions(classes[winners], shares, rows=voters, weights=weights)
    means, interval = votes.mean(axis=1), None
    if coverage is not None:
        if errors is None or targets.ndim > 1:
            raise ValueError(
                "An interval needs the errors that were measured when the model was tested, and "
                "this model holds none. Fit it again on this one target of numbers."
            )
        if voters.shape[1] != REAL_VOTERS:
            raise ValueError(
                f"The intervals were measured for {REAL_VOTERS} neighbours, so they do not hold "
                f"for {voters.shape[1]}."
            )
        interval = means[:, None] + error_bound(errors, coverage) * np.array([-1, 1])
    return Predictions(means, interval=interval, rows=voters, weights=weights)
