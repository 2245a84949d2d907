import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import nearwise as nw
from nearwise.io.read.images import read_images
from samples import bars


@pytest.fixture
def folder(tmp_path):
    for number, (image, kind) in enumerate(zip(*bars(80), strict=True)):
        (place := tmp_path / "bars" / ("lying", "standing")[kind]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image).save(place / f"{number}.png")
    (tmp_path / "bars" / "notes.txt").write_text("not an image")
    return tmp_path / "bars"


def test_a_folder_is_learned_searched_and_predicted(run, folder):
    pytest.importorskip("torch")
    fitted = json.loads(run("fit bars -o bars.nw --json").out)
    assert (fitted["method"], fitted["n_rows"]) == ("Siamese", 80)
    assert fitted["score"] >= 0.95
    near = json.loads(run("neighbors bars.nw bars --row lying/0.png --json").out)
    assert {match["label"] for match in near} == {"lying"}
    [guess] = json.loads(run("predict bars.nw bars --query bars/standing/1.png --json").out)
    assert (guess["query"], guess["prediction"]) == ("1.png", "standing")


def test_a_pretrained_network_serves_every_command_and_python(run, folder, tiny_network):
    fitted = json.loads(run("fit bars --encoder network --method lda -o bars.nw --json").out)
    assert (fitted["features"], fitted["n_rows"]) == (["vectors"], 80)
    near = json.loads(run("neighbors bars.nw bars --row lying/0.png -k 1 --json").out)
    E = nw.load("bars.nw").transform([folder / "lying/0.png", folder / near[0]["id"]])
    assert near[0]["distance"] == pytest.approx(np.linalg.norm(E[0] - E[1]), abs=1e-5)
    [guess] = json.loads(run("predict bars.nw bars --query bars/standing/1.png -k 1 --json").out)
    assert guess["prediction"] == "standing"
    assert run("evaluate bars.nw bars --test bars").err.count("Error: ") == 1  # All were seen.


def test_a_damaged_image_is_named(run, folder):
    (folder / "lying" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    refused = run("fit bars -o bars.nw --method lda")
    assert (refused.code, "cut.jpg" in refused.err) == (1, True)


def test_other_ways_to_save_an_image_give_its_pixels(tmp_path):
    grey = bars(1)[0][0][:, :10]
    Image.fromarray(grey).save(tmp_path / "1.png")
    Image.fromarray(grey).convert("RGB").save(tmp_path / "2.BMP")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "3.png")
    Image.fromarray(np.dstack([0 * grey, 255 - grey])).save(tmp_path / "4.png")  # ink on nothing
    (sideways := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "10.png", exif=sideways)
    rows, shape, table = read_images(tmp_path)
    assert (shape, table.text("file").tolist()[-1]) == ((1, 12, 10), "10.png")
    assert_allclose(rows, np.tile(grey.ravel() / 255, (5, 1)), atol=1e-6)


def test_less_usual_suffixes_are_read(tmp_path):
    names = ["1.avif", "2.jfif", "3.JPE", "4.jp2", "5.tga", "6.pnm", "7.pcx"]
    for name in names:
        Image.new("RGB", (8, 8), (204, 102, 51)).save(tmp_path / name)
    rows, _, table = read_images(tmp_path)
    assert table.text("file").tolist() == names
    assert_allclose(rows.reshape(7, 3, -1).mean(axis=2), [[0.8, 0.4, 0.2]] * 7, atol=0.02)
