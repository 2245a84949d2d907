"""`evaluate` on adapters and matchers, against scores that are counted by hand."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import ndcg_score
from sklearn.preprocessing import normalize

import nearwise as nw
from records import products, repeated_people
from searches import whole_scores


@pytest.fixture(scope="module")
def search():
    rng = np.random.default_rng(0)
    documents, answers = rng.normal(size=(100, 16)), rng.integers(100, size=500)
    queries = documents[answers] + rng.normal(size=(500, 16)) * np.repeat([0.3, 3], 8)
    links = nw.Links(np.column_stack([range(500), answers]), documents, n_rows=500)
    return nw.SearchAdapter().fit(queries[:350], links[np.arange(350)]), queries, links


def test_an_adapter_is_scored_by_ndcg_against_the_cosine(search):
    adapter, queries, links = search
    new, truth, weights = queries[350:], links[np.arange(350, 500)], np.arange(150) % 3
    verdict = nw.evaluate(adapter, None, None, new, truth, sample_weight=weights)
    tables = whole_scores(adapter, new, links.to), new @ normalize(links.to).T
    grades = truth.relevance().toarray()
    expected = [ndcg_score(grades, table, k=10, sample_weight=weights) for table in tables]
    assert [verdict.score, verdict.baseline] == pytest.approx(expected)
    assert (verdict.outcome, verdict.n_held_out, verdict.measure) == ("helped", 100, "nDCG@10")


def test_known_and_unjudged_queries_do_not_count(search):
    adapter, queries, links = search
    known = queries[:350], links[np.arange(350)]
    with pytest.warns(UserWarning, match="Left out 350"):
        verdict = nw.evaluate(
            adapter, *known, queries, nw.Links(links.index[:450], links.to, n_rows=500)
        )
    assert verdict == nw.evaluate(adapter, *known, queries[350:450], links[np.arange(350, 450)])
    with pytest.raises(ValueError, match="at least 2 new queries"):
        nw.evaluate(adapter, *known, *known)
    with pytest.raises(ValueError, match="nDCG@10 alone"):
        nw.evaluate(adapter, *known, *known, measure="accuracy")


def test_equal_texts_are_known_queries():
    left, right, partners = products(60)
    asked, rows = left["title"].tolist(), np.flatnonzero(partners >= 0)
    links = nw.Links(np.column_stack([rows, partners[rows]]), right["title"].tolist(), n_rows=60)
    known = asked[:40], links[np.arange(40)]
    with pytest.warns(UserWarning, match="equal a known query"):
        verdict = nw.evaluate(nw.SearchAdapter().fit(*known), *known, asked, links)
    assert verdict.n_held_out == (rows >= 40).sum()


def pairs_of(entities):
    return {(a, b) for a, b in combinations(range(len(entities)), 2) if entities[a] == entities[b]}


def precision_and_recall(found, true):
    return pytest.approx((len(found & true) / len(found), len(found & true) / len(true)))


@pytest.fixture(scope="module")
def matcher():
    return nw.Matcher().fit(*repeated_people())


def test_a_matcher_is_scored_on_its_entities(matcher):
    table, entities = repeated_people(seed=1)
    entities[:8] = entities[8:16]  # These matches look like nothing, and are never compared.
    verdict = nw.evaluate(matcher, None, None, table, entities)
    expected = precision_and_recall(pairs_of(matcher.cluster(table)), pairs_of(entities))
    assert (verdict.precision, verdict.recall) == expected
    assert verdict.recall < 0.95
    assert verdict.n_held_out == len(set(entities))
    assert verdict.score == pytest.approx(matcher.score(table, entities))
    assert 0.5 < verdict.baseline < 1


def test_judged_pairs_are_scored_on_the_entities_too(matcher):
    table, entities = repeated_people(seed=1)
    entities[:8] = entities[8:16]
    index = np.array(list(combinations(range(200), 2)))
    judged = nw.Pairs(index, np.equal(*entities[index.T]), n_rows=len(table))
    table["phone"] = table["phone"].fillna(table.index.to_series().astype(str))  # No two are equal.
    table["born"] += np.where(table.duplicated(), table.index.astype(str), "")
    verdict = nw.evaluate(matcher, None, None, table, judged)
    found = pairs_of(matcher.cluster(table)[:200])
    assert (verdict.precision, verdict.recall) == precision_and_recall(
        found, pairs_of(entities[:200])
    )


def test_remembered_answers_do_not_score_themselves():
    table, entities = repeated_people()
    table["phone"] = [
        f"0{number}" for number in np.random.default_rng(0).integers(10**8, 10**9, 300)
    ]
    taught = np.where(entities < 100, entities, None)
    matcher = nw.Matcher().fit(table, taught)
    with pytest.raises(ValueError, match="learned from all these answers"):
        nw.evaluate(matcher, table, taught, table, taught)
    with pytest.warns(UserWarning, match=f"Left out {(entities < 100).sum()} row"):
        verdict = nw.evaluate(matcher, table, taught, table, entities)
    others = np.where(entities < 100, None, entities)
    assert verdict == nw.evaluate(matcher, table, taught, table, others)
    assert verdict.n_held_out == 100


def test_links_between_two_tables_are_scored_as_matched():
    left, right, partners = products(120)
    index = np.argwhere(np.ones((len(left), len(right))))
    links = nw.Links(index, right, partners[index[:, 0]] == index[:, 1], n_rows=len(left))
    taught = nw.Links(index[:900], right, links.grades[:900], n_rows=len(left))
    matcher = nw.Matcher().fit(left, taught)
    with pytest.warns(UserWarning, match="pair"):
        verdict = nw.evaluate(matcher, left, taught, left, links)
    # The answers of the fit settle the first ten rows.
    found = {(a, b) for a, b, _ in matcher.match(left, to=right).itertuples(index=False) if a >= 10}
    true = {(a, b) for a, b in enumerate(partners) if a >= 10 and b >= 0}
    assert (verdict.precision, verdict.recall) == precision_and_recall(found, true)


def test_groups_and_weights_count_in_a_matchers_verdict(matcher):
    table, entities = repeated_people(seed=1)
    entities[:8] = entities[8:16]
    plain = nw.evaluate(matcher, None, None, table, entities)
    grouped = nw.evaluate(matcher, None, None, table, entities, groups=entities % 3)
    assert grouped.score == plain.score
    assert np.ptp(grouped.interval) > np.ptp(plain.interval)
    weights = ~np.isin(entities, entities[:8])
    weighted = nw.evaluate(matcher, None, None, table, entities, sample_weight=1.0 * weights)
    assert weighted.recall > plain.recall
    assert weighted.n_held_out == len(set(entities[weights]))


def test_a_metric_keeps_the_measure_of_its_fit_whatever_the_test_rows():
    y = np.repeat([0, 1, 1], [100, 30, 40])
    X = np.random.default_rng(0).normal(size=(170, 2)) + y[:, None]
    metric = nw.AutoMetric(learner=nw.LDA()).fit(X[:130], y[:130])
    assert metric.verdict_.measure == "balanced 3-NN accuracy"
    assert (
        nw.evaluate(metric, X[:130], y[:130], X[130:], y[130:]).measure == metric.verdict_.measure
    )
