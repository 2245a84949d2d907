import copy
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.spatial
from sklearn.metrics import ndcg_score

import nearwise as nw
from nearwise.encode.text.encoder import network_of
from searches import two_sided

rng = np.random.default_rng(0)
D, ANSWERS = 3 * rng.normal(size=(80, 16)), rng.integers(50, size=300)
Q = D[ANSWERS] + rng.normal(size=(300, 16)) * np.repeat([1, 9], 8)
LINKS = nw.Links(np.column_stack([range(300), ANSWERS]), D, n_rows=300)


@pytest.fixture(scope="module", params=["cosine", "queries", "moves"])
def adapter(request):
    if request.param == "cosine":
        adapter = nw.SearchAdapter(votes=False).fit(D[ANSWERS] + Q / 100, LINKS)
    else:
        options = {"reindex": True, "n_components": 8} if request.param == "moves" else {}
        adapter = nw.SearchAdapter(votes=False, **options).fit(Q, LINKS)
    assert request.param in adapter.method_
    return adapter


def check_ranking(adapter, scores):
    best, rows = nw.Index(adapter).add(D).search(Q, 5)
    np.testing.assert_array_equal(np.argsort(-scores)[:, :5], rows)
    np.testing.assert_allclose(np.take_along_axis(scores, rows, 1), best, atol=1e-5)


def test_the_documented_recipe_applies_the_arrays(adapter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nw.export(adapter, "search.npz", D)
    page = (Path(__file__).parents[2] / "docs/search-files.md").read_text()
    names = {"np": np, "scipy": scipy, "Q": Q, "D": D}
    exec(re.search(r"(?s)def unit.*?(?=```)", page)[0], names)
    with names["saved"] as saved:
        check_ranking(adapter, names["scores"])
        np.testing.assert_allclose(saved["documents"], names["unit"](names["mapped"]), atol=1e-5)


def test_onnx_maps_both_sides(adapter, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    nw.export(adapter, tmp_path / "a.onnx")
    run = runtime.InferenceSession(tmp_path / "a.onnx").run
    queries, documents = (
        run([f"{side}_embedding"], {"X": X.astype(np.float32)})[0]
        for side, X in [("query", Q), ("document", D)]
    )
    check_ranking(adapter, queries @ documents.T)


def test_faiss_takes_raw_queries_and_more_documents_behind_its_map(adapter, tmp_path):
    faiss = pytest.importorskip("faiss")
    with pytest.raises(ValueError, match="holds the documents"):
        nw.export(adapter, tmp_path / "a.faiss")
    nw.export(adapter, tmp_path / "a.faiss", D[:40])
    index = faiss.read_index(str(tmp_path / "a.faiss"))
    index.index.add(adapter.transform_documents(D[40:]))
    scores, rows = index.search(Q, len(D))
    check_ranking(adapter, np.take_along_axis(scores, np.argsort(rows), 1))


def test_what_a_format_cannot_carry_is_said(adapter, tmp_path):
    with pytest.raises(ValueError, match="fitted on vectors"):
        nw.export(adapter, tmp_path / "folder")
    other = copy.copy(adapter)
    other.verdict_ = None  # as for a fit without judgements
    other.blend_, other.encoder_ = 0.1, nw.TextEncoder(n_components=16).fit(["an oak", "an elm"])
    with pytest.raises(ValueError, match="fitted on n-grams"):
        nw.export(other, tmp_path / "folder")
    with pytest.warns(UserWarning, match="BM25"), pytest.warns(UserWarning, match="n-gram"):
        nw.export(other, tmp_path / "a.npz")


def test_an_export_that_lacks_the_votes_is_scored_as_it_is(tmp_path):
    queries, links = two_sided(3000)
    adapter = nw.SearchAdapter().fit(queries[:600], links[:600])
    promised = adapter.verdict_.forms["vectors alone"]
    with pytest.warns(UserWarning, match=f"votes.*is {promised:.2%}, where"):
        nw.export(adapter, tmp_path / "a.npz", links.to)
    with np.load(tmp_path / "a.npz") as saved:
        scores = queries[600:] @ saved["query_map"].T @ saved["documents"].T
    real = ndcg_score(links[600:].relevance().toarray(), scores, k=10)
    assert real == pytest.approx(promised, abs=0.05)
    assert real < adapter.score(queries[600:], links[600:]) - 0.1
    assert f"Its vectors alone score {promised:.2%}" in str(adapter.verdict_)


def test_a_folder_encodes_each_side_with_its_prompt_and_map(minilm, tmp_path):
    from sentence_transformers import SentenceTransformer

    encoder = copy.copy(minilm).set_params(query_prompt="ask: ", document_prompt="tell: ")
    wide, texts = np.linalg.qr(rng.normal(size=(384, 16)))[0].T, ["an oak", "tall green elms"]
    links = nw.Links(LINKS.index, D @ wide, n_rows=300)
    adapter = nw.SearchAdapter(encoder, reindex=True, votes=False, n_components=8)
    adapter.fit(Q @ wide, links).verdict_ = None
    folder = tmp_path / "adapted"
    with pytest.warns(UserWarning, match="changes to single documents"):
        nw.export(adapter, folder)
    adapter.moves_, adapter.query_map_ = None, rng.normal(size=(8, 384)).astype(np.float32)
    nw.export(adapter, folder)
    model = SentenceTransformer(str(folder), device="cpu")
    for encode, transform in [
        (model.encode_query, adapter.transform_queries),
        (model.encode_document, adapter.transform_documents),
        (model.encode, adapter.transform_documents),
    ]:
        np.testing.assert_allclose(encode(texts), transform(texts), atol=1e-4)
    assert len(network_of(minilm)) == len(model) - 1
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(OSError, match=r"holds notes\.txt"):
        nw.export(adapter, folder)
    assert [path.name for path in tmp_path.iterdir()] == ["adapted"]
