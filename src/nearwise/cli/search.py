"""`search`, and what `fit` does with queries and their documents."""

from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli import search_input as given
from nearwise.cli.arguments.learning import Fit
from nearwise.cli.arguments.using import Search
from nearwise.cli.output import check_outputs, emit, print_json, refuse, verdict_facts
from nearwise.cli.wording import note, printable, reword_results, shortened
from nearwise.encode.text.passages import excerpt
from nearwise.io.model.file import is_model_file
from nearwise.io.read.collection_files import (
    DOCUMENTS,
    QUERIES,
    Collection,
    Columns,
    is_folder_of_documents,
)
from nearwise.io.read.link_files import rows_of_themselves
from nearwise.io.searching import NAME, TEXT, folder_index, index_of
from nearwise.io.source import SearchSource
from nearwise.jobs.search.adapter import measure_of

# Characters of a text, so that a result fits on one line, and of a passage, on three.
_SHOWN, _EXCERPT, _LINE = 70, 270, 100


def search(args: Search) -> None:
    model, docs, question = _arguments(args)
    check_outputs(model, docs, args.query, table=args.output)
    if model:
        refuse(args, "A saved model, whose encoder is already chosen,", "encoder")
    index, documents, queries = _read(args, model, docs)
    X, names, itself = [question], np.array([question], object), np.array([-1])
    if queries:
        X, names = given.content_for(index.metric, queries), queries.ids
        itself = rows_of_themselves(queries, documents) if documents else np.full(len(names), -1)
        given.note_themselves(itself)
    # A query that is also a document needs one more, since it does not retrieve itself.
    found = index.lookup(X, args.k + bool((itself >= 0).any()))
    found = found[found["id"] != itself[found["query"]]].groupby("query").head(args.k)
    if found.empty:
        raise ValueError(f"{docs} holds nothing but the query itself.")
    table = pd.DataFrame({"query": names[found["query"]]}, index=found.index)
    table["rank"], table["id"] = found.groupby("query").cumcount() + 1, found[NAME]
    table["score"] = found["score"]
    if (texts := found.get("passage", found.get(TEXT))) is not None:
        table["text"] = texts
    if args.output or args.as_json:
        return emit(table, args.output, args.as_json)
    if question and ("passage" in found or not documents):
        return _print_passages(table, question)
    if texts is not None:
        table["text"] = [shortened(text, _SHOWN) for text in texts]
    emit(table if queries else table.drop(columns="query"), None, as_json=False)


def _arguments(args: Search) -> tuple[Path | None, Path, str | None]:
    """The model, the documents and the question, of which the first and the last may be absent."""
    words, first = list(args.words), Path(args.words[0])
    # Of three words, a first that names nothing is most likely a model.
    has_model = is_model_file(first) or (len(words) == 3 and not first.exists())
    model = Path(words.pop(0)) if has_model else None
    if len(words) > 2:
        lack = "" if model else f"{first} is not a saved model. "
        raise ValueError(f"{lack}Put a question of several words in quotes.")
    if not words:
        raise ValueError(f"{model} is a model, and holds no documents. Name those after it.")
    if bool(words[1:] and words[1].strip()) == bool(args.query):
        raise ValueError("Give either a question, in quotes, or --query FILE.")
    return model, Path(words[0]), None if args.query else words[1]


def _read(
    args: Search, model: Path | None, docs: Path
) -> tuple[Any, Collection | None, Collection | None]:
    """The index, the documents and the queries. A folder's documents are not read again."""
    named = Columns(args.id_column, args.query_column, args.document_column, args.grade_column)
    asked = {QUERIES: args.query} if args.query else {}
    adapter = given.load_adapter(model) if model else nw.SearchAdapter(args.encoder)
    if is_folder_of_documents(docs):
        if not asked:
            refuse(args, "A folder of documents", "id_column", "query_column", "document_column")
        index: Any = folder_index(docs, adapter, model, args.reading.encoding)
        queries = given.read_sides(asked, named, args.reading, index.metric)
        return index, None, next(iter(queries), None)
    documents, *queries = given.read_sides({DOCUMENTS: docs} | asked, named, args.reading, adapter)
    if not model:
        are_vectors = any(side.texts is None for side in queries)
        adapter.fit(documents.content(prefer_vectors=are_vectors))
    given.add_own_questions(adapter, documents, named, args.reading)
    X = given.content_for(adapter, documents)
    return (
        index_of(adapter, X, documents.ids, documents.texts),
        documents,
        next(iter(queries), None),
    )


def _print_passages(table: pd.DataFrame, question: str) -> None:
    for rank, name, score, text in table[["rank", "id", "score", "text"]].itertuples(index=False):
        print(printable(f"{rank}. {name}  (score {score:.2f})"))
        shown = printable(excerpt(text, question, _EXCERPT))
        print(fill(shown, _LINE, initial_indent="   ", subsequent_indent="   "))


def fit_search(args: Fit) -> None:
    refuse(
        args, given.SUBJECT, "target", "pairs", "triplets", "ignore", "keep", "method",
        "new_classes", "task", "keep_case", "device", "scheduler", "checkpoint", "measure",
        "predictor", "bend",
    )  # fmt: skip
    columns = Columns(args.id_column, args.query_column, args.document_column, args.grade_column)
    per_row = args.group, args.time, args.weight
    judged = given.read_judged(
        args.data, args.documents, args.links, columns, args.reading, per_row
    )
    queries, documents = judged.queries, judged.documents
    adapter = nw.SearchAdapter(
        args.encoder,
        reindex=args.reindex,
        new_documents=args.new_documents,
        votes=not args.no_votes,
        n_components=args.dim,
        time_budget=args.time_budget,
        random_state=args.seed,
        verbose=True,
    ).fit(judged.X, judged.links, **judged.per_row)
    SearchSource(columns._asdict(), judged.links.to is documents.vectors).attach(adapter)
    nw.save(adapter, args.output)
    reword_results(adapter)
    if args.report and not len(adapter.held_out_["query"]):
        note("No report was written, since there are too few queries for a test.")
    elif args.report:
        from nearwise.report.search_page import write_search_report

        write_search_report(
            adapter, queries.content(prefer_vectors=False), judged.links, args.report,
            title=f"Learned search of {documents.path.name}", ids=queries.ids,
            document_ids=documents.ids, documents=documents.texts,
        )  # fmt: skip
    verdict, unseen = adapter.verdict_, adapter.unseen_verdict_
    assert verdict is not None
    assert unseen is not None
    if args.as_json:
        facts = verdict_facts(verdict) | {"unseen": verdict_facts(unseen)}
        return print_json(_summary(adapter, judged) | facts)
    kept = f"Learned {adapter.method_}"
    if adapter.method_ == verdict.plain_metric:
        kept = f"Kept plain {measure_of(adapter).full_name}"
    print(f"{kept}, on {len(queries.ids)} queries and {len(documents.ids)} documents")
    print(*([verdict, unseen] if verdict.n_held_out else [verdict.reason]), sep="\n\n", end="\n\n")
    print(
        printable(
            f"Saved {args.output}"
            + (f" and {args.report}" if args.report and verdict.n_held_out else "")
        )
    )


def _summary(adapter: nw.SearchAdapter, judged: given.Judged) -> dict[str, Any]:
    return {
        "n_rows": len(judged.queries.ids),
        "n_documents": len(judged.documents.ids),
        "n_left_out": judged.n_left_out,
        "features": ["vectors" if SearchSource.of(adapter).from_vectors else "text"],
        "dropped": {},
        "leaks": {},
        "method": adapter.method_,
        "skipped": adapter.skipped_,
    }
