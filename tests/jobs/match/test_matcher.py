from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.metrics import adjusted_rand_score, f1_score
from sklearn.model_selection import cross_val_score

import nearwise as nw
import records
from nearwise.jobs.match import linking
from nearwise.jobs.match.applying import linker_of
from nearwise.jobs.match.training import Trainer
from nearwise.report import write_report

TABLE, PEOPLE = records.repeated_people()
LEFT, RIGHT, PARTNERS = records.products()
INDEX, SAME = records.judged(PARTNERS)
IS_TAUGHT = INDEX[:, 0] < 150


def links(kept=IS_TAUGHT):
    return nw.Links(INDEX[kept], RIGHT, SAME[kept], n_rows=len(LEFT))


def whole_f1(found, partners=PARTNERS):
    hits = np.count_nonzero(partners[found["left"]] == found["right"])
    return 2 * hits / (len(found) + np.count_nonzero(partners >= 0))


@pytest.fixture(scope="module")
def shops():
    return nw.Matcher().fit(LEFT, links())


@pytest.fixture(scope="module")
def unlabelled():
    return nw.Matcher().fit(TABLE)


def test_people_are_found_with_no_answers(unlabelled):
    assert adjusted_rand_score(PEOPLE, unlabelled.cluster(TABLE)) > 0.97
    assert unlabelled.verdict_.n_held_out == 0


def test_splinks_sample_is_matched_with_no_answers():
    table = pd.read_csv(files("nearwise") / "data" / "people.csv").sample(frac=1, random_state=0)
    people = table.pop("cluster")
    assert adjusted_rand_score(people, nw.Matcher().fit(table).cluster(table)) > 0.95


def test_a_table_with_no_repeats_has_no_matches():
    table = records.people()
    assert nw.Matcher().fit(table).match(table).empty


def test_a_handful_of_rows_is_enough():
    table = pd.DataFrame(
        [
            ["José Müller", "Köln", "1971-03-25"],
            ["王小明", "北京市朝阳区", "1985-07-01"],
            ["MULLER, Jose", "koln", "25/03/1971"],
            ["王晓明", "北京朝阳区", "1985-07-01"],
            ["Leeds", "Ann Price", "1990-12-02"],
            ["Ann Price", "Leeds", "1990-12-02"],
            [None, None, None],
            [None, None, None],
        ]
    )
    assert nw.Matcher().fit(table).cluster(table).tolist() == [0, 1, 0, 1, 2, 2, 3, 4]


def households(n_repeats):
    """Rows 0 and 1 share a home, and so on up to 299. The rest repeat the first rows."""
    rng, homes = np.random.default_rng(0), np.arange(300) // 2
    address = {name: records.words(rng, 150)[homes] for name in ("last", "street", "town", "house")}
    table = records.people(300).assign(**address)
    return pd.concat([table, records.with_slips(table[:n_repeats], rng, 0.05)], ignore_index=True)


@pytest.mark.parametrize("n_repeats", [60, 0])
def test_a_household_is_not_one_person(n_repeats):
    table = households(n_repeats)
    found = nw.Matcher().fit(table).cluster(table)
    assert abs(len(set(found)) - 300) <= 4


def test_nor_is_it_with_full_names():
    table = households(60).drop(columns="phone")
    table["first"] += " " + table.pop("last")
    assert abs(len(set(nw.Matcher().fit(table).cluster(table))) - 300) <= 10


def test_a_few_corrections_keep_the_matches():
    table, people = households(60).drop(columns=["born", "phone"]), np.arange(360) % 300
    corrections = nw.Pairs(np.arange(270, 300).reshape(-1, 2), [False] * 15, n_rows=360)
    assert nw.Matcher().fit(table, corrections).score(table, people) > 0.9


@pytest.mark.parametrize("same", [True, False])
def test_two_wrong_answers_do_not_spoil_the_rest(same, unlabelled):
    matches = unlabelled.match(TABLE)[["left", "right"]].to_numpy()
    wrong = nw.Pairs([[0, 1], [2, 3]] if same else matches[[0, 9]], [same] * 2, n_rows=300)
    assert nw.Matcher().fit(TABLE, wrong).score(TABLE, PEOPLE) > 0.9


