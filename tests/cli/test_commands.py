import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
import plain
from nearwise.cli.arguments.learning import METHOD_NAMES
from nearwise.cli.methods import METHODS
from samples import judged_pairs, judged_triplets

FIT = "fit trees.csv --target kind --id tag -o m.nw"


def test_fit_reports_its_columns_and_verdict(run, trees):
    report = json.loads(run(f"{FIT} --ignore c11 --json").out)
    assert report["features"] == [f"c{column}" for column in range(11)]
    assert report["dropped"].keys() == {"c11", "tag", "site", "year"}
    assert (report["n_rows"], report["outcome"]) == (160, "helped")
    assert report["leaks"] == ["c0"]
    low, high = report["interval"]
    assert 0 < low < report["score"] - report["baseline"] < high


def test_the_same_seed_writes_the_same_file(run, trees):
    run(f"{FIT} --method LMNN --dim 3")
    first = Path("m.nw").read_bytes()
    run(f"{FIT} --method lmnn --dim 3")
    assert Path("m.nw").read_bytes() == first


def test_transform_matches_columns_by_name_and_keeps_ids(run, trees):
    run(f"{FIT} --dim 2")
    trees.iloc[:, ::-1].drop(columns="kind").rename(columns=str.upper).to_csv("new.csv", sep=";")
    assert run("transform m.nw new.csv -o out.csv").code == 0
    written = pd.read_csv("out.csv", dtype={"TAG": str})
    assert written["TAG"].tolist() == trees["tag"].tolist()
    assert_allclose(written[["dim0", "dim1"]], nw.load("m.nw").transform(trees))


def test_neighbors_lists_the_nearest_other_rows(run, trees):
    run(FIT)
    found = json.loads(run("neighbors m.nw trees.csv --row 0007 -k 4 --json").out)
    D = plain.gaps(nw.load("m.nw").transform(trees))[7]
    assert [record["id"] for record in found] == trees["tag"][np.argsort(D)[:4]].tolist()
    assert_allclose([record["distance"] for record in found], np.sqrt(np.sort(D)[:4]))


def test_a_query_file_finds_its_own_rows(run, trees):
    run(FIT)
    trees.iloc[[5, 9]].to_csv("query.csv", index=False)
    found = json.loads(run("neighbors m.nw trees.csv --query query.csv -k 1 --json").out)
    assert [record["row"] for record in found] == [5, 9]


def test_units_change_nothing_unless_they_differ(run, trees):
    trees, line = trees.round(3), "fit trees.csv --target c0 --id tag --method mlkr -o m.nw --json"
    trees.to_csv("trees.csv", index=False)
    clean = run(line).out

    def dressed(unit):
        return trees.assign(**{name: trees[name].astype(str) + unit for name in ("c0", "c1")})

    dressed(" mm").to_csv("trees.csv", index=False)
    assert run(line).out == clean
    assert "R squared" in run("fit trees.csv --target c0 --time-budget 1 -o other.nw").out
    assert run("neighbors m.nw trees.csv --row 0000").code == 0
    dressed("cm").to_csv("new.csv", index=False)
    assert (
        "'c1' is in cm, but the model was fitted on mm"
        in run("transform m.nw new.csv -o o.csv").err
    )


@pytest.mark.parametrize("n_columns", [2, 3])
def test_a_model_of_unnamed_columns_takes_one_with_units_only_if_it_needs_it(run, trees, n_columns):
    X = trees[["c0", "c1", "c2"]].round(3)
    nw.save(model := nw.PCA().fit(X.to_numpy()[:, :n_columns]), "m.nw")
    X.assign(c2=X["c2"].astype(str) + " kg").to_csv("new.csv", index=False)
    run("transform m.nw new.csv -o out.npy")
    assert_allclose(np.load("out.npy"), model.transform(X.to_numpy()[:, :n_columns]))


@pytest.mark.parametrize("slip", ["oak.", "\N{FULLWIDTH LATIN SMALL LETTER O}ak"])
def test_labels_that_look_alike_are_pointed_out(run, trees, slip):
    trees.loc[0, "kind"] = slip
    trees.to_csv("trees.csv", index=False)
    notes = run(f"{FIT} --method lda").err
    assert notes.count("are two classes") == notes.count(f"'oak' and '{slip}'") == 1


