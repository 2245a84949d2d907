"""Empty texts in an index, and its BM25 scores while it changes."""

import pickle
from collections import Counter

import bm25s
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import nearwise as nw
from nearwise.encode.text import bm25
from nearwise.encode.text.words import Language
from nearwise.use.indexing import segments

RNG = np.random.default_rng(0)
WORDS = ["".join(letters) for letters in RNG.choice(list("bcdfgklmnprtz"), (150, 6))]
TEXTS = [" ".join(RNG.choice(WORDS, size)) for size in RNG.integers(4, 20, 80)]
QUERIES = [" ".join(text.split()[:2]) + " which shelf holds it" for text in TEXTS]
pytestmark = pytest.mark.filterwarnings("ignore:.* are empty")


@pytest.fixture(scope="module")
def adapter():
    links = nw.Links(np.column_stack([np.arange(80)] * 2), TEXTS, n_rows=80)
    fitted = nw.SearchAdapter(votes=False).fit(QUERIES, links)
    fitted.blend_ = 0.5
    return fitted


@pytest.mark.parametrize("kind", ["encoder", "frame", "pipeline", "adapter"])
def test_empty_texts_come_last(kind, adapter):
    pipeline = make_pipeline(nw.TextEncoder(), nw.PCA(n_components=30)).fit(TEXTS)
    metric = {"adapter": adapter, "pipeline": pipeline}.get(kind, pipeline[0])
    texts = ["", *TEXTS[:20], " \n", None]
    index = nw.Index(metric, keep_rows=True).add(
        pd.DataFrame({"body": texts}) if kind == "frame" else texts
    )
    for same in index, pickle.loads(pickle.dumps(index)), index.rebuild(metric):
        values, rows = same.search(QUERIES, 23)
        assert (rows[:, 20:] == [0, 21, 22]).all()
        assert (np.diff(-values if kind == "adapter" else values) >= 0).all()
        assert_array_equal(same.search(QUERIES, 3)[1], rows[:, :3])
    assert index.rerank(QUERIES[50:51], [[0, -1, 9]], 3)[1].tolist() == [[9, 0, -1]]
    assert index.lookup(QUERIES[:1], where={"id": [0, 9]})["id"].tolist() == [9, 0]
    assert index.remove(range(1, 22)).search(QUERIES[:1], 2)[1].tolist() == [[0, 22]]


def test_a_row_of_a_table_is_no_empty_text():
    table = pd.DataFrame({"size": [1.0, 2.5, 9.0, 4.0], "wood": ["oak", None, "elm", "oak"]})
    index = nw.Index(nw.TableEncoder().fit(table)).add(table)
    assert index.search(table, 1)[1].ravel().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("language", [Language("en", ("the",)), Language(None)])
def test_scores_are_those_of_bm25s_at_a_fixed_scale_or_as_in_version_1(language):
    texts, queries = [*TEXTS, ""], [*QUERIES[:9], f"{WORDS[0]} {WORDS[0]} {WORDS[1]}"]
    written, asked = ([list(map(str, own)) for own in language.terms(t)] for t in (texts, queries))
    reference = bm25s.BM25()
    reference.index(written, show_progress=False)
    expected = np.array([reference.get_scores(words) for words in asked])
    parts = [bm25.WordCounts.of(part, language) for part in (texts[:50], texts[50:-1], [""])]
    ours = bm25.BM25(parts, bm25.Keywords.of(bm25.WordCounts.of(texts, language), language))
    found, scales = ours.scores(queries), expected.max(axis=1, keepdims=True)
    if language.code:
        counts = [Counter(words).items() for words in asked]
        holders = Counter(word for words in written for word in set(words))
        rarity = {word: np.log(82 / (max(holders[word], 1) + 0.5)) for own in asked for word in own}
        scales = np.sqrt([[sum((n * rarity[word]) ** 2 for word, n in own)] for own in counts])
    assert_allclose(found, expected / scales, atol=1e-6)
    assert not ours.scores(["", "the", "unheard"]).any()
    assert not ours.scores(["the"]).any()


@pytest.mark.parametrize("small", [0, 512])
def test_a_changed_index_reads_only_new_texts_and_scores_as_a_new_one(adapter, small, monkeypatch):
    monkeypatch.setattr(segments, "_SMALL", small)
    index, read, words = nw.Index(adapter).add(TEXTS[:60]), [], Language.terms
    index.search(QUERIES[:1])
    monkeypatch.setattr(Language, "terms", lambda s, texts: read.extend(texts) or words(s, texts))
    for text in TEXTS[60:]:
        index.add([text]).search(QUERIES[:1])
    scores, rows = index.remove(range(10)).search(QUERIES, 5)
    assert [text for text in read if text in TEXTS] == TEXTS[60:]
    expected = nw.Index(adapter).add(TEXTS[10:]).search(QUERIES, 5)
    assert_allclose(scores, expected[0], atol=1e-5)
    assert_array_equal(rows, expected[1] + 10)
    assert_allclose(index.rerank(QUERIES, rows, 5)[0], scores, atol=1e-5)
