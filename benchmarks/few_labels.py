"""Distances from few labels or none, on small tables, and for classes that were never seen."""

import warnings

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, roc_curve
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

import nearwise as nw
from tables import header, line

DEVELOPED = (
    "australian bands bupa hayes-roth led7digit movement_libras pima sonar vehicle wisconsin"
)
HELD_BACK = "crx german heart housevotes mammographic monk-2 saheart tae tic-tac-toe vowel"
N_SPLITS, N_PAIRS = 5, 30


def small_table(folder, name):
    X = pd.read_csv(folder / "keel" / f"{name}.dat", header=None, skipinitialspace=True)
    y = pd.factorize(X.pop(X.columns[-1]).astype(str).str.strip())[0]
    # The first columns of vowel only name the speaker and the original split.
    return X.iloc[:, 3 if name == "vowel" else 0 :].add_prefix("c"), y


def plain_views(X, train):
    """Standardised, raw and cosine, with a column of 0 and 1 for each category."""
    table = pd.get_dummies(X)
    raw = table.to_numpy(float)
    spreads = np.where(table.columns.isin(X.columns), raw[train].std(axis=0), 1)
    return raw / np.where(spreads > 0, spreads, 1), raw, normalize(raw)


def errors_of_split(X, y, seed):
    train, test = train_test_split(np.arange(len(y)), test_size=0.3, random_state=seed, stratify=y)

    def error(E):
        votes = y[train][KNeighborsClassifier(3).fit(E[train], y[train]).kneighbors(E[test])[1]]
        guesses = np.where(votes[:, 1] == votes[:, 2], votes[:, 1], votes[:, 0])
        return 100 * np.mean(guesses != y[test])

    def learned(table, *labels):
        return nw.AutoMetric().fit(table.iloc[train], *labels).transform(table)

    repeated = X.assign(**{f"copy{i}": X.iloc[:, seed % X.shape[1]] for i in range(5)})
    spaces = [*plain_views(X, train), learned(X, y[train]), learned(X)]
    return [*map(error, [*spaces, plain_views(repeated, train)[0], learned(repeated)])]


def clusterings(X, y, seed):
    Z, k, rng = plain_views(X, slice(None))[0], y.max() + 1, np.random.default_rng(50 + seed)
    index = np.array([rng.choice(len(y), 2, replace=False) for _ in range(N_PAIRS)])
    pairs = nw.Pairs(index, y[index[:, 0]] == y[index[:, 1]], n_rows=len(y))
    models = KMeans(k, n_init=10, random_state=seed).fit(Z), nw.ConstrainedKMeans(k).fit(Z, pairs)
    return [adjusted_rand_score(y, model.labels_) for model in models]


def small_tables(folder, title, names):
    errors = "standardised", "best plain", "learned", "cut", "no labels"
    repeated = "repeated, standardised", "repeated, no labels"
    header(title, "table", *errors, *repeated, "k-means", "with pairs")
    rows = []
    for name in names.split():
        X, y = small_table(folder, name)
        found = [errors_of_split(X, y, seed) + clusterings(X, y, seed) for seed in range(N_SPLITS)]
        usual, raw, cosine, learned, *rest = np.mean(found, axis=0)
        rows.append([usual, min(usual, raw, cosine), learned, 1 - learned / usual, *rest])
        line(name, *_shown(rows[-1]))
    line("mean", *_shown(np.mean(rows, axis=0)))


def _shown(numbers):
    return map(format, numbers, [*[".1f"] * 3, ".0%", *[".1f"] * 3, ".3f", ".3f"])


def few_examples(folder, n_draws=3):
    columns = "AutoClassifier", "logistic regression", "3-NN under AutoMetric", "3-NN, plain"
    header("Accuracy on banking77_minilm, in %", "labels for each class", *columns)
    with np.load(folder / "banking77_minilm.npz") as data:
        X, X_test = np.split(data["X"].astype(float), [int(data["n_train"])])
        y, y_test = np.split(data["y"], [len(X)])
    for count in 1, 5, 10:
        scores = []
        for seed in range(n_draws):
            rng, given = np.random.default_rng(100 + seed), np.full(len(y), None)
            rows = np.ravel([rng.permutation(np.flatnonzero(y == c))[:count] for c in np.unique(y)])
            given[rows] = y[rows].astype(str)
            guesses = [
                nw.AutoClassifier().fit(X, given).predict(X_test).astype(int),
                LogisticRegression(C=100, max_iter=500).fit(X[rows], y[rows]).predict(X_test),
            ]
            for place in nw.AutoMetric().fit(X, given).transform, np.asarray:
                voters = KNeighborsClassifier(min(count, 3), weights="distance")
                guesses.append(voters.fit(place(X[rows]), y[rows]).predict(place(X_test)))
            scores.append(np.mean(guesses == y_test, axis=1))
        line(count, *(f"{100 * score:.1f}" for score in np.mean(scores, axis=0)))


def equal_error_rate(E, same):
    false_accepts, true_accepts, _ = roc_curve(same, -pdist(E))
    at = np.argmin(np.abs(false_accepts + true_accepts - 1))
    return (false_accepts[at] + 1 - true_accepts[at]) / 2


def new_faces(folder, n_splits=20):
    rates = "false accepts", "the most in one split", "true accepts", "as reported"
    header("10 unseen people of orl, in %", "plain EER", "learned EER", *rates)
    with np.load(folder / "orl.npz") as data:
        images, y = data["X"].reshape(-1, 112, 92).astype(np.uint8), data["y"]
    X, found = nw.ImageEncoder("facebook/dinov2-small").fit_transform(list(images)), []
    for seed in range(n_splits):
        is_new = np.isin(y, np.random.default_rng(100 + seed).permutation(np.unique(y))[:10])
        verifier = nw.PairVerifier(false_accept_rate=0.01).fit(X[~is_new], y[~is_new])
        new, same = X[is_new], pdist(y[is_new, None]) == 0
        pairs = nw.Pairs(np.column_stack(np.triu_indices(len(new), 1)), n_rows=len(new))
        accepted = verifier.predict(new, pairs)
        errors = [equal_error_rate(E, same) for E in (new, verifier.learner_.transform(new))]
        found.append(
            [*errors, accepted[~same].mean(), accepted[same].mean(), verifier.true_accept_rate_]
        )
    cells = np.insert(np.mean(found, axis=0), 3, np.max(found, axis=0)[2])
    line(*(f"{100 * cell:.1f}" for cell in cells))


def run(options):
    if options.data is None:
        return
    with warnings.catch_warnings(action="ignore"):
        small_tables(options.data, "Small tables that it was developed with", DEVELOPED)
        small_tables(options.data, "Small tables that were held back", HELD_BACK)
        few_examples(options.data)
        new_faces(options.data)