def test_a_cell_cannot_drive_the_terminal(run, trees):
    trees.assign(kind="\x1b[2J" + trees["kind"]).to_csv("trees.csv", index=False)
    run(FIT)
    assert r"\x1b[2J" in run("neighbors m.nw trees.csv --row 0000").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit lost.csv --target kind -o m.nw", "lost.csv"),
        ("fit trees.csv --target knd -o m.nw", "Did you mean 'kind'"),
        ("fit trees.csv --target site -o m.nw", "1 class"),
        ("fit trees.csv --target kind -o trees.csv", "also an input"),
        ("fit trees.csv --target kind -o lost/m.nw", "no folder"),
        (f"{FIT} --method best", "Choose from"),
        (f"{FIT} --dim 40", "limit of 12"),
        ("neighbors m.nw trees.csv", "either --row"),
        ("neighbors m.nw trees.csv --row 7x", "No rows"),
        ("neighbors m.nw trees.csv --row 0001 -k 160", "159 rows"),
        ("fit trees.csv --method nca -o m.nw", "Give one of"),
        ("fit trees.csv --target kind --pairs trees.csv -o m.nw", "Give one of"),
        ("fit trees.csv --target c1 --method lmnn -o m.nw", "MLKR"),
        (f"{FIT} --new-classes", "needs 10 classes"),
        (f"{FIT} --report m.nw", "different names"),
        ("export m.nw -o m.pkl", ".npz, .onnx or .faiss"),
        ("cluster trees.csv -k 900", "too many"),
        ("ask trees.csv -o m.nw", "does not start with"),
        ("transform trees.csv trees.csv -o out.csv", "not a nearwise model"),
    ],
)
def test_bad_input_gets_a_sentence_and_loses_nothing(run, trees, tmp_path, line, cause):
    run(f"{FIT} --method lda")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(line)
    assert (result.code, result.out) == (1, "")
    assert cause in result.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_demo_helps_on_letters_and_leaves_no_file(run, tmp_path):
    assert "Learning helped." in run("demo").out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", [*METHODS, "kernel-MMC", "Multi-Metric-LMNN"])
def test_every_method_fits_and_predicts(run, trees, method):
    if method == "siamese":
        pytest.importorskip("torch")
    target = "c0" if method == "mlkr" else "kind"
    trees.assign(c0=100 * trees["c0"] - 100)[:120].to_csv("trees.csv", index=False)
    trees.assign(c0=100 * trees["c0"] - 100)[120:].to_csv("new.csv", index=False)
    line = f"fit trees.csv --target {target} --id tag -o m.nw --method {method}"
    assert run(line + " --time-budget 10" * (method == "siamese")).code == 0
    found = pd.DataFrame(json.loads(run("predict m.nw trees.csv --query new.csv --json").out))
    assert found["query"].tolist() == trees["tag"][120:].tolist()
    if method == "mlkr":
        assert np.corrcoef(found["prediction"], trees["c0"][120:])[0, 1] > 0.9
    else:
        assert np.mean(found["prediction"] == trees["kind"][120:].to_numpy()) > (
            0.5 if method == "oasis" else 0.7
        )


def test_predict_averages_several_real_targets_over_the_nearest_rows(run, trees):
    run("fit trees.csv --target c0 --target c1 --id tag -o m.nw --method pca")
    trees[:9].drop(columns=["c0", "c1"]).to_csv("new.csv", index=False)
    run("predict m.nw trees.csv --query new.csv -k 4 -o out.csv")
    nearest = np.argsort(nw.load("m.nw").pairwise_distances(trees[:9], trees))[:, :4]
    expected = trees[["c0", "c1"]].to_numpy()[nearest].mean(axis=1)
    assert_allclose(pd.read_csv("out.csv")[["predicted c0", "predicted c1"]], expected)


@pytest.mark.parametrize("kind", ["pairs", "triplets"])
def test_judgements_name_rows_by_id(run, trees, kind):
    y = pd.factorize(trees["kind"])[0]
    judged = judged_pairs(y, m=300) if kind == "pairs" else judged_triplets(y, m=900)
    lines = pd.DataFrame(trees["tag"].to_numpy()[judged.index])
    if kind == "pairs":
        lines["similar"] = np.where(judged.similar, "Yes", "no")
    lines.to_csv("judged.csv", index=False, header=False)
    result = run(f"fit trees.csv --{kind} judged.csv --id tag --ignore kind -o m.nw --json")
    assert json.loads(result.out)["outcome"] == "helped"
    assert nw.load("m.nw").score(trees, y) > 0.9


