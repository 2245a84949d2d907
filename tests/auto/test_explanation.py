import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import nearwise as nw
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
