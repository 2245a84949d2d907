import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit

from nearwise.core.workers import Workers
from nearwise.jobs.predict.network import Weights, gradients
from nearwise.learn.solvers import kernel_ridge
from nearwise.learn.solvers.kernel_ridge import Probe, fit_ridge, gradient_products

rng = np.random.default_rng(0)
E, NEW, WEIGHTS = rng.normal(size=(40, 3)), rng.normal(size=(6, 3)), rng.uniform(0.5, 2, 40)
Y = np.sin(E[:, :2]) + 0.3 * rng.normal(size=(40, 2))


@pytest.fixture
def workers():
    with Workers(2) as own:
        yield own


def exact(rows, penalty, queries):
    """Kernel ridge regression with a free intercept, from its dual equations."""
    K = np.exp(-cdist(E[rows], E[rows])) + np.diag(penalty / WEIGHTS[rows])
    system = np.pad(K, (0, 1), constant_values=1)
    system[-1, -1] = 0
    solved = np.linalg.solve(system, np.pad(Y[rows], ((0, 1), (0, 0))))
    return np.exp(-cdist(queries, E[rows])) @ solved[:-1] + solved[-1]


def left_out(penalty):
    rows = np.arange(40)
    return Y - np.vstack([exact(rows != row, penalty, E[[row]]) for row in rows])


def test_with_every_row_a_landmark_it_is_exact_and_so_is_leave_one_out(workers):
    probe = Probe(np.arange(40), WEIGHTS)
    ridge, residuals = fit_ridge(E, Y, WEIGHTS, E, workers, 30.0, probe)
    assert_allclose(ridge.predict(NEW, workers), exact(slice(None), ridge.penalty, NEW), atol=1e-6)
    assert_allclose(residuals, left_out(ridge.penalty), atol=1e-6)
    least = min(probe.error(left_out(penalty)) for penalty in np.logspace(-3, 2, 11))
    assert probe.error(residuals) < 1.03 * least < probe.error(left_out(30.0))


def test_landmarks_that_coincide_change_nothing(workers):
    fits = (fit_ridge(E, Y, WEIGHTS, rows, workers, 0.1)[0] for rows in (E[:9], E[[*range(9), 2]]))
    assert_allclose(*(fit.predict(NEW, workers) for fit in fits), atol=1e-6)


@pytest.mark.parametrize("n_targets", [1, 3, 20])
def test_gradient_products_match_finite_differences(n_targets, workers):
    targets = np.random.default_rng(1).normal(size=(40, n_targets))
    ridge, _ = fit_ridge(E, targets, WEIGHTS, E[:10], workers, 0.1)
    # A central difference is 0 across a landmark's own corner, as the method wants.
    steps = [
        ridge.predict(E + h, workers) - ridge.predict(E - h, workers) for h in 1e-3 * np.eye(3)
    ]
    slopes = np.array(steps) / 2e-3
    expected = np.einsum("int,jnt,n->ij", slopes, slopes, WEIGHTS)
    found = gradient_products(E, WEIGHTS, ridge, workers)
    assert_allclose(found, expected, atol=1e-4 * expected.max())


def test_the_logistic_fit_ends_where_the_gradient_of_its_loss_vanishes():
    shares, landmarks = (Y[:, :1] > 0.5).astype(float), E[:12]
    with Workers(1) as workers:
        ridge, _ = kernel_ridge.fit_log_odds(E, shares, WEIGHTS, landmarks, workers, 0.5)
    coefficients = ridge.coefficients
    K = np.exp(-cdist(E, landmarks))
    slopes = WEIGHTS[:, None] * (expit(K @ coefficients[:-1] + coefficients[-1]) - shares)
    assert_allclose(K.T @ slopes, -0.5 * K[:12] @ coefficients[:-1], atol=2e-3)
    assert abs(slopes.sum()) < 2e-3


@pytest.mark.parametrize(("n_outputs", "are_classes"), [(1, False), (1, True), (3, True)])
def test_the_networks_gradients_match_finite_differences(n_outputs, are_classes):
    own = np.random.default_rng(2)
    shapes = (3, 2), (5, 2), (5, n_outputs), (n_outputs,)
    net, truth = (
        Weights(*(2 * own.normal(size=s) for s in shapes)),
        np.eye(3)[own.integers(3, size=40)],
    )
    truth = truth[:, :n_outputs]

    def loss(net):
        scores = np.exp(-cdist(E @ net.map, net.centres)) @ net.outputs + net.intercepts
        if not are_classes:
            return np.mean((scores - truth) ** 2) / 2
        both = np.pad(scores, ((0, 0), (0, int(n_outputs == 1))))
        return np.mean(np.logaddexp.reduce(both, axis=1) - np.sum(scores * truth, axis=1))

    for name, gradient in gradients(net, E, truth, are_classes)._asdict().items():
        ends = (net._replace(**{name: getattr(net, name) + h * gradient}) for h in (1e-5, -1e-5))
        slope = np.subtract(*map(loss, ends)) / 2e-5
        assert slope == pytest.approx(np.sum(gradient**2), rel=0.05)  # Its corners are rounded.
