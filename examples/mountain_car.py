"""Value a fixed policy in Gymnasium's MountainCar, and check it against Monte Carlo returns."""

import argparse
from pathlib import Path

import gymnasium
import numpy as np
from matplotlib.figure import Figure

from nearwise.rl import BellmanBasis

DISCOUNT = 0.98
car, rng = gymnasium.make("MountainCar-v0").unwrapped, np.random.default_rng(0)


def step(state):
    """The policy pushes the way that the car is moving, but one time in ten acts at random."""
    car.state = state
    action = rng.integers(3) if rng.random() < 0.1 else 2 * (state[1] >= 0)
    return car.step(int(action))[:3]


def episode(state):
    ended = False
    while not ended:
        following, reward, ended = step(state)
        yield state, reward, following, ended
        state = following


def mean_return(state, repeats=10):
    runs = ([reward for _, reward, _, _ in episode(state)] for _ in range(repeats))
    return np.mean([np.polyval(rewards[::-1], DISCOUNT) for rewards in runs])


def visited(n_episodes):
    starts = rng.uniform([-1.2, -0.07], [0.5, 0.07], (n_episodes, 2))
    return [
        np.array(column) for column in zip(*(t for s in starts for t in episode(s)), strict=True)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--episodes", type=int, default=600)
    options = parser.parse_args()
    transitions = visited(options.episodes)
    model = BellmanBasis(DISCOUNT, n_components=2, n_cells=144, max_features=2500).fit(*transitions)
    states = rng.permutation(visited(100)[0])[:300]
    values, returns = model.predict(states), np.array([mean_return(state) for state in states])
    error = np.sqrt(np.mean((values - returns) ** 2)) / returns.std()
    print(f"{len(transitions[0])} transitions and {len(model.coef_)} features")
    print(f"RMS error on new states: {error:.2f} of the returns' standard deviation")

    figure = Figure((9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    dots = left.scatter(*transitions[0].T, c=model.predict(transitions[0]), s=3, linewidths=0)
    figure.colorbar(dots, label="estimated value")
    left.set(xlabel="position", ylabel="velocity")
    right.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    right.scatter(returns, values, s=10)
    right.set(xlabel="mean Monte Carlo return", ylabel="estimated value", title="New states")
    figure.savefig(options.picture, dpi=90)
