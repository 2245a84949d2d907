"""Columns that must agree, identifiers and sources."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearwise as nw
import records as made_up
from nearwise.jobs.match.answers import NO_ANSWERS, known_from
from nearwise.jobs.match.bars import Rules
from nearwise.jobs.match.entities import average_linkage
from nearwise.jobs.match.verdict import entity_f1

TABLE, TRUTH = made_up.repeated_people()
RNG = np.random.default_rng(0)
LANDS = RNG.choice(["DE", "de ", "FR", None], len(TABLE))
SHOPS = RNG.choice(["a", "b", "c"], len(TABLE))
NUMBERS = pd.Series([f"{own}-7" for own in RNG.permutation(10**6)[: len(TABLE)] + 10**6])
STRANGERS = np.unique(TRUTH, return_index=True)[1]


def entities_of(table, y=None, **rules):
    return nw.Matcher(**rules).fit(table, y).cluster(table)


@pytest.mark.parametrize("seed", range(10))
def test_linkage_under_rules_is_that_of_a_slow_plain_search(seed):
    rng, n = np.random.default_rng(seed), 12
    pairs = np.array(list(combinations(range(n), 2)))
    leads = np.zeros((n, n))
    leads[tuple(pairs.T)] = rng.uniform(-4, 6, len(pairs))
    rules = Rules(rng.integers(3, size=(n, 1)), rng.integers(-1, 6, n), np.full(n, -1))
    groups, leads = [[row] for row in range(n)], leads + leads.T

    def lead(first, second):
        barred = rules.forbid(np.array([(a, b) for a in first for b in second])).any()
        return -1 if barred else leads[np.ix_(first, second)].mean()

    while groups[1:] and lead(*(best := max(combinations(groups, 2), key=lambda p: lead(*p)))) >= 0:
        groups = [own for own in groups if own not in best] + [best[0] + best[1]]
    expected = [next(i for i, own in enumerate(groups) if row in own) for row in range(n)]
    found = average_linkage(pairs, leads[tuple(pairs.T)], known_from(NO_ANSWERS, n), rules)
    assert_array_equal(found, pd.factorize(np.array(expected))[0])


def test_rows_that_differ_never_meet_even_through_an_empty_cell():
    table = TABLE.assign(land=LANDS)
    matcher = nw.Matcher(must_agree=["LAND"]).fit(table)
    found, lands = matcher.cluster(table), table["land"].str.strip().str.upper()
    assert lands.groupby(found).nunique().max() == 1
    assert (table["land"].groupby(found).nunique() == 2).any()
    filled = lands.notna().to_numpy()
    assert entity_f1((2 * TRUTH + (lands == "DE").to_numpy(bool))[filled], found[filled]) > 0.9
    links = matcher.match(table)[["left", "right"]].to_numpy()
    assert not any({*lands[pair]} == {"DE", "FR"} for pair in links)
    order = np.random.default_rng(0).permutation(len(table))
    assert entity_f1(found[order], entities_of(table.iloc[order], must_agree=["land"])) == 1


def test_a_sign_is_a_difference():
    table = pd.concat([TABLE.assign(blood="A+"), TABLE[:20].assign(blood="A-")])
    assert table["blood"].groupby(entities_of(table, must_agree="blood")).nunique().max() == 1


def test_a_rule_that_no_row_breaks_changes_nothing():
    assert_array_equal(entities_of(TABLE.assign(x="DE"), must_agree=["x"]), entities_of(TABLE))


def test_an_identifier_joins_strangers_and_chains_with_another():
    a, b, c = STRANGERS[:3]
    table = TABLE.assign(tax=NUMBERS, mail=None)
    table.loc[b, "tax"] = table.loc[a, "tax"].replace("-", " ")
    table.loc[[b, c], "mail"] = ["Jo@x.org", "jo@x.org"]
    matcher = nw.Matcher(identifiers=["tax", "mail"]).fit(table)
    assert len({*matcher.cluster(table)[[a, b, c]]}) == 1
    assert matcher.predict_proba(table, [[a, b]]) == 1
    links = matcher.match(table.iloc[[a]], to=table.drop(index=a))
    assert b - (b > a) in links["right"].tolist()


@pytest.mark.parametrize(
    ("value", "count"),
    [
        ("000-00-0000", 2),
        ("123456789", 2),
        ("N/A", 3),
        ("TBD", 2),
        ("4.1E+11", 2),
        ("5820417-7", 9),
    ],
)
def test_a_placeholder_settles_nothing(value, count):
    table = TABLE.assign(tax=NUMBERS)
    table.loc[STRANGERS[:count], "tax"] = value
    assert len({*entities_of(table, identifiers=["tax"])[STRANGERS[:count]]}) == count


def test_the_identifier_of_a_large_entity_is_no_placeholder():
    many = made_up.with_slips(made_up.people(1, 5).iloc[[0] * 30], np.random.default_rng(0))
    table = pd.concat([TABLE.assign(tax=NUMBERS), many.assign(tax="5820417-7")], ignore_index=True)
    table.loc[0, "tax"] = "5820417-7"
    assert len({*entities_of(table, identifiers=["tax"])[[0, *range(len(TABLE), len(table))]]}) == 1


def test_a_column_that_must_agree_outranks_an_identifier():
    table = TABLE.assign(tax=NUMBERS, land="DE")
    table.loc[STRANGERS[:3], ["tax", "land"]] = [["77-12", land] for land in ("DE", "FR", "DE")]
    with pytest.warns(UserWarning, match="same identifier, but another rule"):
        a, b, c = entities_of(table, identifiers=["tax"], must_agree=["land"])[STRANGERS[:3]]
    assert a == c != b


def test_an_entity_has_one_row_from_each_source_even_among_copies():
    table = pd.concat([TABLE.assign(shop=SHOPS)] * 2, ignore_index=True)
    matcher = nw.Matcher(source="shop", one_per_source=True).fit(table)
    found = matcher.cluster(table)
    assert not table.assign(entity=found).duplicated(["entity", "shop"]).any()
    assert list(matcher.dropped_) == ["shop"]
    possible = pd.DataFrame({"truth": TRUTH, "shop": SHOPS}).drop_duplicates()
    assert len(table) - len({*found}) > 2 * 0.85 * (len(possible) - len({*TRUTH}))


def test_each_of_two_tables_is_a_source():
    found = nw.Matcher(one_per_source=True).fit(TABLE[:150], to=TABLE[150:])
    left, right = np.split(found.cluster(TABLE[:150], to=TABLE[150:]), [150])
    assert (len({*left}), len({*right})) == (150, 150)
    assert len({*left} & {*right}) > 30


@pytest.mark.parametrize("one_per_source", [False, True])
def test_catalogues_in_one_table_match_as_well_as_two_tables_do(one_per_source):
    left, right, partners = made_up.products()
    table = pd.concat([left.assign(shop="a"), right.assign(shop="b")], ignore_index=True)
    truth = np.r_[np.where(partners < 0, -1 - np.arange(len(left)), partners), : len(right)]
    matcher = nw.Matcher(source="shop", one_per_source=one_per_source).fit(table)
    apart = nw.Matcher().fit(left, to=right).cluster(left, to=right)
    assert entity_f1(truth, matcher.cluster(table)) >= entity_f1(truth, apart) - 0.02 > 0.5
    assert matcher.across_sources_


def test_a_source_alone_leaves_the_duplicates_within_it():
    assert_array_equal(entities_of(TABLE.assign(shop=SHOPS), source="shop"), entities_of(TABLE))


def test_the_row_numbers_of_each_source_are_not_compared():
    table = TABLE.assign(shop=SHOPS, n=pd.Series(SHOPS).groupby(SHOPS).cumcount())
    assert set(nw.Matcher(source="shop").fit(table).dropped_) == {"shop", "n"}


@pytest.mark.parametrize(
    ("rules", "same", "cause"),
    [
        ({"must_agree": ["x"]}, [True, True], "row 3 and row 9 the same.*'x'"),
        ({"source": "y", "one_per_source": True}, [True, True], "row 3 and row 9 the same.*source"),
        ({"identifiers": ["y"]}, [True, False], "row 3 and row 9 different.*identifiers"),
    ],
)
def test_answers_that_break_a_rule_are_named(rules, same, cause):
    table = TABLE.assign(x=None, y=NUMBERS)
    table.loc[[3, 9], ["x", "y"]] = [["DE", "81-40"], ["FR", "81-40"]]
    with pytest.raises(ValueError, match=cause):
        entities_of(table, nw.Pairs([[3, 5], [5, 9]], same, n_rows=len(table)), **rules)


def test_the_verdict_scores_the_entities_under_the_rules():
    truth = TRUTH.copy()
    truth[STRANGERS[:120]] = truth[STRANGERS[:120]] // 2 + 1000  # No likeness shows these matches.
    table = TABLE.assign(tax=[f"q{7919 * own % 10007}" for own in truth])
    assert nw.Matcher(identifiers=["tax"]).fit(table, truth).verdict_.recall == 1


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"must_agree": ["lnd"]}, "names the column 'lnd'"),
        ({"source": "shop"}, "no column 'shop'"),
        ({"one_per_source": True}, "source=COL"),
        ({"identifiers": 3.5}, "list of column names"),
    ],
)
def test_a_bad_rule_names_its_cause(rules, cause):
    with pytest.raises(ValueError, match=cause):
        nw.Matcher(**rules).fit(TABLE)
