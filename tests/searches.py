"""Collections to search, and a slow plain form of an adapter's score."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

import nearwise as nw


def links_to(documents, answers):
    return nw.Links(np.column_stack([range(len(answers)), answers]), documents, n_rows=len(answers))


def random_words(rng, count, letters="abcdefghiklmnoprstu"):
    return ["".join(word) for word in rng.choice(list(letters), (count, 7))]


def random_texts(rng, count, length):
    """Their words are as uneven in frequency as those of a language, and form sentences."""
    words, chances = random_words(rng, 5000), 1 / np.arange(1, 5001)
    drawn = rng.choice(words, (count, length // 10, 10), p=chances / chances.sum())
    return [" ".join(" ".join(sentence) + "." for sentence in text) for text in drawn]


def two_sided(n, n_documents=30):
    """A document's queries lie at both ends of its own direction, which no linear map can join."""
    rng = np.random.default_rng(0)
    documents, topics = rng.normal(size=(2, n_documents, 32))
    answers, signs = rng.integers(n_documents, size=n), rng.choice([-1, 1], (n, 1))
    queries = 0.4 * documents[answers] + signs * topics[answers] + rng.normal(0, 0.8, (n, 32))
    return queries, links_to(documents, answers)


def whole_scores(adapter, queries, documents):
    """As any engine would compute them from the dense and the sparse vectors."""
    (dense, sparse), passages = adapter.hybrid_queries(queries), adapter.hybrid_documents(documents)
    scores = np.vecdot(dense[:, None], passages.dense).astype(float)
    used = np.unique(sparse.indices)
    if len(used):
        asked, written = (_columns(side, used) for side in (sparse, passages.sparse))
        scores += asked @ written.T
    starts = np.unique(passages.document, return_index=True)[1]
    return np.maximum.reduceat(scores, starts, axis=1)


def check_deployment(guide):
    """The `search` of a guide, on new questions, after its `add` has stored some long documents."""
    adapter, documents = guide["adapter"], list(guide["documents"])
    table = pd.read_csv(files("nearwise") / "data" / "tools.csv")[600:]
    long = [*random_texts(np.random.default_rng(0), 20, 900), " ".join(documents[:30])]
    later = [*table["answer"][~table["answer"].isin(documents)].unique(), *long]
    guide["add"](range(len(documents), len(documents) + len(later)), later)
    documents += later
    asked = [*table["question"][::2], guide["table"]["question"][0], long[3][-80:], "the"]
    theirs = [guide["search"](question) for question in asked]
    ours = nw.Index(adapter).add(documents).lookup(asked, 10)
    ids, scores, texts = zip(*(found for own in theirs for found in own), strict=True)
    assert np.isclose(scores, ours["score"], atol=1e-4).mean() > 0.97
    assert (ours["id"][::10].tolist(), ours["passage"][::10].tolist()) == (
        [*ids[::10]],
        [*texts[::10]],
    )

    answers = [documents.index(text) for text in table["answer"][::2]]
    ranked = np.zeros((len(asked), len(documents)))
    np.put_along_axis(ranked, np.reshape(ids, (-1, 10)), np.arange(10, 0, -1), 1)
    deployed = ndcg_score(np.eye(len(documents))[answers], ranked[:-3], k=10)
    assert deployed == pytest.approx(
        adapter.score(asked[:-3], links_to(documents, answers)), abs=0.005
    )


def _columns(matrix, wanted):
    cells, result = matrix.tocoo(), np.zeros((matrix.shape[0], len(wanted)))
    kept = np.isin(cells.col, wanted)
    result[cells.row[kept], wanted.searchsorted(cells.col[kept])] = cells.data[kept]
    return result
