"""Draw the manual's maps. The teapots and the faces need the benchmarks' data folder."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn import datasets
from sklearn.model_selection import train_test_split

import nearwise as nw
from nearwise.report import plot_map


def panels(n_rows, n_columns, size=3.0):
    shape = size * n_columns, size * n_rows
    return pyplot.subplots(n_rows, n_columns, figsize=shape, layout="constrained")


def mileage():
    miles = pd.read_csv(Path(__file__).with_name("mileage.csv"), index_col=0)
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


def swiss_roll():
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
    if folder:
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
    parser.add_argument("output", type=Path, help="the folder for the pictures")
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    figures = {"mileage": mileage(), "roll": swiss_roll(), "projections": projections(options.data)}
    if options.data:
        figures["teapots"] = teapots(options.data)
    for name, figure in figures.items():
        figure.savefig(options.output / f"{name}.png", dpi=90)
