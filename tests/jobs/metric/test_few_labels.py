"""Distances and classifiers from no labels, one example of each class, or a few among many rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_moons

import nearwise as nw
from nearwise.judge.plans import Plan, Views
from nearwise.learn.spreading import spread_labels
from nearwise.supervise.labels import Labels

pytestmark = pytest.mark.filterwarnings("ignore:.* lie far from all training rows")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(300, 3)) * [1, 50, 0.01], columns=["a", "b", "c"])
TABLE["town"] = RNG.choice(["Ely", "Rye", "Wye"], 300)


def distances(table):
    return pdist(nw.AutoMetric().fit(table).transform(table))


def test_with_no_labels_a_table_is_standardised_and_nothing_is_tested(tmp_path):
    nw.save(nw.AutoMetric().fit(TABLE), tmp_path / "m.nw")
    metric = nw.load(tmp_path / "m.nw")
    assert (metric.verdict_, metric.race_, metric.task_) == (None, [], "none")
    plain = pdist(nw.TableEncoder().fit_transform(TABLE))
    assert_allclose(pdist(metric.transform(TABLE)), plain, rtol=1e-3)
    assert (
        nw.evaluate(
            metric, TABLE[:200], TABLE["a"][:200] > 0, TABLE[200:], TABLE["a"][200:] > 0
        ).score
        > 0.8
    )
    with pytest.raises(ValueError, match="needs a model that was tested"):
        nw.column_importance(metric, TABLE, TABLE["a"] > 0)
    with pytest.raises(ValueError, match="needs labels"):
        nw.AutoMetric().fit(TABLE, groups=TABLE["town"])


@pytest.mark.parametrize("count", [1, 5, 40])
def test_copies_of_a_column_in_any_unit_count_once(count):
    copies = {f"a{i}": 32 + (i + 1) * TABLE["a"] for i in range(count)}
    repeated = TABLE.assign(**copies, code=TABLE["town"].str[:1] + "x")
    assert_allclose(distances(repeated), distances(TABLE), rtol=5e-3)


def test_a_sum_of_columns_adds_no_weight():
    parts = TABLE[["a", "b", "c"]] / TABLE[["a", "b", "c"]].std()
    weights = nw.column_weights(
        nw.AutoMetric().fit(whole := parts.assign(total=parts["a"] + parts["b"])), whole
    )
    assert weights["c"] == pytest.approx(1 / 3, abs=0.06)


@pytest.mark.filterwarnings("ignore:Some values of")
def test_outliers_do_not_set_the_scale():
    spoiled = TABLE.assign(a=np.where(np.arange(300) < 9, 30 + TABLE["a"], TABLE["a"]))
    assert TABLE["a"].std() / spoiled["a"].std() < 0.25
    assert nw.AutoMetric().fit(spoiled).transform(TABLE)[:, 0].std() > 0.5


def test_embeddings_texts_and_sparse_rows_keep_their_geometry():
    vectors = np.random.default_rng(1).normal(size=(80, 128)) * np.linspace(0.2, 1, 128)
    assert_allclose(distances(vectors), pdist(vectors))
    assert_allclose(distances(sparse.csr_array(vectors)), 2**0.5 * pdist(vectors, "cosine") ** 0.5)
    texts = ["the red oak tree", "a parcel was lost", "an old oak tree", "my parcel is late"]
    assert nw.Index(nw.AutoMetric().fit(texts)).add(texts).search(texts, 2)[1][:, 1].tolist() == [
        2,
        3,
        0,
        1,
    ]
    assert nw.AutoMetric(n_components=3).fit(vectors).transform(vectors).shape == (80, 3)


def test_labels_follow_a_curved_cluster_and_stop_at_a_gap():
    X, y = make_moons(400, noise=0.05, random_state=0)
    X, labels = np.vstack([X, 50 + X[:30]]), np.full(430, -1)
    for kind in 0, 1:
        labels[np.flatnonzero(y == kind)[:3]] = kind
    found = spread_labels(X, labels, by_angle=False)
    assert np.mean(found[:400] == y) > 0.97
    assert (found[400:] == -1).all()


def intents(n_labelled):
    """Twelve classes among 40 columns, of which a few rows each are labelled."""
    rng, y = np.random.default_rng(0), np.arange(1080) % 12
    X, names = (
        rng.normal(size=(12, 40))[y] + 1.5 * rng.normal(size=(1080, 40)),
        y.astype(str).astype(object),
    )
    return (
        X[:720],
        np.where(np.arange(720) < 12 * n_labelled, names[:720], None),
        X[720:],
        names[720:],
    )


def test_one_example_of_each_class_gives_the_nearest_and_claims_little():
    X, given, new, _ = intents(1)
    with pytest.warns(UserWarning, match="Nothing was tested"):
        model = nw.AutoClassifier().fit(X[:12], given[:12])
    assert model.verdict_ is None
    assert_array_equal(model.predict(X[:12]), given[:12])
    assert np.mean(model.predict(new) == given[cdist(new, X[:12]).argmin(axis=1)]) > 0.8
    assert model.predict_proba(X[:12]).max() < 0.7
    with pytest.raises(ValueError, match="0 held-out rows"):
        model.predict_set(new)


@pytest.mark.filterwarnings("ignore:Nothing was tested")
@pytest.mark.parametrize("n_labelled", [1, 4])
def test_unlabelled_rows_help_a_classifier_and_a_distance(n_labelled, tmp_path):
    X, given, new, truth = intents(n_labelled)
    known = slice(12 * n_labelled)
    nw.save(nw.AutoClassifier().fit(X, given), tmp_path / "m.nw")
    model, alone = nw.load(tmp_path / "m.nw"), nw.AutoClassifier().fit(X[known], given[known])
    assert model.score(new, truth) > alone.score(new, truth) + 0.03
    assert_array_equal(model.inferred_, np.arange(known.stop, 720))
    assert model.was_fitted_on(X, given)
    assert np.mean(model._locate(new).placed.near.distances[:, 0] > model.reach_) < 0.02
    assert model.verdict_ is None or model.verdict_.n_held_out <= known.stop / 3
    metric = nw.AutoMetric().fit(X, given)
    spaces = [(metric.transform(new), metric.transform(X[known])), (new, X[known])]
    learned, plain = (np.mean(given[cdist(*own).argmin(axis=1)] == truth) for own in spaces)
    assert learned > plain + 0.05


def test_held_out_labels_are_never_spread(monkeypatch):
    X, given, _, _ = intents(4)
    counts = []

    def counted(E, labels, **options):
        counts.append(np.count_nonzero(labels >= 0))
        return spread_labels(E, labels, **options)

    monkeypatch.setattr("nearwise.jobs.predict.spaces.spread_labels", counted)
    model = nw.AutoClassifier().fit(X, given)
    assert (max(counts[:-1]), counts[-1]) == (48 - model.verdict_.n_held_out, 48)


@pytest.mark.parametrize("kind", [nw.AutoMetric, nw.AutoClassifier])
def test_two_rows_of_two_classes_are_no_worse_than_one(kind):
    with pytest.warns(UserWarning, match="Nothing was tested"):
        model = kind().fit([[0, 1], [0.1, 1.2], [5, 3], [5.2, 3.1]], ["a", "a", "b", "b"])
    assert model.paired_distances([[0, 1], [0, 1]], [[0.1, 1.2], [5, 3]]).argmin() == 0


def test_an_average_is_the_mean_of_its_parts_squared_distances():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 5)), Labels(np.arange(90) % 3)
    plan = Plan("standardised", parts=((nw.LDA(), None), (nw.RCA(), 3), (None, None)))
    spaces = [Views(X, None).fit(own, y, {}).map.apply(X) for own in (plan, *plan.part_plans)]
    parts = [pdist(E, "sqeuclidean") / E.var(axis=0).sum() for E in spaces[1:]]
    assert_allclose(pdist(spaces[0], "sqeuclidean"), np.mean(parts, axis=0))