def test_many_copies_are_one_entity_and_many_blanks_are_not():
    table = records.people()
    blanks = pd.DataFrame({"town": [table["town"][0]] * 100, "phone": "unknown"})
    table = pd.concat([table, table.iloc[[0] * 500], blanks])
    sizes = np.bincount(nw.Matcher().fit(table).cluster(table))
    assert (sizes[0], sizes[1:].max()) == (501, 1)


def test_a_record_that_is_half_of_each_does_not_join_two_people(unlabelled):
    both = records.people(2, seed=5).assign(town=TABLE["town"][0])
    bridge = both[:1].assign(**both.iloc[1][["last", "phone"]])
    table = pd.concat([both.iloc[[0, 0, 0, 1, 1, 1]], bridge])
    assert unlabelled.predict(table, [[0, 6], [3, 6]]).all()
    assert unlabelled.cluster(table)[:6].tolist() == [0, 0, 0, 1, 1, 1]


def test_empty_cells_are_no_evidence(shops, unlabelled):
    table = pd.concat([TABLE[:1].assign(phone=None)] * 2)
    assert unlabelled.explain(table, (0, 1))["effect"]["phone"] == 0
    why = shops.explain(LEFT.assign(price=np.nan), (0, 0), to=RIGHT.assign(price=""))
    assert why["effect"]["price"] == 0


def test_answers_beat_the_cosine_on_other_products(shops):
    score = f1_score(SAME[~IS_TAUGHT], shops.predict(LEFT, INDEX[~IS_TAUGHT], to=RIGHT))
    assert score == shops.score(LEFT, links(~IS_TAUGHT)) > 0.95
    assert shops.verdict_.outcome == "helped"
    assert shops.verdict_.learned["F1"][1] < score
    assert shops.candidate_recall_ == 1


def test_the_probabilities_add_up_to_the_number_of_matches(shops):
    every = np.argwhere(np.ones((90, len(RIGHT)))) + np.array([150, 0])
    total = shops.predict_proba(LEFT, every, to=RIGHT).sum()
    assert total == pytest.approx(np.count_nonzero(PARTNERS[150:] >= 0), rel=0.15)


def test_matches_alone_are_enough_to_learn_from():
    matcher = nw.Matcher().fit(LEFT, links(IS_TAUGHT & SAME))
    assert whole_f1(matcher.match(LEFT, to=RIGHT)) > 0.93
    assert "assumed to be different" in matcher.verdict_.reason


def test_match_agrees_with_predict_and_the_effects_add_up(shops):
    found = shops.match(LEFT, to=RIGHT)
    pairs = found[["left", "right"]].to_numpy()
    assert_allclose(shops.predict_proba(LEFT, pairs, to=RIGHT), found["probability"], atol=1e-5)
    why = shops.explain(LEFT, pairs[-1], to=RIGHT)
    assert why["effect"].sum() == pytest.approx(logit(found["probability"].iloc[-1]), abs=1e-3)
    assert why["effect"]["title"] > abs(why["effect"]["price"])


def test_the_order_of_rows_columns_and_a_pair_makes_no_difference():
    matcher = nw.Matcher().fit(TABLE, np.where(PEOPLE < 100, PEOPLE, np.nan))
    assert matcher.verdict_.score > 0.95
    pairs, last = matcher.match(TABLE)[["left", "right"]].to_numpy(), len(TABLE) - 1
    turned = matcher.predict_proba(TABLE.iloc[::-1, ::-1], last - pairs[:, ::-1])
    assert_allclose(turned, matcher.predict_proba(TABLE, pairs), atol=1e-3)
    assert matcher.score(TABLE, PEOPLE) > 0.97


def test_new_records_meet_a_saved_model_alone_or_together(shops, tmp_path):
    nw.save(shops, tmp_path / "shops.nw")
    loaded = nw.load(tmp_path / "shops.nw")
    assert loaded.verdict_ == shops.verdict_
    new = LEFT[150:].assign(title=LEFT["title"].str.upper())
    together = loaded.match(new, to=RIGHT)
    assert whole_f1(together, PARTNERS[150:]) > 0.93
    row, other, probability = together.iloc[0]
    alone = loaded.predict_proba(new.iloc[[int(row)]], [[0, int(other)]], to=RIGHT)
    assert alone == pytest.approx(probability, abs=1e-4)


