"""`search`, and what `fit` does with queries and their documents."""

from typing import Any

import numpy as np
import pandas as pd

import nearwise as nw
from nearwise.cli import search_input as given
from nearwise.cli.arguments.learning import Fit
from nearwise.cli.arguments.using import Search
from nearwise.cli.output import check_outputs, emit, print_json, refuse, verdict_facts
from nearwise.cli.wording import printable, reword_results, shortened
from nearwise.io.read.collection_files import DOCUMENTS, QUERIES, Columns
from nearwise.io.read.link_files import rows_of_themselves
from nearwise.io.source import SearchSource
from nearwise.jobs.search.adapter import measure_of

_SHOWN = 70  # characters of a text, so that each result fits on one line


def search(args: Search) -> None:
    if bool(args.question and args.question.strip()) == bool(args.query):
        raise ValueError("Give either a question, in quotes, or --query FILE.")
    check_outputs(args.model, args.docs, args.query, table=args.output)
    if not isinstance(adapter := nw.load(args.model), nw.SearchAdapter):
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
    index = nw.Index(adapter).add(given.content_for(adapter, documents))
    # A query that is also a document needs one more, since it does not retrieve itself.
    scores, found = index.search(X, min(args.k + bool((itself >= 0).any()), len(index)))
    ranks = np.cumsum(is_other := found != itself[:, None], axis=1)
    listed = asked, _ = np.nonzero(is_other & (ranks <= args.k))
    if not len(rows := found[listed]):
        raise ValueError(f"{args.docs} holds nothing but the query itself.")
    table = pd.DataFrame({"query": names[asked], "rank": ranks[listed], "id": documents.ids[rows]})
    table["score"] = scores[listed]
    is_shown = not (args.output or args.as_json)
    if texts := documents.texts:
        table["text"] = [shortened(texts[row], _SHOWN) if is_shown else texts[row] for row in rows]
    if is_shown and not queries:
        del table["query"]
    emit(table, args.output, args.as_json)


def fit_search(args: Fit) -> None:
    refuse(
        args, given.SUBJECT, "target", "pairs", "triplets", "ignore", "keep", "method",
        "new_classes", "task", "keep_case", "device", "scheduler", "checkpoint", "measure",
        "predictor", "bend",
    )  # fmt: skip
    columns = Columns(args.id_column, args.query_column, args.document_column)
    per_row = args.group, args.time, args.weight
    judged = given.read_judged(
        args.data, args.documents, args.links, columns, args.reading, per_row
    )
    queries, documents = judged.queries, judged.documents
    adapter = nw.SearchAdapter(
        args.encoder,
        reindex=args.reindex,
        new_documents=args.new_documents,
        n_components=args.dim,
        time_budget=args.time_budget,
        random_state=args.seed,
        verbose=True,
    ).fit(judged.X, judged.links, **judged.per_row)
    SearchSource(columns._asdict(), judged.links.to is documents.vectors).attach(adapter)
    nw.save(adapter, args.output)
    reword_results(adapter)
    if args.report:
        from nearwise.report.search_page import write_search_report

        write_search_report(
            adapter, queries.content(prefer_vectors=False), judged.links, args.report,
            title=f"Learned search of {documents.path.name}", ids=queries.ids,
            document_ids=documents.ids, documents=documents.texts,
        )  # fmt: skip
    if args.as_json:
        return print_json(_summary(adapter, judged))
    kept = f"Learned {adapter.method_}"
    if adapter.method_ == adapter.verdict_.plain_metric:
        kept = f"Kept plain {measure_of(adapter).full_name}"
    print(f"{kept}, on {len(queries.ids)} queries and {len(documents.ids)} documents")
    print(adapter.verdict_, adapter.unseen_verdict_, sep="\n\n", end="\n\n")
    print(printable(f"Saved {args.output}" + (f" and {args.report}" if args.report else "")))


def _summary(adapter: nw.SearchAdapter, judged: given.Judged) -> dict[str, Any]:
    return {
        "n_rows": len(judged.queries.ids),
        "n_documents": len(judged.documents.ids),
        "n_left_out": judged.n_left_out,
        "features": ["vectors" if SearchSource.of(adapter).from_vectors else "text"],
        "dropped": {},
        "leaks": {},
        "method": adapter.method_,
        **verdict_facts(adapter.verdict_),
        "skipped": adapter.skipped_,
        "unseen": verdict_facts(adapter.unseen_verdict_),
    }
