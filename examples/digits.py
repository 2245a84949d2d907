"""Draw held-out digits under PCA, and under a Siamese network with two outputs."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nearwise as nw
from nearwise.report import plot_map

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    picture = parser.parse_args().picture
    X, held, y, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    metrics = nw.PCA(n_components=2), nw.Siamese(n_components=2, image_shape=(8, 8))
    figure = Figure((9, 4.2), layout="constrained")
    for metric, ax in zip(metrics, figure.subplots(1, 2), strict=True):
        plot_map(metric.fit(X, y).transform(held), truth, ax=ax)
        share = metric.score(held, truth)
        ax.set_title(f"{type(metric).__name__}: {share:.0%} lie nearest to their own digit")
    figure.savefig(picture, dpi=90)
