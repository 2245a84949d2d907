"""SearchAdapter on judged collections, beside other ways to adapt embeddings, and at scale."""

import gzip
import json
import threading
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
from sklearn.preprocessing import normalize

import nearwise as nw
from nearwise.encode.text.bm25 import BM25, Keywords, WordCounts
from nearwise.encode.text.passages import Passages
from nearwise.encode.text.words import Language
from nearwise.supervise.rankings import ndcg
from processes import apart
from search_peers import adam_adapter, fine_tuned, nudge, rank_fusion, top
from search_texts import folders, one_query
from tables import header, line

SETS = "cranfield", "nfcorpus", "scifact", "toole"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Queries(NamedTuple):
    vectors: np.ndarray
    texts: list[str]
    links: Any
    relevance: Any


class Collection(NamedTuple):
    vectors: np.ndarray
    texts: list[str]
    train: Queries
    test: Queries

    def scores(self, found):
        """The mean nDCG@10, and that of each query whose documents no training query had."""
        values = 100 * ndcg(found, self.test.relevance, 10)
        unseen = self.test.relevance @ (self.train.relevance.sum(axis=0) > 0) == 0
        return values.mean(), values[unseen]


def read(folder):
    def records(name):
        with gzip.open(folder / f"{name}.jsonl.gz") as file:
            rows = list(map(json.loads, file))
        texts = [f"{row.get('title', '')} {row['text']}".strip() for row in rows]
        return pd.Index([row["_id"] for row in rows]), texts

    (query_ids, queries), (ids, texts) = records("queries"), records("corpus")
    Q, D = (
        normalize(np.load(folder / "minilm.npz")[n].astype("f4")) for n in ("queries", "documents")
    )

    def split(name):
        first, second, grades = pd.read_csv(
            folder / f"qrels/{name}.tsv", sep="\t", dtype=str
        ).T.values
        rows, places = np.unique(query_ids.get_indexer(first), return_inverse=True)
        index = np.column_stack([places, ids.get_indexer(second)])
        links = nw.Links(index, D, grades.astype(float), n_rows=len(rows))
        return Queries(Q[rows], [queries[row] for row in rows], links, links.relevance())

    return Collection(D, texts, split("train"), split("test"))


def cosine(c):
    return lambda: top(c.test.vectors @ c.vectors.T)


def adapted(**options):
    def fit(c):
        adapter = nw.SearchAdapter(**options).fit(c.train.vectors, c.train.links)
        return lambda: nw.Index(adapter).add(c.vectors).search(c.test.vectors, 10)[1]

    return fit


def vectors_alone(**options):
    def fit(c):
        adapter = nw.SearchAdapter(**options).fit(c.train.vectors, c.train.links)
        return lambda: top(adapter.pairwise_similarities(c.test.vectors, c.vectors))

    return fit


def from_text(**options):
    def fit(c):
        y = c.train.links
        links = nw.Links(y.index, c.texts, y.grades, n_rows=y.n_rows)
        adapter = nw.SearchAdapter(MODEL, **options).fit(c.train.texts, links)
        return lambda: nw.Index(adapter).add(c.texts).search(c.test.texts, 10)[1]

    return fit


def by_adam(c):
    W = adam_adapter(c.train.vectors, c.vectors, c.train.relevance)
    return lambda: top(c.test.vectors @ W @ c.vectors.T)


def by_nudge(c):
    moved = nudge(c.train.vectors, c.vectors, c.train.relevance)
    return lambda: top(c.test.vectors @ moved.T)


def keyword_scores(c):
    words = WordCounts.of(c.texts, language := Language.of(c.texts))
    return BM25([words], Keywords.of(words, language)).scores(c.test.texts)


def by_words(c):
    return lambda: top(keyword_scores(c))


def by_fusion(c):
    return lambda: top(rank_fusion(c.test.vectors @ c.vectors.T, keyword_scores(c)))


def unjudged(c):
    adapter = nw.SearchAdapter(MODEL).fit(c.texts)
    return lambda: nw.Index(adapter).add(c.texts).search(c.test.texts, 10)[1]


VECTORS = {
    "cosine": cosine,
    "`SearchAdapter()`": adapted(),
    "its vectors alone": vectors_alone(),
    "linear adapter, Adam": by_adam,
    "`reindex=True`": adapted(reindex=True),
    "its vectors alone, with `reindex=True`": vectors_alone(reindex=True),
    "NUDGE": by_nudge,
    "`new_documents=True`": adapted(new_documents=True),
    "`n_components=96`": adapted(n_components=96),
    "`n_components=96, reindex=True`": adapted(n_components=96, reindex=True),
}
TEXTS = {
    "BM25": by_words,
    "rank fusion of cosine and BM25": by_fusion,
    "from text, with no judgements": unjudged,
    "from text": from_text(),
    "from text, `reindex=True`": from_text(reindex=True),
    "from text, `new_documents=True`": from_text(new_documents=True),
}


