from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import nearwise as nw
import plain
from samples import hidden_classes, overlapping_classes, rings


def letters():
    table = pd.read_csv(files("nearwise") / "data" / "letter.csv", nrows=2500)
    return table.drop(columns="letter").to_numpy(), table["letter"].to_numpy(str)


@pytest.mark.parametrize(
    "load",
    [
        letters,
        lambda: load_digits(return_X_y=True),
        lambda: overlapping_classes(2000, 6),
        lambda: hidden_classes(1500, 8, blur=0.5),
    ],
)
def test_lists_agree_with_the_dense_objective_to_three_rows_in_a_thousand(load):
    X, y = load()
    metric = nw.NCA().fit(X, y)
    assert abs(metric.objective_ - plain.nca_objective(metric.transform(X), y)) < 0.003 * len(X)


@pytest.mark.parametrize("n", [100, 3200])
def test_a_narrow_map_converges_and_reports_the_exact_objective(n):
    X, y = overlapping_classes(n, 6)
    metric = nw.NCA(n_components=2).fit(X, y)
    assert metric.objective_ == pytest.approx(plain.nca_objective(metric.transform(X), y))


def test_without_the_pull_a_tight_fit_is_stationary():
    X, y = overlapping_classes(n=120, d=2, n_classes=2, seed=3)
    L = nw.NCA(alpha=0, tol=1e-12).fit(X, y).components_
    assert abs(plain.slope(lambda L: plain.nca_objective(X @ L.T, y), L)).max() < 1e-3


def test_two_components_find_rings_among_noise():
    X, y = rings(n_noise=4)
    assert plain.nearest_accuracy(nw.NCA(n_components=2).fit_transform(X, y), y) > 0.97


def test_few_rows_of_an_embedding_do_not_spoil_it():
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 20
    X = rng.normal(size=(20, 120))[y] + 2 * rng.normal(size=(1200, 120))
    metric = nw.NCA().fit(X[:200], y[:200])
    assert metric.score(X[200:], y[200:]) > plain.nearest_accuracy(X[200:], y[200:]) - 0.02
