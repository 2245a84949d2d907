import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw

TRAP = "=1+1<script>"


@pytest.fixture
def sales(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"area": rng.uniform(50, 150, 460), "age": rng.uniform(0, 90, 460)})
    table["price"] = 2 * table["area"] + rng.normal(0, 8, 460)
    table["size"] = np.where(table["price"] > 200, TRAP, "small")
    table["ref"] = [f"{row:05}" for row in range(460)]
    table.loc[459, "area"] *= 60
    table[:260].to_csv(tmp_path / "sales.csv", index=False)
    table[260:].to_csv(tmp_path / "new.csv", index=False)
    return table


def answers(result):
    assert result.code == 0, result.err
    return pd.DataFrame(json.loads(result.out))


@pytest.mark.parametrize("flag", ["--predictor", "--method rfm"])
def test_intervals_hold_the_prices_and_the_evidence_is_named_by_id(run, sales, flag):
    run(f"fit sales.csv --target price --ignore size --id ref {flag} -o m.nw")
    result = run("predict m.nw sales.csv --query new.csv --interval 0.9 --explain --json")
    found, known = answers(result), sales.set_index("ref")
    assert 0.8 < sales["price"][260:].between(*found[["low", "high"]].to_numpy().T).mean() < 0.98
    assert (found["high"] - found["low"]).median() < 45
    assert_allclose(found["target 1"].astype(float), known.loc[found["row 1"], "price"])
    gaps = known.loc[found["row 1"], "area"].to_numpy() - sales["area"][260:]
    assert gaps.abs().median() < 3
    assert found["far"].iloc[-1]
    assert found["far"].sum() <= 3
    assert "00459" in result.err


def test_a_score_on_far_rows_names_the_command_that_lists_them(run, sales):
    run("fit sales.csv --target price --ignore size --id ref --predictor -o m.nw")
    sales.assign(area=sales["area"] * 100).to_csv("far.csv", index=False)
    result = run("evaluate m.nw sales.csv --test far.csv")
    assert "'nearwise predict' says which" in " ".join(result.err.split())


def test_a_predictor_needs_no_data_and_answers_as_in_python(run, sales):
    line = "fit sales.csv --target size --ignore price --id ref --predictor -o m.nw --json"
    fitted = json.loads(run(f"{line} --report page.html").out)
    assert fitted["boosting"]["score"] == fitted["score"] > 0.6
    found, model = answers(run("predict m.nw --query new.csv --json"))[:-1], nw.load("m.nw")
    assert_allclose(found["probability"], model.predict_proba(sales[260:-1]).max(axis=1))
    assert np.mean(found["prediction"] == sales["size"][260:-1].to_numpy()) > 0.9
    page = Path("page.html").read_text(encoding="utf-8")
    assert ("<script" in page, page.count('src="data:')) == (False, 2)
    run("predict m.nw sales.csv --query new.csv --explain -o out.csv")
    assert set(pd.read_csv("out.csv")["target 1"]) == {"small", f"'{TRAP}"}
    judged = json.loads(run("evaluate m.nw sales.csv --test new.csv --json").out)
    assert (judged["n_held_out"], judged["measure"]) == (200, "Brier skill score")
    assert judged["score"] == pytest.approx(fitted["score"], abs=0.2)


def test_a_classifier_names_the_classes_that_stay_in(run, sales):
    run("fit sales.csv --target size --ignore price --id ref --predictor -o m.nw")
    found = answers(run("predict m.nw --query new.csv --interval 0.95 --json"))
    sets = [classes.split(" | ") for classes in found["classes"]]
    assert np.mean([size in own for size, own in zip(sales["size"][260:], sets, strict=True)]) > 0.9
    assert np.mean([*map(len, sets)]) < 1.4


