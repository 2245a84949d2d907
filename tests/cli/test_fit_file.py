"""Python fits on a file as the command does."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw

pytestmark = pytest.mark.filterwarnings("ignore:Column .c0. alone predicts")


def test_a_metric_is_the_commands_own_and_the_commands_know_its_columns(run, trees):
    trees = trees.drop(columns=["site", "year"]).assign(plot=np.arange(160) // 4)
    trees.to_csv("trees.csv", index=False, sep=";", decimal=",")
    run("fit trees.csv --target kind --id tag --ignore c11 --group plot --method lda -o m.nw")
    given = nw.AutoMetric(learner=nw.LDA())
    options = {"id_column": "tag", "ignore": ["c11"], "group": "plot", "decimal": ","}
    model, command = nw.fit_file(given, "trees.csv", "KIND", **options), nw.load("m.nw")
    assert_allclose(model.transform(trees), command.transform(trees))
    assert model.verdict_.score == command.verdict_.score
    assert list(model.encoder_.columns_) == [f"c{column}" for column in range(11)]
    assert not hasattr(given, "verdict_")
    nw.save(model, "own.nw")
    own, other = (run(f"neighbors {name} trees.csv --row 0007") for name in ("own.nw", "m.nw"))
    assert (own.code, own.out) == (0, other.out)


def test_a_predictor_keeps_the_spelling_of_its_classes(run, trees):
    y, trees = trees["kind"].str.title(), trees.drop(columns=["site", "year"])
    trees.assign(kind=y.mask(y.index % 10 == 0, y.str.upper())).to_csv("trees.csv", index=False)
    model = nw.fit_file(nw.AutoClassifier(), "trees.csv", "kind", id_column="tag")
    X = nw.read_table("trees.csv").drop(columns=["kind", "tag"])
    assert_array_equal(model.classes_, ["Ash", "Elm", "Oak"])
    assert_allclose(model.predict_proba(X), nw.AutoClassifier().fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("model", "target", "options", "cause"),
    [
        (nw.LMNN(), "kind", {}, "learner="),
        (nw.AutoMetric(), [], {}, "at least one column"),
        (nw.AutoMetric(), "knd", {}, "Did you mean 'kind'"),
        (nw.AutoMetric(), "kind", {"seperator": ";"}, "seperator"),
        (nw.AutoClassifier(), ["kind", "site"], {}, "one column"),
        (nw.AutoMetric(bend=True), "kind", {"scheduler": "unused"}, "do not work with scheduler"),
        (nw.AutoClassifier(), "kind", {"scheduler": "unused"}, "do not work with scheduler"),
        (nw.AutoMetric(learner=nw.SDML()), "kind", {"scheduler": "unused"}, "SDML cannot"),
    ],
)
def test_what_cannot_be_fitted_is_refused(trees, tmp_path, model, target, options, cause):
    trees.to_parquet(path := Path(tmp_path, "trees.parquet"))
    with pytest.raises((ValueError, TypeError), match=cause):
        nw.fit_file(model, path, target, **options)
