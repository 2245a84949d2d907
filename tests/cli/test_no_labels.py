"""The commands that need no model or no labels, and verification."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import nearwise as nw


@pytest.fixture
def people(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(120) % 20
    table = pd.DataFrame(rng.normal(size=(20, 5))[y] + 0.2 * rng.normal(size=(120, 5))).add_prefix(
        "c"
    )
    table = table.assign(c0=1000 * table["c0"], name=[f"r{row}" for row in range(120)])
    table.assign(person=[f"p{kind}" for kind in y]).to_csv(tmp_path / "people.csv", index=False)
    return table.drop(columns="name"), y


def test_neighbours_need_no_model_and_agree_with_python_and_with_a_saved_fit(run, people):
    X, columns = people[0], "--id name --ignore person"
    result = run(f"neighbors people.csv {columns} --row r3 -k 4 --json")
    assert "nothing was tested" in result.err
    E = nw.AutoMetric().fit(X).transform(X)
    assert [found["row"] for found in json.loads(result.out)] == cdist(E, E)[3].argsort()[
        1:5
    ].tolist()
    assert "nothing was tested" in run(f"fit people.csv {columns} -o m.nw").out
    assert run("neighbors m.nw people.csv --row r3 -k 4 --json").out == result.out
    assert "holds no rows" in run("neighbors m.nw --row r3").err
    assert "takes no --ignore" in run("neighbors m.nw people.csv --row r3 --ignore c1").err


def test_a_flat_folder_of_images_is_searched_fitted_and_mapped(run):
    rng = np.random.default_rng(0)
    Path("photos").mkdir()
    for number in range(12):
        pixels = 80 * (number % 3) + rng.integers(30, size=(8, 8))
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{number}.png")
    found = json.loads(run("neighbors photos --row 0.png -k 3 --json").out)
    assert {record["id"] for record in found} == {"3.png", "6.png", "9.png"}
    assert json.loads(run("fit photos -o m.nw --json").out)["outcome"] == "untested"
    assert (
        json.loads(run("neighbors m.nw photos --query photos/1.png -k 1 --json").out)[0]["id"]
        == "1.png"
    )
    assert len(json.loads(run("embed photos --json").out)) == 12


def test_a_tsne_map_keeps_neighbours_and_marks_every_class(run, people):
    from matplotlib.figure import Figure

    from nearwise.report import plot_map

    line = "embed people.csv --id name --target person --method t-SNE --json --plot map.png"
    places = pd.DataFrame(json.loads(run(line).out))[["dim0", "dim1"]]
    assert nw.retrieval_scores(places, people[1])["P@1"] > 0.9
    ax = plot_map(
        people[0], [f"p{kind}" for kind in people[1]], method="tsne", ax=Figure().subplots()
    )
    looks = {
        (*dots.get_facecolor()[0], dots.get_paths()[0].vertices.tobytes())
        for dots in ax.collections
    }
    assert len(looks) == len(ax.get_legend().get_texts()) == 20


@pytest.mark.parametrize("truth", ["--target person", "--ignore person --pairs judged.csv"])
def test_a_threshold_is_fitted_for_new_people_and_used(run, people, truth):
    y, index = people[1], np.column_stack(np.triu_indices(120, 1))
    same = np.equal(*y[index.T])
    lines = [
        f"r{a},r{b},{int(y[a] == y[b])}" for a, b in index[same | (np.arange(len(same)) % 4 == 0)]
    ]
    Path("judged.csv").write_text("\n".join(["a,b,answer", *lines]))
    fit = f"fit people.csv --id name {truth} --method rca"
    facts = json.loads(run(f"{fit} --false-accept-rate 0.05 -o v.nw --json").out)
    assert (facts["held_out"], facts["false_accept_rate"] <= 0.05) == ("classes", True)
    assert facts["true_accept_interval"][0] < facts["true_accept_rate"] > 0.9
    Path("claims.csv").write_text("a,b\nr0,r20\nr0,r1\n")
    found = json.loads(run("verify v.nw people.csv --pairs claims.csv --json").out)
    assert [(pair["b"], pair["same"]) for pair in found] == [("r20", True), ("r1", False)]
    assert run("neighbors v.nw people.csv --row r0").code == 0
    run(f"{fit} -o m.nw")
    assert "--false-accept-rate" in run("verify m.nw people.csv --pairs claims.csv").err
