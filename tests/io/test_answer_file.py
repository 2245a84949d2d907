"""Answers stay with their rows, and a question has one answer."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import records
from nearwise.io.answer_file import AnswerFile, ContradictionError, Judgement
from nearwise.io.read.judgement_files import RowNames, read_pairs
from nearwise.io.read.tables import Table
from nearwise.supervise.repeats import contradictions
from nearwise.supervise.sampling import linked_groups

PEOPLE = records.people(40).assign(height=[f"{1.5 + n / 100:.2f}" for n in range(40)])
PAIRS = [(0, 1), (2, 3), (4, 39), (10, 20)]
ANSWERS = Path("answers.csv")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def names_of(table, id_column=None):
    table.to_csv("table.csv", index=False)
    read = Table(Path("table.csv"))
    return RowNames.in_table(read, id_column and read.text(id_column))


def opened(table, id_column=None, **options):
    return AnswerFile(ANSWERS, [names_of(table, id_column)] * 3, **options)


def answer(file, pairs=PAIRS):
    for rows in pairs:
        file.add(Judgement(rows, rows[0] < 4))
    return file


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        lambda table: table.assign(team="red"),
        lambda table: table.drop(columns="phone"),
        lambda table: table.iloc[:, ::-1],
        lambda table: table.assign(height=table["height"].astype(float)),
    ],
)
def test_answers_follow_their_rows_through_a_sort_and_other_columns(change):
    answer(opened(PEOPLE))
    turned = change(PEOPLE.sort_values("born"))
    found = read_pairs(ANSWERS, names_of(turned))
    assert turned.index.to_numpy()[found.index].tolist() == [*map(list, PAIRS)]
    assert found.similar.tolist() == [True, True, False, False]


def test_answers_about_another_table_are_set_aside_and_kept():
    answer(opened(PEOPLE))
    with pytest.warns(UserWarning, match="Set aside 4 answer"):
        other = opened(records.people(40, seed=1).assign(height=PEOPLE["height"]))
    assert other.answers == ()
    answer(other, [(0, 1)]).undo()
    assert [own.rows for own in opened(PEOPLE).answers] == PAIRS


@pytest.mark.parametrize("id_column", [None, "phone"])
def test_an_answer_about_a_row_that_has_gone_is_set_aside(id_column):
    answer(opened(PEOPLE, id_column))
    with pytest.warns(UserWarning, match="Set aside 1 answer.*judgement 2"):
        file = opened(PEOPLE.drop(index=3), id_column)
    assert [own.rows for own in file.answers] == [(0, 1), (3, 38), (9, 19)]


def test_equal_rows_stay_different_rows():
    table = pd.concat([PEOPLE, PEOPLE[:1]], ignore_index=True)
    answer(opened(table), [(0, 40)])
    turned = table.sort_values("born")
    assert sorted(turned.index[list(opened(turned).answers[0].rows)]) == [0, 40]


def test_a_file_of_row_numbers_opens_and_is_tied_by_its_next_answer():
    ANSWERS.write_text("a,b,answer\n0,1,same\n\n2,3,same\n")
    answer(opened(PEOPLE), PAIRS[2:])
    assert [own.rows for own in opened(PEOPLE[::-1]).answers] == [
        (39 - a, 39 - b) for a, b in PAIRS
    ]


@pytest.mark.parametrize(
    ("first", "second", "stands"),
    [
        (((0, 1), True), ((1, 0), True), 0),
        (((0, 1), True), ((1, 0), False), 1),
        (((0, 1), None), ((0, 1), False), 1),
        (((0, 1), True), ((0, 1), None), 0),
        (((0, 1, 2), True), ((0, 1, 2), True), 0),
        (((0, 1, 2), True), ((0, 2, 1), True), 1),
    ],
)
def test_a_question_has_one_line(first, second, stands):
    file = opened(PEOPLE)
    for own in first, second:
        file.add(Judgement(*own))
    assert len(pd.read_csv(ANSWERS)) == 1
    for answers in file.answers, opened(PEOPLE).answers:
        assert [own[:2] for own in answers] == [(first, second)[stands]]


def test_a_contradiction_among_matches_is_refused_before_it_is_written():
    file = answer(opened(PEOPLE, are_matches=True), [(0, 1), (1, 2)])
    before = ANSWERS.read_bytes()
    with pytest.raises(ContradictionError, match="0 and 2 are the same"):
        file.add(Judgement((0, 2), False))
    assert ANSWERS.read_bytes() == before


def test_a_file_that_already_has_contradictions_opens():
    ANSWERS.write_text("a,b,answer\n5,6,same\n0,1,same\n1,2,same\n0,2,different\n6,5,different\n")
    with pytest.warns(UserWarning, match="contradict earlier ones.*judgement 4"):
        found = opened(PEOPLE, are_matches=True).answers
    assert [own[:2] for own in found] == [((0, 1), True), ((1, 2), True), ((6, 5), False)]


@pytest.mark.parametrize("seed", range(5))
def test_an_answer_clashes_only_if_the_standing_ones_before_it_rule_it_out(seed):
    rng = np.random.default_rng(seed)
    pairs, same = rng.permutation([*combinations(range(9), 2)])[:20], rng.random(20) < 0.4
    stands = np.zeros(20, bool)
    for line in range(20):
        stands[line] = True
        groups = linked_groups(pairs[stands & same], 9)
        stands[line] = not np.equal(*groups[pairs[stands & ~same].T]).any()
    assert contradictions(pairs, same, np.ones(20, bool)).tolist() == (~stands).tolist()
