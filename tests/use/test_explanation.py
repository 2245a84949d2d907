import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from nearwise.compat import metric_learn
from samples import hidden_classes

X, y = hidden_classes(n=120, blur=0.3)


def test_a_linear_metrics_shares_follow_its_diagonal():
    metric = nw.LMNN().fit(X, y)
    effects = metric.get_mahalanobis_matrix().diagonal() * (X[0] - X[1]) ** 2
    assert_allclose(nw.explain(metric, X[0], X[1])["share"].sort_index(), effects / effects.sum())


@pytest.mark.parametrize(
    "model",
    [nw.AutoMetric(), make_pipeline(nw.TableEncoder(), nw.Kernelized())],
    ids=["auto", "bent"],
)
def test_shares_are_in_the_users_columns_and_mark_filled_cells(model):
    table = pd.DataFrame(
        {
            "size": X[:, 0],
            "noise": X[:, 1],
            "wood": np.array(["oak", "elm", "yew"])[X[:, 2:].argmax(1)],
        }
    )
    a, b = table.iloc[0], table.iloc[[0]].assign(size=np.nan, wood="teak")
    lines = nw.explain(model.fit(table, y), a, b, background=table)
    assert lines["imputed"].to_dict() == {"size": True, "wood": True, "noise": False}
    assert (lines["share"]["noise"], lines["b"]["wood"]) == (0, "teak")
    assert lines["share"].sum() == pytest.approx(1)
    assert lines["usual_share"]["size"] > lines["usual_share"]["noise"]


@pytest.mark.parametrize("learner", [nw.LDA, metric_learn.LFDA])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("named", [False, True])
def test_pipelines_and_drop_in_models_are_explained_in_the_users_columns(learner, scaled, named):
    rows, labels = hidden_classes(d=4)
    table = pd.DataFrame(rows, columns=list("abcd")) if named else rows
    last = learner()
    model = (make_pipeline(StandardScaler(), last) if scaled else last).fit(table, labels)
    gaps = (rows[0] - rows[1]) / (rows.std(axis=0) if scaled else 1)
    effects = np.sum((last.components_ * gaps) ** 2, axis=0)
    names = list("abcd") if named else ["x0", "x1", "x2", "x3"]
    assert_allclose(
        nw.explain(model, table[:1], table[1:2])["share"][names], effects / sum(effects)
    )
    assert nw.column_weights(model, table).idxmax() == names[0]
    with pytest.raises(ValueError, match="expecting 4 features"):
        nw.column_weights(model, rows[:, :3])
