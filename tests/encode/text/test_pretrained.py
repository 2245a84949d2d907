import json
import pickle
import re
import shutil
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import nearwise as nw
from nearwise.encode.text import pretrained
from nearwise.encode.text.encoder import network_of
from text_models import save_model

TEXTS = ["a b", "c", "b b a"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder with a random model that reads 8 tokens, and has prompts."""
    return save_model(tmp_path_factory.mktemp("tiny"), prompts={"query": "q ", "passage": "p "})


@pytest.fixture
def encoder(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # Without the cache of networks, so that the real model stays in it.
    monkeypatch.setattr(pretrained, "load", pretrained.load.__wrapped__)
    return nw.TextEncoder(shutil.copytree(tiny[0], tmp_path / "model")).fit(TEXTS)


def test_a_real_model_gives_the_vectors_of_its_own_library(minilm, tmp_path):
    from sentence_transformers import SentenceTransformer

    texts = ["How do I reset my password?", "The parcel has not come.", "I cannot log in."]
    model = SentenceTransformer(minilm.model, device="cpu")
    assert_allclose(minilm.transform(texts), model.encode_document(texts), atol=1e-5)
    assert_allclose(minilm.transform_queries(texts), model.encode_query(texts), atol=1e-5)
    assert len(pickle.dumps(minilm)) < 2000
    nw.save(minilm, tmp_path / "m.nw")
    loaded = nw.load(tmp_path / "m.nw")
    assert re.fullmatch("[0-9a-f]{40}", loaded.revision_)
    assert network_of(loaded) is network_of(minilm)


def test_an_index_gives_its_queries_their_prompt(encoder):
    gaps = encoder.transform_queries(["a c"]) - encoder.transform_documents(TEXTS)
    for metric in encoder, make_pipeline(encoder, Normalizer()).fit(TEXTS):
        found = nw.Index(metric).add(TEXTS).search(["a c"], 3)[0]
        assert_allclose(found[0], np.sort(np.linalg.norm(gaps, axis=1)), atol=1e-5)


def test_each_side_gets_its_prompt(encoder, tiny):
    def expected(prompt):
        return tiny[1].encode([prompt + text for text in TEXTS], normalize_embeddings=True)

    assert_allclose(encoder.transform_queries(TEXTS), expected("q "), atol=1e-5)
    assert_allclose(encoder.transform_documents(TEXTS), expected("p "), atol=1e-5)
    encoder.set_params(query_prompt="", document_prompt="c ")
    assert_allclose(encoder.transform_queries(TEXTS), expected(""), atol=1e-5)
    assert_allclose(encoder.transform_documents(TEXTS), expected("c "), atol=1e-5)


def test_a_second_run_needs_no_model_and_still_warns_of_long_texts(encoder, tmp_path):
    texts, message = ["a " * 5, "a " * 6, "a " * 6], "2 of 3 texts .* the 8 tokens .* row 1"
    with pytest.warns(UserWarning, match=message):
        first = encoder.transform(texts)
    nw.save(encoder, tmp_path / "m.nw")
    shutil.rmtree(encoder.model)
    with pytest.warns(UserWarning, match=message):
        assert_array_equal(nw.load(tmp_path / "m.nw").transform(texts), first)
    with pytest.raises(FileNotFoundError, match="Copy the model there"):
        nw.load(tmp_path / "m.nw").transform(["c"])


@pytest.mark.parametrize("fault", ["garbage", "a changed vector", "not a folder"])
def test_a_faulty_cache_changes_no_answer(encoder, fault, tmp_path):
    expected = encoder.transform(TEXTS)
    [path] = (tmp_path / "cache" / "nearwise" / "text").iterdir()
    if fault == "not a folder":
        encoder.set_params(cache_dir=path / "inside")
    else:
        assert expected[0].tobytes() in path.read_bytes()
        changed = path.read_bytes().replace(expected[0].tobytes(), expected[1].tobytes())
        path.write_bytes(b"x" * 9000 if fault == "garbage" else changed)
    assert_allclose(encoder.transform(TEXTS), expected, atol=1e-6)
    assert path.read_bytes().startswith(b"SQLite")


def test_a_changed_folder_is_refused(encoder):
    (encoder.model / "modules.json").write_text("[]")
    with pytest.raises(ValueError, match="has changed since the fit"):
        encoder.transform(TEXTS)


def test_a_models_own_code_and_pickles_are_refused(encoder, tmp_path):
    modules = json.loads((encoder.model / "modules.json").read_text())
    modules[-1]["type"] = "own.Pooling"
    (encoder.model / "modules.json").write_text(json.dumps(modules))
    (encoder.model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ValueError, match="needs code of its own"):
        encoder.fit_transform(TEXTS)
    assert not (tmp_path / "ran").exists()
    (encoder.model / "model.safetensors").rename(encoder.model / "pytorch_model.bin")
    with pytest.raises(ValueError, match="never opens a pickle"):
        encoder.fit_transform(TEXTS)


def test_a_saved_encoder_asks_for_its_revision_and_says_how_to_get_it(tmp_path, monkeypatch):
    hub, asked = pytest.importorskip("huggingface_hub"), []

    def download(name, revision, **_):
        asked.append(revision)
        if revision:
            raise ConnectionError
        return tmp_path / "abc123"

    monkeypatch.setattr(hub, "snapshot_download", download)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    nw.save(nw.TextEncoder("a/b", cache_dir="here", device="cuda").fit(TEXTS), tmp_path / "m.nw")
    assert not re.search("here|cuda", zipfile.Path(tmp_path / "m.nw", "manifest.json").read_text())
    loaded = nw.load(tmp_path / "m.nw")
    assert asked == [None]
    with pytest.raises(OSError, match="hf download a/b --revision abc123"):
        loaded.transform(np.array(TEXTS))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match="extra 'text'"):
        nw.TextEncoder("a/b").fit(TEXTS)


def test_a_table_takes_a_model_for_its_text(encoder, tiny):
    table = nw.TableEncoder(encoder=encoder.model, standardize=False)
    expected = tiny[1].encode(["p " + text for text in TEXTS], normalize_embeddings=True)
    assert_allclose(table.fit_transform(TEXTS), expected, atol=1e-5)
