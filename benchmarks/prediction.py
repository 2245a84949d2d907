"""The predictors beside CatBoost and LightGBM on public tables, with intervals and evidence."""

import time
import warnings

import catboost
import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

import nearwise as nw
from processes import apart
from tables import header, line

TABLES = (
    "california",
    "diamonds",
    "ames",
    "adult",
    "bank_marketing",
    "magic",
    "churn",
    "credit_data",
)
HARDER = "bike", "hotel_rates", "insurance", "nmes_visits", "insteval", "mammography"
REAL = *TABLES[:3], *HARDER[:5]
SMALL = "ames", "churn", "credit_data", "insurance", "nmes_visits"
DATES = {"bike": "dteday", "hotel_rates": "arrival_date"}


def read(folder, name):
    return pd.read_csv(folder / ("tables" if name in TABLES else "more_tables") / f"{name}.csv.gz")


def split(folder, name, most, seed=0):
    """A fifth of the shuffled rows are for testing, and at most `most` others for training."""
    frame = read(folder, name)
    frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))].reset_index(drop=True)
    y, cut = frame.pop("target"), len(frame) - len(frame) // 5
    y = y.to_numpy(float) if name in REAL else pd.factorize(y, sort=True)[0]
    return frame[: min(cut, most)], y[: min(cut, most)], frame[cut:], y[cut:]


def predictor(name):
    return nw.AutoRegressor() if name in REAL else nw.AutoClassifier()


def answers(name, model, X):
    return model.predict(X) if name in REAL else model.predict_proba(X)[:, 1]


def timed(name, model, X, y, X_test, y_test):
    """The loss, and the seconds of the fit."""
    began = time.perf_counter()
    model.fit(X, y)
    seconds, guesses = time.perf_counter() - began, answers(name, model, X_test)
    return (root_mean_squared_error if name in REAL else log_loss)(y_test, guesses), seconds


def coverage(model, X, y):
    """The share of the targets in their 90% intervals or sets, and the mean size of those."""
    if isinstance(model, nw.AutoClassifier):
        sets = model.predict_set(X, 0.9)
        return f"{sets[np.arange(len(y)), y].mean():.1%}", f"{sets.sum(axis=1).mean():.2f}"
    low, high = model.predict_interval(X, 0.9).T
    return f"{np.mean((low <= y) & (y <= high)):.1%}", _short(np.mean(high - low))


def _short(number):
    return f"{number:.4g}" if number < 1000 else f"{number:.0f}"


def ours(folder, name, most):
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = rows = split(folder, name, most)
    predictor(name).fit(X[:500], y[:500])  # loads the kernels
    found = timed(name, model := predictor(name), *rows)
    return len(X), found, coverage(model, X_test, y_test)


def peers(folder, name, most):
    """Both at their defaults. They get a date as a number, which suits them better than a name."""
    X, y, X_test, y_test = split(folder, name, most)
    both = pd.concat([X, X_test])
    if name in DATES:
        both[DATES[name]] = pd.to_datetime(both[DATES[name]]).map(pd.Timestamp.toordinal)
    names = both.select_dtypes(exclude="number").columns.tolist()
    both[names] = both[names].fillna("").astype("category")
    cat = catboost.CatBoostRegressor if name in REAL else catboost.CatBoostClassifier
    light = lightgbm.LGBMRegressor if name in REAL else lightgbm.LGBMClassifier
    models = cat(cat_features=names, verbose=0, allow_writing_files=False), light(verbose=-1)
    return [timed(name, model, both[: len(X)], y, both[len(X) :], y_test) for model in models]


def accuracy_table(folder, names, most):
    columns = "rows", "loss", "loss over CatBoost's", "seconds", "time over CatBoost's", "peak MB"
    header(f"Prediction from at most {most:,} rows", "table", *columns, "covered", "size")
    ratios = []
    for name in names:
        (n_rows, (loss, seconds), covered), megabytes = apart(ours, folder, name, most)
        ratios.append(np.divide([loss, seconds], peers(folder, name, most)))
        losses, times = _both(ratios[-1])
        cells = _short(loss), losses, f"{seconds:.1f}", times, f"{megabytes:.0f}"
        line(name, n_rows, *cells, *covered)
    losses, times = _both(gmean(ratios))
    line("geometric mean", "", "", losses, "", times, "", "", "")


def _both(ratios):
    (cat_loss, cat_time), (light_loss, light_time) = ratios
    return f"{cat_loss:.3f} ({light_loss:.2f})", f"{cat_time:.2f} ({light_time:.0f})"


def time_table(folder):
    header("The last fifth in time, from the rest", "table", "R squared", "covered", "width")
    for name, date in DATES.items():
        X = read(folder, name).sort_values(date, kind="stable")
        y, cut = X.pop("target").to_numpy(float), len(X) - len(X) // 5
        model = nw.AutoRegressor().fit(X[:cut], y[:cut], order=X[date][:cut])
        line(name, f"{model.score(X[cut:], y[cut:]):.3f}", *coverage(model, X[cut:], y[cut:]))


def class_table(folder, n_splits=6):
    header("Accuracy on 100 classes", "table", "ours", "tf-idf with logistic regression")
    scores = []
    for seed in range(n_splits):
        X, y, X_test, y_test = split(folder, "tate_artist100", 5000, seed)
        texts = [own.fillna("").astype(str).agg(" ".join, axis=1) for own in (X, X_test)]
        words = TfidfVectorizer(ngram_range=(1, 2))
        peer = make_pipeline(words, LogisticRegression(C=30, max_iter=500)).fit(texts[0], y)
        model = nw.AutoClassifier().fit(X, y)
        scores.append([model.score(X_test, y_test), peer.score(texts[1], y_test)])
    line("tate_artist100", *(f"{score:.1%}" for score in np.mean(scores, axis=0)))


def evidence_table(folder, n_rows=800, n_queries=12, k=10):
    """Each change is that of a whole new fit. Random rows show how much of it is noise."""
    columns = "the evidence", "plain neighbours", "random rows", "evidence over neighbours"
    header(f"Mean change of a prediction without {k} of {n_rows} rows", "table", *columns)
    rng = np.random.default_rng(0)
    for name in TABLES:
        X, y, queries, _ = split(folder, name, n_rows)
        model, queries = predictor(name).fit(X, y), queries[:n_queries]
        encoder = nw.TableEncoder().fit(X)
        plain = NearestNeighbors(n_neighbors=k).fit(encoder.transform(X))
        removed = (
            model.evidence(queries, k)[0],
            plain.kneighbors(encoder.transform(queries))[1],
            [rng.choice(n_rows, k, replace=False) for _ in range(n_queries)],
        )
        before, changes = answers(name, model, queries), np.empty((3, n_queries))
        for side, query in np.ndindex(changes.shape):
            kept = np.delete(np.arange(n_rows), removed[side][query])
            refit = predictor(name).fit(X.iloc[kept], y[kept])
            changes[side, query] = abs(answers(name, refit, queries)[query] - before[query])
        means = changes.mean(axis=1) / y.std()
        line(name, *(f"{mean:.3f}" for mean in means), f"{means[0] / means[1]:.1f}")


def run(options):
    if options.data is None:
        return
    accuracy_table(options.data, TABLES + HARDER, 5000)
    accuracy_table(options.data, [name for name in TABLES + HARDER if name not in SMALL], 100_000)
    with warnings.catch_warnings(action="ignore"):
        time_table(options.data)
        class_table(options.data)
        if options.slow:
            evidence_table(options.data)
