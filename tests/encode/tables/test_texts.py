import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

import nearwise as nw
from nearwise.encode.text import ngrams
from nearwise.judge.column_learner import ColumnWeights
from samples import remarks

TABLE, Y = remarks()


def test_a_text_is_its_main_components_and_weighs_as_much_as_a_number():
    encoder = nw.TableEncoder().fit(TABLE[["size", "note"]])
    E = encoder.transform(TABLE)
    assert list(encoder.get_feature_names_out()) == ["size", *(f"note#{i}" for i in range(15))]
    assert E[:, 1:].var(axis=0).sum() == pytest.approx(E[:, 0].var())
    vectors = encoder.columns_["note"]["encoder"].transform(TABLE["note"]).astype(float)
    expected = PCA(15, svd_solver="full").fit_transform(vectors)
    assert_allclose(pdist(E[:, 1:]), pdist(expected) / np.sqrt(expected.var(0).sum()), atol=1e-4)


def test_an_empty_cell_is_zeros_and_is_marked():
    encoder = nw.TableEncoder().fit(TABLE[["size", "note"]])
    later = pd.DataFrame({"size": 1.0, "note": [None, "", "N/A", "a new remark"]})
    assert encoder.transform(later)[:, 1:].any(axis=1).tolist() == [False, False, False, True]
    assert encoder.imputed(later)["note"].tolist() == [True, True, True, False]
    assert not encoder.transform(later.assign(note=np.nan))[:, 1:].any()


def test_keep_makes_a_category_and_kinds_makes_a_text():
    table = pd.DataFrame({"note": TABLE["note"][:40], "word": ["oak", "oaks"] * 20})
    columns = nw.TableEncoder(keep=["note"], kinds={"word": "text"}).fit(table).columns_
    assert [part["kind"] for part in columns.values()] == ["category", "text"]


def test_a_script_without_spaces_is_free_text():
    table = pd.DataFrame({"note": [f"我的包裹还没有到{chr(0x4E00 + row)}" for row in range(30)]})
    assert nw.TableEncoder().fit(table).columns_["note"]["kind"] == "text"


def test_the_useful_text_is_found_and_is_embedded_once(monkeypatch, tmp_path):
    embedded, embed = [], ngrams.embed
    monkeypatch.setattr(ngrams, "embed", lambda *given: embedded.append(1) or embed(*given))
    model = nw.AutoMetric(learner=ColumnWeights()).fit(TABLE, Y)
    assert len(embedded) == 4  # For each text, once to measure it and once to encode it.
    assert model.verdict_.score > 0.95
    weights = model.learner_.components_.diagonal()
    assert_allclose(weights[-8:], weights[-1])
    shares = nw.column_weights(model, TABLE)
    assert shares["note"] > 0.5 > 3 * shares["chatter"]
    assert nw.column_importance(model, TABLE, Y).index[0] == "note"
    other = TABLE.iloc[[0]].assign(note=TABLE["note"][1])
    assert nw.explain(model, TABLE.iloc[[0]], other)["share"].to_dict()["note"] == 1
    nw.save(model, tmp_path / "m.nw")
    assert_array_equal(nw.load(tmp_path / "m.nw").transform(TABLE), model.transform(TABLE))
    with pytest.warns(UserWarning, match="does not read text.*encoder_.transform"):
        nw.export(model, tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as file:
        exported = (model.encoder_.transform(TABLE) - file["centre"]) @ file["matrix"].T
    assert_allclose(pdist(exported), pdist(model.transform(TABLE)), atol=1e-8)


def test_a_list_of_texts_is_taken_as_vectors():
    texts, encoder = TABLE["note"].tolist(), nw.TextEncoder(n_components=40)
    model = nw.AutoMetric(learner=nw.LDA(), encoder=encoder).fit(texts, Y)
    assert not hasattr(encoder, "ngrams_")
    assert model.encoder_.transform(texts).shape == (len(Y), 40)
    assert model.verdict_.retrieval is not None
    assert Y[nw.Index(model).add(texts).search(["my parcel has no courier"], 1)[1]] == "delivery"
    assert nw.explain(model, texts[0], texts[1], background=texts).loc["text", "a"] == texts[0]


@pytest.mark.filterwarnings("ignore:There are too many categories")
def test_a_repeated_name_is_not_learned_by_heart():
    rng, people = np.random.default_rng(0), np.arange(800) // 5
    names = np.array([" ".join(rng.choice(list("abcdefghij"), 5)) for _ in range(160)])
    table = pd.DataFrame({"size": rng.normal(size=800), "name": names[people]})
    with pytest.warns(UserWarning, match="same 'name' share their target"):
        model = nw.AutoMetric(learner=ColumnWeights()).fit(table, rng.integers(2, size=160)[people])
    assert model.verdict_.outcome != "helped"
    assert model.verdict_.score < 0.7


def test_an_encoder_with_no_text_to_read_is_pointed_out():
    with pytest.warns(UserWarning, match="No column holds free text"):
        nw.TableEncoder(encoder="a/b").fit(TABLE[["size"]])
    with pytest.raises(ValueError, match="An encoder needs text"):
        nw.AutoMetric(encoder="a/b").fit(TABLE[["size"]].to_numpy(), Y)
