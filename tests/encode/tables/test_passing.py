import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import nearwise as nw

RNG = np.random.default_rng(0)
WOOD = RNG.choice(["oak", "elm", "yew"], 90)
TABLE = pd.DataFrame({"wood": WOOD, "size": [None, *RNG.normal(size=89)]}, RNG.permutation(90))
y = np.where(WOOD == "yew", "soft", "hard")
LATER = pl.from_pandas(TABLE[["size", "wood"]][60:])
LEARNERS = [nw.AutoMetric(learner=nw.NCA()), make_pipeline(nw.TableEncoder(), nw.NCA())]

pytestmark = pytest.mark.filterwarnings("ignore:.*alone predicts")


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_classifier_learns_from_text(learner):
    labels = [None, *y[1:60]]
    model = nw.MetricClassifier(learner).fit(TABLE[:60], labels)
    assert_array_equal(model.predict(LATER), y[60:])
    assert_array_equal(model.predict(TABLE[60:].to_numpy().tolist()), y[60:])
    assert_allclose(model.predict_proba(LATER)[:, 1], y[60:] == "soft", atol=1e-6)
    assert model.score(LATER, pl.Series(y[60:])) == 1
    with pytest.raises(ValueError, match="'wood' is needed"):
        model.predict(TABLE[["size"]])


@pytest.mark.parametrize("rule", ["knn", "energy"])
def test_a_saved_classifier_still_reads_text(rule, tmp_path):
    model = nw.MetricClassifier(nw.AutoMetric(learner=nw.LMNN()), rule=rule)
    nw.save(model.fit(TABLE[:60], y[:60]), tmp_path / "model.nw")
    assert_array_equal(nw.load(tmp_path / "model.nw").predict(LATER), y[60:])


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_verifier_learns_from_text(learner):
    model = nw.PairVerifier(learner).fit(TABLE[:60], y[:60])
    assert np.mean(model.predict(TABLE[:30], LATER) == (y[:30] == y[60:])) > 0.75
    assert model.calibrate(LATER, y[60:]).score(LATER, y[60:]) > 0.75


@pytest.mark.parametrize("learner", LEARNERS)
def test_clusters_are_learned_from_text(learner):
    model = nw.ConstrainedKMeans(2, learner=learner).fit(pl.from_pandas(TABLE[:60]), y[:60])
    assert_array_equal(model.predict(LATER) == model.labels_[0], y[60:] == y[0])


def test_a_learner_of_numbers_still_refuses_text():
    with pytest.raises(ValueError, match="'wood' does not hold numbers"):
        nw.MetricClassifier(nw.NCA()).fit(TABLE, y)
