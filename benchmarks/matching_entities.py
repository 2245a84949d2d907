"""Whole tables with their true entities, and tables that have no duplicates."""

import tempfile
import time

import numpy as np
import pandas as pd

import nearwise as nw
from matching_peer import beside_splink, entity_f1, peer_header, splink
from tables import header, line

ENTITY_SETS = (
    "historical_50k", "patstat", "chicago", "chicago_all_columns", "cora", "musicbrainz20k",
    "transactions_10k",
)  # fmt: skip
PLAIN_TABLES = (
    "adult", "ames", "bank_marketing", "california", "churn", "credit_data", "diamonds", "magic",
)  # fmt: skip
CATALOGUES = {
    "Abt": "abt_buy", "Amazon": "amazon_google", "Walmart": "walmart_amazon", "DBLP": "dblp_acm",
}  # fmt: skip
MOST_ROWS, N_ANSWERS, N_SPLITS = 5000, 100, 3


def read_text(path):
    table = pd.read_csv(path, dtype=str)
    # Splink writes the names into SQL.
    names = table.columns.str.replace(r"\W", "_", regex=True).str.replace(
        r"^table$", "table_top", regex=True
    )
    return table.set_axis(names, axis=1)


def read_set(data, name):
    """One table or two, and the entity of each of their rows."""
    table = read_text(data / "entities" / f"{name}.csv.gz")
    is_left = table.pop("source") == "origin" if "source" in table else np.zeros(len(table), bool)
    tables = [own.reset_index(drop=True) for own in (table[is_left], table[~is_left]) if len(own)]
    return tables, pd.factorize(pd.concat([own.pop("entity") for own in tables]))[0]


def without_labels(data):
    peer_header("Real tables, with no answers")
    for name in ENTITY_SETS:
        beside_splink(name, "untuned", *read_set(data, name))


def with_slips(table, rng):
    """One in 200 rows again, each with a letter changed, lost or doubled. Also their entities."""
    rows = rng.choice(len(table), max(5, len(table) // 200), replace=False)
    repeats = table.iloc[rows].to_numpy(object).copy()
    for cells in repeats:
        cell = cells[column := rng.choice(np.flatnonzero(pd.notna(cells)))]
        letter = cell[at := rng.integers(len(cell))]
        other = rng.choice(
            list(("0123456789" if letter.isdigit() else "aeinrst").replace(letter, ""))
        )
        cells[column] = cell[:at] + rng.choice([other, "", 2 * letter]) + cell[at + 1 :] or other
    both = pd.concat([table, pd.DataFrame(repeats, columns=table.columns)], ignore_index=True)
    return both, np.append(np.arange(len(table)), rows)


def tables_without_duplicates(data):
    for name in PLAIN_TABLES:
        table = read_text(data / "tables" / f"{name}.csv.gz")
        yield name, table.sample(frac=1, random_state=0)
    for name in ENTITY_SETS:
        tables, true = read_set(data, name)
        yield name, pd.concat(tables)[~pd.Series(true).duplicated().to_numpy()]
    for name, folder in CATALOGUES.items():
        yield name, read_text(data / "matching" / folder / "tableA.csv.gz").drop(columns="id")


def without_duplicates(data):
    header(
        "Tables with no duplicates", "set", "rows", "merged away", "Splink",
        "with slips: found", "precision",
    )  # fmt: skip
    for name, table in tables_without_duplicates(data):
        table = table.drop_duplicates()[:MOST_ROWS].reset_index(drop=True)
        with tempfile.TemporaryDirectory() as folder:
            strict = splink("untuned", [table], folder)[0]["entities"][-1]
        lost = [1 - len(set(own)) / len(table) for own in (entities_of(table), strict)]
        both, true = with_slips(table, np.random.default_rng(0))
        found = entities_of(both)
        hits, sizes = np.sum(found[len(table) :] == found[true[len(table) :]]), np.bincount(found)
        line(
            name, f"{len(table):,}", *(f"{share:.2%}" for share in lost),
            f"{hits} of {len(both) - len(table)}", f"{hits / max(sizes @ (sizes - 1) / 2, 1):.0%}",
        )  # fmt: skip


def entities_of(table):
    return nw.Matcher().fit(table).cluster(table)


def f1_among(matcher, tables, true, is_kept):
    """Of the entities of one table, or of the links between two."""
    left, *right = tables
    if not right:
        return entity_f1(true[is_kept], matcher.cluster(left)[is_kept])
    links = matcher.match(left, to=right[0])[["left", "right"]].to_numpy() + np.array(
        [0, len(left)]
    )
    links = links[is_kept[links[:, 0]]]
    return 2 * np.equal(*true[links.T]).sum() / (len(links) + is_kept[: len(left)].sum())


def labels_of(tables, true, is_labelled):
    if len(tables) == 1:
        return np.where(is_labelled, true, np.nan)
    n = len(tables[0])
    rows = np.flatnonzero(is_labelled[:n])
    partners = pd.Index(true[n:]).get_indexer(true[rows])
    return nw.Links(np.column_stack([rows, partners]), tables[1], n_rows=n)


def answers_of(tables, true, seed):
    to, shift = (tables[1], len(tables[0])) if tables[1:] else (None, 0)
    questions = nw.Questions(tables[0], to=to, learner=nw.Matcher(), random_state=seed)
    for _ in range(N_ANSWERS):
        first, second = questions.ask()
        questions.tell(first, second, true[first] == true[second + shift])
    return questions.answers


def taught(data):
    header(
        "Real tables, with answers and with half of the entities labelled", "set", "seed",
        "no answers", f"{N_ANSWERS} answers", "unlabelled half: no labels", "labels", "verdict",
    )  # fmt: skip
    for name in ENTITY_SETS:
        tables, true = read_set(data, name)
        if name == "historical_50k":
            tables, true = [tables[0][true % 5 == 0]], true[true % 5 == 0]
        plain = nw.Matcher().fit(tables[0], to=tables[1] if tables[1:] else None)
        for seed in range(N_SPLITS):
            is_labelled = (np.random.default_rng(seed).random(true.max() + 1) < 0.5)[true]
            asked = nw.Matcher().fit(tables[0], answers_of(tables, true, seed))
            labelled = nw.Matcher().fit(tables[0], labels_of(tables, true, is_labelled))
            scores = [f1_among(own, tables, true, true >= 0) for own in (plain, asked)]
            scores += [f1_among(own, tables, true, ~is_labelled) for own in (plain, labelled)]
            verdict = "{:.1f} ({:.1f} to {:.1f})".format(
                *100 * np.array(labelled.verdict_.learned["F1"])
            )
            line(name, seed, *(f"{100 * score:.1f}" for score in scores), verdict)


def wide():
    header("A wide table", "rows", "columns", "F1", "time")
    numbers = pd.DataFrame(np.random.default_rng(0).integers(50, size=(2000, 500))).astype(str)
    table, true = with_slips(numbers, np.random.default_rng(0))
    began = time.perf_counter()
    score = entity_f1(true, entities_of(table))
    line(f"{len(table):,}", 500, f"{100 * score:.1f}", f"{time.perf_counter() - began:.1f} s")


def run(data):
    for part in without_labels, without_duplicates, taught:
        part(data)
    wide()
