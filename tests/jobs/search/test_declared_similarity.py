"""Searches and adapters rank by the similarity that a model declares, as its own library does."""

import itertools

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import ndcg_score
from sklearn.pipeline import make_pipeline

import nearwise as nw
from nearwise.jobs.search import problem, training
from nearwise.report import write_report
from searches import whole_scores
from text_models import save_model

TEXTS = [" ".join(words) for n in (1, 2, 3) for words in itertools.product("abc", repeat=n)]
ASKED = [" ".join(words) for words in itertools.product("abcqp", repeat=3)]
NAMES = {"dot": "dot product", "euclidean": "Euclidean distance"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def of(name):
        folder, model = save_model(tmp_path_factory.mktemp(name), similarity_fn_name=name)
        return nw.TextEncoder(folder, cache_dir=False).fit(TEXTS), model

    return {name: of(name) for name in [*NAMES, "manhattan"]}


def similarities(model, queries, documents):
    sides = (model.encode(X) if isinstance(X, list) else X for X in (queries, documents))
    return model.similarity(*(X.astype(float) for X in sides)).numpy()


def links_to(documents, answers):
    return nw.Links(np.column_stack([range(len(answers)), answers]), documents, n_rows=len(answers))


def ndcg(scores, answers):
    return ndcg_score(np.eye(scores.shape[1])[answers], scores, k=10)


def judged(model, stretch):
    """Vectors of many lengths. The model finds the answers once the queries are stretched."""
    rng = np.random.default_rng(0)
    Q, D = (3 * rng.normal(size=(n, 8)) * rng.uniform(0.5, 2, (n, 1)) for n in (400, 120))
    return Q, D, similarities(model, Q * np.repeat([1, stretch], 4), D).argmax(axis=1)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_an_adapter_with_nothing_to_learn_ranks_as_the_model(name, large, models, monkeypatch):
    if large:
        monkeypatch.setattr(problem, "_POOL", 200)
        for module in problem, training:
            monkeypatch.setattr(module, "MOST_UNMINED", 50)
    encoder, model = models[name]
    Q, D, answers = judged(model, 1)
    adapter = nw.SearchAdapter(encoder, votes=False).fit(Q, links := links_to(D, answers))
    assert adapter.method_ == adapter.verdict_.plain_metric == NAMES[name]
    assert adapter.verdict_.baseline == adapter.score(Q, links) == 1
    later = np.vstack([D, 2 * D[:20] + 1])
    rows = nw.Index(adapter).add(D).add(later[len(D) :]).search(Q, 5)[1]
    assert_array_equal(rows, np.argsort(-similarities(model, Q, later))[:, :5])


@pytest.mark.parametrize("options", [{}, {"reindex": True}, {"n_components": 6}])
@pytest.mark.parametrize("name", NAMES)
def test_every_use_of_a_learned_adapter_agrees(name, options, models, tmp_path):
    encoder, model = models[name]
    Q, D, answers = judged(model, 0.1)
    adapter = nw.SearchAdapter(encoder, votes=False, **options).fit(Q, links_to(D, answers))
    nw.save(adapter, tmp_path / "m.nw")
    adapter = nw.load(tmp_path / "m.nw")
    held, verdict = adapter.held_out_["query"], adapter.verdict_
    assert verdict.outcome == "helped"
    assert_allclose(verdict.baseline, ndcg(similarities(model, Q[held], D), answers[held]))

    D = np.vstack([D, 1.2 * D[:5] + 1, np.zeros(8)]).astype("f4")
    U, V = adapter.transform_queries(Q), adapter.transform_documents(D)
    scores, best = U @ V.T, -np.sort(-U @ V.T)[:, :5]
    assert_allclose(adapter.score(Q, links_to(D, answers)), ndcg(scores, answers), atol=1e-6)
    assert_allclose(nw.Index(adapter).add(D).search(Q)[0], best, atol=1e-5)
    assert_allclose(adapter.transform_documents(dask.array.from_array(D, 50)), V, atol=1e-5)

    nw.export(adapter, tmp_path / "m.npz")
    saved = dict(np.load(tmp_path / "m.npz"))
    q, d = Q / saved["scale"], D[:-1] / saved["scale"]
    if saved["similarity"] == "euclidean":
        q, d = np.c_[q, np.ones(len(q))], np.c_[d, -(d**2).sum(axis=1) / 2]
    q, mapped = q @ saved["query_map"].T, d @ saved["document_map"].T
    if "moves" in saved:
        gaps = np.linalg.norm((d @ saved["probes"])[:, None] - saved["keys"], axis=2)
        mapped += (gaps < saved["radius"]) @ saved["moves"]
    assert_allclose(q @ mapped.T / np.linalg.norm(q, axis=1)[:, None], scores[:, :-1], atol=1e-4)

    faiss, runtime = map(pytest.importorskip, ["faiss", "onnxruntime"])
    nw.export(adapter, path := str(tmp_path / "m.faiss"), D)
    assert_allclose(faiss.read_index(path).search(Q.astype("f4"), 5)[0], best, atol=1e-4)
    nw.export(adapter, path := str(tmp_path / "m.onnx"))
    for output, X, expected in ("query_embedding", Q, U), ("document_embedding", D, V):
        found = runtime.InferenceSession(path).run([output], {"X": X.astype("f4")})[0]
        assert_allclose(found, expected, atol=1e-4)


def test_a_folder_ranks_by_the_dot_product_and_refuses_a_distance(models, tmp_path):
    def fitted(name):
        Q, D, answers = judged(models[name][1], 0.1)
        return nw.SearchAdapter(models[name][0], votes=False).fit(Q, links_to(D, answers))

    nw.export(adapter := fitted("dot"), tmp_path / "dot")
    model = type(models["dot"][1])(str(tmp_path / "dot"), device="cpu")
    found = model.similarity(model.encode_query(ASKED), model.encode_document(TEXTS))
    assert_allclose(found, adapter.pairwise_similarities(ASKED, TEXTS), atol=1e-5)
    with pytest.raises(ValueError, match=r"Euclidean distance.*\.npz"):
        nw.export(fitted("euclidean"), tmp_path / "euclidean")
    assert not (tmp_path / "euclidean").exists()


@pytest.mark.parametrize("name", NAMES)
def test_texts_are_ranked_and_reported_by_the_model(name, models, tmp_path):
    encoder, model = models[name]
    asked = [text for text in ASKED if text not in TEXTS]
    scores = similarities(model, asked, TEXTS)
    links = links_to(TEXTS, answers := scores.argmax(axis=1))
    adapter = nw.SearchAdapter(encoder).fit(asked, links)
    assert (adapter.method_.startswith(NAMES[name]), adapter.verdict_.baseline) == (True, 1)
    assert_array_equal(nw.Index(adapter).add(TEXTS).search(asked, 1)[1][:, 0], answers)
    write_report(adapter, asked, links, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert f"plain {NAMES[name]} scores" in page
    assert "plain cosine" not in page


@pytest.mark.parametrize("name", NAMES)
def test_votes_are_added_to_the_declared_similarity(name, models):
    encoder, model = models[name]
    Q, D, answers = judged(model, 0.1)
    adapter = nw.SearchAdapter(encoder).fit(Q[:300], links_to(D, answers[:300]))
    scores = whole_scores(adapter, Q[300:], D)
    assert_allclose(
        nw.Index(adapter).add(D).search(Q[300:])[0], -np.sort(-scores)[:, :5], atol=1e-4
    )
    assert_allclose(adapter.score(Q[300:], links_to(D, answers[300:])), ndcg(scores, answers[300:]))
    assert_array_equal(nw.Index(adapter).add(D).search(Q[:300], 1)[1][:, 0], answers[:300])


def test_an_adapter_refuses_manhattan_distance(models):
    with pytest.raises(ValueError, match=r"Manhattan distance.*Index\(TextEncoder"):
        nw.SearchAdapter(models["manhattan"][0]).fit(TEXTS, links_to(TEXTS, range(len(TEXTS))))


@pytest.mark.parametrize("wrap", [lambda encoder: encoder, make_pipeline])
@pytest.mark.parametrize("name", [*NAMES, "manhattan"])
def test_an_index_and_retrieval_scores_rank_as_the_model(name, wrap, models, tmp_path):
    encoder, model = models[name]
    scores, sign = similarities(model, ASKED, TEXTS), 1 if name == "dot" else -1
    best, labels = -np.sort(-scores)[:, :5], np.arange(len(TEXTS))
    nw.save(nw.Index(wrap(encoder)).add(TEXTS, metadata={"odd": labels % 2}), tmp_path / "m.nw")
    index = nw.load(tmp_path / "m.nw")
    for values, rows in index.search(ASKED), index.rerank(ASKED, np.tile(labels, (len(ASKED), 1))):
        assert_allclose(sign * values, best, atol=1e-4)
        assert_allclose(np.take_along_axis(scores, rows, 1), best, atol=1e-4)
    listed = index.lookup(ASKED, 1, where={"odd": 1})
    assert_allclose(sign * listed.iloc[:, 2], scores[:, 1::2].max(axis=1), atol=1e-4)
    found = nw.retrieval_scores(TEXTS, labels, ASKED, scores.argmax(axis=1), metric=wrap(encoder))
    assert found["P@1"] == 1


def test_an_approximate_search_refuses_manhattan_distance(models):
    with pytest.raises(ValueError, match=r"Manhattan distance.*approximate"):
        nw.Index(models["manhattan"][0], approximate=True)
