"""The predictors beside LightGBM on public tables, with their intervals and their evidence."""

import time
import warnings

import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.neighbors import NearestNeighbors

import nearwise as nw
from processes import apart
from tables import header, line

REAL = "california", "diamonds", "ames"
TABLES = *REAL, "adult", "bank_marketing", "magic", "churn", "credit_data"
LARGE = "california", "diamonds", "adult", "bank_marketing", "magic"
CAREFUL = {"learning_rate": 0.03, "subsample": 0.8, "subsample_freq": 1, "colsample_bytree": 0.8}


def split(folder, name, most):
    """A fifth of the shuffled rows are for testing, and at most `most` others for training."""
    frame = pd.read_csv(folder / "tables" / f"{name}.csv.gz")
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))].reset_index(drop=True)
    y, cut = frame.pop("target"), len(frame) - len(frame) // 5
    y = y.to_numpy(float) if name in REAL else pd.factorize(y, sort=True)[0]
    return frame[: min(cut, most)], y[: min(cut, most)], frame[cut:], y[cut:]


def predictor(name):
    return nw.AutoRegressor() if name in REAL else nw.AutoClassifier()


def answers(name, model, X):
    return model.predict(X) if name in REAL else model.predict_proba(X)[:, 1]


def loss(name, truth, guesses):
    if name in REAL:
        return root_mean_squared_error(truth, guesses)
    return 1 - roc_auc_score(truth, guesses)


def calibration_error(truth, chances):
    """The expected calibration error, in ten bins of equal width."""
    bins = np.minimum((10 * chances).astype(int), 9)
    return np.abs(np.bincount(bins, chances - truth)).sum() / len(truth)


def ours(folder, name, most):
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = split(folder, name, most)
    predictor(name).fit(X[:300], y[:300])  # loads the kernels
    began = time.perf_counter()
    model = predictor(name).fit(X, y)
    seconds, guesses = time.perf_counter() - began, answers(name, model, X_test)
    if name in REAL:
        low, high = model.predict_interval(X_test, 0.9).T
        honesty = f"{np.mean((low <= y_test) & (y_test <= high)):.1%} covered"
    else:
        # On few test rows, even labels that are drawn from the probabilities show an error.
        drawn = np.random.default_rng(0).random((200, len(guesses))) < guesses
        floor = np.mean([calibration_error(labels, guesses) for labels in drawn])
        honesty = f"calibration error {calibration_error(y_test, guesses):.3f} ({floor:.3f})"
    return len(X), loss(name, y_test, guesses), seconds, honesty


def boosting(folder, name, most, settings):
    """LightGBM, stopped after 100 rounds without a gain on a fifth of the training rows."""
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = split(folder, name, most)
    kinds = {
        c: pd.CategoricalDtype(X[c].dropna().unique()) for c in X.select_dtypes(exclude="number")
    }
    X, X_test, cut = X.astype(kinds), X_test.astype(kinds), len(X) - len(X) // 5
    kind = lightgbm.LGBMRegressor if name in REAL else lightgbm.LGBMClassifier
    model = kind(n_estimators=10_000, verbose=-1, random_state=0, n_jobs=-1, **settings)
    stop = lightgbm.early_stopping(100, verbose=False)
    began = time.perf_counter()
    model.fit(X[:cut], y[:cut], eval_set=[(X[cut:], y[cut:])], callbacks=[stop])
    return loss(name, y_test, answers(name, model, X_test)), time.perf_counter() - began


def accuracy_table(folder, names, most):
    columns = "rows", "loss", "loss over LightGBM's", "seconds", "time over LightGBM's", "peak MB"
    header(f"Prediction from at most {most:,} rows", "table", *columns, "test rows")
    ratios = []
    for name in names:
        (n_rows, found, seconds, honesty), megabytes = apart(ours, folder, name, most)
        peers = np.array([boosting(folder, name, most, settings) for settings in (CAREFUL, {})])
        ratios.append([found, seconds] / peers)
        shown = f"{found:.4g}" if found < 1 else f"{found:.0f}"
        losses, times = _both(ratios[-1])
        line(name, n_rows, shown, losses, f"{seconds:.1f}", times, f"{megabytes:.0f}", honesty)
    losses, times = _both(gmean(ratios))
    line("geometric mean", "", "", losses, "", times, "", "")


def _both(ratios):
    (careful_loss, careful_time), (default_loss, default_time) = ratios
    return f"{careful_loss:.2f} ({default_loss:.2f})", f"{careful_time:.1f} ({default_time:.1f})"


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
    accuracy_table(options.data, TABLES, 5000)
    accuracy_table(options.data, LARGE, 50_000)
    if options.slow:
        with warnings.catch_warnings(action="ignore"):
            evidence_table(options.data)
