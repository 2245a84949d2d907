import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import nearwise as nw
from nearwise.encode.text import ngrams
from searches import random_texts

DOCUMENTS = [
    "reset your password from the login page",
    "track your parcel from the order page",
    "close your account",
    "refunds take five days to reach your account",
]


def test_a_small_collection_keeps_its_tf_idf_cosines():
    expected = 0
    for share, options in [
        (0.36, {"token_pattern": r"\w+"}),
        (0.64, {"analyzer": "char_wb", "ngram_range": (3, 4)}),
    ]:
        counter = TfidfVectorizer(use_idf=False, sublinear_tf=True, norm=None, **options)
        rows = counter.fit_transform(DOCUMENTS).toarray()
        rows *= np.log((len(rows) + 1) / (np.count_nonzero(rows, axis=0) + 0.5))
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        expected += share * rows @ rows.T
    E = nw.TextEncoder().fit_transform(DOCUMENTS)
    assert (E.shape, E.dtype) == ((4, 1536), np.float32)
    assert_allclose(E @ E.T, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("PASWORD resett", DOCUMENTS[0]),
        ("creme brulee", "Crème brûlée!"),
        ("忘记密码了", "如何重置密码"),
        ("пароля", "сбросить пароль"),
        ("किताबें", "किताब कहाँ है"),
    ],
)
def test_it_finds_a_text_despite_typos_and_in_any_script(query, answer):
    others = ["我的包裹在哪里", "где моя посылка", "कुत्ता कहाँ है", *DOCUMENTS[1:]]
    encoder = nw.TextEncoder().fit(documents := [*others, answer])
    assert (encoder.transform(documents) @ encoder.transform_queries(query)[0]).argmax() == 6


def test_texts_that_the_fit_never_saw_still_differ():
    E = nw.TextEncoder().fit(["a"]).transform(["zebra", "Zebras", "quantum", "?!", "\udc80", "a\0"])
    assert_allclose(np.linalg.norm(E, axis=1), 1, rtol=1e-6)
    assert E[0] @ E[1] > 0.3 > abs(E[0] @ E[2])


def test_a_vector_depends_on_its_text_alone(monkeypatch, tmp_path):
    encoder = nw.TextEncoder(n_components=6).fit(DOCUMENTS)
    expected = np.vstack([encoder.transform(text) for text in DOCUMENTS * 2])
    nw.save(nw.TextEncoder(n_components=6).fit(pd.Series(DOCUMENTS)), tmp_path / "m.nw")
    monkeypatch.setattr(ngrams, "_BLOCK_CHARACTERS", 300)
    assert_array_equal(nw.load(tmp_path / "m.nw").transform(DOCUMENTS * 2), expected)


def test_empty_texts_are_zeros_and_get_one_warning():
    encoder = nw.TextEncoder().fit(["", *DOCUMENTS])
    with pytest.warns(UserWarning, match="3 of 4 texts are empty.*first is in row 1") as caught:
        E = encoder.transform(["parcel", None, " \n", ""])
    assert (len(caught), E.any(axis=1).tolist()) == (1, [True, False, False, False])
    with pytest.warns(UserWarning, match="1 of 1 queries are empty"):
        assert_array_equal(encoder.transform_queries(""), np.zeros((1, 1536)))


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, np.eye(3), "takes a list, array, series or dict of strings"),
        ({}, [], "holds no string"),
        ({}, ["", " "], "All 2 texts are empty"),
        ({"n_components": 1}, DOCUMENTS, "at least 2"),
        ({"query_prompt": "query: "}, DOCUMENTS, "needs a model"),
        ({"model": "any", "n_components": 8}, DOCUMENTS, "only to n-grams"),
        ({"model": 3}, DOCUMENTS, "model must be the name"),
    ],
)
def test_bad_input_is_refused(options, X, message):
    with pytest.raises(ValueError, match=message):
        nw.TextEncoder(**options).fit(X)


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_the_unique_values_of_a_column_are_texts(dtype):
    texts = ["red apple", "green pear"]
    encoder, unique = nw.TextEncoder().fit(texts), pd.Series(texts * 2, dtype=dtype).unique()
    assert encoder.transform(unique).tolist() == encoder.transform(texts).tolist()


def test_texts_that_are_added_later_are_found_as_well_as_the_fitted_ones():
    rng = np.random.default_rng(0)
    documents = random_texts(rng, 200, 120)
    queries = [" ".join(rng.choice(text.split(), 10)) for text in documents[150:] for _ in range(4)]
    index = nw.Index(nw.TextEncoder().fit(documents[:150])).add(documents)
    assert np.mean(index.search(queries, 1)[1][:, 0] == np.arange(150, 200).repeat(4)) > 0.92