def test_a_one_to_one_linkage_takes_one_assignment_for_links_and_entities(monkeypatch):
    matcher = nw.Matcher().fit(LEFT, to=RIGHT)
    entities, calls = matcher.cluster(LEFT, to=RIGHT, one_to_one=True), []
    solve = linking.one_partner_each
    monkeypatch.setattr(linking, "one_partner_each", lambda *a: calls.append(1) or solve(*a))
    found = linker_of(matcher, LEFT, RIGHT).link(one_to_one=True)
    assert len(calls) == 1
    assert_array_equal(found.entities, entities)
    assert len(found.links.pairs) == len(entities) - len(set(entities)) > 0


def test_one_to_one_keeps_the_likelier_partner(unlabelled):
    left = records.people(3, seed=9)
    right = pd.concat([left[:1].assign(phone=None), left])
    assert len(unlabelled.match(left, to=right)) == 4
    assert unlabelled.match(left, to=right, one_to_one=True)["right"].tolist() == [1, 2, 3]
    assert unlabelled.cluster(left, to=right, one_to_one=True).tolist() == [0, 1, 2, 3, 0, 1, 2]


def test_answers_are_obeyed_after_saving_even_for_equal_rows(tmp_path):
    table = pd.concat([records.people(60), records.people(60).iloc[[0, 0, 1]]])
    answers = nw.Pairs([[0, 60], [5, 6], [1, 62]], [False, True, False], n_rows=63)
    nw.save(nw.Matcher().fit(table, answers), tmp_path / "m.nw")
    matcher = nw.load(tmp_path / "m.nw")
    matcher.threshold_ = 0.01
    found = matcher.cluster(table)
    assert np.equal(*found[answers.index.T]).tolist() == [False, True, False]
    assert matcher.predict_proba(table, answers.index).tolist() == [0, 1, 0]


def test_contradictions_name_their_rows():
    with pytest.raises(ValueError, match=r"row 1 and row 3 different.*row 1 = row 2 = row 3"):
        nw.Matcher().fit(TABLE, nw.Pairs([[1, 2], [2, 3], [3, 1]], [1, 1, 0], n_rows=len(TABLE)))
    with pytest.raises(ValueError, match="left row 1 and right row 2 both the same and different"):
        nw.Matcher().fit(LEFT, nw.Links([[1, 2], [1, 2]], RIGHT, [1, 0], n_rows=len(LEFT)))
    square = nw.Links([[0, 0], [0, 1], [1, 0], [1, 1]], RIGHT[:9], [1, 1, 1, 0], n_rows=9)
    with pytest.warns(UserWarning, match="left row 1 and right row 1 different"):
        found = nw.Matcher().fit(LEFT[:9], square).cluster(LEFT[:9], to=square.to)
    assert found[1] != found[9 + 1]


