"""A pretrained model is run as it asks to be, and an encoder of format version 1 as it was."""

import copy
import json
import shutil
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.encode.pretrained.hub import Hub
from nearwise.encode.text import pretrained
from text_models import save_model

TEXTS = ["a b", "c", "b b a", "c a a"]
TEMPLATE = "{% for message in messages %}q {{ message['content'] }} p{% endfor %}"


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(pretrained, "load", pretrained.load.__wrapped__)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Every name gives the model in `tmp_path`. As in the real cache, downloads add up."""

    def download(name, allow_patterns, **_):
        source, snapshot = tmp_path / "model", tmp_path / "abc123"
        for path in (path for pattern in allow_patterns for path in source.rglob(pattern)):
            (own := snapshot / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, own)
        return snapshot

    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "snapshot_download", download)


def as_version_1(model, path):
    """Save it without what version 1 did not know, and load that."""

    def older(entry):
        new = "similarity_", "feature_prompt_", "pins_template_"
        return {name: value for name, value in entry.items() if name not in new}

    nw.save(model, path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"], object_hook=older) | {"version": 1}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return nw.load(path)


def drop_weights(folder, word):
    from safetensors.torch import load_file, save_file

    weights = load_file(path := folder / "model.safetensors")
    save_file({name: w.clone() for name, w in weights.items() if word not in name}, path)


@pytest.mark.parametrize("word", ["layer.0.output.dense.weight", "embeddings.LayerNorm.bias"])
def test_only_an_unused_pooler_may_lack_its_weights(word, tmp_path):
    folder, model = save_model(tmp_path)
    drop_weights(folder, "pooler")
    expected = model.encode(TEXTS, normalize_embeddings=True)
    assert_allclose(nw.TextEncoder(folder).fit_transform(TEXTS), expected, atol=1e-6)
    drop_weights(folder, word)
    with pytest.raises(ValueError, match=f"lack the weights .*{word}"):
        nw.TextEncoder(folder).fit_transform(TEXTS)


def test_the_weights_of_each_route_are_checked(tmp_path):
    _, model = save_model(tmp_path)
    from sentence_transformers.sentence_transformer.modules import Router

    router = Router.for_query_document(list(model), list(copy.deepcopy(model)))
    routed = type(model)(modules=[router])
    routed.save(str(folder := tmp_path / "routed"), create_model_card=False)
    expected = model.encode(TEXTS, normalize_embeddings=True)
    assert_allclose(nw.TextEncoder(folder).fit_transform(TEXTS), expected, atol=1e-6)
    drop_weights(folder / "document_0_Transformer", "layer.0")
    with pytest.raises(ValueError, match="lack the weights"):
        nw.TextEncoder(folder).fit_transform(TEXTS)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_it_runs_in_float32_whatever_the_file_and_the_autocast(dtype, tmp_path):
    folder, model = save_model(tmp_path, dtype=dtype)
    with pytest.importorskip("torch").autocast("cpu"):
        found = nw.TextEncoder(folder).fit_transform(TEXTS)
    assert_allclose(found, model.encode(TEXTS, normalize_embeddings=True), atol=1e-6)


@pytest.mark.parametrize("name", ["dot", "euclidean", "manhattan"])
def test_a_declared_similarity_keeps_the_lengths(name, tmp_path):
    folder, model = save_model(tmp_path, similarity_fn_name=name)
    encoder = nw.TextEncoder(folder).fit(TEXTS)
    assert encoder.similarity_ == name
    assert_allclose(encoder.transform(TEXTS), model.encode(TEXTS), atol=1e-5)
    old = as_version_1(encoder, tmp_path / "m.nw")  # It shares the cache that was just filled.
    assert_allclose(old.transform(TEXTS), model.encode(TEXTS, normalize_embeddings=True), atol=1e-6)


def test_an_index_ranks_by_a_declared_dot_product(tmp_path):
    folder, model = save_model(tmp_path, similarity_fn_name="dot", prompts={"query": "q "})
    scores = model.similarity(model.encode_query(["a c"]), model.encode_document(TEXTS)).numpy()
    nw.save(nw.Index(nw.TextEncoder(folder).fit(TEXTS)).add(TEXTS), tmp_path / "m.nw")
    found, rows = nw.load(tmp_path / "m.nw").search(["a c"], k=4)
    assert_array_equal(rows, np.argsort(-scores))
    assert_allclose(found, -np.sort(-scores), atol=1e-4)


def test_a_model_that_ends_at_length_1_is_compared_by_the_cosine(tmp_path):
    folder, model = save_model(tmp_path, similarity_fn_name="dot")
    from sentence_transformers.sentence_transformer.modules import Normalize

    model.append(Normalize())
    model.save(str(folder), create_model_card=False)
    assert nw.TextEncoder(folder).fit(TEXTS).similarity_ == "cosine"


@pytest.mark.parametrize(
    ("name", "prompts", "given", "prompt", "old_prompt"),
    [
        ("intfloat/e5-small-v2", {}, None, "query: ", "passage: "),
        ("intfloat/e5-small-v2", {}, "", "", ""),
        ("a/b", {"query": "query: ", "passage": "passage: "}, None, "query: ", "passage: "),
        ("a/b", {"query": "q ", "document": "p ", "Classification": "c "}, None, "c ", "p "),
        ("a/b", {"query": "q ", "document": "p "}, None, "p ", "p "),
    ],
)
@pytest.mark.usefixtures("hub")
def test_a_table_gets_the_prompt_for_features(name, prompts, given, prompt, old_prompt, tmp_path):
    _, model = save_model(tmp_path, prompts=prompts)
    table = nw.TableEncoder(encoder=nw.TextEncoder(name, document_prompt=given), standardize=False)
    table.fit(TEXTS)
    for encoder, own in (table, prompt), (as_version_1(table, tmp_path / "m.nw"), old_prompt):
        expected = model.encode([own + text for text in TEXTS], normalize_embeddings=True)
        assert_allclose(encoder.transform(TEXTS), expected, atol=1e-5)


@pytest.mark.usefixtures("hub")
def test_a_chat_template_that_the_model_needs_is_downloaded(tmp_path):
    _, model = save_model(tmp_path, template=TEMPLATE)
    encoder = nw.TextEncoder("a/b", cache_dir=False).fit(TEXTS)
    expected = model.encode(TEXTS, normalize_embeddings=True)
    for own in encoder, as_version_1(encoder, tmp_path / "m.nw"):
        assert_allclose(own.transform(TEXTS), expected, atol=1e-6)


@pytest.mark.usefixtures("hub")
def test_a_template_that_version_1_ran_without_is_used_only_by_new_fits(tmp_path):
    folder, model = save_model(tmp_path, template=TEMPLATE)
    (folder / "modules.json").unlink()
    encoder = nw.TextEncoder("a/b").fit(TEXTS)
    expected = model.encode(TEXTS, normalize_embeddings=True)
    assert_allclose(encoder.transform(TEXTS), expected, atol=1e-6)
    (folder / "chat_template.jinja").unlink()
    without = type(model)(str(folder)).encode(TEXTS, normalize_embeddings=True)
    assert np.abs(without - expected).max() > 0.01
    with pytest.warns(UserWarning, match="Fit again to use it"):
        found = as_version_1(encoder, tmp_path / "m.nw").transform(TEXTS)
    assert_allclose(found, without, atol=1e-6)


def test_the_revision_of_a_folder_covers_its_template(tmp_path):
    folder, model = save_model(tmp_path, template=TEMPLATE)
    encoder = nw.TextEncoder(folder).fit(TEXTS)
    old = as_version_1(encoder, tmp_path / "m.nw")
    old.revision_, _ = Hub("model", "text", "loader").find(str(folder), None)
    assert_allclose(old.transform(TEXTS), model.encode(TEXTS, normalize_embeddings=True), atol=1e-6)
    (folder / "chat_template.jinja").write_text(TEMPLATE.replace("q ", "c "))
    with pytest.raises(ValueError, match="has changed since the fit"):
        encoder.transform(TEXTS)


def test_an_unfitted_encoder_of_version_1_stays_unfitted(tmp_path):
    table = nw.TableEncoder(encoder=nw.TextEncoder(n_components=4)).fit(TEXTS)
    assert vars(as_version_1(table, tmp_path / "m.nw").encoder) == vars(table.encoder)


def test_a_damaged_declaration_is_named(tmp_path):
    (tmp_path / "config_sentence_transformers.json").write_text("[1]")
    with pytest.raises(ValueError, match="Cannot load the text model"):
        nw.TextEncoder(tmp_path).fit(TEXTS)
