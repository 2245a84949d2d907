"""Ordinary tables, on which the matcher must be right with no settings and no answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import nearwise as nw
import records


def entities(table):
    return nw.Matcher().fit(table).cluster(table)


def staff(n, seed=0):
    """Different people, in columns that depend on each other."""
    rng = np.random.default_rng(seed)
    table = records.people(n, seed).assign(last=rng.choice(records.words(rng, n // 2), n))
    return table.assign(
        email=table["first"] + "." + table["last"] + "@example.org",
        office=table["town"] + " central",
    )


def with_repeats(table, count):
    repeats = records.with_slips(table[:count], np.random.default_rng(0), 0.1)
    return pd.concat([table, repeats], ignore_index=True)


def test_columns_that_depend_on_each_other_invent_no_duplicates():
    assert len(set(entities(staff(1500)))) >= 1495


def test_a_few_mistyped_rows_are_still_found_there():
    table = staff(1500)
    found = entities(pd.concat([table, table[:8].assign(phone=table["phone"].str[:-1])]))
    assert_array_equal(found[1500:], found[:8])
    assert len(set(found)) >= 1498


def test_nor_does_a_series_of_readings():
    days = np.datetime64("1980-01-01") + np.arange(800)
    readings = (12 + 4 * np.sin(np.arange(800) / 58)).round(3)
    assert len(set(entities(pd.DataFrame({"day": days.astype(str), "level": readings})))) >= 795


def test_two_lists_with_nobody_in_common_have_no_links():
    left, right = staff(1200)[:600], staff(1200)[600:]
    assert len(nw.Matcher().fit(left, to=right).match(left, to=right)) <= 2


@pytest.mark.parametrize("n_copies", [2, 150])
def test_copies_change_nothing_for_the_other_rows(n_copies):
    table = records.repeated_people()[0]
    more = pd.concat([table, *[table[:20]] * n_copies])
    plain, found = entities(table), entities(more)
    assert_array_equal(found, np.append(plain, np.tile(plain[:20], n_copies)))


def test_an_entity_that_outgrows_the_candidates_stays_whole():
    table = with_repeats(staff(600), 150)
    many = records.with_slips(table.iloc[[300] * 500], np.random.default_rng(1), 0.2)
    found = entities(pd.concat([table, many]))
    assert np.mean(found[750:] == found[300]) > 0.97
    assert len(set(found[:600])) >= 597


def test_copies_in_both_tables_each_get_a_partner():
    table = staff(200)
    left, right = (pd.concat([part, table.iloc[[199] * 25]]) for part in (table[:150], table[:90]))
    found = nw.Matcher().fit(left, to=right).match(left, to=right, one_to_one=True)
    assert len(found) == found["left"].nunique() == found["right"].nunique() == 90 + 25


def test_twins_with_their_own_numbers_stay_apart():
    table, others = staff(500), staff(60, seed=1)
    twins = table[200:260].assign(**{n: others[n].to_numpy() for n in ("first", "phone")})
    table = pd.concat([with_repeats(table, 100), twins]).drop(columns="email")
    found = entities(table)
    assert np.mean(found[500:600] == found[:100]) > 0.95
    assert np.mean(found[600:] == found[200:260]) < 0.05


@pytest.mark.parametrize(
    "endings", [(" Fund II", " Fund III"), ("", "+"), (" report 2019", " report 2020")]
)
def test_a_number_or_a_sign_makes_another_name(endings):
    rng = np.random.default_rng(0)
    stems = records.words(rng, 60) + " " + records.words(rng, 60)
    names = [stem + ending for stem in stems for ending in endings]
    assert_array_equal(entities(names + [name.upper() for name in names[:20]]), np.r_[:120, :20])


def editions(n_lines, seed=0):
    """A catalogue of different things, whose titles are a line's name and a word or two."""
    rng = np.random.default_rng(seed)
    lines = [" ".join(records.words(rng, 4)) for _ in range(n_lines)]
    extras = records.words(rng, 40)
    titles = [f"{line} {extra}" for line in lines for extra in rng.choice(extras, 5, replace=False)]
    return rng.permutation(titles + lines[::4]).tolist()


def test_the_editions_in_a_catalogue_stay_apart_and_retyped_titles_are_found():
    titles = editions(150)
    found = entities(titles + [title[:9] + "q" + title[9:] for title in titles[:5]])
    assert_array_equal(found, np.r_[: len(titles), :5])


@pytest.mark.parametrize("seed", [0, 1])
def test_things_that_are_each_worded_in_many_ways_are_found_whole(seed):
    rng, mentions = np.random.default_rng(seed), []
    for name, kind, *extras in rng.permutation(records.words(rng, 2000))[:320].reshape(40, 8):
        for _ in range(25):
            mentions.append(" ".join([name, kind, *rng.choice(extras, rng.integers(4), False)]))
    found = entities(pd.DataFrame({"organisation": mentions}))
    assert adjusted_rand_score(np.repeat(np.arange(40), 25), found) > 0.9


