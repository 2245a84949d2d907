"""Searching with no judgements in four scripts, and the time of one query among many passages."""

import gzip
import json
import tempfile
import time
from pathlib import Path

import bm25s
import faiss
import numpy as np

import nearwise as nw
from tables import header, line


def folders(xquad):
    """Each article is a file. The peer is bm25s with its defaults, on the whole articles."""
    header("XQuAD's articles as a folder: the right one first", "language", "nearwise", "bm25s")
    for path in sorted(xquad.glob("*.json.gz")):
        with gzip.open(path) as file, tempfile.TemporaryDirectory() as folder:
            asked, answers = [], []
            for number, article in enumerate(json.load(file)["data"]):
                text = "\n\n".join(part["context"] for part in article["paragraphs"])
                Path(folder, f"{number}.md").write_text(text, "utf-8")
                asked += [own["question"] for part in article["paragraphs"] for own in part["qas"]]
                answers += [number] * (len(asked) - len(answers))
            documents = nw.read_documents(folder)
        ours = nw.Index(nw.SearchAdapter().fit(documents)).add(documents).search(asked, 1)[1]
        peer, quietly = bm25s.BM25(), {"show_progress": False}
        peer.index(bm25s.tokenize(list(documents.values()), **quietly), **quietly)
        theirs = peer.retrieve(bm25s.tokenize(asked, **quietly), k=1, **quietly)[0]
        line(path.name[:2], *(f"{np.mean(rows[:, 0] == answers):.1%}" for rows in (ours, theirs)))


def one_query(c, n=100_000):
    """The passages are five sentences each, drawn from the collection. The peers are added up."""
    rng, y = np.random.default_rng(0), c.train.links
    sentences = [sentence for text in c.texts for sentence in text.split(". ")]
    drawn = rng.integers(len(sentences), size=(n - len(c.texts), 5))
    texts = c.texts + [". ".join(sentences[row] for row in rows) for rows in drawn]
    links = nw.Links(y.index, c.texts, y.grades, n_rows=y.n_rows)
    index = nw.Index(nw.SearchAdapter().fit(c.train.texts, links)).add(texts)
    embed, quietly = index.metric.encoder_.transform_queries, {"show_progress": False}
    flat, words = faiss.IndexFlatIP(384), bm25s.BM25()
    flat.add(index.vectors().astype("f4"))
    words.index(bm25s.tokenize(texts, **quietly), **quietly)

    def by_peers(asked):
        flat.search(embed(asked), 100)
        words.retrieve(bm25s.tokenize(asked, **quietly), k=100, **quietly)

    def milliseconds(search):
        times = []
        for text in c.test.texts:
            began = time.perf_counter()
            search([text])
            times.append(time.perf_counter() - began)
        return 1000 * np.median(times)

    embedding, ours, theirs = map(milliseconds, (embed, lambda q: index.search(q, 10), by_peers))
    header(f"One query on {n:,} passages: ms without embedding", "nearwise", "FAISS and bm25s")
    line(f"{ours - embedding:.1f}", f"{theirs - embedding:.1f}")
