import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearwise as nw
from nearwise.cli.search_input import read_judged
from nearwise.encode.tables.reading import UNSET
from nearwise.io.read.collection_files import Columns

LOG = pd.DataFrame(
    [("red hat", "a cap", 0), ("red hat", "a beret", 1), ("Red  hat", "a beret", 1),
     ("Red  hat", "a cap", 0), ("boots", "a cap", 0), ("boots", "a shoe", 1)],
    columns=["query", "document", "clicked"],
)  # fmt: skip


def relevant(path, documents=None, links=None, **columns):
    judged = read_judged(path, documents, links, Columns(**columns), UNSET, (None, None, None))
    pairs = zip(*judged.links.relevance().nonzero(), strict=True)
    return sorted((judged.X[query], judged.links.to[document]) for query, document in pairs)


def simulated(exponent, rng):
    """One query. Its better document is mostly shown far down."""
    positions = np.where(rng.random((20_000, 1)) < 0.85, [1, 8], [8, 1]).ravel()
    index = np.tile([[0, 0], [0, 1]], (20_000, 1))
    clicks = rng.random(40_000) < np.array([0.4, 0.8])[index[:, 1]] / positions**exponent
    return index, clicks, positions


@pytest.mark.parametrize("exponent", [0, 0.6, 1.5])
@pytest.mark.parametrize("first", [0, 1])
def test_positions_give_back_the_true_relevance(exponent, first):
    index, clicks, positions = simulated(exponent, np.random.default_rng(0))
    links = nw.Links.from_clicks(
        index, ["a", "b"], clicks, n_rows=1, positions=positions - 1 + first
    )
    assert_allclose(links.grades, [0.4, 0.8], atol=0.04)


def test_a_file_s_positions_and_impressions_are_used(tmp_path):
    index, clicks, positions = simulated(1, np.random.default_rng(0))
    log = pd.DataFrame({"document": np.array(["a cap", "a hat"])[index[:, 1]], "Rank": positions})
    summed = log.assign(clicks=clicks, impressions=1).groupby(["document", "Rank"]).sum()
    for table in log.assign(clicked=clicks), summed.reset_index():
        table.assign(query="hat").to_csv(path := tmp_path / "log.csv", index=False)
        judged = read_judged(path, None, None, Columns(), UNSET, (None, None, None))
        assert_allclose(judged.links.grades, [0.4, 0.8], atol=0.04)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("clicked", [0, 1]),
        ("Is_Clicked", ["No", "Yes"]),
        ("clicks", ["", 3]),
        ("purchased", [False, True]),
    ],
)
@pytest.mark.parametrize("apart", [False, True])
def test_only_clicks_are_relevant_and_a_repeated_query_is_one(tmp_path, name, cells, apart):
    log = LOG[["query", "document"]].assign(
        **{name: np.array(cells, object)[LOG["clicked"]]}, score=0.7
    )
    paths = [tmp_path / "log.csv"]
    if apart:
        log = log.replace("Red  hat", "red hat")
        paths = [tmp_path / "q.txt", tmp_path / "d.txt", *paths]
        paths[0].write_text("red hat\nboots\n")
        paths[1].write_text("a cap\na beret\na shoe\n")
    log.to_csv(paths[-1], index=False)
    assert relevant(*paths) == [("boots", "a shoe"), ("red hat", "a beret")]


def test_a_yes_or_no_of_an_unknown_name_is_not_guessed_at(tmp_path):
    LOG.rename(columns={"clicked": "geklickt"}).to_csv(path := tmp_path / "log.csv", index=False)
    with pytest.raises(ValueError, match="grade_column='geklickt'"):
        relevant(path)
    assert (len(relevant(path, grade="geklickt")), len(relevant(path, grade="none"))) == (2, 4)


def test_a_few_absent_documents_are_counted_and_many_are_an_error(tmp_path):
    queries, documents, links = (tmp_path / f"{name}.csv" for name in ("q", "d", "l"))
    for path, side in (queries, "q"), (documents, "d"):
        path.write_text("id,text\n" + "".join(f"{side}{n},{side} text {n}\n" for n in range(50)))
    links.write_text("".join(f"q{n},d{n + 2}\n" for n in range(50)))
    with pytest.warns(UserWarning, match="Left out 2 of the 50 links.*'d50'"):
        assert len(relevant(queries, documents, links)) == 48
    links.write_text("".join(f"q{n},d{n + 9}\n" for n in range(50)))
    with pytest.raises(ValueError, match="8 more links"):
        relevant(queries, documents, links)
