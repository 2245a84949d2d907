import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw
from nearwise.core import clock
from nearwise.core.workers import Workers
from nearwise.jobs.predict import job, smoother_fits
from nearwise.jobs.predict.smoother import refit_smoother
from nearwise.jobs.predict.spaces import Training
from nearwise.judge.conformal import error_bound, ordered_errors
from nearwise.learn.solvers.kernel_ridge import kernel_product

pytestmark = pytest.mark.filterwarnings("ignore:.* lie far from all training rows")
NUMBERS = ["size", "age", "a", "b", "c"]


def houses(n, seed):
    """A frame, and the mean of its target."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, (n, 5)), columns=NUMBERS)
    frame["town"] = rng.choice(["Ely", "Rye", "Wye"], n)
    mean = frame["size"] * (1 + (frame["town"] == "Ely")) + np.cos(4 * frame["age"])
    return frame, mean.to_numpy()


def noisy(frame, mean, seed):
    return mean + np.where(frame["size"] > 0, 0.5, 0.1) * np.random.default_rng(seed).normal(
        size=len(mean)
    )


(FRAME, MEAN), (NEW, NEW_MEAN) = houses(1600, 0), houses(3000, 1)
PRICES, NEW_PRICES = noisy(FRAME, MEAN, 2), noisy(NEW, NEW_MEAN, 3)


@pytest.fixture(scope="module")
def regressor():
    return nw.AutoRegressor().fit(FRAME, PRICES)


def expected_failures(_):
    return dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "Repeated rows fall into other folds than weighted ones do.",
    )


@parametrize_with_checks(
    [nw.AutoClassifier(), nw.AutoRegressor()], expected_failed_checks=expected_failures
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_comes_near_the_true_mean_and_says_that_it_helped(regressor):
    assert np.sqrt(np.mean((regressor.predict(NEW) - NEW_MEAN) ** 2)) < 0.15
    verdict = regressor.verdict_
    assert verdict.outcome == "helped"
    assert (
        verdict.score
        == verdict.boosting.score
        == pytest.approx(regressor.score(NEW, NEW_PRICES), abs=0.04)
    )


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_their_share_and_widen_where_the_noise_does(regressor, coverage):
    low, high = regressor.predict_interval(NEW, coverage).T
    error = np.sqrt(coverage * (1 - coverage) / len(regressor.errors_))
    covered = np.mean((low <= NEW_PRICES) & (high >= NEW_PRICES))
    assert covered == pytest.approx(coverage, abs=2.5 * error)
    assert (high - low)[NEW["size"] > 0.3].mean() > 2 * (high - low)[NEW["size"] < -0.3].mean()


def test_the_conformal_bound_holds_exactly_as_often_as_its_rank_says():
    errors = np.arange(20.0)
    covered = [errors[i] <= error_bound(np.delete(errors, i), 0.9) for i in range(20)]
    assert np.mean(covered) == 0.9
    assert ordered_errors(np.array([3.0, 1, 2, 4]), np.array([6.0, 1, 0.5, 0.5])).tolist() == [
        1,
        3,
        3,
        3,
    ]
    for coverage, message in (0.99, "at most 0.952"), (90, "from 0 to 1"), (1, "between 0 and 1"):
        with pytest.raises(ValueError, match=message):
            error_bound(errors, coverage)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_come_near_the_true_ones(n_classes):
    def chances(mean):
        return softmax(
            np.outer(2 * mean, np.linspace(-1, 1, n_classes)) + np.linspace(1, 0, n_classes), axis=1
        )

    draws = np.random.default_rng(0).random((len(MEAN), 1))
    names = np.array(["a", "b", "c", "d"])[(draws > chances(MEAN).cumsum(axis=1)).sum(axis=1)]
    model = nw.AutoClassifier().fit(FRAME, names)
    found, true = model.predict_proba(NEW), chances(NEW_MEAN)
    assert_allclose(found.sum(axis=1), 1)
    assert_array_equal(model.predict(NEW), model.classes_[found.argmax(axis=1)])
    assert np.abs(found - true).mean() < 0.06
    bins = (found.ravel() * 10).astype(int)
    assert np.abs(np.bincount(bins, (found - true).ravel())).sum() / found.size < 0.03


def test_the_weights_of_all_rows_rebuild_the_prediction(monkeypatch):
    monkeypatch.setattr(
        smoother_fits, "_LANDMARKS_BESIDE_TREES", 20
    )  # so that the nearest rows have a part
    frame = pd.concat([FRAME[:300], FRAME[:40]], ignore_index=True)
    y, weights = np.r_[MEAN[:300], PRICES[:40]], np.random.default_rng(0).integers(4, size=340)
    y[7] = np.nan
    model = nw.AutoRegressor().fit(frame, y, sample_weight=weights)
    rows, shares = model.evidence(NEW[:30], k=model.n_rows_)
    assert model.smoother_["gain"] > 0
    assert 0.1 < model.tree_share_ < 0.9
    assert set(rows[0]) == set(np.flatnonzero(weights)) - {7}
    assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    assert_allclose(np.sum(shares * y[rows], axis=1), model.predict(NEW[:30]), atol=1e-6)
    assert (np.diff(shares) <= 0).all()
    assert_array_equal(model.evidence(NEW[:30], k=3)[0], rows[:, :3])


@pytest.mark.parametrize("kind", [nw.AutoRegressor, nw.AutoClassifier])
def test_removing_the_evidence_moves_a_prediction_more_than_removing_plain_neighbours(kind):
    y = (
        PRICES
        if kind is nw.AutoRegressor
        else np.random.default_rng(0).random(1600) < expit(4 * MEAN)
    )
    model, plain = kind().fit(FRAME[:400], y[:400]), nw.TableEncoder().fit(FRAME[:400])
    search = NearestNeighbors().fit(plain.transform(FRAME[:400]))
    named = model.evidence(NEW[:40], k=5)[0], search.kneighbors(plain.transform(NEW[:40]), 5)[1]
    located, whole = model._locate(NEW[:40]), model._smoother
    E, weights = whole.rows, whole.weights

    def scores(smoother, queries):
        return smoother.predict(queries, smoother.nearest(queries), workers)

    with Workers(1) as workers:
        targets = whole.residuals + kernel_product(E, whole.landmarks, whole.coefficients, workers)
        moves = np.zeros((2, 40))
        for side, query in np.ndindex(moves.shape):
            kept = np.delete(np.arange(400), model.places_[named[side][query]])
            fewer = refit_smoother(E[kept], targets[kept], weights[kept], 400, whole, workers)
            moves[side, query] = (
                scores(fewer, located.placed.E[[query]]) - scores(whole, located.placed.E[[query]])
            ).item()
    assert np.abs(moves[0]).mean() > 1.5 * np.abs(moves[1]).mean()


def test_new_targets_for_the_evidence_move_a_whole_new_fit_more_than_for_plain_neighbours():
    frame, y, queries = FRAME[:500], PRICES[:500], NEW[:3]
    model, plain = nw.AutoRegressor().fit(frame, y), nw.TableEncoder().fit(frame)
    nearest = (
        NearestNeighbors().fit(plain.transform(frame)).kneighbors(plain.transform(queries), 8)[1]
    )
    rises = [
        nw.AutoRegressor().fit(frame, y + 0.5 * np.isin(np.arange(500), rows)).predict(queries)
        - model.predict(queries)
        for rows in (model.evidence(queries, k=8)[0], nearest)
    ]
    assert rises[0].mean() > 1.3 * rises[1].mean() > 0


def test_a_row_far_from_all_others_is_flagged_even_in_a_column_that_does_not_count(regressor):
    rows = NEW[:4].assign(size=[0, 60, 0, 0], c=[0, 0, -1e300, 0])
    assert regressor.is_far(rows).tolist() == [False, True, True, False]
    with pytest.warns(UserWarning, match="2 of 4 row.*: 1, 2"):
        assert np.isfinite(regressor.predict_interval(rows)).all()
    assert regressor.is_far(NEW).mean() < 0.01


@pytest.mark.parametrize("kind", [nw.AutoRegressor, nw.AutoMetric])
def test_a_code_outside_a_columns_range_is_far_and_the_next_value_is_not(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 65, 500), "children": rng.integers(5, size=500)})
    X = X.assign(x=rng.normal(size=500), day=pd.date_range("2020-01-01", periods=500))
    X["day"] = rng.permutation(X["day"])
    model = kind().fit(X, y := X["x"] + 0.5 * rng.normal(size=500))

    def share_far(**cells):
        rows = X[:40].assign(**cells)
        if kind is nw.AutoMetric:
            return nw.predict_by_neighbors(model, X, y, rows).is_far.mean()
        return model.is_far(rows).mean()

    assert share_far(age=-1) == share_far(age=0) == share_far(age=99) == share_far(children=-1) == 1
    assert share_far(age=66, children=5, day=pd.Timestamp("2021-10-01")) < 0.2


def test_a_later_year_is_not_far_if_the_rows_came_in_its_order():
    year = np.repeat(np.arange(2000.0, 2015), 40) + np.random.default_rng(0).uniform(size=600)
    X = FRAME[:600].assign(year=year)
    ordered, shuffled = (
        nw.AutoRegressor().fit(X[:440], PRICES[:440], order=own) for own in (year[:440], None)
    )
    assert ordered.is_far(X[540:]).mean() < 0.2 < 0.9 < shuffled.is_far(X[540:]).mean()


def test_a_stranger_between_the_known_classes_is_flagged():
    rng = np.random.default_rng(0)
    people, y = rng.normal(size=(30, 60)), np.arange(200) % 20
    model = nw.AutoClassifier().fit(people[y] + 0.3 * rng.normal(size=(200, 60)), y)
    is_far = model.is_far(people + 0.3 * rng.normal(size=people.shape))
    assert is_far[20:].all()
    assert is_far[:20].sum() <= 1


def test_a_stranger_whose_neighbours_disagree_is_flagged_though_less_far():
    rng = np.random.default_rng(0)
    people, y = rng.normal(size=(80, 60)), np.arange(300) % 30
    light = rng.uniform(0.3, 1.2, (380, 1))  # Some known rows are very unlike their class.
    model = nw.AutoClassifier().fit(people[y] + light[:300] * rng.normal(size=(300, 60)), y)
    X = people + light[300:] * rng.normal(size=people.shape)
    is_far = model.is_far(X)
    assert is_far[30:].mean() > 0.7
    assert is_far[:30].sum() <= 2
    model.stranger_limits_[0] = np.inf
    assert model.is_far(X)[30:].mean() < is_far[30:].mean() - 0.2


@pytest.mark.parametrize("wrap", [pd.DataFrame, np.asarray])
def test_an_empty_cell_can_be_the_signal(wrap):
    X = np.random.default_rng(0).integers(3, size=(600, 4)) + np.array([0, 0.5, 0.5, 0.5])
    X[(y := np.random.default_rng(1).random(600) < 0.3), 0] = np.nan
    with pytest.warns(UserWarning, match="alone predicts"):
        assert nw.AutoClassifier().fit(wrap(X[:400]), y[:400]).score(wrap(X[400:]), y[400:]) == 1


def test_a_column_of_very_many_categories_is_used():
    rng = np.random.default_rng(0)
    shops, levels = rng.integers(400, size=3000), rng.normal(size=400)
    frame = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "x": rng.normal(size=3000)})
    y = levels[shops] + frame["x"] + 0.3 * rng.normal(size=3000)
    with pytest.warns(UserWarning, match="hashed"):
        assert (
            nw.AutoRegressor().fit(frame[:2400], y[:2400]).score(frame[2400:], y[2400:]) > 0.8
        )  # x gives 0.48


def test_texts_and_sparse_rows_are_taken():
    rng, words = (
        np.random.default_rng(0),
        ["oak", "elm", "ash", "yew", "fir", "red", "tan", "blue", "jade", "grey", "big", "old"],
    )
    picks = rng.integers(12, size=(300, 5))
    texts, y = [" ".join(words[i] for i in row) for row in picks], (picks == 0).any(axis=1)
    for X in texts, sparse.csr_array(np.eye(12)[picks].sum(axis=1)):
        assert nw.AutoClassifier().fit(X[:240], y[:240]).score(X[240:], y[240:]) > 0.93


def test_random_targets_are_not_credited():
    rng = np.random.default_rng(0)
    fits = [
        kind(random_state=seed).fit(FRAME[:120], rng.integers(count, size=120))
        for seed in range(6)
        for kind, count in [(nw.AutoRegressor, 50), (nw.AutoClassifier, 2), (nw.AutoClassifier, 3)]
    ]
    assert not any(fit.verdict_.outcome == "helped" for fit in fits)


def test_groups_keep_the_verdict_and_the_intervals_honest():
    rng = np.random.default_rng(0)
    groups, centres, levels = np.arange(3000) // 6, rng.normal(size=(500, 4)), rng.normal(size=500)
    X, y = centres[groups] + 0.02 * rng.normal(size=(3000, 4)), (levels + centres[:, 0])[groups]
    model = nw.AutoRegressor().fit(X[:1500], y[:1500], groups=groups[:1500])
    assert model.verdict_.score < 0.65
    assert model.score(X[1500:], y[1500:]) > 0.35
    low, high = model.predict_interval(X[1500:]).T
    assert np.mean((low <= y[1500:]) & (y[1500:] <= high)) > 0.8


@pytest.mark.parametrize(
    "per_row", [{}, {"groups": np.arange(1600) // 2}, {"order": np.arange(1600)}]
)
def test_nothing_is_learned_from_the_held_out_rows_before_the_verdict(per_row, monkeypatch):
    seen, start = [], Training.__init__
    monkeypatch.setattr(Training, "__init__", lambda own, *a: seen.append(a[1]) or start(own, *a))
    monkeypatch.setattr(job, "_VERDICT_HELD", 300)
    monkeypatch.setattr("nearwise.supervise.validation._ENOUGH_GROUPS", 10)
    model = nw.AutoRegressor().fit(FRAME, PRICES, **per_row)
    held, before = model.held_out_["row"], np.concatenate(seen[:-1])
    assert (len(held), len(seen[-1])) == (300, 1600)
    assert not np.isin(
        held // (2 if "groups" in per_row else 1), before // (2 if "groups" in per_row else 1)
    ).any()
    assert "order" not in per_row or before.max() < held.min()


def test_trees_learn_sharp_interactions_and_without_them_it_says_boosting_is_better(monkeypatch):
    X = np.random.default_rng(0).uniform(-1, 1, (900, 6))
    steps = np.sum((X[:, ::2] > 0.3) & (X[:, 1::2] > 0), axis=1)
    model = nw.AutoRegressor().fit(X[:600], steps[:600])
    assert model.tree_share_ > 0.8
    assert model.score(X[600:], steps[600:]) > 0.93
    monkeypatch.setattr(job, "suits_trees", lambda table: False)
    verdict = nw.AutoRegressor().fit(X, steps).verdict_
    assert verdict.boosting.baseline > verdict.boosting.score
    assert "Gradient boosting predicts better." in str(verdict)


def test_the_network_learns_an_interaction(monkeypatch):
    usual = job.methods_for
    monkeypatch.setattr(job, "methods_for", lambda table, _: usual(table, 10**6)[:1])
    X = np.random.default_rng(0).normal(size=(2400, 8))
    y = X[:, 0] * X[:, 1] > 0
    monkeypatch.setattr(job, "suits_trees", lambda table: False)
    model = nw.AutoClassifier().fit(X[:2000], y[:2000])
    assert model.method_.endswith("RBF network")
    assert model.score(X[2000:], y[2000:]) > 0.93


def test_a_spent_budget_still_learns_and_says_what_it_left_out(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(clock, "now", lambda: next(ticks))
    model = nw.AutoRegressor(time_budget=1).fit(FRAME, PRICES)
    assert model.verdict_.boosting is None
    assert "Gradient boosting was not compared: time_budget" in model.verdict_.reason
    assert model.score(NEW, NEW_PRICES) > 0.8


def test_the_units_and_the_threads_do_not_change_the_predictions():
    frame, new = (rows.assign(size=1e9 * rows["size"]) for rows in (FRAME[:300], NEW[:20]))
    usual = nw.AutoRegressor(n_jobs=1).fit(FRAME[:300], PRICES[:300]).predict(NEW[:20])
    assert_allclose(
        nw.AutoRegressor().fit(frame, 1e200 * PRICES[:300]).predict(new) / 1e200, usual, atol=1e-3
    )


def test_the_order_of_the_rows_does_not_change_the_predictions():
    fits = (nw.AutoRegressor().fit(FRAME[:300][::step], PRICES[:300][::step]) for step in (1, -1))
    assert_allclose(*(fit.predict(NEW[:20]) for fit in fits), atol=1e-3)


def test_a_saved_model_gives_the_same_answers(regressor, tmp_path):
    nw.save(regressor, tmp_path / "model.nw")
    loaded = nw.load(tmp_path / "model.nw")
    assert loaded.verdict_ == regressor.verdict_
    assert_array_equal(loaded.predict_interval(NEW[:9]), regressor.predict_interval(NEW[:9]))
    assert_array_equal(loaded.evidence(NEW[:9]), regressor.evidence(NEW[:9]))


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        (nw.AutoRegressor, np.ones(60), "must vary"),
        (nw.AutoRegressor, np.column_stack([MEAN, PRICES])[:60], "2 columns"),
        (nw.AutoRegressor, ["oak", "elm"] * 30, "real targets.*AutoClassifier"),
        (nw.AutoRegressor, [1.0, 2.0] + [None] * 58, "too few"),
        (nw.AutoClassifier, PRICES[:60], "continuous.*AutoRegressor"),
        (nw.AutoClassifier, ["oak"] * 60, "1 class"),
        (nw.AutoClassifier, [{"oak", "elm"}, {"oak"}] * 30, "class labels"),
    ],
)
def test_a_bad_target_is_named(kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(FRAME[:60], y)


def test_evaluate_scores_the_users_rows_beside_both_baselines(regressor):
    verdict = nw.evaluate(regressor, FRAME, PRICES, NEW[:500], NEW_PRICES[:500])
    assert verdict.score == pytest.approx(regressor.score(NEW[:500], NEW_PRICES[:500]))
    assert (verdict.outcome, verdict.n_held_out) == ("helped", 500)
    assert verdict.baseline < verdict.boosting.baseline < 1
    with pytest.raises(ValueError, match="measure of its own"):
        nw.evaluate(regressor, FRAME, PRICES, NEW, NEW_PRICES, measure="accuracy")


@pytest.mark.parametrize("n_unseen", [0, 9])
def test_evaluate_gives_a_classifiers_brier_skill_even_with_unseen_classes(n_unseen):
    y, truth = (np.where(mean[:300] > 0, "up", "low") for mean in (MEAN, NEW_MEAN))
    truth[:n_unseen] = "new"
    model, Y = nw.AutoClassifier().fit(FRAME[:300], y), truth[:, None] == ["low", "up", "new"]
    misses = np.pad(model.predict_proba(NEW[:300]), [(0, 0), (0, 1)]) - Y
    found = nw.evaluate(model, FRAME[:300], y, NEW[:300], truth).score
    assert found == pytest.approx(1 - np.mean(misses**2, axis=0).sum() / Y.var(axis=0).sum())


def test_one_row_may_be_a_series_or_a_dict(regressor):
    for row in NEW.iloc[0], NEW.iloc[0].to_dict():
        assert_allclose(regressor.predict(row), regressor.predict(NEW[:1]))
