"""Stored queries: their votes, their own answers, and what they cost other documents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import ndcg_score
from sklearn.preprocessing import normalize

import nearwise as nw
from nearwise.use.votes import Judged, Votes, names_of
from searches import links_to, two_sided, whole_scores

FAQ = {
    "Where is my parcel?": "Follow the link in the dispatch email.",
    "Can I send a parcel back?": "Returns are free, and any parcel shop is where you hand one in.",
    "How do I convert metres to feet?": "Multiply by 3.28.",
    "How do I convert feet to metres?": "Multiply by 0.305.",
    "Do you teach C#?": "Yes, on Mondays.",
    "Do you teach C++?": "No longer.",
}


def first(index, queries):
    return index.search(queries, 1)[1][:, 0].tolist()


def test_votes_are_a_kernel_ridge_regression_of_the_grades():
    rng = np.random.default_rng(0)
    stored, asked, documents = (
        normalize(rng.normal(1, 1, (n, 8))).astype("f") for n in (20, 5, 20)
    )
    votes = Votes.of(Judged(stored, names_of(None, 20), documents, sparse.eye_array(20).tocsr()))
    Z, new = (normalize(X - stored.sum(axis=0) / 21) for X in (stored, asked))
    ridge = KernelRidge(0.3, kernel="precomputed").fit((Z @ Z.T).clip(0) ** 2, np.eye(20))
    found = votes.cast(asked, names_of(None, 5)).similar.toarray()[:, votes.slots_of(documents)]
    assert_allclose(found, ridge.predict((new @ Z.T).clip(0) ** 2), atol=2e-3)


def test_votes_learn_what_no_linear_map_can():
    queries, links = two_sided(1600)
    adapter = nw.SearchAdapter().fit(queries[:600], links[:600])
    real = adapter.score(queries[600:], links[600:])
    assert real == pytest.approx(adapter.verdict_.score, abs=0.05)
    assert real > adapter.verdict_.forms["vectors alone"] + 0.1
    assert_allclose(adapter.transform_documents(links.to), normalize(links.to), atol=1e-6)


def test_the_distance_between_queries_ignores_what_varies_within_a_document():
    rng = np.random.default_rng(0)
    answers, noise = np.arange(200) % 20, np.repeat([3, 0.3], [2, 14])
    queries = normalize(rng.normal(size=(20, 16))[answers] + rng.normal(size=(200, 16)) * noise)
    grades = links_to(documents := normalize(rng.normal(size=(20, 16))), answers).relevance()
    votes = Votes.of(Judged(queries.astype("f"), names_of(None, 200), documents, grades))
    weights = np.linalg.norm(votes.matrix, axis=0)
    assert weights[:2].max() < 0.8 * weights[2:].min()


@pytest.mark.parametrize("n", [1, 2, 6])
def test_a_stored_question_finds_its_answer_however_small_the_faq(n, tmp_path):
    questions, answers = list(FAQ)[:n], list(FAQ.values())
    nw.save(nw.SearchAdapter().fit(questions, links_to(answers, range(n))), tmp_path / "m.nw")
    index = nw.Index(adapter := nw.load(tmp_path / "m.nw")).add(answers[::-1])
    for typed in questions, [f" {text.upper().rstrip('?')} " for text in questions]:
        assert first(index, typed) == [5 - row for row in range(n)]
    assert (adapter.verdict_.outcome, adapter.verdict_.n_held_out) == ("no_evidence", 0)


def test_a_large_faq_keeps_its_votes_though_no_test_can_show_their_worth():
    rng = np.random.default_rng(0)
    documents, wordings, noise = rng.normal(size=(3, 1500, 32))
    queries, links = 0.7 * documents + wordings, links_to(documents, range(1500))
    adapter = nw.SearchAdapter().fit(queries, links)
    assert "cannot show what the votes gain" in adapter.verdict_.reason
    assert adapter.score(queries + 0.6 * noise, links) > adapter.verdict_.baseline + 0.2


def test_a_stored_vector_finds_its_answer_after_rounding():
    queries, links = two_sided(200)
    adapter = nw.SearchAdapter().fit(queries, links)
    index = nw.Index(adapter).add(links.to.astype("f2"))
    assert first(index, queries.astype("f2")) == links.index[:, 1].tolist()


def test_a_new_judgement_needs_no_fit_and_replaces_the_old_one():
    answers, asked = list(FAQ.values()), ["Where is my parcel?"]
    index = nw.Index(nw.SearchAdapter().fit(answers)).add(answers)
    assert first(index, asked) == [1]
    for answer in 0, 4:
        index.metric.add_judgements(asked, links_to([answers[answer]], [0]))
        scores, rows = index.search(asked, 2)
        assert (rows[0, 0], scores[0, 1] < 2) == (answer, True)
    index.metric.add_judgements(asked, nw.Links([[0, 0]], answers, 0, n_rows=1))
    assert (first(index, asked), len(index.metric.votes_.queries)) == ([1], 0)


def test_judgements_that_are_added_vote_as_those_of_a_fit_do():
    queries, links = two_sided(900)
    adapter = nw.SearchAdapter().fit(queries[:200], links[:200])
    before = adapter.score(queries[600:], links[600:])
    after = adapter.add_judgements(queries[200:600], links[200:600]).score(
        queries[600:], links[600:]
    )
    assert after > before + 0.03


def test_without_votes_no_query_is_stored_and_the_vectors_are_the_whole_score():
    queries, links = two_sided(300)
    adapter = nw.SearchAdapter(votes=False).fit(queries, links)
    assert adapter.votes_ is None
    linear = adapter.pairwise_similarities(queries, links.to)
    assert_allclose(whole_scores(adapter, queries, links.to), linear, atol=1e-5)
    with pytest.raises(ValueError, match="votes=True"):
        adapter.add_judgements(queries, links)


def test_the_default_does_not_harm_documents_that_no_query_had():
    rng = np.random.default_rng(0)
    documents, topics = rng.normal(size=(2, 90, 32))
    answers = np.r_[rng.integers(60, size=900), rng.integers(60, 90, size=1500)]
    queries = 0.6 * documents[answers] + topics[answers] + rng.normal(size=(2400, 32))
    links = links_to(documents, answers)
    adapter = nw.SearchAdapter().fit(queries[:900], links[:900])
    assert adapter.verdict_.score > adapter.verdict_.baseline + 0.2
    plain = ndcg_score(np.eye(90)[answers[900:]], queries[900:] @ normalize(documents).T, k=10)
    assert adapter.score(queries[900:], links[900:]) > plain - 0.005
    adapter.handicap_ = 0.0
    assert adapter.score(queries[900:], links[900:]) < plain - 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_small_gain_is_not_bought_with_a_loss_on_unjudged_documents(seed):
    rng = np.random.default_rng(seed)
    documents, topics = rng.normal(size=(2, 200, 32))
    answers = np.r_[rng.integers(120, size=500), rng.integers(120, 200, size=3000)]
    queries = documents[answers] + 0.3 * topics[answers] + 1.7 * rng.normal(size=(3500, 32))
    links = links_to(documents, answers)
    adapter = nw.SearchAdapter().fit(queries[:500], links[:500])
    plain = ndcg_score(np.eye(200)[answers[500:]], queries[500:] @ normalize(documents).T, k=10)
    assert adapter.score(queries[500:], links[500:]) > plain - 0.005


def test_a_repeated_query_is_one_query_with_all_its_answers():
    queries, links = two_sided(200)
    once = nw.Links(np.vstack([links.index, [[0, 7]]]), links.to, n_rows=200)
    rows = np.r_[:200, :50, 0]
    repeated = links_to(links.to, np.r_[links.index[rows[:-1], 1], 7])
    a, b = (nw.SearchAdapter().fit(X, y) for X, y in [(queries, once), (queries[rows], repeated)])
    assert len(a.votes_.queries) == len(b.votes_.queries) == 200
    found = nw.Index(b).add(links.to).search(queries[:1], 2)[1]
    assert_array_equal(np.sort(found[0]), np.sort([links.index[0, 1], 7]))


def test_evaluate_leaves_out_the_stored_queries():
    queries, links = two_sided(400)
    adapter = nw.SearchAdapter().fit(queries[:300], links[:300])
    with pytest.warns(UserWarning, match="Left out 300"):
        verdict = nw.evaluate(adapter, None, None, queries, links)
    assert verdict.score == pytest.approx(adapter.score(queries[300:], links[300:]))
