"""Small seeded data sets."""

import numpy as np


def hidden_classes(n=72, d=5, n_classes=3, seed=0, blur=0.08):
    """Classes that differ along the first column alone, drowned by louder columns."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % n_classes
    return np.column_stack([y + rng.normal(0, blur, n), rng.normal(0, 2.5, (n, d - 1))]), y


def overlapping_classes(n=24, d=3, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    return rng.normal(size=(n, d)) + rng.normal(size=(n_classes, d))[y], y


def rings(n=240, n_noise=0, seed=0):
    rng = np.random.default_rng(seed)
    y, angle = np.arange(n) % 2, rng.uniform(0, 2 * np.pi, n)
    plane = (1 + y + rng.normal(0, 0.06, n)) * np.array([np.cos(angle), np.sin(angle)])
    return np.column_stack([plane.T, rng.normal(0, 1.2, (n, n_noise))]), y
