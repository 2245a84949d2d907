"""The smoother's leave-one-out tuning, against fits that really leave a row out."""

import numpy as np
from numpy.testing import assert_allclose

from nearwise.core.workers import Workers
from nearwise.jobs.predict.smoother import _leverages, refit_smoother, tune_smoother
from nearwise.learn.solvers.kernel_ridge import Probe


def test_leverages_give_the_neighbours_residuals_without_a_row():
    rng = np.random.default_rng(0)
    E, Y, weights = rng.normal(size=(60, 3)), rng.normal(size=(60, 1)), rng.uniform(1, 2, 60)
    with Workers(1) as workers:
        whole = tune_smoother(E, Y, weights, 15, Probe(np.arange(15, 60), weights[15:]), workers)
        without = refit_smoother(E[:-1], Y[:-1], weights[:-1], 15, whole, workers)
        near = without.nearest(E[-1:])
        miss = Y[-1] - without._replace(gain=0).predict(E[-1:], near, workers)
        pulls = weights[-1] * _leverages(whole, E[-1:], near, workers)
    rows = near.rows[0]
    assert_allclose(whole.residuals[rows] + pulls.T * miss, without.residuals[rows], atol=1e-6)
