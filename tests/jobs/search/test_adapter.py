import dask.array
import numpy as np
import pytest
import pytrec_eval
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import normalize

import nearwise as nw
from nearwise.core import clock
from nearwise.core.workers import Workers
from nearwise.jobs.search import problem, training, vectors
from nearwise.jobs.search.corpus import Corpus
from nearwise.jobs.search.fairness import Fairness
from nearwise.jobs.search.problem import Fold, Problem
from nearwise.judge.folds import read_row_info
from searches import whole_scores


def judged(n=400, n_documents=150, d=16, seed=0):
    """Queries near their document in half of the columns, and noisy in the others."""
    rng = np.random.default_rng(seed)
    documents, answers = rng.normal(size=(n_documents, d)), rng.integers(n_documents, size=n)
    queries = documents[answers] + rng.normal(size=(n, d)) * np.repeat([0.3, 3], d // 2)
    return queries, nw.Links(np.column_stack([range(n), answers]), documents, n_rows=n)


def remembered():
    """Each document's queries share a direction that says nothing of any other document."""
    rng = np.random.default_rng(0)
    documents, topics = rng.normal(size=(2, 60, 64))
    answers = rng.integers(30, size=400)
    queries = 0.5 * documents[answers] + topics[answers] + 1.5 * rng.normal(size=(400, 64))
    return queries, nw.Links(np.column_stack([range(400), answers]), documents, n_rows=400)


def problem_of(queries, links):
    info = read_row_info(len(queries), None, None, None)
    corpus = Corpus.of_vectors(links.to, vectors.COSINE)
    return Problem(queries, None, corpus, links, info, np.random.RandomState(0))


Q, LINKS = judged()


@pytest.fixture(scope="module")
def fitted():
    return nw.SearchAdapter().fit(Q[:300], LINKS[:300])


def test_links_are_cut_by_the_rows_of_x():
    links = nw.Links([[2, 0], [0, 1], [2, 2]], np.eye(3), [1, 2, 0], n_rows=3, itself=[-1, 0, 1])
    part = links[[2, 1, 2]]
    assert (part.shape, part.itself.tolist(), part.to is links.to) == ((3,), [1, 0, 1], True)
    found = sorted(zip(*part.index.T.tolist(), part.grades.tolist(), strict=True))
    assert found == [(0, 0, 1), (0, 2, 0), (2, 0, 1), (2, 2, 0)]
    assert cross_val_score(nw.SearchAdapter(), Q, LINKS, cv=2).min() > 0.6


@pytest.mark.parametrize(
    ("index", "grades", "cause"),
    [
        ([[0, 3]], 1, "index 3 is outside the 3 rows of `to`"),
        ([[2, 0]], 1, "index 2 is outside the 2 rows of X"),
        ([0, 1], 1, "shape"),
        ([["a", "b"]], 1, "whole numbers"),
        ([[0, 1]], -1, "at least 0"),
        ([[0, 1]], [1, 2], "one for each"),
    ],
)
def test_faulty_links_are_refused(index, grades, cause):
    with pytest.raises(ValueError, match=cause):
        nw.Links(index, np.eye(3), grades, n_rows=2)


@pytest.mark.parametrize("model", [nw.AutoMetric(), nw.NCA(), nw.ITML()])
def test_other_learners_name_the_one_that_takes_links(model):
    with pytest.raises(ValueError, match="Use SearchAdapter"):
        model.fit(Q, LINKS)


@pytest.mark.parametrize("seed", range(3))
def test_the_score_is_that_of_trec_eval_with_ties_and_unjudged_documents(fitted, seed):
    rng = np.random.default_rng(seed)
    documents = rng.normal(size=(15, 16))[rng.integers(15, size=40)] * (np.arange(40) != 7)[:, None]
    grades = rng.integers(4, size=(20, 40)) * (np.arange(20) > 0)[:, None]
    index = np.argwhere(rng.random((20, 40)) < rng.uniform(0.1, 0.7, (20, 1)))
    links = nw.Links(index, documents, grades[*index.T], n_rows=20)
    scores = whole_scores(fitted, Q[300:320], documents).round(5)
    # trec_eval puts the greater id first in a tie.
    run = {f"q{q}": {f"d{99 - d}": float(s) for d, s in enumerate(scores[q])} for q in range(20)}
    qrels = {}
    for query, document in index:
        qrels.setdefault(f"q{query}", {})[f"d{99 - document}"] = int(grades[query, document])
    results = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10"}).evaluate(run)
    assert_allclose(
        fitted.score(Q[300:320], links), np.mean([r["ndcg_cut_10"] for r in results.values()])
    )


@pytest.mark.parametrize("mined", [False, True])
@pytest.mark.parametrize(
    "method",
    [
        training.Method(2.0),
        training.Method(2.0, True, True),
        training.Method(2.0, True, n_components=5),
        training.Method(2.0, measure=vectors.Measure("dot")),
        training.Method(2.0, True, True, measure=vectors.Measure("dot")),
        training.Method(2.0, True, n_components=5, measure=vectors.Measure("dot")),
    ],
)
def test_the_loss_is_its_formula_and_has_its_gradient(method, mined, monkeypatch):
    monkeypatch.setattr(training, "MOST_UNMINED", 5 if mined else 100)
    monkeypatch.setattr(training, "_BATCH", 4)
    rng = np.random.default_rng(0)
    queries, documents = (normalize(rng.normal(size=(n, 8))).astype("f4") for n in (10, 12))
    if method.measure.keeps_lengths:  # The longest would overflow a plain exponential.
        documents *= np.geomspace(0.3, 30, 12, dtype="f4")[:, None]
    grades = rng.integers(1, 4, (10, 12)) * (
        (rng.random((10, 12)) < 0.2) | np.eye(10, 12, dtype=bool)
    )
    ignored, weights = rng.random((10, 12)) < 0.2, rng.uniform(0.5, 2, 10)
    matrices = map(sparse.csr_array, (grades.astype(float), 0.0 * grades, ignored))
    with Workers(None) as workers:
        examples = training.Examples(queries, weights, documents, *matrices)
        objective = training.Objective(examples, method, workers)
        x = objective.start + rng.normal(0, 0.1, len(objective.start)).astype("f4")
        objective.mine(x)
        value, gradient = objective(x)

    def formula(x):
        maps = objective.maps(x)
        S = maps.of_queries(queries) @ maps.of_documents(documents.astype(float)).T / 0.05
        negatives = logsumexp(S, axis=1, b=~ignored & (grades == 0), keepdims=True)
        shares = grades * (weights / grades.sum(axis=1))[:, None]
        return np.sum(shares * (np.logaddexp(S, negatives) - S)) + np.sum(
            (x - objective.start) ** 2
        )

    assert_allclose(value, formula(x), rtol=1e-4)
    for step in rng.normal(0, 1e-5, (3, len(x))):
        assert_allclose(2 * gradient @ step, formula(x + step) - formula(x - step), rtol=2e-3)


def test_a_map_of_the_queries_helps_new_ones_and_leaves_the_documents(fitted):
    assert (fitted.verdict_.outcome, fitted.verdict_.measure) == ("helped", "nDCG@10")
    assert_allclose(fitted.transform_documents(LINKS.to), normalize(LINKS.to), atol=1e-6)
    answers, plain = LINKS.index[300:, 1], Q[300:] @ normalize(LINKS.to).T
    scores, rows = nw.Index(fitted).add(LINKS.to).search(Q[300:], k=3)
    assert np.mean(rows[:, 0] == answers) > np.mean(plain.argmax(axis=1) == answers) + 0.25
    assert_allclose(scores, -np.sort(-whole_scores(fitted, Q[300:], LINKS.to))[:, :3], atol=1e-5)
    linear = fitted.pairwise_similarities(Q[300:], LINKS.to).argmax(axis=1)
    assert np.mean(linear == answers) > np.mean(plain.argmax(axis=1) == answers) + 0.25
    assert_allclose(fitted.held_out_["score"].mean(), fitted.verdict_.score)


def test_a_gain_on_seen_documents_alone_does_not_look_general(monkeypatch):
    monkeypatch.setattr(Fairness, "best", lambda self, mix, *_, **__: mix)
    adapter = nw.SearchAdapter().fit(*remembered())
    assert (adapter.verdict_.outcome, adapter.unseen_verdict_.outcome) == ("helped", "harmed")
    assert "new_documents=True" in adapter.verdict_.reason
    assert nw.SearchAdapter(new_documents=True, reindex=True).fit(*remembered()).method_ == "cosine"
    assert nw.SearchAdapter(new_documents=True).fit(Q, LINKS).unseen_verdict_.outcome == "helped"


def test_moved_documents_are_known_in_any_order_after_rounding_and_saving(tmp_path):
    queries, links = remembered()
    nw.save(nw.SearchAdapter(reindex=True, n_components=24).fit(queries, links), tmp_path / "a.nw")
    adapter = nw.load(tmp_path / "a.nw")
    E = adapter.transform_documents(links.to)
    is_moved = np.abs(E - normalize(links.to @ adapter.document_map_.T)).max(axis=1) > 1e-4
    assert_array_equal(np.flatnonzero(is_moved), np.unique(links.index[:, 1]))
    assert_allclose(adapter.transform_documents(links.to[::-1].astype("f2"))[::-1], E, atol=2e-3)
    assert (E.shape[1], adapter.verdict_.dimensions) == (24, (64, 24))


@pytest.mark.filterwarnings("ignore:.*other queries' documents|.*than chance")
def test_shuffled_links_are_not_credited_though_some_documents_are_popular():
    outcomes = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        answers = np.minimum(rng.zipf(1.5, 200), 50) - 1
        queries, documents = rng.normal(1, 1, (200, 8)), rng.normal(size=(50, 8))
        links = nw.Links(np.column_stack([range(200), answers]), documents, n_rows=200)
        outcomes.append(
            nw.SearchAdapter(reindex=seed % 2 == 0).fit(queries, links).verdict_.outcome
        )
    assert outcomes.count("helped") <= 1


def test_paraphrases_stay_together_and_no_query_is_its_own_or_a_copys_negative():
    rng = np.random.default_rng(0)
    queries = np.repeat(rng.normal(size=(50, 32)), 2, axis=0) + rng.normal(0, 0.1, (100, 32))
    documents = rng.normal(size=(20, 32))
    documents[1], documents[2] = documents[0], queries[0]
    links = nw.Links(np.column_stack([range(100), [0] * 100]), documents, n_rows=100)
    found = problem_of(queries, links)
    for split in found.validation.splits(np.arange(100), 4, np.random.RandomState(0)):
        assert not set(split.train // 2) & set(split.held // 2)
    examples = found.examples(Fold(np.arange(100), np.arange(0)))
    assert (len(examples.documents), set(examples.ignored[[0]].indices)) == (19, {0, 1})
    assert 2 not in found.by_vectors(np.arange(1), training.Maps())


def test_a_large_collection_is_read_in_blocks_from_numpy_or_dask(monkeypatch):
    for module, name, value in [
        (training, "MOST_UNMINED", 50), (problem, "MOST_UNMINED", 50), (problem, "_POOL", 400),
        (vectors, "_BLOCK_CELLS", 8000),
    ]:  # fmt: skip
        monkeypatch.setattr(module, name, value)
    queries, links = judged(300, 2000)
    lazy = nw.Links(links.index, dask.array.from_array(links.to, (700, 8)), n_rows=300)
    first, second = (nw.SearchAdapter(reindex=True).fit(queries, y) for y in (links, lazy))
    assert (first.verdict_.outcome, first.verdict_) == ("helped", second.verdict_)
    assert_allclose(
        second.transform_documents(lazy.to), first.transform_documents(links.to), atol=1e-6
    )
    rows = first.held_out_["query"]
    S = queries[rows] @ normalize(links.to).T
    ranks = (S[np.arange(len(rows)), links.index[rows, 1], None] < S).sum(axis=1)
    assert_allclose(first.held_out_["baseline"], (ranks < 10) / np.log2(ranks + 2))


def test_groups_times_and_weights_shape_the_split():
    places = np.arange(400)
    grouped = nw.SearchAdapter().fit(Q, LINKS, groups=places // 10, sample_weight=places >= 40)
    held = grouped.held_out_["query"]
    assert (held.min() >= 40, set(np.bincount(held // 10)) <= {0, 10}) == (True, True)
    assert nw.SearchAdapter().fit(Q, LINKS, order=places).held_out_["query"].min() >= 299


def test_a_budget_that_leaves_no_time_is_named(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(clock, "now", lambda: next(ticks))
    with pytest.warns(ConvergenceWarning, match="no time"):
        assert nw.SearchAdapter(time_budget=0.5).fit(Q, LINKS).method_ == "cosine"


def test_bad_input_is_named(fitted):
    gap = np.where(np.arange(150)[:, None] == 9, np.nan, LINKS.to)
    for X, y, cause in [
        (Q[:, :8], LINKS, "8 columns, and the documents 16.*another model"),
        (Q, nw.Links(LINKS.index, gap, n_rows=400), "Row 9 of the documents"),
        (Q, nw.Links(LINKS.index, LINKS.to, 0, n_rows=400), "No query has a relevant"),
        (Q[:50], LINKS, "400"),
        (Q, LINKS.index[:, 1], "learns from Links"),
        (["oak"] * 400, LINKS, "one side is text"),
    ]:
        with pytest.raises(ValueError, match=cause):
            nw.SearchAdapter().fit(X, y)
    with pytest.raises(ValueError, match="fitted on vectors"):
        fitted.transform_queries(["oak"])


def test_vectors_of_another_model_of_the_same_width_are_noticed():
    def centred(X):  # as a network's last normalisation leaves them
        return X - X.mean(axis=1, keepdims=True)

    links = nw.Links(LINKS.index, centred(LINKS.to), n_rows=400)
    adapter = nw.SearchAdapter().fit(centred(Q), links)
    adapter.transform_queries(centred(judged(seed=1)[0]))
    with pytest.warns(UserWarning, match="another model"):
        adapter.transform_queries(Q[:20])
    with pytest.warns(UserWarning, match="another model"):
        nw.SearchAdapter().fit(Q, links)


def test_words_that_short_vectors_lose_are_found_by_bm25(tmp_path):
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("bcdfghklmnprt"), 6)) for _ in range(900)])
    documents = [" ".join(row) for row in words.reshape(150, 6)]
    queries = [f"the {word}" for word in words[::6]]
    links = nw.Links(np.column_stack([range(150)] * 2), documents, n_rows=150)
    adapter = nw.SearchAdapter(nw.TextEncoder(n_components=8), new_documents=True, votes=False).fit(
        queries, links
    )
    assert (adapter.blend_ > 0, adapter.unseen_verdict_.outcome) == (True, "helped")
    nw.save(nw.Index(adapter).add(documents[:70]).add(documents[70:]), tmp_path / "index.nw")
    index = nw.load(tmp_path / "index.nw")
    scores, rows = index.search(queries, k=3)
    assert np.mean(rows[:, 0] == np.arange(150)) > 0.9
    blended = whole_scores(adapter, queries, documents)
    assert_allclose(scores, -np.sort(-blended)[:, :3], atol=1e-5)
    assert_allclose(index.rerank(queries, rows[:, ::-1], k=3)[0], scores, atol=1e-5)
    assert adapter.score(queries, links) > 0.95
    with pytest.raises(ValueError, match="searches texts"):
        index.search(np.ones((1, 8)))


def test_the_score_passes_over_a_query_s_own_copy_among_the_documents():
    rng = np.random.default_rng(0)
    answers = rng.normal(size=(60, 16))
    queries = answers + 0.05 * rng.normal(size=answers.shape)
    index = np.column_stack([np.arange(60), 60 + np.arange(60)])
    links = nw.Links(index, np.vstack([queries, answers]), n_rows=60)
    assert nw.SearchAdapter().fit(queries, links).score(queries, links) == 1


def test_a_query_s_copy_is_passed_over_when_its_answer_is_a_later_copy():
    queries = np.random.default_rng(0).normal(size=(60, 16))
    index = np.column_stack([np.arange(60), 60 + np.arange(60)])
    links = nw.Links(index, np.vstack([queries, queries]), n_rows=60)
    adapter = nw.SearchAdapter().fit(queries, links)
    assert adapter.verdict_.baseline == pytest.approx(1) == adapter.score(queries, links)
