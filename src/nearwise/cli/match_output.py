"""What `match` writes and prints."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import nearwise as nw
from nearwise.cli.match_input import File
from nearwise.cli.output import verdict_facts
from nearwise.cli.wording import note, printable
from nearwise.encode.tables.spelling import listed
from nearwise.engine.blocks.partitions import Frame, Partitioned
from nearwise.io.earlier_entities import Recalled
from nearwise.io.merged_parts import write_merged
from nearwise.io.parquet_parts import write_rows, writing_parts
from nearwise.io.read.nested import distinct_names
from nearwise.io.writing import write_table
from nearwise.jobs.match.applying import columns_in
from nearwise.jobs.match.linking import Linkage
from nearwise.jobs.match.stable import changes_between
from nearwise.jobs.match.survivorship import Layout, Preference, merged_rows
from nearwise.jobs.match.updating import Update

_MOST_LISTED = 10  # changes of each kind. The JSON has them all.


def write_result(
    files: list[File], found: Update, recalled: Recalled | None, path: Path, *, as_folder: bool
) -> None:
    """For one table, each row with its likeliest link. For two, each link with both its rows."""
    links, entities = found.linkage.links.pairs, found.linkage.entities
    chances = expit(found.linkage.links.scores.astype(float)).round(6)
    lasting = {}
    if len(files) == 2:
        if recalled:
            lasting["next_entity"] = np.full(len(links), found.next_number)
        own = {"probability": chances, "entity": entities[links[:, 0]]} | lasting
        return write_table(_links(files, links, pd.DataFrame(own)), path)
    best = np.full(len(entities), np.nan)
    if recalled:
        best = np.where(found.is_redone, best, recalled.probabilities)
        lasting["previous_entity"] = recalled.earlier.entities
        lasting["next_entity"] = np.full(len(entities), found.next_number)
    np.fmax.at(best, links.ravel(), np.repeat(chances, 2))
    cells, own = files[0].cells, {"entity": entities, "probability": best} | lasting
    if files[0].names.ids is None:
        own = {"row": np.arange(len(entities))} | own
    _note_renamed([*cells, *own])
    if isinstance(cells, Partitioned):
        with writing_parts(path, as_folder=as_folder) as folder:
            write_rows(cells if as_folder else cells.changed(_as_typed), own, folder)
    else:
        table = pd.concat([cells, pd.DataFrame(own)], axis=1)
        write_table(table.set_axis(distinct_names(table), axis=1), path)


def _as_typed(frame: pd.DataFrame) -> pd.DataFrame:
    text = frame.astype("string").fillna("")
    return pd.DataFrame({name: text[name].str.strip() for name in text})


def _links(files: list[File], links: np.ndarray, own: pd.DataFrame) -> pd.DataFrame:
    heads, rests = [], []
    linked = links[:, 0], links[:, 1] - len(files[0].cells)
    for side, file, rows in zip(("left", "right"), files, linked, strict=True):
        cells, ids = file.cells.take(rows).reset_index(drop=True), file.names.ids
        head = pd.DataFrame({"row": rows}) if ids is None else cells.pop(ids.name).to_frame()
        heads.append(head.add_prefix(f"{side}_"))
        rests.append(cells.add_prefix(f"{side}_"))
    table = pd.concat([*heads, own, *rests], axis=1)
    _note_renamed(list(table))
    return table.set_axis(distinct_names(table), axis=1)


def _note_renamed(names: list[str]) -> None:
    for old, new in zip(names, distinct_names(names), strict=True):
        if old != new:
            note(f"The rows already have a column {old!r}, so the new one is named {new!r}.")


def write_merged_rows(
    table: Frame,
    entities: np.ndarray,
    layout: Layout,
    preference: Preference,
    path: Path,
    *,
    as_folder: bool,
) -> None:
    if isinstance(table, Partitioned):
        with writing_parts(path, as_folder=as_folder) as folder:
            write_merged(table, entities, layout, preference, folder)
    else:
        write_table(merged_rows(table, entities, np.arange(len(table)), layout, preference), path)


def print_account(matcher: nw.Matcher, summary: str) -> None:
    columns = (f"{column.label} ({column.kind})" for column in columns_in(matcher))
    print(printable(f"Compared {', '.join(columns)}"))
    for name, reason in matcher.dropped_.items():
        print(printable(f"Left out {name}, which {reason}"))
    print(
        f"The method is {matcher.method_}. Two rows match if their probability is at least "
        f"{matcher.threshold_:.1%}."
    )
    if matcher.across_sources_:
        print("Only rows of different sources were compared.")
    if matcher.candidate_recall_ is not None:
        print(
            f"The first, quick search for likely pairs found {matcher.candidate_recall_:.1%} of "
            "the judged matches."
        )
    elif matcher.blocking_:
        print(
            f"It learned from a sample, of whose matches the quick search for likely pairs finds "
            f"{matcher.blocking_['recall']:.1%}."
        )
    if matcher.false_match_share_ and not matcher.verdict_.n_held_out:
        print(
            f"The model estimates that {matcher.false_match_share_:.1%} of its matches are false."
        )
    print(f"\n{matcher.verdict_}\n\n{printable(summary)}")


def changes_of(recalled: Recalled, entities: np.ndarray) -> dict[str, list[Any]]:
    merged, split, new = changes_between(recalled.earlier.entities, entities)
    return {
        "merged": [{"entity": entity, "from": old} for entity, old in merged.items()],
        "split": [{"entity": old, "into": parts} for old, parts in split.items()],
        "new": new,
        "gone": recalled.gone,
    }


def print_changes(changes: dict[str, list[Any]], path: Path) -> None:
    merged, split, new, gone = changes.values()
    print(
        printable(f"Since {path}, there are {len(merged):,} merged, {len(split):,} split and ")
        + f"{len(new):,} new entities, and {len(gone):,} have gone."
    )
    lines = {
        "Merged": [f"{' + '.join(map(str, own['from']))} -> {own['entity']}" for own in merged],
        "Split": [f"{own['entity']} -> {' + '.join(map(str, own['into']))}" for own in split],
        "New": new,
        "Gone": gone,
    }
    for title, items in lines.items():
        if items:
            print(f"  {title}: {listed(items, _MOST_LISTED, ',')}")


def facts_of(matcher: nw.Matcher, sizes: list[int], found: Linkage) -> dict[str, Any]:
    return {
        "n_rows": sizes,
        "n_matches": len(found.links.pairs),
        "n_entities": len(pd.unique(found.entities)),
        "columns": [{key: c[key] for key in ("left", "right", "kind")} for c in matcher.columns_],
        "dropped": matcher.dropped_,
        "method": matcher.method_,
        "threshold": matcher.threshold_,
        "candidate_recall": matcher.candidate_recall_,
        "false_match_share": matcher.false_match_share_,
        **verdict_facts(matcher.verdict_),
    }
