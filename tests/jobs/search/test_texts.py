"""Searching texts: with no judgements, in any script, and by the passages of long ones."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.encode.text.passages import Passages, excerpt
from nearwise.encode.text.words import Language, words_of
from nearwise.use import hybrid
from nearwise.use.indexing import segments
from searches import links_to, random_texts, random_words, whole_scores

RNG = np.random.default_rng(0)
SIZES = RNG.choice([30, 400, 900], 40)
PAGES = [text[: 8 * size] for text, size in zip(random_texts(RNG, 40, 900), SIZES, strict=True)]
ANSWERS = np.arange(160) % 40
ASKED = [
    " ".join(PAGES[row][-200:].split()[1:][start // 40 :: 4]) for start, row in enumerate(ANSWERS)
]


@pytest.fixture(scope="module")
def adapter():
    return nw.SearchAdapter().fit(ASKED[:120], links_to(PAGES, ANSWERS[:120]))


@pytest.mark.parametrize(
    ("token", "words"),
    [
        ("किताबें,", ["किताबें"]),
        ("தமிழ்நாடு", ["தமிழ்நாடு"]),
        ("(C/C++/C#)", ["c", "c++", "c#"]),
        ("page#top", ["page", "top"]),
        ("\uff23af\xe9", ["cafe"]),
        (unicodedata.normalize("NFD", "Łódź"), ["lodz"]),
        ("Stra\xadße", ["strasse"]),
        ("Новый", ["новый"]),
        ("كِتَاب", ["كتاب"]),
        ("iPhone手机壳", ["iphone", "手", "机", "壳", "手机", "机壳"]),
    ],
)
def test_words_stay_whole_and_lose_what_people_leave_out(token, words):
    assert words_of(token) == words


@pytest.mark.parametrize(
    ("text", "code", "forms"),
    [
        ("Die Häuser der Stadt wurden im letzten Jahr verkauft.", "de", "Häusern Haus"),
        ("Les chevaux de la ferme sont partis ce matin.", "fr", "chevaux cheval"),
        ("Эти книги лежали на столе всю неделю.", "ru", "книгами книга"),
        ("ये किताबें पूरे सप्ताह मेज़ पर रखी थीं।", "hi", "किताबें किताबों"),
        ("The parcels were delivered in the morning.", "en", "delivering delivered"),
    ],
)
def test_the_stemmer_follows_the_language(text, code, forms):
    language = Language.of([text])
    [[first, second]] = language.terms([forms])
    assert (language.code, first) == (code, second)


def test_without_judgements_there_is_no_verdict_and_keywords_count():
    pages = [f"Getting started with {name}" for name in ("C", "C#", "C++")]
    adapter = nw.SearchAdapter().fit(pages)
    assert (adapter.verdict_, adapter.unseen_verdict_, adapter.race_) == (None, None, [])
    assert nw.Index(adapter).add(pages).search(["c++", "C#", "c"], 1)[1].ravel().tolist() == [
        2,
        1,
        0,
    ]
    with pytest.raises(ValueError, match="they need y"):
        nw.SearchAdapter().fit(pages, groups=[1, 2, 3])


def test_documents_that_are_added_later_are_found_and_change_no_score():
    rng = np.random.default_rng(1)
    documents = random_texts(rng, 200, 120)
    queries = [" ".join(rng.choice(text.split(), 10)) for text in documents]
    index = nw.Index(nw.SearchAdapter().fit(queries[:150], links_to(documents[:150], range(150))))
    before = index.add(documents[:150]).rerank(queries[150:], np.tile(range(5), (50, 1)))[0]
    index.add(documents[150:])
    assert_allclose(index.rerank(queries[150:], np.tile(range(5), (50, 1)))[0], before, atol=1e-6)
    assert np.mean(index.search(queries[150:], 1)[1][:, 0] == np.arange(150, 200)) > 0.9


def test_dicts_and_records_are_read_as_their_texts():
    pages = {"a": "Oak An old tree", "b": "Elm A tall tree"}
    records = {k: {"title": v[:3], "text": v[4:], "metadata": {}} for k, v in pages.items()}
    listed = [{"_id": key, **record} for key, record in records.items()]
    adapter = nw.SearchAdapter().fit(list(pages.values()))
    expected = adapter.transform_documents(list(pages.values()))
    for form in pages, records, listed, pd.DataFrame(listed).assign(spare=np.nan):
        assert_array_equal(nw.SearchAdapter().fit(form).transform_documents(form), expected)
    for metric in adapter, adapter.encoder_:
        assert nw.Index(metric).add(records).lookup({"q": "elm"}, 1)["id"].tolist() == ["b"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gaps", [[" ", ". ", "\n\n", "\n## "], [""]])
def test_passages_hold_all_of_a_text_and_none_is_long(seed, gaps):
    rng = np.random.default_rng(seed)
    words = random_words(rng, 900, "abc" if seed % 2 else "手机壳")
    text = "".join(word + gap for word, gap in zip(words, rng.choice(gaps, 900), strict=True))
    passages = Passages.of(["short", text, ""], 500)
    assert "".join("".join(passages.texts[1:]).split()) == "".join(text.split())
    assert max(len(passage.encode()) for passage in passages.texts) < 600
    assert passages.owners.tolist() == [0, *[1] * (len(passages.texts) - 2), 2]


def test_an_excerpt_starts_at_the_sentence_that_answers():
    text = "We sell lamps. " * 30 + "Refunds take five days. " + "We sell desks. " * 30
    assert "Refunds take five days." in excerpt(text, "How long does a refund take?", 60)


def test_a_long_document_is_judged_whole_and_found_by_its_end(adapter):
    assert adapter.verdict_.score > 0.9
    assert adapter.verdict_.forms["vectors alone"] < adapter.verdict_.score - 0.05
    found = nw.Index(adapter).add(PAGES).lookup(ASKED[120:], 1)
    assert np.mean(found["id"] == ANSWERS[120:]) > 0.9
    right = found[found["id"] == ANSWERS[120:]]
    ends = [PAGES[row].strip()[-60:] in text for row, text in right[["id", "passage"]].to_numpy()]
    assert (np.mean(ends) > 0.8, max(map(len, found["passage"])) <= 1000) == (True, True)


@pytest.mark.parametrize("small", [0, 512])
def test_a_changing_index_of_passages_gives_the_whole_score(adapter, small, monkeypatch, tmp_path):
    monkeypatch.setattr(segments, "_SMALL", small)
    index, rows = nw.Index(adapter, keep_rows=True), np.arange(40)
    for part in np.split(rows, [25, 33, 34]):
        index.add([PAGES[row] for row in part], metadata={"odd": part % 2}).search(ASKED[:1])
    index.remove([3, 4, 30])
    nw.save(index, tmp_path / "i.nw")
    expected = whole_scores(adapter, ASKED[100:], PAGES)
    expected[:, [3, 4, 30]] = -np.inf
    others = nw.load(tmp_path / "i.nw"), pickle.loads(pickle.dumps(index)), index.rebuild(adapter)
    for same in index, *others:
        scores, found = same.search(ASKED[100:], 37)
        assert len(same) == len(same.vectors()) == 37
        assert_allclose(scores, -np.sort(-expected)[:, :37], atol=1e-4)
        assert_allclose(np.take_along_axis(expected, found, 1), scores, atol=1e-4)
        assert_allclose(same.rerank(ASKED[100:], found[:, ::-1], 5)[0], scores[:, :5], atol=1e-4)
        odd = same.lookup(ASKED[100:], 1, where={"odd": 1})
        assert_allclose(odd["score"], expected[:, 1::2].max(axis=1), atol=1e-4)
        assert all(text in PAGES[row] for row, text in odd[["id", "passage"]].to_numpy())


def test_a_stored_question_finds_its_document_though_all_end_alike():
    footer = "\n\n" + "Write to our office with any question about a parcel. " * 18
    texts = [text[:950] for text in random_texts(np.random.default_rng(0), 6, 130)]
    pages = [f"{a}.\n\n{b}.{footer}" for a, b in zip(texts[::2], texts[1::2], strict=True)]
    adapter = nw.SearchAdapter().fit(["Who takes a question about a parcel?"], links_to(pages, [2]))
    assert len(set(adapter.hybrid_documents(pages).text)) == 7
    assert nw.Index(adapter).add(pages).search(["who takes a question about a parcel"], 1)[1] == 2


def test_one_huge_document_does_not_crowd_out_the_others(monkeypatch):
    monkeypatch.setattr(hybrid, "_DEPTH", 4)
    pages = ["Oak trees grow. " * 3000, "An elm.", "An ash."]
    rows = nw.Index(nw.SearchAdapter().fit(pages)).add(pages).search(["oak trees"], 3)[1]
    assert (rows[0, 0], sorted(rows[0])) == (0, [0, 1, 2])


def test_a_removed_text_leaves_no_word_in_a_saved_index(tmp_path):
    pages = ["An old oak", "A secret elm", "A young ash"]
    index = nw.Index(adapter := nw.SearchAdapter().fit(pages[::2])).add(pages).remove([1])
    nw.save(index, tmp_path / "i.nw")
    [[term]] = adapter.keywords_.language.terms(["secret"])
    content = (tmp_path / "i.nw").read_bytes()
    assert (b"secret" in content, np.int32(term).tobytes() in content) == (False, False)
