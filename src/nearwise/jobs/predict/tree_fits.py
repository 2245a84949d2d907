"""A predictor's trees: grown once for its test, and once more for its model."""

from typing import NamedTuple

import numpy as np

from nearwise.jobs.predict.spaces import Table
from nearwise.jobs.predict.trees import Growth, Splits, Trees, fit_trees, grow_while_it_helps


class Grown(NamedTuple):
    """Trees that were grown without the test rows, and their scores of them."""

    splits: Splits
    scores: np.ndarray


def grow_for_test(
    table: Table, train: np.ndarray, held: np.ndarray, seed: int, deadline: float
) -> Grown:
    """Each half of the `held` rows is scored by as many trees as suit the other half."""
    is_odd, is_even = table.halves(held)
    growth = Growth(table.sample(train), table.layout, table.is_logistic, seed, table.X[held])
    weights = table.data.validation.weights[held] * np.array([is_odd, is_even, is_odd | is_even])
    facts = table.targets[held], weights, table.is_logistic, deadline
    (_, by_odd), (_, by_even), (count, _) = grow_while_it_helps(growth, *facts)
    return Grown(growth.splits(count), np.where(is_odd[:, None], by_even, by_odd))


def grow_again(
    table: Table, tested: Splits, rows: np.ndarray, seed: int, deadline: float
) -> Splits:
    sample = table.sample(rows)
    growth = Growth(sample, table.layout, table.is_logistic, seed, sample.X[:0])
    # More rows bear more trees before they overfit.
    growth.grow(round(len(tested.cuts) * np.sqrt(len(sample.X) / tested.n_rows)), deadline)
    return growth.splits(growth.count)


def fit_on_all(table: Table, splits: Splits) -> Trees:
    sample = table.sample(table.data.validation.rows)
    return fit_trees(splits, sample, table.layout, table.is_logistic)
