"""The verdict is about what the user receives, and answers never make that worse."""

import numpy as np
import pandas as pd
import pytest

import nearwise as nw
import records
from nearwise.jobs.match.applying import linker_of
from nearwise.jobs.match.asking import random_questions
from nearwise.jobs.match.verdict import entity_f1


def crowd(seed=0, rate=0.3):
    """Badly typed people, of whom a few have many more rows than a record has candidates."""
    rng = np.random.default_rng(seed)
    people = np.repeat(np.arange(400), np.where(np.arange(400) < 20, 25, rng.integers(1, 5, 400)))
    table = records.people(400, seed).drop(columns="phone").iloc[people]
    return records.with_slips(table.reset_index(drop=True), rng, rate), people


def answered(table, people, count):
    questions = nw.Questions(table, learner=nw.Matcher())
    for _ in range(count):
        first, second = questions.ask()
        questions.tell(first, second, people[first] == people[second])
    return questions.answers


def test_labels_do_no_harm_and_their_verdict_holds_for_the_other_entities():
    table, people = crowd()
    is_new = people % 2 == 1
    plain, taught = (nw.Matcher().fit(table, y) for y in (None, np.where(is_new, np.nan, people)))
    before, after = (entity_f1(people[is_new], m.cluster(table)[is_new]) for m in (plain, taught))
    assert after >= before - 0.01
    value, low, high = taught.verdict_.learned["F1"]
    assert low <= after <= high
    assert value == pytest.approx(after, abs=0.04)


def test_matches_that_are_never_compared_count_as_missed():
    table = records.people(300)
    repeats = records.with_slips(table[:50], np.random.default_rng(0), 0.05)
    # The last hundred rows are said to repeat others, with which they have nothing in common.
    people = np.r_[:200, 100:200, :50]
    matcher = nw.Matcher().fit(pd.concat([table, repeats]), people)
    assert matcher.verdict_.recall == pytest.approx(1 / 3, abs=0.05)


def test_labels_that_mean_nothing_are_not_learned_from():
    table, people = records.repeated_people()
    shuffled = np.where(people < 100, np.random.default_rng(0).permutation(people), np.nan)
    is_new = people >= 100
    found = nw.Matcher().fit(table, shuffled).cluster(table)
    assert entity_f1(people[is_new], found[is_new]) > 0.95


def test_fifty_answers_give_a_verdict_whatever_columns_come_later():
    table, people = crowd()
    answers = answered(table, people, 50)
    assert np.flatnonzero(answers.stands_for).tolist() == list(range(4, 50, 5))
    plain, taught = nw.Matcher().fit(table), nw.Matcher().fit(table, answers)
    assert taught.score(table, people) >= plain.score(table, people) - 0.01
    wider = nw.Matcher().fit(table.assign(team=[f"t{n % 7}" for n in people]), answers)
    assert taught.verdict_.n_held_out == wider.verdict_.n_held_out == 10


def test_random_questions_stand_for_all_the_pairs_of_the_entities():
    table, _ = crowd(rate=0.35)
    matcher = nw.Matcher().fit(table)
    linker, found, ratios = linker_of(matcher, table, None), matcher.cluster(table), []
    for seed in range(20):
        pairs, stands_for = (
            own[:40] for own in random_questions(linker, np.random.RandomState(seed))
        )
        rows = linker.records.rows[pairs]
        ratios.append(np.mean(stands_for * np.equal(*found[rows.T])))
    sizes = np.bincount(found)
    assert np.mean(ratios) == pytest.approx(sizes @ (sizes - 1) / 2, rel=0.1)


def test_labels_that_the_start_already_gets_right_leave_it_in_place():
    table, people = records.repeated_people(200)
    matcher = nw.Matcher().fit(table, people)
    start, *taught = (entry["score"] for entry in matcher.race_[1:])
    assert start >= max(taught)
    assert matcher.method_ == "Fellegi-Sunter"


def test_hard_questions_do_not_make_a_straw_man_of_the_cosine():
    left, right, partners = records.products()
    questions = nw.Questions(left, to=right).follow(nw.Matcher().fit(left, to=right))
    for _ in range(100):
        row, other = questions.ask()
        questions.tell(row, other, partners[row] == other)
    index, same = records.judged(partners)
    matcher = nw.Matcher().fit(left, questions.answers)
    with pytest.warns(UserWarning, match="Left out"):
        whole = nw.evaluate(matcher, None, None, left, nw.Links(index, right, same, n_rows=240))
    assert matcher.verdict_.baseline > whole.baseline - 0.1
    assert -1 <= matcher.verdict_.interval[0] < matcher.verdict_.interval[1] <= 1
