"""What `fit` does with queries and their documents."""

from pathlib import Path

from nearwise.cli.output import print_json, verdict_facts
from nearwise.cli.search_input import Judged
from nearwise.cli.terminal import printable
from nearwise.cli.wording import reword_results
from nearwise.io.model.file import save
from nearwise.io.read.collection_files import Columns
from nearwise.jobs.search.adapter import SearchAdapter, measure_of


def fit_search(
    adapter: SearchAdapter,
    judged: Judged,
    columns: Columns,
    output: Path,
    report: Path | None,
    as_json: bool,
) -> None:
    queries, documents = judged.queries, judged.documents
    adapter.fit(judged.X, judged.links, **judged.per_row)
    from_vectors = judged.links.to is documents.vectors
    adapter.source_ = {"columns": columns._asdict(), "from_vectors": from_vectors}
    save(adapter, output)
    reword_results(adapter)
    if report:
        from nearwise.report.search_page import write_search_report

        write_search_report(
            adapter, queries.content(prefer_vectors=False), judged.links, report,
            title=f"Learned search of {documents.path.name}", ids=queries.ids,
            document_ids=documents.ids, documents=documents.texts,
        )  # fmt: skip
    if as_json:
        print_json(
            {
                "n_rows": len(queries.ids),
                "n_documents": len(documents.ids),
                "n_left_out": judged.n_left_out,
                "features": ["vectors" if from_vectors else "text"],
                "dropped": {},
                "leaks": {},
                "method": adapter.method_,
                **verdict_facts(adapter.verdict_),
                "skipped": adapter.skipped_,
                "unseen": verdict_facts(adapter.unseen_verdict_),
            }
        )
        return
    kept = (
        f"Kept plain {measure_of(adapter).full_name}"
        if adapter.method_ == adapter.verdict_.plain_metric
        else f"Learned {adapter.method_}"
    )
    print(f"{kept}, on {len(queries.ids)} queries and {len(documents.ids)} documents")
    print(adapter.verdict_, adapter.unseen_verdict_, sep="\n\n", end="\n\n")
    print(printable(f"Saved {output}" + (f" and {report}" if report else "")))
