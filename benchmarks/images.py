"""Siamese networks on digits, and on faces of people that they have not seen."""

import warnings

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.metrics import roc_curve
from sklearn.neighbors import KNeighborsClassifier

import nearwise as nw
from measures import timed
from problems import standard_split, whole
from tables import header, line

BUDGET = 180


def trained(X, y, shape, **options):
    with warnings.catch_warnings(action="ignore"):
        return timed(nw.Siamese(image_shape=shape, time_budget=BUDGET, **options).fit, X, y)


def digits(folder, name, side):
    problem = standard_split(folder, name)
    model, seconds = trained(problem.X, problem.y, (side, side))
    errors = []
    for embed in np.asarray, model.transform:
        knn = KNeighborsClassifier(3, weights="distance").fit(embed(problem.X), problem.y)
        errors.append(f"{100 * (1 - knn.score(embed(problem.X_test), problem.y_test)):.2f}")
    line(f"{name}, 3-NN error %", *errors, f"{seconds:.0f}")


def equal_error_rate(E, y):
    accepted, found, _ = roc_curve(pdist(y[:, None]) == 0, -pdist(E), drop_intermediate=False)
    return 100 * np.maximum(accepted, 1 - found).min()


def faces(folder, seeds=range(5), **options):
    """Train on 30 people, and verify every pair of images of the other 10."""
    (X, y), results = whole(folder, "orl"), []
    for seed in seeds:
        new = np.isin(y, np.random.default_rng(seed).permutation(np.unique(y))[:10])
        model, seconds = trained(X[~new], y[~new], (112, 92), **options)
        pca = PCA(50, random_state=0).fit(X[~new])
        results.append(
            [*(equal_error_rate(m.transform(X[new]), y[new]) for m in (pca, model)), seconds]
        )
    plain, learned, seconds = np.mean(results, axis=0)
    line(
        "orl, equal error rate %; plain is PCA to 50",
        f"{plain:.2f}",
        f"{learned:.2f}",
        f"{seconds:.0f}",
    )
    return results


def run(options):
    if options.data:
        header(
            f"Siamese networks, with a budget of {BUDGET} s", "job", "plain", "learned", "seconds"
        )
        digits(options.data, "mnist", 28)
        digits(options.data, "usps", 16)
        faces(options.data)
