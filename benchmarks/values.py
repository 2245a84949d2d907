"""BellmanBasis on a chain with a known value function, hidden among noise by a rotation."""

import numpy as np
from scipy.stats import ortho_group

from measures import timed
from nearwise.rl import BellmanBasis
from tables import header, line

N_NOISE, N_TRANSITIONS = 9, 20_000
# Each chain's states, discount, chance of a step to the right, and rewards along it.
CHAINS = {
    "two rewards": (50, 0.9, 0.5, lambda x: np.isin(np.round(49 * x), (9, 40)) * 1.0),
    "a wave": (100, 0.95, 0.6, lambda x: np.sin(4 * np.pi * x)),
    "one goal": (20, 0.9, 0.7, lambda x: (x == 1) * 1.0),
}


def hidden_chain(n_states, discount, right, reward, seed):
    """Return the transitions, then new states and their true values."""
    rng, places = np.random.default_rng(seed), np.linspace(0, 1, n_states)
    steps = np.clip(np.arange(n_states)[:, None] + [1, -1], 0, n_states - 1)
    P = right * np.eye(n_states)[steps[:, 0]] + (1 - right) * np.eye(n_states)[steps[:, 1]]
    values = np.linalg.solve(np.eye(n_states) - discount * P, reward(places))
    rotation = ortho_group.rvs(1 + N_NOISE, random_state=seed)

    def seen(states):
        noise = rng.normal(0, places.std(), (len(states), N_NOISE))
        return np.column_stack([places[states], noise]) @ rotation

    now, new = rng.integers(n_states, size=(2, N_TRANSITIONS))
    following = steps[now, (rng.random(len(now)) >= right).astype(int)]
    return (seen(now), reward(places)[now], seen(following)), seen(new), values[new]


def measure(chain, seed):
    transitions, states, values = hidden_chain(*chain, seed)
    model, seconds = timed(BellmanBasis(chain[1]).fit, *transitions)
    size = len(model.coef_)
    rivals = [
        BellmanBasis(chain[1], projection=kind, max_features=size, patience=None).fit(*transitions)
        for kind in ("random", "pca")
    ]
    errors = [np.sqrt(np.mean((m.predict(states) - values) ** 2)) for m in (model, *rivals)]
    return size, seconds, *(np.array(errors) / values.std())


def run(options):
    title = "Value functions: RMS error on new states over the value's deviation, mean of 5 draws"
    header(title, "chain", "features", "seconds", "learned", "worst draw", "random", "PCA")
    for name, chain in CHAINS.items():
        results = np.array([measure(chain, seed) for seed in range(5)])
        size, seconds, learned, *rivals = results.mean(axis=0)
        errors = learned, results[:, 2].max(), *rivals
        line(name, f"{size:.0f}", f"{seconds:.1f}", *(f"{error:.3f}" for error in errors))
