"""The benchmark's data sets, split into training and test rows."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split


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


def delve(folder, name, rows=slice(4096)):
    """Train on part of the first half, and test on the second."""
    data = np.load(folder / f"{name}.npz")
    return Problem(data["X"][rows], data["y"][rows], data["X"][4096:], data["y"][4096:])


def whole(folder, name):
    if name in ("iris", "wine"):
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    data = np.load(folder / f"{name}.npz")
    return data["X"].astype(float), data["y"]


def random_splits(folder, name, count, *, test_size=0.3):
    """For orl, 7 and 3 images of each person."""
    X, y = whole(folder, name)
    for seed in range(count):
        strata = y if name == "orl" else None
        parts = train_test_split(X, y, test_size=test_size, random_state=seed, stratify=strata)
        yield Problem(parts[0], parts[2], parts[1], parts[3])


def random_pairs(y, count, seed=0):
    """Half similar, marked +1, and half dissimilar, marked -1."""
    a, b = np.random.default_rng(seed).integers(len(y), size=(2, 100 * count))
    kinds = (y[a] == y[b]) & (a != b), y[a] != y[b]
    chosen = np.column_stack([np.flatnonzero(kind)[: count // 2] for kind in kinds]).ravel()
    return np.column_stack([a[chosen], b[chosen]]), np.tile([1, -1], count // 2)


def blobs(n, d, seed=0):
    """Ten classes of three blobs each, in 8 directions that a rotation hides among louder noise."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    centres, rotation = 1.5 * fixed.normal(size=(30, 8)), np.linalg.qr(fixed.normal(size=(d, d)))[0]
    blob, X = rng.integers(30, size=n), 2 * rng.standard_normal((n, d), np.float32)
    X[:, :8] = X[:, :8] / 3 + centres[blob]
    return X @ rotation.astype(np.float32), blob % 10


def loud_columns(n, seed=0):
    """Twenty overlapping classes in the first 8 of 32 columns, among louder noise."""
    rng = np.random.default_rng(seed)
    y, centres = rng.integers(20, size=n), rng.normal(size=(20, 8))
    X = rng.standard_normal((n, 32), np.float32) * np.repeat(np.float32([0.6, 2]), [8, 24])
    X[:, :8] += centres[y]
    return X, y


def is_at_hand(folder, name):
    """letter comes with the package, and any other set is a file in the data folder."""
    return name.startswith("letter") or (folder is not None and (folder / f"{name}.npz").exists())


PROBLEMS = {
    "kin8nm": lambda folder: delve(folder, "kin8nm"),
    "letter": letter,
    "letter5000": lambda folder: letter(folder, 5000),
    "isolet": lambda folder: standard_split(folder, "isolet", dimensions=172),
    "satimage": lambda folder: next(random_splits(folder, "satimage", 1)),
    "mnist": lambda folder: standard_split(folder, "mnist", divisor=255, dimensions=164),
}
