"""Draw the guides' pictures, each from real fits. The teapots and the faces need --data."""

import argparse
import runpy
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn import datasets
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import nearwise as nw
from nearwise.report import plot_map

DOCS = Path(__file__).parent
EXAMPLES = DOCS.parent / "examples"


def panels(n_rows, n_columns, size=3.0):
    shape = size * n_columns, size * n_rows
    return pyplot.subplots(n_rows, n_columns, figsize=shape, layout="constrained")


def example(name):
    runpy.run_path(str(EXAMPLES / f"plot_{name}.py"))
    return pyplot.gcf()


def neighbourhoods(draw, n_rows, query, share, metrics):
    """Shade the region that holds this share of the rows nearest to the query, for each metric."""
    (X, y), (held, truth) = draw(n_rows, seed=0), draw(2000, seed=1)
    margin = 0.05 * np.ptp(X, axis=0)
    grid = np.meshgrid(*np.linspace(X.min(axis=0) - margin, X.max(axis=0) + margin, 200).T)
    figure, axes = panels(1, len(metrics))
    for (name, metric), ax in zip(metrics.items(), axes, strict=True):
        place = metric.fit(X, y).transform
        of_rows, of_grid = (
            np.linalg.norm(place(rows) - place(np.array([query])), axis=1)
            for rows in (X, np.dstack(grid).reshape(-1, 2))
        )
        levels = [0, np.quantile(of_rows, share)]
        ax.contourf(*grid, of_grid.reshape(200, 200), levels, colors="gainsboro")
        ax.scatter(*X.T, 12, [f"C{label}" for label in y], linewidths=0)
        ax.plot(*query, "k*", markersize=11)
        accuracy = KNeighborsClassifier(3).fit(place(X), y).score(place(held), truth)
        ax.set_title(f"{name}: {accuracy:.0%}")
    return figure


