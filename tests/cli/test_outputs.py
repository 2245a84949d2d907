"""What the commands write, and what they refuse to write."""

import io
import json
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise.cli import main
from samples import hidden_classes

FIT = "fit trees.csv --target kind --id tag --method lda -o m.nw"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit parts --target kind -o parts/a.parquet", "also an input"),
        ("fit parts --target kind -o x.nw --report parts/a.parquet", "also an input"),
        ("fit parts --target kind -o link.nw", "also an input"),
        ("transform m.nw parts -o parts/a.parquet", "also an input"),
        ("transform m.nw parts -o parts/new.parquet", "part of the data"),
        ("predict m.nw trees.csv --query parts -o parts/a.parquet", "also an input"),
        ("neighbors m.nw parts --row 0 -o parts/a.parquet", "also an input"),
        ("cluster parts -k 2 -o parts/a.parquet", "also an input"),
        ("fit pictures -o pictures/a/0.png", "also an input"),
        ("shapes index meshes -o meshes/broken.obj", "also an input"),
        # The inputs do not exist, so these fail before anything is read.
        ("embed lost.csv -o out.xls", "choose a name"),
        ("embed lost.csv -o a.png --plot a.png", "different names"),
        ("transform lost.nw lost.csv -o out.xls", "choose a name"),
        ("predict lost.nw lost.csv --query lost.csv -o out.json", "choose a name"),
        ("neighbors lost.nw lost.csv --row 0 -o out.xls", "choose a name"),
        ("cluster lost.csv -k 2 -o out.xls", "choose a name"),
        ("cluster lost.csv -k 2 --save-model c.nw", "only with --pairs"),
        ("export lost.nw -o out.csv", "choose a name"),
        ("ask lost.csv -o answers.xlsx", "written as CSV"),
    ],
)
def test_a_bad_output_is_refused_and_nothing_changes(run, trees, line, cause):
    for folder in "parts", "pictures/a", "meshes":
        Path(folder).mkdir(parents=True)
    trees.to_parquet("parts/a.parquet")
    Path("link.nw").symlink_to("parts/a.parquet")
    Image.new("L", (4, 4)).save("pictures/a/0.png")
    Path("meshes/broken.obj").write_text("v 0 0")
    nw.save(nw.PCA().fit(trees[["c0", "c1"]]), "m.nw")
    before, result = contents(), run(line)
    assert (result.code, result.out) == (1, "")
    assert cause in result.err
    assert contents() == before


def test_a_model_may_lie_beside_its_data(run, trees):
    Path("parts").mkdir()
    trees.to_parquet("parts/a.parquet")
    assert [run("fit parts --target kind --method lda -o parts/m.nw").code for _ in "12"] == [0, 0]


@contextmanager
def room_for(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["out.csv", "out.npy", "out.parquet", "out.npz"])
def test_a_full_disk_names_the_file_and_keeps_the_old_one(run, trees, name):
    nw.save(nw.PCA().fit(trees[["c0", "c1"]]), "m.nw")
    Path(name).write_text("old")
    before = contents()
    with room_for(300):
        result = run(f"{'export m.nw' if 'npz' in name else 'transform m.nw trees.csv'} -o {name}")
    assert f"Error: Cannot write {name}: " in result.err
    assert contents() == before


@pytest.mark.parametrize("old", ["", "a,b,answer\n0,1,same\n"])
def test_a_full_disk_leaves_no_half_answer(run, trees, monkeypatch, old):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\ny\n"))
    run("ask trees.csv -n 1 -o warm.csv")  # Compiled kernels need room too.
    if old:
        Path("a.csv").write_text(old)
    before = contents()
    with room_for(len(old) + 4):
        result = run("ask trees.csv -n 1 -o a.csv")
    assert "Cannot write a.csv" in result.err
    assert contents() == before


def test_a_narrow_code_page_gets_escapes(run, trees, monkeypatch):
    nw.save(nw.PCA().fit(trees[["c0", "c1"]]), "m.nw")
    trees.assign(kind="é森").to_csv("trees.csv", index=False)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="0"):  # noqa: PT012
        patch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        main(["neighbors", "m.nw", "trees.csv", "--row", "0", "--show", "kind"])
    out.seek(0)
    assert out.read().count("é\\u68ee") == 5


