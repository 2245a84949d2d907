import json

import pytest
import trimesh
from PIL import Image

from bodies import tube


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


def test_meshes_without_classes_are_searched_but_not_scored(run):
    assert "plain distance" in run("shapes index tubes/stout -o stout.nw").err
    assert (
        json.loads(run("shapes query stout.nw tubes/stout/0.ply --json").out)[0]["mesh"] == "1.ply"
    )
    refused = run("shapes evaluate tubes/stout")
    assert (refused.code, "--labels" in refused.err) == (1, True)