def table(title, sets, methods):
    header(f"{title}: nDCG@10 (seconds a fit)", "method", *SETS, "mean gain", "unseen, pooled")
    plain = np.mean([c.scores(cosine(c)())[0] for c in sets])
    for name, method in methods.items():
        cells, scores, unseen = [], [], []
        for c in sets:
            began = time.perf_counter()
            search = method(c)
            seconds = time.perf_counter() - began
            score, own = c.scores(search())
            scores.append(score), unseen.extend(own)
            cells.append(f"{score:.1f}" + f" ({seconds:.1f})" * (seconds > 0.01))
        line(name, *cells, f"{np.mean(scores) - plain:+.1f}", f"{np.mean(unseen):.1f}")


def fine_tuning(c):
    header("One epoch of fine-tuning on cranfield", "nDCG@10", "seconds, with embedding again")
    began = time.perf_counter()
    model = fine_tuned(MODEL, c.train.texts, c.texts, c.train.relevance)
    documents, seconds = model.encode(c.texts), time.perf_counter() - began
    line(f"{c.scores(top(model.encode(c.test.texts) @ documents.T))[0]:.1f}", f"{seconds:.0f}")


def shuffled(sets, count=15):
    header("Links dealt to other queries", "fits", "helped")
    outcomes = []
    for seed, c in enumerate(sets * count):
        rng = np.random.default_rng(seed)
        rows = rng.permutation(len(c.train.vectors))[:500]
        adapter = nw.SearchAdapter(random_state=seed, reindex=bool(seed // len(sets) % 2))
        adapter.fit(c.train.vectors[rows], c.train.links[rng.permutation(rows)])
        outcomes.append(adapter.verdict_.outcome)
    line(len(outcomes), outcomes.count("helped"))


def at_scale(n=10_000, n_documents=1_000_000, d=384):
    """The exact search is one matrix product for each block, with nothing kept but the best."""
    rng = np.random.default_rng(0)
    D, centres = np.empty((n_documents, d), "f4"), rng.standard_normal((2000, d), "f4")
    for block in np.split(D, 100):
        block[:] = normalize(
            centres[rng.integers(2000, size=len(block))] + rng.normal(size=block.shape)
        )
    answers = rng.integers(n_documents, size=n)
    Q = D[answers] + (
        rng.normal(size=(n, d)) * np.repeat([0.5, 0.05], [d // 4, 3 * d // 4])
    ).astype("f4")
    began = time.perf_counter()
    for block in np.split(D, 200):
        (Q @ block.T).max(axis=1)
    exact = time.perf_counter() - began
    columns = "seconds", "exact searches", "extra MB", "held-out nDCG@10"
    header(
        f"{n:,} queries and {n_documents:,} documents; a search takes {exact:.0f} s",
        "fit",
        *columns,
    )
    links = nw.Links(np.column_stack([range(n), answers]), D, n_rows=n)
    before = psutil.Process().memory_info().rss
    for options in {}, {"reindex": True}:
        sizes, done, began = [], threading.Event(), time.perf_counter()
        threading.Thread(target=watch, args=(sizes, done)).start()
        verdict = nw.SearchAdapter(**options).fit(Q, links).verdict_
        seconds, scores = (
            time.perf_counter() - began,
            f"{verdict.baseline:.1%} to {verdict.score:.1%}",
        )
        done.set()
        extra = (max(sizes) - before) / 1e6
        line(
            options or "defaults",
            f"{seconds:.0f}",
            f"{seconds / exact:.1f}",
            f"{extra:.0f}",
            scores,
        )


def watch(sizes, done):
    while not done.wait(0.02):
        sizes.append(psutil.Process().memory_info().rss)


def run(options):
    if options.data is None:
        return
    warnings.simplefilter("ignore")
    sets = [read(options.data / "search" / name) for name in SETS]
    for method in adapted(), by_adam:  # so that no row pays for loading kernels
        method(sets[0])
    table("From vectors", sets, VECTORS)
    shuffled(sets)
    folders(options.data / "xquad")
    one_query(sets[SETS.index("scifact")])
    if options.slow:
        encoder = nw.TextEncoder(MODEL).fit(["a text"])
        for c in sets:  # so that the fits find their vectors in the cache
            encoder.transform_documents(c.texts), encoder.transform_queries(c.train.texts)
            encoder.transform_documents(Passages.of(c.texts, 1000).texts)
        table("From text", sets, TEXTS)
        fine_tuning(sets[0])
        apart(at_scale)  # Memory that the tables above freed would hide what a fit takes.
