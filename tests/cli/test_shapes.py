import json

import numpy as np
import pytest
import trimesh
from PIL import Image

from bodies import tube
from nearwise import shapes
from nearwise.shapes import protocol


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for kind, girth in ("thin", 0.15), ("stout", 0.25):
        (tmp_path / "tubes" / kind).mkdir(parents=True)
        for pose in range(5):
            trimesh.Trimesh(*tube(girth, pose / 6)).export(
                tmp_path / "tubes" / kind / f"{pose}.ply"
            )
    (tmp_path / "tubes" / "thin" / "cut.off").write_text("OFF\n8 12 0\n0 0")


def test_an_index_skips_a_broken_mesh_and_a_query_marks_its_matches(run):
    made = run("shapes index tubes -o tubes.nw --json")
    assert list(json.loads(made.out)["skipped"]) == ["thin/cut.off"]
    assert "cut.off" in made.err
    matches = json.loads(run("shapes query tubes.nw tubes/thin/2.ply --json --plot q.png").out)
    assert [match["right"] for match in matches] == [True] * 4 + [False]
    assert "thin/2.ply" not in [match["mesh"] for match in matches]
    with Image.open("q.png") as picture:
        assert len(picture.getcolors(1 << 24)) > 100


def test_evaluate_scores_each_metric(run, tmp_path):
    scores = json.loads(
        run("shapes evaluate tubes --splits 1 --baseline --json --plot maps.png").out
    )
    assert [scores[name]["mAP"] for name in ("plain", "learned", "dictionary")] == [1, 1, 1]
    assert (tmp_path / "maps.png").exists()


def test_the_dictionary_is_scored_on_meshes_that_it_did_not_learn_from(tmp_path):
    paths, y = np.array(sorted(tmp_path.glob("tubes/*/*.ply"))), np.arange(10) % 2
    [(train, held)] = protocol.class_splits(y, 0.4, 1, 3)
    dictionary = shapes.SupervisedDictionary(random_state=3).fit(paths[train], y[train])
    codes = dictionary.transform(paths[held])
    expected = shapes.ranking_scores(codes, y[held], metric="cityblock")
    assert expected["mAP"] < 0.9  # These labels say nothing of the shapes.
    assert shapes.evaluate_dictionary(paths, y, n_splits=1, random_state=3) == pytest.approx(
        expected
    )


def test_meshes_without_classes_are_searched_but_not_scored(run):
    assert "plain distance" in run("shapes index tubes/stout -o stout.nw").err
    assert (
        json.loads(run("shapes query stout.nw tubes/stout/0.ply --json").out)[0]["mesh"] == "1.ply"
    )
    refused = run("shapes evaluate tubes/stout")
    assert (refused.code, "--labels" in refused.err) == (1, True)
