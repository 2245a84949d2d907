"""The queries, documents and links that a command reads for a search adapter."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import nearwise as nw
from nearwise.cli.wording import note
from nearwise.core.notices import quiet
from nearwise.encode.tables.reading import Reading
from nearwise.io.file_rows import RowColumns, read_per_row
from nearwise.io.read.collection_files import (
    DOCUMENTS,
    QUERIES,
    Collection,
    Columns,
    read_collection,
)
from nearwise.io.read.link_files import first_copies, links_within, read_links, rows_of_themselves
from nearwise.io.source import SearchSource

SUBJECT = "A search model, which learns from queries and their documents,"


class Judged(NamedTuple):
    """The queries that have a relevant document."""

    queries: Collection
    documents: Collection
    X: Any
    links: nw.Links
    per_row: dict[str, Any]
    n_left_out: int


def load_adapter(path: Path) -> nw.SearchAdapter:
    if not isinstance(adapter := nw.load(path), nw.SearchAdapter):
        raise ValueError(
            f"{path} is not a search model. Use 'nearwise neighbors', or fit a search model with "
            "--documents and --links."
        )
    return adapter


def columns_for(fitted: nw.SearchAdapter | None, named: Columns) -> Columns:
    usual = dict(SearchSource.of(fitted).columns)
    return Columns(**usual | {key: name for key, name in named._asdict().items() if name})


def read_sides(
    paths: dict[str, Path], named: Columns, reading: Reading, fitted: nw.SearchAdapter | None = None
) -> list[Collection]:
    """A column that is `named` must be in some file. Those of the fit count where they are."""
    columns = columns_for(fitted, named)
    sides = [read_collection(path, side, columns, reading) for side, path in paths.items()]
    tables = [side.table for side in sides if side.table]
    for name in filter(None, [named.id, named.query, named.document]):
        is_array = name != named.id and any(side.path.suffix == ".npz" for side in sides)
        if not is_array and not any(table.find(name) for table in tables):
            if not tables:
                raise ValueError(f"{sides[0].path} has no columns, so none is named {name!r}.")
            tables[0].require(name)
    return sides


def content_for(adapter: nw.SearchAdapter, collection: Collection) -> Any:
    """Of a file with both texts and vectors, what the adapter was fitted on."""
    from_vectors = adapter.encoder_ is None or SearchSource.of(adapter).from_vectors
    return collection.content(prefer_vectors=from_vectors)


def read_judged(
    asked: Path,
    searched: Path | None,
    links: Path | None,
    named: Columns,
    reading: Reading,
    per_row: RowColumns,
    fitted: nw.SearchAdapter | None = None,
) -> Judged:
    paths = {QUERIES: asked, DOCUMENTS: searched or links or asked}
    queries, documents = read_sides(paths, named, reading, fitted)
    if searched is None and not documents.has_answers:
        raise ValueError(
            f"{documents.path} has no columns of questions and answers. Give --documents DOCS and "
            "--links FILE, or name the two columns with --query-column and --document-column."
        )
    columns, n_queries = columns_for(fitted, named), len(queries.ids)
    if links is None or links.samefile(asked):
        n_queries = len(np.unique(first_copies(queries)))
        if (lines := links_within(queries, documents, columns.document, columns.grade)) is None:
            raise ValueError(
                f"{asked} has no column of answers. Give --documents DOCS and --links FILE, or "
                "name its two columns with --query-column and --document-column."
            )
    else:
        lines = read_links(links, queries, documents, columns.grade)
    relevant = lines[lines["grade"] > 0]
    if not len(kept := np.unique(relevant["query"])):
        raise ValueError(f"{links or asked} gives no query a relevant document.")
    if n_left_out := n_queries - len(kept):
        note(f"Left out {n_left_out} of the queries in {asked}, which have no relevant document.")
    itself = rows_of_themselves(queries, documents)
    # A document that was judged to answer a query is not that query, however alike they are.
    itself[relevant["query"][itself[relevant["query"]] == relevant["document"]]] = -1
    note_themselves(itself[kept])
    if any(per_row) and not queries.table:
        raise ValueError(f"{asked} has no columns for --group, --time or --weight to name.")
    arguments = read_per_row(queries.table, per_row) if queries.table else {}
    arguments = {key: cells.iloc[kept] for key, cells in arguments.items() if cells is not None}
    n_rows, queries = len(queries.ids), queries.at(kept)
    if fitted:
        X, to = (content_for(fitted, side) for side in (queries, documents))
    else:
        both = queries.vectors is not None and documents.vectors is not None
        X, to = (side.content(prefer_vectors=both) for side in (queries, documents))
        if both and documents.texts:
            note(f"Using the vectors in {documents.path}, and not its texts.")
    index = lines[["query", "document"]].to_numpy()
    y = nw.Links(index, to, lines["grade"].to_numpy(), n_rows=n_rows, itself=itself)[kept]
    return Judged(queries, documents, X, y, arguments, n_left_out)


def add_own_questions(
    adapter: nw.SearchAdapter, documents: Collection, named: Columns, reading: Reading
) -> None:
    """Each question in a table of questions and answers finds its answer, with no fit."""
    if not (documents.has_answers and adapter.votes):
        return
    columns = columns_for(adapter, named)
    with quiet():  # The same file has just been read.
        questions = read_collection(documents.path, QUERIES, columns, reading)
    lines = links_within(questions, documents, columns.document, columns.grade)
    if lines is None or not len(kept := np.unique(lines["query"][lines["grade"] > 0])):
        return
    index, to = lines[["query", "document"]].to_numpy(), content_for(adapter, documents)
    links = nw.Links(index, to, lines["grade"].to_numpy(), n_rows=len(questions.ids))
    X = content_for(adapter, questions.at(kept))
    if adapter.encoder_ is not None or not isinstance(X, list):
        adapter.add_judgements(X, links[kept])


def note_themselves(itself: np.ndarray) -> None:
    if count := (itself >= 0).sum():
        note(f"{count} of the queries are also documents, and will not retrieve themselves.")
