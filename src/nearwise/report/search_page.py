"""One self-contained HTML page about a fitted SearchAdapter."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import FilePath
from nearwise.encode.text.inputs import texts_of
from nearwise.jobs.search.adapter import SearchAdapter, measure_of
from nearwise.report import plots
from nearwise.report.rendering import png_of, shortened, write_page
from nearwise.supervise.links import Links

# Few examples, cut to a line or two of characters, keep the page short enough to read.
_QUERIES, _DOCUMENTS = 8, 3
_QUERY_LENGTH, _DOCUMENT_LENGTH = 300, 120


def write_search_report(
    adapter: SearchAdapter,
    X: Any,
    links: Any,
    path: FilePath,
    *,
    title: str,
    ids: Any = None,
    document_ids: Any = None,
    documents: list[str] | None = None,
) -> None:
    """`documents` are texts to show where those of the links are vectors."""
    check_is_fitted(adapter)
    if adapter.verdict_ is None or not adapter.verdict_.n_held_out:
        raise ValueError("A report shows an adapter's test, and this one had too few judgements.")
    held, n = adapter.held_out_, X.shape[0] if hasattr(X, "shape") else len(X)
    is_theirs = isinstance(links, Links) and links.n_rows == n > held["query"].max()
    if not is_theirs or not links.is_known[held["query"]].all():
        raise ValueError("A report needs the queries and the Links that the adapter was fitted on.")
    if ids is not None and len(ids := np.asarray(ids, object)) != n:
        raise ValueError(f"There are {len(ids)} ids for {n} queries. Give one for each.")
    asked, written, relevance = texts_of(X), documents or texts_of(links.to), links.relevance()
    gains = held["score"] - held["baseline"]

    def example(position: int) -> dict[str, Any]:
        row = held["query"][position]
        own = slice(*relevance.indptr[row : row + 2])
        grades, judged = relevance.data[own], relevance.indices[own]
        return _described(row, ids, asked, _QUERY_LENGTH) | {
            "baseline": held["baseline"][position],
            "score": held["score"][position],
            "documents": [
                _described(judged[best], document_ids, written, _DOCUMENT_LENGTH)
                | {"grade": f"{grades[best]:g}"}
                for best in np.argsort(-grades, kind="stable")[:_DOCUMENTS]
            ],
            "n_more": max(len(judged) - _DOCUMENTS, 0),
        }

    def most(changes: np.ndarray) -> list[dict[str, Any]]:
        order = np.argsort(-changes, kind="stable")[:_QUERIES]
        return [example(position) for position in order if changes[position] > 0]

    def race(ax: Any) -> None:
        plots.plot_race(adapter, ax=ax).set_xlabel(
            f"percentage points gained over plain {measure_of(adapter).full_name}"
        )

    write_page(
        path,
        "search.html",
        title=title,
        adapter=adapter,
        plain=measure_of(adapter),
        race=sorted(adapter.race_, key=lambda entry: -entry["score"]),
        race_picture=png_of(race, 1.2 + 0.24 * len(adapter.race_)),
        gains_picture=gains.any() and png_of(lambda ax: plots.plot_gains(gains, ax=ax), 3.2),
        counts=[(gains > 0).sum(), (gains < 0).sum(), (gains == 0).sum()],
        examples={"gained": most(gains), "lost": most(-gains)},
        has_grades=len(set(relevance.data)) > 1,
    )


def _described(row: int, ids: Any, texts: list[str] | None, length: int) -> dict[str, Any]:
    name = f"row {row}" if ids is None else str(ids[row])
    return {"name": name, "text": shortened(texts[row], length) if texts else ""}