def test_two_catalogues_of_other_editions_have_no_links():
    titles = editions(150)
    left, right = titles[::2], titles[1::2]
    assert nw.Matcher().fit(left, to=right).match(left, to=right).empty


def test_two_lists_that_word_a_few_shared_names_differently_are_linked():
    rng = np.random.default_rng(0)
    towns, trades = records.words(rng, 60), records.words(rng, 10)
    names = [f"{own} {rng.choice(towns)} {rng.choice(trades)}" for own in records.words(rng, 760)]
    left, right = names[:400], [name + " limited" for name in names[360:]]
    found = nw.Matcher().fit(left, to=right).match(left, to=right)
    assert np.count_nonzero(found["left"] == found["right"] + 360) >= 36


def test_placeholders_count_as_empty_cells():
    table = with_repeats(staff(800), 200)
    is_unknown, found = np.random.default_rng(0).random(1000) < 0.3, []
    for cells in [None, None], ["1900-01-01", "0000000000"]:
        table.loc[is_unknown, ["born", "phone"]] = cells
        found.append(entities(table))
    assert adjusted_rand_score(*found) > 0.97
    assert adjusted_rand_score(np.r_[:800, :200], found[1]) > 0.93


def test_the_order_of_the_rows_changes_no_entity():
    table, people = records.repeated_people()
    order = np.random.default_rng(0).permutation(len(table))
    for y in None, np.where(people < 100, people, np.nan):
        first = nw.Matcher().fit(table, y).cluster(table)
        turned = nw.Matcher().fit(table.iloc[order], y if y is None else y[order])
        assert adjusted_rand_score(first[order], turned.cluster(table.iloc[order])) == 1


def test_its_own_output_is_left_out():
    table = records.repeated_people()[0]
    found = entities(table)
    chances = np.where(np.bincount(found)[found] > 1, 0.99, np.nan)
    again = nw.Matcher().fit(table.assign(entity=found, probability=chances))
    assert list(again.dropped_) == ["entity", "probability"]


def test_a_wide_table_whose_rows_all_hold_the_same_few_values():
    table = pd.DataFrame(np.random.default_rng(0).integers(10, size=(150, 80)))
    repeats = table[:15].copy()
    repeats.iloc[:, ::25] += 1
    assert_array_equal(entities(pd.concat([table, repeats])), np.r_[:150, :15])


def test_products_that_share_a_code_are_linked_whatever_else_is_said():
    left, right, partners = records.products()
    found = nw.Matcher().fit(left, to=right).match(left, to=right, one_to_one=True)
    assert np.count_nonzero(partners[found["left"]] == found["right"]) > 0.5 * len(right)


def test_the_estimate_of_false_matches_rises_with_the_doubt():
    table, people = records.repeated_people(600)
    clear, murky = (nw.Matcher().fit(own) for own in (table, table[["first", "last", "town"]]))
    for matcher in clear, murky:
        found = matcher.match(table)
        share = np.mean(people[found["left"]] != people[found["right"]])
        assert matcher.false_match_share_ == pytest.approx(share, abs=0.15)
    assert clear.false_match_share_ < 0.02 < murky.false_match_share_


def test_a_long_text_does_not_drown_the_columns_that_name_a_record():
    rng = np.random.default_rng(0)
    vocabulary = records.words(rng, 20_000)

    def texts(count, length):
        return [" ".join(words) for words in rng.choice(vocabulary, (count, length))]

    discs = pd.DataFrame(
        {"artist": texts(1500, 2), "title": texts(1500, 3), "tracks": texts(1500, 40)}
    ).assign(genre=rng.choice(["rock", "jazz", "folk", "pop"], 1500))
    # A second listing leaves out some tracks, has others, and is filed under another genre.
    again = discs[:60].assign(genre="misc")
    again["tracks"] = again["tracks"].str[:230] + " " + texts(60, 7)
    found = entities(pd.concat([discs, again], ignore_index=True))
    assert np.mean(found[1500:] == found[:60]) > 0.9
    assert len(set(found[:1500])) == 1500


def test_rows_with_the_label_minus_one_are_unlabelled():
    table = with_repeats(staff(200), 100)
    labels = np.r_[np.arange(200), np.arange(100)]
    hidden = (labels >= 60) & (labels < 160)
    marked = [np.where(hidden, mark, labels) for mark in (-1, None)]
    first, second = (nw.Matcher().fit(table, y).cluster(table) for y in marked)
    assert_array_equal(first, second)
    assert adjusted_rand_score(labels, first) > 0.9
