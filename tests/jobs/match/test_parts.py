"""The parts of a matcher, against slow and plain ways to get the same."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_fscore_support

import records as made_up
from nearwise.jobs.match import regression
from nearwise.jobs.match.answers import NO_ANSWERS, Answers, known_from
from nearwise.jobs.match.candidates import Candidates
from nearwise.jobs.match.columns import as_table, find_columns
from nearwise.jobs.match.entities import average_linkage, one_partner_each
from nearwise.jobs.match.records import read_sheet, records_of, with_frequencies
from nearwise.jobs.match.similarities import Level, compare
from nearwise.jobs.match.verdict import Tally, entity_f1, judge_tallies


def read(*tables, kinds=None):
    tables = list(map(as_table, tables))
    columns = find_columns(tables, {}, kinds or {})[0]
    return records_of(read_sheet(tables, columns), columns)


def plain_cosines(table):
    """Of binary tf-idf vectors of each word's trigrams."""
    rows = [" ".join(row.dropna()).split() for _, row in table.iterrows()]
    terms = [{f" {w} "[i : i + 3] for w in words for i in range(len(w))} for words in rows]
    has = np.array([[term in own for term in set().union(*terms)] for own in terms])
    vectors = has * np.log((len(table) + 2) / has.sum(axis=0).clip(2))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors @ vectors.T


@pytest.fixture(scope="module")
def names():
    return (
        made_up.repeated_people(40)[0][["first", "last", "town"]]
        .dropna(how="all")
        .drop_duplicates()
    )


def test_the_cosine_of_two_records_is_that_of_their_tfidf_vectors(names):
    pairs = np.array(list(combinations(range(len(names)), 2)), np.int32)
    records = read(names)
    found = compare(records, records.of_rows[pairs]).cosines[-1]
    assert_allclose(found, plain_cosines(names)[tuple(pairs.T)], atol=1e-5)


def test_the_candidates_are_the_nearest_by_that_cosine(names):
    records, rows = read(names), np.arange(len(names))
    cosines = plain_cosines(names.iloc[records.rows]) - 2 * np.eye(len(names))
    lists = Candidates(records, 10).of(rows)[:, :3]
    found = np.where(lists < 0, 0, cosines[rows[:, None], lists])
    assert_allclose(found, -np.sort(-cosines, axis=1)[:, :3], atol=1e-5)


def test_common_values_find_each_other_together(monkeypatch):
    monkeypatch.setattr("nearwise.jobs.match.candidates._MOST_POSTINGS", 12)
    first, last = (made_up.words(np.random.default_rng(seed), 20) for seed in (0, 1))
    table = pd.DataFrame([(a, b, "nowhere") for a in first for b in last], columns=[*"abc"])
    records = read(table, table.assign(c="elsewhere"))
    lists = Candidates(records, 2).of(records.of_rows[:400])
    assert_array_equal(lists[:, 0], records.of_rows[400:])


@pytest.mark.parametrize(
    ("kind", "first", "second", "level"),
    [
        ("name", "José  MÜLLER-Østby", "muller-ostby, jose", Level.EQUAL),
        ("name", "北京大学", "北京大学。", Level.EQUAL),
        ("name", "Martha", "Marhta", Level.ONE_SLIP),
        ("code", "KTC-D320", "ktc d320", Level.EQUAL),
        ("code", "00501", 501.0, Level.EQUAL),
        ("number", "$1,299.50", 1299.5, Level.EQUAL),
        ("date", "25/03/1971", 19710325, Level.EQUAL),
        ("date", "March 25, 1971", pd.Timestamp("1971-03-25"), Level.EQUAL),
        ("date", "1971-03-11", "1971-11-03", Level.ONE_SLIP),
        ("name", "N/A", "N/A", 0),
        ("name", "unknown", "Unknown", 0),
    ],
)
def test_spellings_of_one_value_agree(kind, first, second, level):
    left, right = (pd.DataFrame({"v": [value, None]}) for value in (first, second))
    records = read(
        left.assign(w="x"),
        pd.concat([right, pd.DataFrame({"v": ["7"]})]).assign(w="x"),
        kinds={"v": kind},
    )
    assert compare(records, records.of_rows[[[0, 2]]]).levels[0, 0] == level


def test_kinds_and_ids_are_found():
    table = made_up.people(60).assign(
        **made_up.products(60)[0], id=range(60), ref=range(9, 69), gap=None
    )
    columns, dropped = find_columns([table], {}, {})
    kinds = "name", "name", "date", "name", "code"
    assert [column.kind for column in columns] == [*kinds, "text", "number"]
    assert list(dropped) == ["id", "ref", "gap"]


def test_columns_line_up_by_their_values_and_a_shared_id_is_kept():
    left = made_up.people().rename(columns={"phone": "tax_id"}).assign(colour="red")
    right = left.iloc[::-1, 4::-1].set_axis([*"vwxyz"], axis=1)
    columns, dropped = find_columns([left, right], {}, {})
    assert [column[:2] for column in columns] == list(zip(left, "zyxwv", strict=False))
    assert list(dropped) == ["colour"]
    assert find_columns([left, right], {"First": "y"}, {})[0][0][:2] == ("first", "y")


def test_codes_line_up_with_those_of_a_much_longer_table():
    codes = [f"x{number}k" for number in np.random.default_rng(0).permutation(10**5)[:3000]]
    left, right = pd.DataFrame({"part": codes[:30]}), pd.DataFrame({"model": codes[20:]})
    assert find_columns([left, right], {}, {})[0][0][:2] == ("part", "model")