def test_why_gives_each_columns_effect_as_text_and_as_columns(run, sales):
    run("fit sales.csv --target price --ignore size --id ref --predictor -o m.nw")
    sales[260:264].to_csv("few.csv", index=False)
    found = answers(run("predict m.nw sales.csv --query few.csv --why --explain --json"))
    effects = found[["effect of area", "effect of age"]]
    assert_allclose(found["usual"] + effects.sum(axis=1), found["prediction"])
    assert_allclose(effects["effect of area"], 2 * (sales["area"][260:264] - 100), atol=15)
    text = run("predict m.nw sales.csv --query few.csv --why").out
    assert f"Query 00260\nThe prediction is {found['prediction'][0]:.4g}." in text
    assert f"{found['half rows'][0]} training rows carry half of the weight" in text
    run("fit sales.csv --target price --ignore size --id ref --method rfm -o metric.nw")
    assert "without --predictor" in run("predict metric.nw sales.csv --query few.csv --why").err


def test_a_predictor_s_distance_serves_the_other_commands(run, sales):
    run("fit sales.csv --target size --ignore price --id ref --predictor -o m.nw")
    run("transform m.nw sales.csv -o rows.csv")
    E = pd.read_csv("rows.csv").filter(like="dim").to_numpy()
    nearest = np.argsort(np.linalg.norm(E - E[1], axis=1))[1:4]
    found = json.loads(run("neighbors m.nw sales.csv --row 00001 -k 3 --explain --json").out)
    assert [record["row"] for record in found] == nearest.tolist()
    grouped = json.loads(run("cluster sales.csv --model m.nw --clusters 2 --json").out)
    assert len(grouped["rows"]) == len(E)


def test_what_a_predictor_cannot_do_is_named(run, sales):
    run("fit sales.csv --target size --ignore price --id ref --predictor -o m.nw")
    sales[:260][::-1].to_csv("sorted.csv", index=False)
    for line, cause in {
        "predict m.nw --query new.csv --why": "known rows",
        "predict m.nw --query new.csv --interval 90": "such as 0.9",
        "predict m.nw --query new.csv -k 4": "needs --explain",
        "predict m.nw --query new.csv --explain": "known rows",
        "predict m.nw sorted.csv --query new.csv --explain": "not fitted on sorted.csv",
        "export m.nw -o m.npz": "Only a linear metric",
        "fit sales.csv --target price --predictor --method nca -o x.nw": "--method",
        "fit sales.csv --target price --target age --predictor -o x.nw": "one --target",
    }.items():
        result = run(line)
        assert (result.code, cause in result.err) == (1, True), line


def test_new_rows_of_known_classes_are_not_far_under_a_metric_that_overfits(run):
    rng, y = np.random.default_rng(0), np.arange(120) % 10
    table = pd.DataFrame(rng.normal(size=(10, 150))[y] + rng.normal(size=(120, 150)))
    table = table.add_prefix("c").assign(person=[f"p{label}" for label in y])
    table[:80].to_csv("faces.csv", index=False)
    table[80:].to_csv("new.csv", index=False)
    run("fit faces.csv --target person --method lda -o m.nw")
    found = answers(run("predict m.nw faces.csv --query new.csv --explain --json"))
    assert found["far"].mean() <= 0.1


@pytest.mark.parametrize("names", [("Large", "Small"), ("Large", "small"), ("3", "12")])
def test_a_classifier_is_evaluated_whatever_the_case_of_its_classes(run, sales, names):
    sales = sales.assign(size=np.where(sales["price"] > 200, *names))[:-1]
    sales[:260].to_csv("sales.csv", index=False)
    sales[260:].assign(size=sales["size"].str.upper()).to_csv("new.csv", index=False)
    run("fit sales.csv --target size --ignore price --id ref --predictor -o m.nw")
    result = run("evaluate m.nw sales.csv --test new.csv --json")
    assert result.code == 0, result.err
    verdict = nw.evaluate(
        nw.load("m.nw"), sales[:260], sales["size"][:260], sales[260:], sales["size"][260:]
    )
    assert json.loads(result.out)["score"] == pytest.approx(verdict.score)
