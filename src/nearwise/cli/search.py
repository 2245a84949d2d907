from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from nearwise.cli import search_input as given
from nearwise.cli.model_input import IdColumn, ModelPath
from nearwise.cli.output import AsJson, Output, check_table_output, emit
from nearwise.io.collection_files import DOCUMENTS, QUERIES, Columns
from nearwise.io.link_files import rows_of_themselves
from nearwise.io.model_file import load
from nearwise.search.adapter import SearchAdapter
from nearwise.tasks.index import Index
from nearwise.tasks.tables.reading import UNSET, Reading

_SHOWN = 70  # characters


def search(
    model: ModelPath,
    docs: Annotated[Path, typer.Argument(metavar="DOCS", help="The texts or vectors to search.")],
    question: Annotated[
        str | None, typer.Argument(metavar="[QUESTION]", help="One query, in quotes.")
    ] = None,
    *,
    query: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of queries.")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many documents to list.")] = 10,
    id_column: IdColumn = None,
    query_column: given.QueryColumn = None,
    document_column: given.DocumentColumn = None,
    output: Output = None,
    as_json: AsJson = False,
    reading: Reading = UNSET,
) -> None:
    """List the best documents for a question, or for each query of a file."""
    if bool(question and question.strip()) == bool(query):
        raise ValueError("Give either a question, in quotes, or --query FILE.")
    check_table_output(output, model, docs, query)
    if not isinstance(adapter := load(model), SearchAdapter):
        raise ValueError(
            f"{model} holds no search adapter. Use 'nearwise neighbors', or fit one with "
            "--documents and --links."
        )
    paths = {DOCUMENTS: docs} | ({QUERIES: query} if query else {})
    named = Columns(id_column, query_column, document_column)
    documents, *queries = given.read_sides(paths, named, reading, adapter)
    X, names, itself = [question], np.array([question], object), np.array([-1])
    if queries:
        X, names = given.content_for(adapter, queries[0]), queries[0].ids
        given.note_themselves(itself := rows_of_themselves(queries[0], documents))
    scores, rows = ranked(adapter, X, given.content_for(adapter, documents), itself, k)
    asked, ranks = np.nonzero(rows >= 0)
    if not len(rows := rows[asked, ranks]):
        raise ValueError(f"{docs} holds nothing but the query itself.")
    table = pd.DataFrame(
        {
            "query": names[asked],
            "rank": ranks + 1,
            "id": documents.ids[rows],
            "score": scores[asked, ranks],
        }
    )
    is_shown = not (output or as_json)
    if texts := documents.texts:
        table["text"] = [_start(texts[row]) if is_shown else texts[row] for row in rows]
    emit(table.drop(columns=["query"] * (is_shown and not queries)), output, as_json)


def ranked(
    adapter: SearchAdapter, queries: Any, documents: Any, itself: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and rows of at most `k` documents. A query's own row gives way to a -1 at the end."""
    index = Index(adapter).add(documents)
    scores, rows = index.search(queries, min(k + bool((itself >= 0).any()), len(index)))
    rows = np.where(rows == itself[:, None], -1, rows)
    order = np.argsort(rows < 0, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(scores, order, 1), np.take_along_axis(rows, order, 1)


def _start(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _SHOWN else text[: _SHOWN - 3] + "..."
