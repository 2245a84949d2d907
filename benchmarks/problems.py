"""The benchmark's data sets, split into training and test rows."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd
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
    table = pd.read_csv(files("nearwise") / "data" / "letter.csv")
    y = np.unique(table.pop("letter").to_numpy(str), return_inverse=True)[1]
    X = np.ascontiguousarray(table, float)
    return Problem(X[:n_train], y[:n_train], X[14000:], y[14000:])


PROBLEMS = {
    "letter": letter,
    "letter5000": lambda folder: letter(folder, 5000),
    "isolet": lambda folder: standard_split(folder, "isolet", dimensions=172),
    "mnist": lambda folder: standard_split(folder, "mnist", divisor=255, dimensions=164),
}
