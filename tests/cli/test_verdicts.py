"""Groups, time, weights and tags on the command line, and `evaluate`."""

import json

import numpy as np
import pandas as pd
import pytest

import nearwise as nw

FIT = "fit trees.csv --target kind --id tag --method lda -o m.nw --json"
FEATURES = [f"c{column}" for column in range(12)]


@pytest.mark.filterwarnings("ignore:Column .* alone predicts")
def test_the_flags_are_the_arguments_and_their_columns_are_no_features(run, trees):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(160) // 2, "D")
    stand, area = np.arange(160) // 4, rng.integers(1, 4, 160)
    more = {"stand": [f"S{s}" for s in stand], "seen": days.strftime("%d/%m/%Y"), "area": area}
    trees.assign(**more).to_csv("trees.csv", index=False)
    facts = json.loads(run(f"{FIT} --group stand --time seen --weight area --measure mAP").out)
    expected = nw.AutoMetric(learner=nw.LDA(), measure="mAP").fit(
        trees[FEATURES], trees["kind"], groups=stand, order=days, sample_weight=area
    )
    assert facts["features"] == FEATURES
    assert facts["held_out"] == expected.verdict_.held_out
    assert facts["interval"] == pytest.approx(expected.verdict_.interval)


def test_tags_are_read_whatever_their_separator_and_case(run, trees):
    scores = []
    for mark, case in (";", str.lower), (" | ", str.upper):
        tags = [
            case(f"{kind}{mark}{'tall' if c > 0 else 'low'}")
            for kind, c in trees[["kind", "c1"]].to_numpy()
        ]
        trees.assign(kind=tags).to_csv("trees.csv", index=False)
        result = run(f"{FIT} --task tags".replace("lda", "gmml"))
        assert result.code == 0, result.err
        scores.append(json.loads(result.out))
    assert scores[0] == scores[1]
    assert "tags" in scores[0]["measure"]


def test_evaluate_judges_the_test_file(run, trees):
    train, test = trees[:110], trees[110:]
    train.to_csv("trees.csv", index=False)
    test[test.columns[::-1]].to_csv("new.csv", sep=";", index=False)
    run(FIT)
    facts = json.loads(run("evaluate m.nw trees.csv --test new.csv --json").out)
    sides = (part for rows in (train, test) for part in (rows[FEATURES], rows["kind"]))
    expected = nw.evaluate(nw.load("m.nw"), *sides)
    assert (facts["outcome"], facts["n_held_out"]) == ("helped", 50)
    assert facts["interval"] == pytest.approx(expected.interval)
    assert "equal a known row" in run("evaluate m.nw trees.csv --test trees.csv").err
    test.drop(columns="kind").to_csv("new.csv", index=False)
    assert "no column for the target" in run("evaluate m.nw trees.csv --test new.csv").err


def test_evaluate_takes_pairs_among_the_test_rows(run, trees):
    train, test = trees[:80], trees[80:]
    train.to_csv("trees.csv", index=False)
    test.to_csv("new.csv", index=False)
    first, second = test[:-3].reset_index(), test.sample(77, random_state=0).reset_index()
    answer = np.where(first["kind"] == second["kind"], "same", "different")
    pairs = pd.DataFrame({"a": first["tag"], "b": second["tag"], "answer": answer})
    pairs[pairs["a"] != pairs["b"]].to_csv("pairs.csv", index=False)
    run(FIT)
    facts = json.loads(run("evaluate m.nw trees.csv --test new.csv --pairs pairs.csv --json").out)
    assert facts["score"] > facts["baseline"] + 0.3
    run("fit new.csv --id tag --ignore kind --pairs pairs.csv --method itml -o own.nw")
    result = run("evaluate own.nw new.csv --test new.csv --pairs pairs.csv")
    assert "all about rows that the model learned from" in result.err
