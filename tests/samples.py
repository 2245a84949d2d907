"""Small seeded data sets."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_swiss_roll

import nearwise as nw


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


def judged_pairs(y, m=40, seed=1, weighted=False):
    """`m` similar and `m` dissimilar pairs, mixed."""
    rng = np.random.default_rng(seed)
    every = np.column_stack(np.triu_indices(len(y), 1))
    same = y[every[:, 0]] == y[every[:, 1]]
    chosen = [rng.choice(np.flatnonzero(kind), m, replace=False) for kind in (same, ~same)]
    chosen = rng.permutation(np.concatenate(chosen))
    weights = rng.uniform(0.5, 2, 2 * m) if weighted else None
    return nw.Pairs(every[chosen], same[chosen], n_rows=len(y), weights=weights)


def judged_triplets(y, m=120, seed=1, weighted=False):
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(len(y), size=(3, 20 * m))
    index = np.column_stack([a, b, c])[(a != b) & (y[a] == y[b]) & (y[a] != y[c])][:m]
    return nw.Triplets(index, n_rows=len(y), weights=rng.uniform(0.5, 2, m) if weighted else None)


def swiss_roll(n, seed=0):
    """Points on a rolled sheet, and their true places on it."""
    X, t = make_swiss_roll(n, random_state=seed)
    return X, np.column_stack([(t * np.hypot(1, t) + np.arcsinh(t)) / 2, X[:, 1]])


def bars(n=120, seed=0):
    """Noisy 12 x 12 images of a short bar, anywhere, that lies or stands."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    images = rng.integers(0, 60, (n, 12, 12), np.uint8)
    for image, kind, (line, first) in zip(images, y, rng.integers(1, [11, 7], (n, 2)), strict=True):
        (image.T if kind else image)[line, first : first + 5] = 255
    return images, y


def remarks(n=240):
    """A table in which only the free text `note` tells the class, and the classes."""
    rng = np.random.default_rng(0)
    topics = {
        "login": ["password", "locked", "username"],
        "delivery": ["parcel", "courier", "tracking"],
        "money": ["refund", "invoice", "charged"],
    }
    filler = ["please", "help", "me", "with", "my", "the", "today", "again", "thanks", "hello"]
    y = np.array(list(topics))[np.arange(n) % 3]
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=["size", "age", "cost", "rank"])
    table["chatter"] = [" ".join(rng.choice(filler, 6)) for _ in y]
    table["note"] = [" ".join([*rng.choice(filler, 4), *rng.choice(topics[c], 3)]) for c in y]
    return table, y
