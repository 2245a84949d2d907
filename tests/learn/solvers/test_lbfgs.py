import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from nearwise.learn.solvers.lbfgs import LBFGS


def test_it_finds_the_bottom_of_rosenbrocks_valley_without_ever_rising():
    solver = LBFGS(lambda x: (rosen(x), rosen_der(x)), np.array([0.3, 1.4, 0.8, 2.0]))
    values = [solver.value]
    while len(values) < 300 and solver.step():
        values.append(solver.value)
    assert_allclose(solver.x, 1, atol=1e-6)
    assert np.all(np.diff(values) <= 0)


def test_it_crosses_kinks():
    centre = np.array([1.0, -2.0, 3.0])
    solver = LBFGS(lambda x: (np.abs(x - centre).sum(), np.sign(x - centre)), np.full(3, 0.5))
    for _ in range(100):
        solver.step()
    assert_allclose(solver.x, centre, atol=1e-4)