def stripes(n_rows, seed):
    """Two kinds of animal, one of which is a little longer for its weight."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    grams = rng.uniform(1000, 5000, n_rows)
    metres = 0.3 + grams / 10_000 + 0.07 * y + rng.normal(0, 0.012, n_rows)
    return np.column_stack([grams, metres]), y


def euclidean():
    metrics = {
        "Euclidean": FunctionTransformer(),
        "Standardised": StandardScaler(),
        "Learned": nw.RCA(),
    }
    figure = neighbourhoods(stripes, 40, [3000, 0.6], 0.25, metrics)
    figure.supxlabel("weight in grams", fontsize=10)
    figure.supylabel("length in metres", fontsize=10)
    return figure


def flat_rings(n_rows, seed):
    return datasets.make_circles(n_rows, noise=0.08, factor=0.6, random_state=seed)


def kernel():
    metrics = {"MCML": nw.MCML(), "MCML with a kernel": nw.Kernelized(nw.MCML())}
    figure = neighbourhoods(flat_rings, 60, [0.6, 0], 0.45, metrics)
    pyplot.setp(figure.axes, xticks=[], yticks=[])
    return figure


def online():
    table = pd.read_csv(files("nearwise") / "data" / "letter.csv")
    X, y = table.drop(columns="letter").to_numpy(float), table["letter"].to_numpy()
    rng = np.random.default_rng(0)

    def balanced_pairs(low, high, count):
        index = rng.integers(low, high, (20 * count, 2))
        same = y[index[:, 0]] == y[index[:, 1]]
        index = rng.permutation(np.vstack([index[same][: count // 2], index[~same][: count // 2]]))
        return index, y[index[:, 0]] == y[index[:, 1]]

    (stream, alike), (held, truth) = (
        balanced_pairs(0, 14_000, 8192),
        balanced_pairs(14_000, 20_000, 4000),
    )
    A, B, ends = X[held[:, 0]], X[held[:, 1]], 2 ** np.arange(8, 14)
    figure, ax = pyplot.subplots(figsize=(6.5, 3.4), layout="constrained")
    for metric in nw.POLA(), nw.LEGO():
        scores = []
        for batch in map(slice, [0, *ends], ends):
            metric.partial_fit(X, nw.Pairs(stream[batch], alike[batch], n_rows=len(X)))
            scores.append(roc_auc_score(truth, -metric.paired_distances(A, B)))
        ax.plot(ends, scores, "o-", label=type(metric).__name__)
    at_once = nw.ITML().fit(X, nw.Pairs(stream, alike, n_rows=len(X))).paired_distances(A, B)
    ax.axhline(roc_auc_score(truth, -at_once), color="C2", label="ITML, on all pairs at once")
    ax.axhline(
        roc_auc_score(truth, -np.linalg.norm(A - B, axis=1)), color="grey", label="Euclidean"
    )
    ax.set(xscale="log", xlabel="pairs seen", ylabel="ROC AUC on held-out pairs")
    ax.set_xticks(ends, ends)
    ax.minorticks_off()
    ax.legend()
    return figure


def digits():
    X, held, y, truth = train_test_split(*datasets.load_digits(return_X_y=True), random_state=0)
    metrics = nw.PCA(n_components=2), nw.Siamese(n_components=2, image_shape=(8, 8))
    figure, axes = panels(1, 2, size=4.4)
    for metric, ax in zip(metrics, axes, strict=True):
        plot_map(metric.fit(X, y).transform(held), truth, ax=ax)
        share = metric.score(held, truth)
        ax.set_title(f"{type(metric).__name__}: {share:.0%} lie nearest to their own digit")
    return figure


def mileage():
    miles = pd.read_csv(EXAMPLES / "mileage.csv", index_col=0)
    figure, ax = pyplot.subplots(figsize=(6, 2.2), layout="constrained")
    plot_map(nw.ClassicalMDS(metric="precomputed").fit_transform(miles), names=miles.index, ax=ax)
    return figure


def side_by_side(X, position, models, colours):
    figure, axes = panels(1, len(models))
    for model, ax in zip(models, axes, strict=True):
        ax.scatter(*model.fit_transform(X).T, c=position, s=4 if len(X) > 500 else 16, cmap=colours)
        ax.set(title=type(model).__name__, xticks=[], yticks=[])
        ax.set_aspect("equal", adjustable="datalim")
    return figure


def roll():
    models = nw.ClassicalMDS(), nw.Isomap(), nw.LaplacianEigenmaps(), nw.MVU()
    return side_by_side(*datasets.make_swiss_roll(2000, random_state=0), models, "viridis")


def teapots(folder):
    X = np.load(folder / "teapots100.npz")["X"]
    models = [kind(n_neighbors=2) for kind in (nw.Isomap, nw.LaplacianEigenmaps, nw.MVU)]
    return side_by_side(X, np.arange(len(X)), [nw.ClassicalMDS(), *models], "hsv")


def rings():
    """Three rings in a plane, and one column of louder noise."""
    rng = np.random.default_rng(0)
    y, angle = np.arange(900) % 3, rng.uniform(0, 2 * np.pi, 900)
    radius = 1 + y + rng.normal(0, 0.1, 900)
    return np.column_stack(
        [radius * np.cos(angle), radius * np.sin(angle), rng.normal(0, 4, 900)]
    ), y


def projections(folder):
    sets = {"rings": rings(), "wine": datasets.load_wine(return_X_y=True)}
    X, y = (np.load(folder / "yaleb.npz")[key] for key in "Xy")
    first = np.isin(y, np.unique(y)[:6])
    sets["faces"] = nw.PCA(n_components=60).fit_transform(X[first]), y[first]
    sets["digits"] = datasets.load_digits(return_X_y=True)
    figure, grid = panels(len(sets), 3, size=2.7)
    for (name, (X, y)), axes in zip(sets.items(), grid, strict=True):
        X, held, y, truth = train_test_split(X, y, test_size=0.4, random_state=0, stratify=y)
        for kind, ax in zip((nw.PCA, nw.LDA, nw.NCA), axes, strict=True):
            metric = kind(n_components=2).fit(X, y)
            plot_map(metric.transform(held), truth, ax=ax).get_legend().remove()
            ax.set_title(f"{name}, {kind.__name__}: {metric.score(held, truth):.0%}", fontsize=10)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the pictures to draw; by default, all")
    parser.add_argument("--data", type=Path, help="the benchmarks' data folder")
    options = parser.parse_args()
    pictures = {draw.__name__: draw for draw in (euclidean, kernel, online, digits, mileage, roll)}
    pictures |= {name: partial(example, name) for name in ("search", "matching", "values")}
    pictures["houses"] = partial(example, "prediction")
    if options.data:
        pictures |= {draw.__name__: partial(draw, options.data) for draw in (teapots, projections)}
    pyplot.switch_backend("agg")
    for name in options.names or pictures:
        pictures[name]().savefig(DOCS / "pictures" / f"{name}.png", dpi=90)
