"""`cluster`: groups of rows that agree with the user's answers, and what sets each apart."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearwise as nw
from nearwise.cli.arguments.exploring import Ask, Cluster
from nearwise.cli.model_input import load_metric, read_for
from nearwise.cli.output import check_outputs, emit, print_json
from nearwise.cli.training_input import read_rows
from nearwise.cli.wording import note, shortened
from nearwise.core.notices import ConflictWarning, quiet
from nearwise.io.file_rows import FileRows
from nearwise.io.read.judgement_files import read_pairs
from nearwise.learn.geometry.columns import share_a_unit

_MOST_NAMED = 20  # of the answers that clash, so that they do not scroll the result away


def embedded_rows(args: Ask | Cluster) -> tuple[FileRows, np.ndarray, nw.TableEncoder | None]:
    """The rows, and their coordinates under a saved metric or else standardised.

    With no saved metric, the encoder gives rows at the same distances as those coordinates.
    """
    if args.model:
        metric = load_metric(args.model, coordinates=True)
        rows = read_for(metric, args.data, args.reading, args.id_column)
        ignored = {rows.table.require(name): "was ignored" for name in args.ignore or []}
        return replace(rows, left_out=ignored), metric.transform(rows.X), None
    rows = read_rows(args)
    encoder = nw.TableEncoder(keep=rows.keep, kinds=rows.kinds).fit(rows.X)
    E = encoder.schema.encode(rows.X)
    if share_a_unit(encoder.schema.spreads()):
        E, encoder.standardize = E * encoder.schema.spreads(), False
    return replace(rows, X=rows.X[list(encoder.columns_)]), E, encoder


def cluster(args: Cluster) -> None:
    check_outputs(args.data, args.pairs, args.model, table=args.output, model=args.save_model)
    if args.save_model and (args.model or not args.pairs):
        raise ValueError(
            "A distance is learned, and can be saved, only with --pairs and no --model."
        )
    rows, E, encoder = embedded_rows(args)
    answers = read_pairs(args.pairs, rows.names) if args.pairs else None
    if args.save_model and not (answers is not None and answers.weights.any()):
        raise ValueError(
            f"{args.pairs} holds no answer to learn from, so there is no distance to save."
        )
    with quiet(ConflictWarning):  # They are named below, by id.
        result = nw.ConstrainedKMeans(
            args.n_clusters, learner=None if args.model else "auto", random_state=args.seed
        )
        result.fit(E, answers)
    names = pd.Series(range(len(E)), name="row") if rows.ids is None else rows.ids.rename("id")
    contradictions = names.to_numpy()[result.contradictions_].tolist()
    unmet = names.to_numpy()[result.unmet_].tolist()
    _note_clashes(contradictions, "contradicts a chain of 'same' answers")
    _note_clashes(unmet, f"cannot be satisfied with {args.n_clusters} clusters")
    table = pd.DataFrame({names.name: names, "cluster": result.labels_})
    if args.output or not args.as_json:
        emit(table, args.output, as_json=False)
    named = rows.X if isinstance(rows.X, pd.DataFrame) else E[:, :0]  # Pixels describe nothing.
    clusters = nw.cluster_profiles(named, result.labels_)
    if args.as_json:
        clashes = {"contradictions": contradictions, "unmet": unmet}
        print_json({"rows": table.to_dict("records"), **clashes, "clusters": clusters})
    else:
        for profile in clusters:
            note(_described(profile))
    if args.save_model and answers is not None:
        unlearned = StandardScaler(with_std=False).fit(E[:1])  # It changes no distance.
        metric = make_pipeline(encoder, result.learner_ or unlearned)
        rows.source(rows.X).with_taught(rows.names, answers.index).attach(metric)
        nw.save(metric, args.save_model)
        note(
            f"Saved {args.save_model}. Its distance has not been tested on answers that it did not "
            "learn from. 'nearwise fit --pairs' does such a test."
        )


def _note_clashes(pairs: list[list[Any]], cause: str) -> None:
    for first, second in pairs[:_MOST_NAMED]:
        note(f"Warning: the answer that {first} and {second} are different {cause}.")
    if len(pairs) > _MOST_NAMED:
        note(f"There are {len(pairs) - _MOST_NAMED} more like it; --json lists them.")


def _described(cluster: dict[str, Any]) -> str:
    traits = "; ".join(
        f"{t['column']} averages {t['mean']:.5g} (all rows {t['overall']:.5g})"
        if "mean" in t
        else f"{t['column']} is {shortened(t['value'], 40) or 'empty'} in {t['share']:.0%} "
        f"(all rows {t['overall']:.0%})"
        for t in cluster["profile"]
    )
    return f"Cluster {cluster['cluster']} has {cluster['size']} row(s){traits and ': '}{traits}."
