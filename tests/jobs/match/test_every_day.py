"""Entity numbers that last, merged rows, and reviews."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import pair_confusion_matrix

import nearwise as nw
import records as made_up
from nearwise.jobs.match import updating
from nearwise.jobs.match.stable import changes_between, renumbered
from nearwise.jobs.match.verdict import entity_f1

TABLE, TRUTH = made_up.repeated_people(600)
N_OLD = 870


@pytest.fixture(scope="module")
def fitted():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearwise.jobs.match.matcher.FEWEST_ROWS", 100)
        matcher = nw.Matcher().fit(TABLE[:N_OLD])
    return matcher, np.r_[matcher.cluster(TABLE[:N_OLD]), np.full(len(TABLE) - N_OLD, -1)]


@pytest.fixture
def matcher(fitted):
    return copy.copy(fitted[0])


@pytest.fixture
def previous(fitted):
    return fitted[1].copy()


@pytest.fixture
def full_runs(monkeypatch):
    """Small tables are added to as large ones are. The list counts the runs that were not."""
    runs, whole = [], updating.linker_for
    monkeypatch.setattr(updating, "FEWEST_ROWS", 100)
    monkeypatch.setattr(updating, "linker_for", lambda *given: runs.append(1) or whole(*given))
    return runs


@pytest.mark.parametrize(
    ("found", "previous", "expected"),
    [
        ([0, 0, 0], [3, 7, 7], [7, 7, 7]),
        ([0, 0], [7, 3], [3, 3]),
        ([0, 1, 1], [5, 5, 5], [20, 5, 5]),
        ([0, 1, 1], [5, 5, -1], [20, 5, 5]),
        ([0, 1, 0, 2], [-1, 4, -1, -1], [20, 4, 20, 21]),
        ([0, 0, 0, 0, 0, 1], [2, 2, 2, 1, 1, 1], [2, 2, 2, 2, 2, 1]),
    ],
)
def test_the_larger_entity_and_the_larger_part_keep_a_number(found, previous, expected):
    keys = np.arange(len(found), dtype=np.uint64)
    assert_array_equal(renumbered(np.array(found), np.array(previous), keys, 20), expected)


def test_the_first_call_after_a_fit_gives_what_later_ones_do():
    swapped = TABLE.assign(first=TABLE["first"].to_numpy()[::-1])
    for table in TABLE, swapped:
        matcher = nw.Matcher().fit(TABLE)
        pd.testing.assert_frame_equal(matcher.match(table), matcher.match(table))


def test_the_changes_are_listed():
    changes = changes_between(np.array([1, 2, 2, 3, 3, -1, -1]), np.array([2, 2, 2, 3, 8, 9, 3]))
    assert changes == ({2: [1, 2]}, {3: [3, 8]}, [9])


def test_new_rows_in_any_place_leave_the_old_numbers(matcher, previous):
    order = np.random.default_rng(0).permutation(len(TABLE))
    found = matcher.cluster(TABLE.iloc[order], previous=previous[order])
    assert entity_f1(found, matcher.cluster(TABLE)[order]) == 1
    assert np.mean((found == previous[order])[order < N_OLD]) > 0.99
    assert_array_equal(found, matcher.cluster(TABLE.iloc[order], previous=previous[order]))


def test_the_numbers_of_deleted_rows_are_not_used_again(matcher, previous, tmp_path):
    second = matcher.cluster(TABLE, previous=previous)
    nw.save(matcher, tmp_path / "m.nw")
    table = pd.concat([TABLE[:800], made_up.people(5, seed=9)])
    third = nw.load(tmp_path / "m.nw").cluster(table, previous=np.r_[second[:800], [-1] * 5])
    assert third[800:].min() > second.max()


def test_only_the_new_rows_of_a_large_table_are_matched(matcher, previous, full_runs):
    found = matcher.cluster(TABLE, previous=previous)
    assert (entity_f1(found, matcher.cluster(TABLE)) > 0.99, full_runs) == (True, [])


def test_a_changed_row_is_matched_again(matcher, previous, full_runs):
    row = np.flatnonzero(np.bincount(previous[:N_OLD])[previous[:N_OLD]] == 3)[0]
    other = np.flatnonzero(TABLE.notna().all(axis=1) & (np.not_equal(TRUTH, TRUTH[row])))[0]
    table = TABLE.copy()
    table.iloc[row] = [*table.iloc[other, :4], None]
    found = matcher.cluster(table, previous=previous)
    assert (found[row] == found[other] != previous[row], full_runs) == (True, [])


def test_a_new_row_obeys_a_rule_about_rows_that_it_does_not_resemble(matcher, previous, full_runs):
    new = next(row for row in range(N_OLD, len(TABLE)) if TRUTH[row] in TRUTH[:N_OLD])
    mate = matcher.cluster(TABLE, previous=previous)[new]
    previous[far := np.flatnonzero(TRUTH[new] != TRUTH)[0]] = mate
    table = TABLE.assign(land=None)
    table.loc[[far, new], "land"] = ["DE", "FR"]
    found = matcher.set_params(must_agree=["land"]).cluster(table, previous=previous)
    assert (found[far] != found[new] == mate, full_runs) == (True, [])


@pytest.mark.parametrize("other", [np.arange(N_OLD), np.arange(N_OLD) // 3])
def test_the_entities_of_another_model_are_not_taken_on_trust(matcher, previous, full_runs, other):
    previous[:N_OLD] = other
    assert entity_f1(matcher.cluster(TABLE, previous=previous), matcher.cluster(TABLE)) == 1


@pytest.mark.parametrize(
    ("given", "cause"), [([0, 1], "each of 900"), (["a"] * 900, "'a' for row 0")]
)
def test_bad_earlier_entities_are_refused(matcher, given, cause):
    with pytest.raises(ValueError, match=cause):
        matcher.cluster(TABLE, previous=given)


CARDS = pd.DataFrame(
    [
        ["Jo Bloggs", "Elm St", "n/a", "web", "3 May 2020"],
        ["Joanna Bloggs", "Elm Street", None, "crm", "1 May 2019"],
        ["JO BLOGGS", None, "Ely", "shop", "2 Jan 2021"],
        ["Al", None, None, "web", None],
    ],
    columns=["name", "street", "town", "source", "seen"],
)


@pytest.mark.parametrize(
    ("options", "values", "rows"),
    [
        ({}, ["jo bloggs", "elm street", "ely"], [2, 1, 2]),
        ({"prefer": "CRM"}, ["joanna bloggs", "elm street", "ely"], [1, 1, 2]),
        ({"prefer": ["shop", "web"]}, ["jo bloggs", "elm st", "ely"], [2, 0, 2]),
        ({"latest": "seen"}, ["jo bloggs", "elm st", "ely"], [2, 0, 2]),
        ({"latest": True}, ["jo bloggs", "elm street", "ely"], [2, 1, 2]),
    ],
)
def test_a_merged_row_has_the_best_values_and_their_rows(options, values, rows):
    merged = nw.Matcher(source="source").fit(CARDS).merge(CARDS, [9, 9, 9, 4], **options)
    assert merged[["entity", "n_rows"]].to_numpy().tolist() == [[4, 1], [9, 3]]
    assert merged.loc[1, ["name", "street", "town"]].str.lower().tolist() == values
    assert merged.loc[1, ["name_row", "street_row", "town_row"]].tolist() == rows
    assert merged.loc[0, ["street", "street_row"]].isna().all()


def test_merged_values_do_not_depend_on_the_order_of_the_rows(matcher):
    merged, again = (matcher.merge(TABLE[::step], TRUTH[::step]) for step in (1, -1))
    pd.testing.assert_frame_equal(merged[list(TABLE)], again[list(TABLE)])
    for name in TABLE:
        filled = merged.dropna(subset=name)
        assert_array_equal(TABLE[name][filled[f"{name}_row"]], filled[name])
        assert_array_equal(TRUTH[filled[f"{name}_row"].astype(int)], filled["entity"])


def test_an_unknown_source_cannot_be_preferred():
    with pytest.raises(ValueError, match=r"'erp'\. Choose from 'crm'"):
        nw.Matcher(source="source").fit(CARDS).merge(CARDS, [0, 0, 0, 1], prefer="erp")


def test_two_halves_that_are_each_sure_are_the_most_doubtful_entity(matcher):
    first, second = np.flatnonzero(np.bincount(TRUTH) == 3)[:2]
    weakest = matcher.weakest_links(TABLE, np.where(second == TRUTH, first, TRUTH))
    assert len(weakest) == (np.bincount(TRUTH) > 1).sum() - 1
    assert weakest["probability"].is_monotonic_increasing
    entity, size, left, right, chance = weakest.iloc[0]
    assert (entity, size, {*TRUTH[[int(left), int(right)]]}) == (first, 6, {first, second})
    assert chance == pytest.approx(matcher.predict_proba(TABLE, [[int(left), int(right)]])[0])


def test_a_review_estimates_the_real_precision_and_recall(matcher):
    rng = np.random.default_rng(0)
    joined = np.where(rng.random(600) < 0.1, np.arange(600) // 20 + 1000, np.arange(600))
    entities = np.where(rng.random(900) < 0.15, 2000 + np.arange(900), joined[TRUTH])
    (_, wrong), (missed, right) = pair_confusion_matrix(TRUTH, entities)
    real, found = right / (right + np.array([wrong, missed])), []
    for seed in range(12):
        review = nw.Review(matcher, TABLE, entities, random_state=seed)
        for _ in range(50):
            case = review.ask()
            review.tell(case.row, case.others[TRUTH[case.others] == TRUTH[case.row]])
        found.append([(own := review.accuracy()).precision, own.recall])
    values, lows, highs = np.moveaxis(found, 2, 0)
    assert real.max() < 0.8
    assert values.mean(axis=0) == pytest.approx(real, abs=0.05)
    assert np.mean((lows <= real) & (real <= highs)) >= 0.9
    assert np.mean(highs - lows) < 0.4


def test_a_review_without_errors_is_not_certain(matcher):
    review = nw.Review(matcher, TABLE)
    assert "No entity" in str(review.accuracy())
    review.tell(review.ask().row, None)
    for _ in range(20):
        case = review.ask()
        review.tell(case.row, case.others[case.is_member])
    accuracy = review.accuracy()
    assert (accuracy.n_reviewed, accuracy.precision[0], accuracy.recall[0]) == (20, 1, 1)
    assert 0.6 < accuracy.precision[1] < 0.9
    with pytest.raises(ValueError, match="not True and False"):
        review.tell(case.row, case.is_member)
