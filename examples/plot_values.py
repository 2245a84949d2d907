"""
Valuing a policy
================

``BellmanBasis`` estimates the value of each state under a fixed policy, from recorded transitions.
The data is simulated by MountainCar, in which a weak car must swing to climb out of a valley. This
needs ``pip install gymnasium``. :doc:`The guide </values>` explains the method.
"""

import gymnasium
import matplotlib.pyplot as plt
import numpy as np

from nearwise.rl import BellmanBasis

DISCOUNT = 0.98
car, rng = gymnasium.make("MountainCar-v0").unwrapped, np.random.default_rng(0)


def episode(state):
    """Push the way that the car is moving, but one time in ten act at random."""
    car.state, ended = state, False
    while not ended:
        action = rng.integers(3) if rng.random() < 0.1 else 2 * (state[1] >= 0)
        following, reward, ended = car.step(int(action))[:3]
        yield state, reward, following, ended
        state = following


starts = rng.uniform([-1.2, -0.07], [0.5, 0.07], (50, 2))
steps = [step for start in starts for step in episode(start)]
states, rewards, next_states, ended = map(np.array, zip(*steps, strict=True))

model = BellmanBasis(DISCOUNT, n_components=2, n_cells=64, patience=1)
model.fit(states, rewards, next_states, ended)

# %%
# Check the estimates on the states of new episodes, against the discounted rewards that follow
# them.
starts = rng.uniform([-1.2, -0.07], [0.5, 0.07], (20, 2))
new = rng.permutation([step[0] for start in starts for step in episode(start)])[:100]
returns = [np.polyval([step[1] for step in episode(state)][::-1], DISCOUNT) for state in new]
print(f"Correlation of estimates and returns: {np.corrcoef(model.predict(new), returns)[0, 1]:.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
dots = left.scatter(*states.T, c=model.predict(states), s=5, linewidths=0)
figure.colorbar(dots, label="estimated value")
left.set(xlabel="position", ylabel="velocity", title="Recorded states")
right.axline((0, 0), slope=1, color="grey", linewidth=0.8)
right.scatter(returns, model.predict(new), s=10)
right.set(xlabel="discounted return", ylabel="estimated value", title="New states")
plt.show()