def test_compare_lists_the_plain_metrics_and_marks_the_winner(run, trees):
    race = json.loads(run("compare trees.csv --target kind --json").out)["race"]
    assert {"raw", "standardised", "cosine"} < {entry["method"] for entry in race}
    assert [entry["score"] > 0.95 for entry in race if entry["chosen"]] == [True]


def test_explain_names_columns_and_marks_filled_cells(run, trees):
    run(FIT)
    trees[:1].assign(c3=None).to_csv("query.csv", index=False)
    line = "neighbors m.nw trees.csv --query query.csv -k 1 --explain"
    columns = pd.DataFrame(json.loads(run(f"{line} --json").out)[0]["explanation"])
    assert columns["column"][columns["imputed"]].tolist() == ["c3"]
    assert columns["column"][columns["usual_share"].idxmax()] == "c0"
    assert "imputed" in run(line).out


def test_cluster_honours_answers_and_names_contradictions_by_id(run, trees):
    Path("answers.csv").write_text(
        "a,b,answer\n0001,0002,same\n0002,0003,same\n0001,0003,no\n0001,0004,no"
    )
    result = run("cluster trees.csv -k 3 --id tag --ignore kind --pairs answers.csv --json")
    found = json.loads(result.out)
    labels = [row["cluster"] for row in found["rows"]]
    assert labels[1] == labels[2] == labels[3] != labels[4]
    assert found["contradictions"] == [["0001", "0003"]]
    assert "0001 and 0003" in result.err


def test_ask_resumes_as_if_it_had_never_stopped(run, trees, monkeypatch):
    trees.assign(tag="=" + trees["tag"]).to_csv("trees.csv", index=False)
    for name, sittings in (
        ("once", ["y\nn\n?\nwhat\nN\ny\n"]),
        ("twice", ["y\nn\n?\nq\n", "n\ny\n"]),
    ):
        for typed in sittings:
            monkeypatch.setattr("sys.stdin", io.StringIO(typed))
            assert run(f"ask trees.csv --id tag -o {name}.csv").code == 0
    assert Path("once.csv").read_text() == Path("twice.csv").read_text()
    written = pd.read_csv("once.csv")
    assert written["answer"].tolist() == ["same", "different", "skip", "different", "same"]
    assert written["a"].str.startswith("'=").all()


def test_a_killed_ask_has_lost_no_answer(trees, tmp_path):
    command = [sys.executable, "-m", "nearwise", "ask", "trees.csv", "-o", "answers.csv"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    with subprocess.Popen(command, **pipes) as child:
        child.stdin.write("y\nn\n")
        child.stdin.flush()
        for _ in range(3):
            next(line for line in child.stdout if line.lstrip().startswith("row "))
        child.kill()
    assert pd.read_csv(tmp_path / "answers.csv")["answer"].tolist() == ["same", "different"]


def test_a_folder_of_parquet_files_gives_the_model_of_one_file(run, trees, tmp_path):
    trees = trees.assign(soil=["clay", "sand"] * 80)
    trees.to_parquet("whole.parquet")
    (tmp_path / "parts" / "_temporary").mkdir(parents=True)
    for name, first in ("2", 0), ("10", 80), ("_temporary/3", 40):
        trees[first : first + 80].to_parquet(f"parts/part-{name}.parquet".replace("part-_", "_"))
    results = [
        run(f"fit {data} --target kind -o {data}.nw --json") for data in ("whole.parquet", "parts")
    ]
    assert results[0].code == 0
    assert results[0].out == results[1].out
    assert (tmp_path / "whole.parquet.nw").read_bytes() == (tmp_path / "parts.nw").read_bytes()
    assert (
        run("neighbors parts.nw parts --row 0").out
        == run("neighbors parts.nw whole.parquet --row 0").out
        != ""
    )
    assert run("fit parts --target kind --checkpoint kept -o kept.nw").code == 0


def test_the_help_lists_the_methods_that_fit_takes():
    assert list(METHODS) == METHOD_NAMES
