import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.stats import ortho_group

from nearwise.rl import BellmanBasis
from nearwise.rl.basis import lstd
from nearwise.rl.projections import refined

N = 12


def walk(n, seed=0):
    rng = np.random.default_rng(seed)
    now = rng.integers(N, size=n)
    return now, np.sin(now / 2), np.clip(now + rng.choice([-1, 1], n), 0, N - 1)


def exact_values(now, following, discount, ended=0):
    P = np.zeros((N, N))
    np.add.at(P, (now, following), (1 - ended) / np.bincount(now)[now])
    return np.linalg.solve(np.eye(N) - discount * P, np.sin(np.arange(N) / 2))


def hidden(states, seed):
    noise = np.random.default_rng(seed).normal(0, 4, (len(states), 3))
    return np.column_stack([states, noise]) @ ortho_group.rvs(4, random_state=0)


def test_lstd_with_a_feature_for_each_state_is_the_closed_form():
    now, rewards, following = walk(500)
    first, second = (sparse.csr_array(np.eye(N)[states]) for states in (now, following))
    assert_allclose(lstd(first, 0.9 * second, rewards, 0), exact_values(now, following, 0.9))


def test_a_learned_projection_finds_the_chain_that_others_miss():
    now, rewards, following = walk(1500)
    data = (hidden(now, 1), rewards, hidden(following, 2))
    truth = exact_values(now, following, 0.8)[now]
    model = BellmanBasis(0.8, patience=2).fit(*data)
    rival = BellmanBasis(
        0.8, projection="random", patience=None, max_features=len(model.coef_)
    ).fit(*data)
    ours, theirs = (np.std(m.predict(hidden(now, 3)) - truth) / truth.std() for m in (model, rival))
    assert ours < min(0.2, theirs / 2)
    assert_allclose(model.transform(data[0]) @ model.coef_, model.predict(data[0]))


@pytest.mark.parametrize("p", [1, 2, 3])
def test_refining_turns_a_rough_projection_onto_the_true_one(p):
    rng = np.random.default_rng(p)
    states, true = rng.normal(size=(4000, 6)) * [1, 1, 1, 1, 10, 0.1], np.eye(p, 6)
    errors = np.cos(2 * states @ true.T).sum(axis=1) + rng.normal(0, 0.2, 4000)
    rough = 3 * (true + rng.normal(0, 0.1, true.shape) / states.std(axis=0))
    before, after = (
        subspace_angles(states @ L.T, states @ true.T).max()
        for L in (rough, refined(rough, states, errors))
    )
    assert after < min(0.03, before / 3)


def test_nothing_follows_a_terminal_transition():
    now, rewards, following = walk(1000)
    ended = following == 0
    model = BellmanBasis(1.0, ridge=0, patience=1).fit(
        now[:, None], rewards, following[:, None], ended
    )
    assert_allclose(
        model.predict(np.arange(N)[:, None]), exact_values(now, following, 1, ended), atol=1e-6
    )


def test_rewards_that_ignore_the_state_get_one_value_and_a_warning():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="no projection"):
        model = BellmanBasis(0.5).fit(
            rng.normal(size=(400, 2)), rng.normal(3, 1, 400), rng.normal(size=(400, 2))
        )
    assert model.predict([[0, 0], [9, 9]]) == pytest.approx([6, 6], abs=0.3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.ones(3)}, "50 states but 3 rewards"),
        ({"rewards": np.full(50, np.nan)}, "NaN"),
        ({"terminal": np.full(50, 2)}, "True or False"),
        ({"next_states": np.ones((50, 2))}, "2 features"),
    ],
)
def test_bad_transitions_are_named(change, message):
    now, rewards, following = walk(50)
    with pytest.raises(ValueError, match=message):
        BellmanBasis().fit(
            **{"states": now[:, None], "rewards": rewards, "next_states": following[:, None]}
            | change
        )
