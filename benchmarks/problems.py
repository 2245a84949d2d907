"""The benchmark's data sets, split into training and test rows."""

from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def standard_split(folder, name, *, divisor=1.0, dimensions=None):
    data = np.load(folder / f"{name}.npz")
    X, y, n_train = data["X"].astype(float) / divisor, data["y"], int(data["n_train"])
    if dimensions:
        X = PCA(dimensions, svd_solver="covariance_eigh").fit(X[:n_train]).transform(X)
    return Problem(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def letter(folder, n_train=14000):
    data = np.load(folder / "letter.npz")
    X, y = data["X"].astype(float), data["y"]
    return Problem(X[:n_train], y[:n_train], X[14000:], y[14000:])


PROBLEMS = {
    "letter": letter,
    "letter5000": lambda folder: letter(folder, 5000),
    "isolet": lambda folder: standard_split(folder, "isolet", dimensions=172),
    "mnist": lambda folder: standard_split(folder, "mnist", divisor=255, dimensions=164),
}