def test_the_regression_is_scikit_learns_until_a_sign_binds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)).astype(np.float32)
    X, same = X - X.mean(axis=0), rng.random(300) < expit(X @ [1, -2, 0.5])
    ones, zeros = np.insert(X, 0, 1, axis=1), np.zeros(4)
    weights = np.full(300, 1 / regression._PENALTY)  # The peer's own penalty is 1.
    peer = LogisticRegression(fit_intercept=False).fit(ones, same, weights)
    assert_allclose(
        regression.logistic(ones, same, np.ones(300), zeros, zeros)[0], peer.coef_[0], atol=0.01
    )
    assert regression.logistic(ones, same, np.ones(300), zeros, np.array([0, 1, 1, 1]))[0][2] == 0


@pytest.mark.parametrize("seed", range(5))
def test_one_partner_each_is_the_best_assignment(seed):
    rng = np.random.default_rng(seed)
    leads = rng.random((5, 5)) * 5 * (rng.random((5, 5)) < 0.45)
    links = np.argwhere(leads)
    kept = links[one_partner_each(links + np.array([0, 5]), leads[leads > 0])]
    best = max(leads[range(5), order].sum() for order in permutations(range(5)))
    assert leads[tuple(kept.T)].sum() == pytest.approx(best, abs=0.01)
    assert len({*kept[:, 0]}) == len({*kept[:, 1]}) == len(kept)


@pytest.mark.parametrize("seed", range(5))
def test_entities_are_those_of_average_linkage(seed):
    from scipy.cluster.hierarchy import fcluster, linkage

    leads = np.random.default_rng(seed).uniform(-6, 4, 66)
    found = average_linkage(
        np.array(list(combinations(range(12), 2))), leads, known_from(NO_ANSWERS, 12)
    )
    expected = fcluster(linkage(10 - leads, "average"), 10, "distance")
    assert_array_equal(found, pd.factorize(expected)[0])


@pytest.mark.parametrize("seed", range(5))
def test_entities_obey_every_answer_whatever_the_scores(seed):
    rng = np.random.default_rng(seed)
    pairs, truth = np.array(list(combinations(range(12), 2))), rng.integers(4, size=12)
    asked = rng.permutation(pairs)[:15]
    same = np.equal(*truth[asked.T])
    found = average_linkage(
        pairs, rng.uniform(-1, 7, 66), known_from(Answers(asked, same, same), 12)
    )
    assert_array_equal(np.equal(*found[asked.T]), same)


def test_an_answer_about_a_stray_record_does_not_halve_an_entity():
    pairs = np.array(list(combinations(range(9), 2)))
    # The halves are 0 to 3 and 4 to 7. Record 8 is close to the first, and is not the same as 7.
    leads = np.where(np.equal(*(pairs % 8 // 4).T), 6.0, 3.0)
    answer = Answers(np.array([[7, 8]]), np.array([False]), np.ones(1))
    assert np.bincount(average_linkage(pairs, leads, known_from(answer, 9))).max() == 8


def levels_with_the_first(values):
    table = as_table(pd.DataFrame({"v": values}))
    sheet = read_sheet([table], columns := find_columns([table], {}, {})[0])
    records = records_of(sheet, with_frequencies(sheet, columns))
    return compare(records, records.of_rows[[[0, 1], [0, 2], [0, 3]]]).levels[0].tolist()


def test_lists_are_compared_by_their_items():
    lists = ["oak; elm; ash; yew; fir", "fir; oak; ash; yew; elm", "box; bay; yew", "may; fig"]
    assert levels_with_the_first(lists) == [Level.EQUAL, Level.SIMILAR, Level.UNLIKE]


def test_coordinates_are_compared_by_the_distance_between_them():
    points = ["51.9999, 4.9999", "52.0002, 5.0003", "52.0441, 5.0372", "-33.8688, 151.2093"]
    assert levels_with_the_first(points) == [Level.NEAREST, Level.NEAR, Level.UNLIKE]


def test_the_verdict_has_the_usual_measures_and_intervals_that_cover():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        same, luck = rng.random(400) < 0.2, rng.random((2, 400))
        plain, learned = same ^ (luck < [[0.2], [0.05]])
        tallies = (Tally(*np.array([own & same, own, same], float)) for own in (plain, learned))
        verdict = judge_tallies(*tallies, np.ones(400), np.arange(400))
        truths = 0.19 / 0.23, 0.95, 0.38 / 0.43
        covered.append(
            [
                low < t < high
                for t, (_, low, high) in zip(truths, verdict.learned.values(), strict=True)
            ]
        )
        covered[-1].append(verdict.interval[0] < truths[2] - 0.32 / 0.52 < verdict.interval[1])
    expected = precision_recall_fscore_support(same, learned, average="binary")[:3]
    assert_allclose([verdict.precision, verdict.recall, verdict.score], expected)
    assert_allclose(np.mean(covered, axis=0), 0.955, atol=0.04)


def test_the_f1_of_entities_is_that_of_all_their_pairs():
    true, found = np.random.default_rng(0).integers(4, size=(2, 30))
    a, b = np.triu_indices(30, 1)
    expected = f1_score(true[a] == true[b], found[a] == found[b])
    assert entity_f1(true, found) == pytest.approx(expected)
