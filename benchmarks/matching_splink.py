"""Splink on DuckDB, with the settings of its tutorial, of its FEBRL examples, or for any table.

It runs among the peers: matching_splink.py SETUP OUT TABLE [TABLE]. The tables are Parquet files.
"""

import sys
import time
from contextlib import suppress
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on
from splink.internals.exceptions import EMTrainingException

from fit_once import peak_megabytes

SWAPPED_NAMES = "l.given_name = r.surname and l.surname = r.given_name"
THRESHOLDS = 0.5, 0.95
MOST_COLUMNS, MOST_PAIRS = 7, 3_000_000


def by_frequency(comparison):
    return comparison.configure(term_frequency_adjustments=True)


def tutorial():
    return {
        "comparisons": [
            cl.NameComparison("first_name"),
            cl.NameComparison("surname"),
            cl.LevenshteinAtThresholds("dob", 1),
            by_frequency(cl.ExactMatch("city")),
            cl.EmailComparison("email"),
        ],
        "blocks": [block_on("first_name", "city"), block_on("surname"), block_on("dob")],
        "sure": [
            block_on("first_name", "dob"),
            "l.first_name = r.first_name and levenshtein(r.surname, l.surname) <= 2",
            block_on("email"),
        ],
        "recall": 0.7,
        "passes": [block_on("first_name", "surname"), block_on("dob")],
    }


def febrl3():
    return {
        "comparisons": [
            cl.NameComparison("given_name"),
            cl.NameComparison("surname"),
            cl.DateOfBirthComparison(
                "date_of_birth", input_is_string=True, datetime_format="%Y%m%d"
            ),
            cl.DamerauLevenshteinAtThresholds("soc_sec_id", [2]),
            by_frequency(cl.ExactMatch("street_number")),
            by_frequency(cl.ExactMatch("postcode")),
        ],
        "blocks": [
            block_on(name)
            for name in ("soc_sec_id", "given_name", "surname", "date_of_birth", "postcode")
        ],
        "sure": [
            block_on("soc_sec_id"),
            block_on("given_name", "surname", "date_of_birth"),
            f"{SWAPPED_NAMES} and l.date_of_birth = r.date_of_birth",
        ],
        "recall": 0.9,
        "passes": [block_on("date_of_birth"), block_on("postcode")],
    }


def febrl4():
    setup = febrl3()
    setup["comparisons"][3] = cl.DamerauLevenshteinAtThresholds("soc_sec_id", [1, 2])
    setup["comparisons"][5] = by_frequency(cl.DamerauLevenshteinAtThresholds("postcode", [1, 2]))
    blocks = [
        block_on("given_name", "surname"),
        SWAPPED_NAMES,
        block_on("date_of_birth"),
        block_on("soc_sec_id"),
        block_on("state", "address_1"),
        block_on("street_number", "address_1"),
        block_on("postcode"),
    ]
    return setup | {"blocks": blocks, "sure": setup["sure"][:2], "recall": 0.8}


def large():
    """One column at a time would give a million records billions of pairs, so these use two."""
    blocks = [
        block_on("soc_sec_id"),
        block_on("given_name", "surname"),
        block_on("date_of_birth", "postcode"),
        block_on("surname", "date_of_birth"),
        block_on("given_name", "date_of_birth"),
        block_on("street_number", "address_1", "state"),
    ]
    passes = [block_on("soc_sec_id"), block_on("date_of_birth", "postcode")]
    return febrl3() | {"blocks": blocks, "passes": passes}


def untuned(tables):
    """One rule for any table: compare its most telling columns, and block on the rarer ones."""
    table = pa.concat_tables(tables).drop_columns("unique_id").to_pandas()
    n_pairs = {name: (counts := table[name].value_counts()) @ (counts - 1) / 2 for name in table}
    names = sorted(table, key=lambda name: -table[name].nunique())[:MOST_COLUMNS]
    # A column that would bring too many pairs is blocked on together with the next.
    blocks = [
        block_on(name) if n_pairs[name] < MOST_PAIRS else block_on(name, other)
        for name, other in zip(names, names[1:] + names[:1], strict=True)
    ]
    return {
        "comparisons": [
            by_frequency(cl.JaroWinklerAtThresholds(name, [0.95, 0.88, 0.7])) for name in names
        ],
        "blocks": blocks,
        "sure": [block_on(*pair) for pair in combinations(names[:3], 2)],
        "recall": 0.7,
        "passes": blocks[:3],
    }


def main(name, output, *paths):
    tables = [pq.read_table(path) for path in paths]
    setup = untuned(tables) if name == "untuned" else globals()[name]()
    began, used, database = time.perf_counter(), time.process_time(), DuckDBAPI()
    settings = SettingsCreator(
        link_type="dedupe_only" if len(tables) == 1 else "link_only",
        comparisons=setup["comparisons"],
        blocking_rules_to_generate_predictions=setup["blocks"],
    )
    linker = Linker([database.register(table) for table in tables], settings)
    linker.training.estimate_probability_two_random_records_match(setup["sure"], setup["recall"])
    if not linker.misc.save_model_to_json()["probability_two_random_records_match"]:
        # No pair meets a strict rule, so nothing can match.
        return np.savez(output, entities=[np.arange(sum(map(len, tables)))])
    linker.training.estimate_u_using_random_sampling(max_pairs=2e6, seed=1)
    for rule in setup["passes"]:
        # A pass is left out if a probability underflows, or if it has no pairs.
        with suppress(ValueError, EMTrainingException):
            linker.training.estimate_parameters_using_expectation_maximisation(rule)
    scored = linker.inference.predict(threshold_match_probability=0.2)
    entities, seconds = [], []
    for threshold in THRESHOLDS:
        found = linker.clustering.cluster_pairwise_predictions_at_threshold(scored, threshold)
        found = found.as_duckdbpyrelation().order("unique_id").fetchnumpy()["cluster_id"]
        entities.append(np.unique(found, return_inverse=True)[1])
        seconds.append((time.perf_counter() - began, time.process_time() - used))
    wall, used = seconds[0]
    np.savez(output, entities=entities, seconds=wall, used=used, megabytes=peak_megabytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