@pytest.mark.parametrize("split", ["entities", "groups", "order"])
def test_no_held_out_pair_touches_what_was_learned_from(split, monkeypatch):
    fitted, fit, log_odds, held = [], Trainer.fit, Trainer.log_odds, set()
    size = 1 if split == "entities" else 6
    units = np.append(np.arange(240), np.argsort(PARTNERS)[60:]) // size

    def watched(trainer, start, sample, *rest, **options):
        distance = fit(trainer, start, sample, *rest, **options)
        fitted.append((distance, sample.pairs if options.get("all_sides") is False else None))
        return distance

    def checked(trainer, distance, sample):
        if fitted and distance is fitted[-1][0] and fitted[-1][1] is not None:
            rows = trainer._records.rows
            taught, tested = units[rows[fitted[-1][1]]], units[rows[sample.pairs]]
            assert not np.isin(tested, taught).any()
            assert split != "order" or taught.max() < tested.min()
            held.update(map(tuple, sample.pairs.tolist()))
        return log_odds(trainer, distance, sample)

    monkeypatch.setattr(Trainer, "fit", watched)
    monkeypatch.setattr(Trainer, "log_odds", checked)
    options = {} if split == "entities" else {split: np.arange(240) // size}
    matcher = nw.Matcher().fit(LEFT, links(INDEX[:, 0] >= 0), **options)
    assert len(held) == pytest.approx(matcher.verdict_.n_held_out, rel=0.05)
    assert len(held) > 100


def test_rows_of_no_weight_are_not_judged_and_a_budget_cuts_the_race():
    matcher = nw.Matcher().fit(LEFT, links(), sample_weight=np.arange(240) < 60)
    assert matcher.verdict_.n_held_out == np.count_nonzero(INDEX[:, 0] < 60)
    assert list(nw.Matcher(time_budget=1e-6).fit(LEFT, links()).skipped_) == [
        "weighted similarities and words"
    ]


def test_scikit_learn_cross_validates_it():
    assert cross_val_score(nw.Matcher(), LEFT, links(INDEX[:, 0] >= 0), cv=2).min() > 0.93


def test_questions_teach_much_and_can_be_resumed():
    questions = nw.Questions(LEFT, to=RIGHT)
    questions.tell(*(skipped := questions.ask()), None)
    for _ in range(40):
        first, second = questions.ask()
        questions.tell(first, second, PARTNERS[first] == second)
    assert len({skipped, *map(tuple, questions.answers.index)}) == 41
    resumed = nw.Questions(LEFT, questions.answers)
    resumed.tell(*skipped, None)
    assert resumed.ask() == questions.ask()
    before, after = (nw.Matcher().fit(LEFT, y, to=RIGHT) for y in (None, questions.answers))
    assert whole_f1(after.match(LEFT, to=RIGHT)) > max(0.95, whole_f1(before.match(LEFT, to=RIGHT)))
    assert after.verdict_.n_held_out == np.count_nonzero(questions.answers.stands_for) == 8


def test_questions_about_one_table_run_out():
    table = TABLE[PEOPLE < 3]
    questions, entities = nw.Questions(table, learner=nw.Matcher()), PEOPLE[PEOPLE < 3]
    while pair := questions.ask():
        questions.tell(*pair, entities[pair[0]] == entities[pair[1]])
    assert_array_equal(
        nw.Matcher().fit(table, questions.answers).cluster(table), pd.factorize(entities)[0]
    )


def test_a_report_shows_the_doubtful_pairs(shops, tmp_path):
    ids = [f"<b>{row}" for row in range(len(LEFT))]
    write_report(shops, LEFT, links(), tmp_path / "r.html", ids=ids)
    page = (tmp_path / "r.html").read_text()
    assert f"{len(shops.match(LEFT, to=RIGHT))} matches join" in page
    assert page.partition("Just accepted")[2].count("&lt;b&gt;") == 20
    assert "<b><" not in page.partition("The most doubtful entities")[2]
    assert "its weakest link has" in page
    with pytest.raises(ValueError, match="Give y as Links"):
        write_report(shops, LEFT, None, tmp_path / "r.html")


def test_a_forgottensecond_table_brings_a_warning(shops):
    with pytest.warns(UserWarning, match="Pass the second table as to="):
        shops.predict(LEFT[:9], [[0, 1]])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.match(TABLE.drop(columns="born")), "lack the column 'born'"),
        (lambda m: m.match(TABLE, one_to_one=True), "two tables"),
        (lambda m: m.predict(TABLE, [[0, 300]]), "300 is outside"),
        (lambda _: nw.Matcher().fit(TABLE[:1]), "one row"),
        (lambda _: nw.Matcher().fit(TABLE[:0]), "0 rows"),
        (lambda _: nw.Matcher().fit(pd.DataFrame({"id": [1, 2]})), "'id' looks like an id"),
        (lambda _: nw.Matcher().fit(np.ones((3, 1001))), "limit of 1,000"),
        (lambda _: nw.Matcher().fit(TABLE, PEOPLE, to=TABLE), "answers as Links"),
        (lambda _: nw.Matcher(columns={"name": "first"}).fit(TABLE, to=TABLE), "no column 'name'"),
        (lambda _: nw.Matcher(kinds={"born": "day"}).fit(TABLE), "kinds must be"),
        (lambda m: m.score(TABLE, nw.Pairs([], n_rows=300)), "nothing to score"),
        (lambda _: nw.Questions(TABLE, to=TABLE, learner=nw.ITML()), "Use a Matcher"),
    ],
)
def test_bad_input_names_its_cause(unlabelled, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(unlabelled)


def test_one_record_may_be_a_series_or_a_dict_and_asecond_table_is_no_answer():
    shops = pd.DataFrame({"shop": ["Ada's Teas", "Bolt Cycles", "Cod Hut"], "town": [*"XYZ"]})
    matcher = nw.Matcher().fit(shops, to=shops)
    for record in shops.iloc[1], shops.iloc[1].to_dict():
        assert matcher.match(record, to=shops)["right"].tolist() == [1]
    with pytest.raises(ValueError, match="to=right"):
        nw.Matcher().fit(shops, shops)
