from typing import Any

import numpy as np
import pandas as pd

from nearwise.cli import search_input as given
from nearwise.cli.arguments.using import Search
from nearwise.cli.output import check_table_output, emit
from nearwise.cli.terminal import shortened
from nearwise.io.model.file import load
from nearwise.io.read.collection_files import DOCUMENTS, QUERIES, Columns
from nearwise.io.read.link_files import rows_of_themselves
from nearwise.jobs.search.adapter import SearchAdapter
from nearwise.use.index import Index

_SHOWN = 70  # characters


def search(args: Search) -> None:
    if bool(args.question and args.question.strip()) == bool(args.query):
        raise ValueError("Give either a question, in quotes, or --query FILE.")
    check_table_output(args.output, args.model, args.docs, args.query)
    if not isinstance(adapter := load(args.model), SearchAdapter):
        raise ValueError(
            f"{args.model} is not a search model. Use 'nearwise neighbors', or fit a search model "
            "with --documents and --links."
        )
    paths = {DOCUMENTS: args.docs} | ({QUERIES: args.query} if args.query else {})
    named = Columns(args.id_column, args.query_column, args.document_column)
    documents, *queries = given.read_sides(paths, named, args.reading, adapter)
    X, names, itself = [args.question], np.array([args.question], object), np.array([-1])
    if queries:
        X, names = given.content_for(adapter, queries[0]), queries[0].ids
        given.note_themselves(itself := rows_of_themselves(queries[0], documents))
    scores, rows = ranked(adapter, X, given.content_for(adapter, documents), itself, args.k)
    asked, ranks = np.nonzero(rows >= 0)
    if not len(rows := rows[asked, ranks]):
        raise ValueError(f"{args.docs} holds nothing but the query itself.")
    table = pd.DataFrame(
        {
            "query": names[asked],
            "rank": ranks + 1,
            "id": documents.ids[rows],
            "score": scores[asked, ranks],
        }
    )
    is_shown = not (args.output or args.as_json)
    if texts := documents.texts:
        table["text"] = [shortened(texts[row], _SHOWN) if is_shown else texts[row] for row in rows]
    emit(table.drop(columns=["query"] * (is_shown and not queries)), args.output, args.as_json)


def ranked(
    adapter: SearchAdapter, queries: Any, documents: Any, itself: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and rows of at most `k` documents. A query's own row gives way to a -1 at the end."""
    index = Index(adapter).add(documents)
    scores, rows = index.search(queries, min(k + bool((itself >= 0).any()), len(index)))
    rows = np.where(rows == itself[:, None], -1, rows)
    order = np.argsort(rows < 0, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(scores, order, 1), np.take_along_axis(rows, order, 1)