def test_an_export_takes_whole_vectors(run):
    X, y = hidden_classes(d=8)
    X[:, 3] = 0.5
    np.savez("v.npz", X=X, y=y)
    run("fit v.npz --target y --method lda -o m.nw")
    assert "takes 8 columns" in run("export m.nw -o e.npz").out
    run("transform m.nw v.npz -o E.npy")
    with np.load("e.npz") as saved:
        assert_allclose((X - saved["centre"]) @ saved["matrix"].T, np.load("E.npy"), atol=1e-9)


def test_neighbors_writes_chosen_columns_as_they_were_written(run, trees):
    trees = trees.assign(code="0" + trees["tag"], rank="=1+" + trees["tag"])
    trees.to_csv("trees.csv", index=False)
    run(f"{FIT} --ignore code --ignore rank")
    assert not run("neighbors m.nw trees.csv --row 0007 --show code --show rank -o n.csv").out
    found = pd.read_csv("n.csv", dtype=str)
    E = nw.load("m.nw").transform(trees)
    nearest = trees.iloc[cdist(E[7:8], E)[0].argsort()[1:6]]
    assert found["code"].tolist() == nearest["code"].tolist()
    assert found["rank (column)"].tolist() == ("'" + nearest["rank"]).tolist()
    assert found["rank"].tolist() == list("12345")
    assert "Did you mean 'code'" in run("neighbors m.nw trees.csv --row 0007 --show cod").err
    assert "names of classes" in run("predict m.nw trees.csv --query trees.csv -o p.npy").err


def test_neighbors_shows_every_target(run, trees):
    model = nw.PCA().fit(trees[["c2", "c3"]])
    model.source_ = {"targets": ["c0", "c1"]}
    nw.save(model, "m.nw")
    assert run("neighbors m.nw trees.csv --row 0").out.split()[4:6] == ["c0", "c1"]
    for record in json.loads(run("neighbors m.nw trees.csv --row 0 --json").out):
        assert record["label"] == record["c0"]
        assert_allclose(float(record["c1"]), trees["c1"][record["row"]])


def test_cluster_profiles_its_clusters(run):
    table = pd.DataFrame({"size": [1.5, 2.5] * 3 + [20.5, 21.5], "wood": ["Oak"] * 6 + ["elm"] * 2})
    table.assign(note=[f"one {letter} tree" for letter in "abcdefgh"]).to_csv("n.csv", index=False)
    assert "note is" not in run("cluster n.csv -k 2").err
    table.to_csv("t.csv", index=False)
    small = json.loads(run("cluster t.csv -k 2 --json").out)["clusters"][1]
    assert small["size"] == 2
    assert small["profile"] == [
        {"column": "size", "mean": 21, "overall": 6.75},
        {"column": "wood", "value": "elm", "share": 1, "overall": 0.25},
    ]
    result = run("cluster t.csv -k 2")
    assert len(result.out.splitlines()) == 9
    assert "Cluster 1 has 2 row(s): size averages 21 (all rows 6.75); wood is elm" in result.err


@pytest.mark.parametrize("d", [4, 33])
def test_cluster_saves_the_metric_that_it_clustered_by(run, monkeypatch, d):
    X, y = hidden_classes(n=60, d=d)
    names = [f"r{row}" for row in range(60)]
    pd.DataFrame(X + 50).add_prefix("c").assign(name=names).to_csv("t.csv", index=False)
    lines = [f"r{a},r{a + 1},{'same' if y[a] == y[a + 1] else 'no'}" for a in range(20)]
    Path("a.csv").write_text("\n".join(["a,b,answer", *lines]))
    clustered = []

    class Watched(nw.ConstrainedKMeans):
        def fit(self, X, y):
            clustered.append(super().fit(X, y)._in_learned_space(X))
            return self

    monkeypatch.setattr(nw, "ConstrainedKMeans", Watched)
    line = "cluster t.csv -k 3 --pairs a.csv"
    learned = run(f"{line} --id name --save-model c.nw").out
    D = cdist(clustered[0], clustered[0])
    run("transform c.nw t.csv -o E.npy")
    assert_allclose(cdist(np.load("E.npy"), np.load("E.npy")), D, atol=1e-8)
    found = json.loads(run("neighbors c.nw t.csv --row r3 -k 1 --explain --json").out)
    assert found[0]["row"] == D[3].argsort()[1]
    assert run(f"{line} --model c.nw").out == learned
    assert f"takes {d} columns" in run("export c.nw -o c.npz").out
