import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw
from nearwise.core import clock
from nearwise.judge.folds import Folds
from samples import hidden_classes, judged_pairs, judged_triplets

X, y = hidden_classes(n=240, d=12, blur=0.2)
NEW, TRUTH = hidden_classes(n=240, d=12, blur=0.2, seed=1)
SUPERVISION = {
    "labels": y,
    "real": np.sin(2 * X[:, 0]),
    "pairs": judged_pairs(y, m=250),
    "triplets": judged_triplets(y, m=900),
    "chunks": nw.Chunks(y + 3 * (np.arange(240) % 5)),
}


def expected_failures(_):
    return dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "A copy of a row counts once, and so is not the same as a weight.",
    )


@parametrize_with_checks([nw.AutoMetric()], expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", SUPERVISION)
def test_real_structure_is_found_and_credited(kind):
    metric = nw.AutoMetric().fit(X, SUPERVISION[kind])
    assert metric.verdict_.outcome == "helped"
    assert nw.retrieval_scores(metric.transform(NEW), TRUTH)["P@1"] > 0.9


def test_shuffled_labels_are_not_credited_and_stay_near_the_plain_metric():
    fits = [
        nw.AutoMetric(random_state=seed).fit(
            X[:100, :6], np.random.default_rng(seed).permutation(y[:100])
        )
        for seed in range(30)
    ]
    assert sum(fit.verdict_.outcome == "helped" for fit in fits) <= 1
    plain = pdist(X[:100, :6] / X[:100, :6].std(axis=0))
    likeness = [np.corrcoef(pdist(fit.transform(X[:100, :6])), plain)[0, 1] for fit in fits]
    assert np.count_nonzero(np.greater(likeness, 0.75)) >= 22


def test_where_cosine_is_already_perfect_it_is_kept_exactly():
    rng = np.random.default_rng(0)
    rows = (np.eye(6)[y] + rng.normal(0, 0.05, (240, 6))) * rng.lognormal(0, 4, (240, 1))
    metric = nw.AutoMetric().fit(rows, y)
    assert (metric.method_, metric.verdict_.outcome) == ("cosine", "no_evidence")
    assert_allclose(pdist(metric.transform(rows)), pdist(normalize(rows)), atol=1e-12)


def test_neither_the_race_nor_its_encoder_sees_the_verdicts_rows(monkeypatch):
    folds, fold = [], Folds.fold
    monkeypatch.setattr(Folds, "fold", lambda *a: folds.append(fold(*a)) or folds[-1])
    table = pd.DataFrame(X[:, :3]).add_prefix("c").mask(np.arange(240)[:, None] < [0, 60, 0])
    nw.AutoMetric().fit(table, y)
    *race, final = folds
    assert not set(final.split.held) & {
        row for f in race for row in (*f.split.train, *f.split.held)
    }
    for part in folds:
        assert_allclose(part.held[part.split.held < 60, 1], table["c1"][part.split.train].median())


def test_a_row_number_cannot_fake_a_score():
    table = pd.DataFrame(X[:, 1:4]).add_prefix("c").assign(n=np.arange(240))
    with pytest.warns(UserWarning, match="'n' looks like an id"):
        assert nw.AutoMetric().fit(table, np.sort(y)).verdict_.score < 0.5


@pytest.mark.parametrize("labels", [y, np.random.default_rng(0).permutation(y)])
@pytest.mark.parametrize("count", [1, 4])
def test_the_output_has_the_dimensions_asked_for(labels, count):
    assert nw.AutoMetric(n_components=count).fit_transform(X, labels).shape == (240, count)


def test_a_seed_fixes_the_result_and_sparse_rows_give_the_same():
    wide, labels = hidden_classes(n=150, d=40)
    first, second, third = (
        nw.AutoMetric().fit(rows, labels) for rows in (wide, wide, sparse.csr_array(wide))
    )
    assert_array_equal(first.transform(wide), second.transform(wide))
    assert_allclose(third.transform(sparse.csr_array(wide)), third.transform(wide), atol=1e-9)
    assert_allclose(pdist(third.transform(wide)), pdist(first.transform(wide)), atol=1e-3)


def test_the_race_stops_when_its_time_is_spent(monkeypatch):
    whole, ticks = len(nw.AutoMetric().fit(X, y).race_), iter(range(10**9))
    monkeypatch.setattr(clock, "now", lambda: next(ticks))
    assert 3 < len(nw.AutoMetric(time_budget=400).fit(X, y).race_) < whole


def test_new_classes_rewards_only_what_carries_over():
    rng, labels = np.random.default_rng(0), np.arange(480) % 40
    rows = rng.normal(size=(40, 10))[labels] + rng.normal(size=(480, 10)) * ([0.2] * 5 + [4] * 5)
    verdict = nw.AutoMetric(new_classes=True).fit(rows @ rng.normal(size=(10, 10)), labels).verdict_
    assert (verdict.outcome, verdict.n_held_out) == ("helped", 120)


def test_compare_returns_the_race():
    race = nw.compare(X, y)
    assert race["score"].is_monotonic_decreasing
    assert race["chosen"].sum() == 1
    assert race.attrs["verdict"].outcome == "helped"
