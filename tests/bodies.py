"""Generated meshes: a closed tube whose girth is its identity and whose bend is its pose."""

import numpy as np


def tube(girth=0.2, bend=0.0, bulge=0.3, rings=24, around=12):
    height, angle = np.meshgrid(
        np.linspace(-1, 1, rings), np.arange(around) * 2 * np.pi / around, indexing="ij"
    )
    radius = girth * (1 + bulge * np.sin(3 * height)) * (1 + 0.1 * np.cos(angle) ** 3)
    x, y, z = np.vstack([
        np.dstack([radius * np.cos(angle), radius * np.sin(angle), height]).reshape(-1, 3),
        [[0, 0, -1.05], [0, 0, 1.05]],
    ]).T  # fmt: skip
    if bend:
        x, z = (x + 1 / bend) * np.cos(bend * z) - 1 / bend, (x + 1 / bend) * np.sin(bend * z)
    grid = np.arange(rings * around).reshape(rings, around)
    turned = np.roll(grid, -1, axis=1)
    poles = np.full((2, around), grid.size) + np.array([[0], [1]])
    corners = [
        (grid[:-1], turned[:-1], turned[1:]),
        (grid[:-1], turned[1:], grid[1:]),
        (poles[0], turned[0], grid[0]),
        (poles[1], grid[-1], turned[-1]),
    ]
    return np.column_stack([x, y, z]), np.vstack(
        [np.stack(c, axis=-1).reshape(-1, 3) for c in corners]
    )


def troupe(n_kinds=3, n_poses=5, seed=0):
    """The kinds differ a little in girth, and each pose bends and bulges in its own way."""
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(n_kinds), n_poses)
    return [tube(0.2 + 0.004 * kind, rng.uniform(0.1, 1), rng.uniform(0.1, 0.5)) for kind in y], y
