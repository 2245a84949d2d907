import json
import re
import shutil
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import nearwise as nw
from nearwise.encode.images.encoder import load_network
from nearwise.encode.images.pictures import on_white

PIXELS = np.random.default_rng(0).integers(256, size=(3, 20, 30, 3), dtype=np.uint8)


@pytest.fixture
def encoder(tiny_network, monkeypatch):
    monkeypatch.setattr("nearwise.encode.images.encoder.load_network", load_network.__wrapped__)
    return nw.ImageEncoder(tiny_network).fit()


def test_a_real_model_gives_the_means_of_its_own_layers(tmp_path):
    library, name = pytest.importorskip("transformers"), "facebook/dinov2-small"
    encoder = nw.ImageEncoder(name, cache_dir=False)
    [vector] = encoder.fit_transform(PIXELS[:1])
    inputs = library.AutoImageProcessor.from_pretrained(name)(PIXELS[0], return_tensors="pt")
    output = library.AutoModel.from_pretrained(name)(**inputs, output_hidden_states=True)
    means = [s[0].mean(0).detach() for s in (*output.hidden_states[:9:4], output.last_hidden_state)]
    assert_allclose(vector, np.hstack([mean / mean.norm() / 2 for mean in means]), atol=1e-5)
    nw.save(encoder, tmp_path / "m.nw")
    assert re.fullmatch("[0-9a-f]{40}", nw.load(tmp_path / "m.nw").revision_)
    assert (tmp_path / "m.nw").stat().st_size < 1000


def test_every_form_of_an_image_gives_its_vector(encoder, tmp_path):
    expected = encoder.set_params(cache_dir=False).transform(PIXELS)
    assert_allclose(np.linalg.norm(expected, axis=1), 1, atol=1e-6)
    assert len(encoder.get_feature_names_out()) == expected.shape[1] == 8 + 4 + 6
    Image.fromarray(PIXELS[0]).save(tmp_path / "0.png")
    forms = [tmp_path / "0.png", Image.fromarray(PIXELS[1]), PIXELS[2].transpose(2, 0, 1) / 255]
    assert_allclose(encoder.transform(forms), expected, atol=1e-6)
    grey = PIXELS[0, ..., 0]
    deep, ink = grey.astype(np.uint16) * 257, np.dstack([0 * grey, 255 - grey])
    vectors = encoder.transform([grey, Image.fromarray(deep), Image.fromarray(ink)])
    assert_allclose(vectors, vectors[[0, 0, 0]], atol=1e-6)
    last = encoder.set_params(n_layers=1).transform(PIXELS)
    assert_allclose(last, expected[:, -6:] * np.sqrt(3), atol=1e-6)


def test_the_cache_knows_a_file_by_its_content(encoder, tmp_path):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    expected = encoder.transform([tmp_path / "a.png"])
    shutil.rmtree(encoder.model)
    assert_array_equal(
        encoder.transform([(tmp_path / "a.png").rename(tmp_path / "b.png")]), expected
    )
    Image.fromarray(PIXELS[1]).save(tmp_path / "b.png")
    with pytest.raises(FileNotFoundError, match="Copy the model there"):
        encoder.transform([tmp_path / "b.png"])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "list of images"),
        (np.ones((4, 9)), "shape"),
        (PIXELS / 7, "0 to 255"),
        ([__file__], "Repair"),
    ],
)
def test_what_is_no_image_is_refused(encoder, images, message):
    with pytest.raises(ValueError, match=message):
        encoder.transform(images)


def test_own_code_lacking_weights_and_pickles_are_refused(encoder, tmp_path):
    config = json.loads((path := encoder.model / "config.json").read_text())
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (encoder.model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    for change, message in (own, "needs code of its own"), ({"depths": [1, 2]}, "lack the weights"):
        path.write_text(json.dumps(config | change))
        with pytest.raises(ValueError, match=message):
            encoder.fit_transform(PIXELS)
    assert not (tmp_path / "ran").exists()
    (encoder.model / "model.safetensors").rename(encoder.model / "pytorch_model.bin")
    with pytest.raises(ValueError, match="never opens a pickle"):
        encoder.fit_transform(PIXELS)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match="extra 'images'"):
        nw.ImageEncoder("a/b").fit()


def test_the_callers_autocast_changes_no_vector(encoder):
    expected = encoder.set_params(cache_dir=False).transform(PIXELS)
    with pytest.importorskip("torch").autocast("cpu"):
        assert_allclose(encoder.transform(PIXELS), expected, atol=1e-6)


def test_a_file_of_floats_is_read_as_an_array_is(encoder, tmp_path):
    grey = PIXELS[0, ..., 0].copy()
    grey[0, 0] = 255
    overshot = grey / 255
    overshot[0, 0] = 1.1
    for name, values in {"bytes": grey, "shares": grey / 255, "overshot": overshot}.items():
        Image.fromarray(values.astype("f4")).save(path := tmp_path / f"{name}.tif")
        assert_allclose(encoder.transform([path]), encoder.transform([grey]), atol=1e-6)


@pytest.mark.parametrize(
    "values",
    [
        (PIXELS[0, ..., 0] / 7 + 280).astype("f4"),
        (PIXELS[0, ..., 0] / 1275 - 0.1).astype("f4"),
        np.where(PIXELS[0, ..., 0] > 9, PIXELS[0, ..., 0] / 255, np.nan).astype("f4"),
        PIXELS[0, ..., 0].astype("i4") * 10_000,
    ],
)
def test_measurements_are_refused_and_not_clipped_but_can_be_shown(encoder, values, tmp_path):
    Image.fromarray(values).save(path := tmp_path / "heat.tif")
    with pytest.raises(ValueError, match=r"heat\.tif.*which is white"):
        encoder.transform([path])
    shown = np.asarray(on_white(Image.fromarray(values)))[..., 0]
    assert np.corrcoef(shown.ravel(), PIXELS[0, ..., 0].ravel())[0, 1] > 0.99
