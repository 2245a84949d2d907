import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

import nearwise as nw
from records import products
from samples import hidden_classes, overlapping_classes


def test_questions_never_ask_what_follows_from_the_answers():
    X, y = hidden_classes(n=15)
    questions = nw.Questions(X)
    while pair := questions.ask():
        questions.tell(*pair, y[pair[0]] == y[pair[1]])
    assert questions.answers.similar.sum() == 15 - 3
    assert adjusted_rand_score(y, nw.ConstrainedKMeans(3).fit_predict(X, questions.answers)) == 1


def test_questions_find_more_alike_pairs_than_chance_would():
    X, y = overlapping_classes(n=400, d=12, n_classes=20)
    questions = nw.Questions(X)
    for _ in range(60):
        a, b = questions.ask()
        questions.tell(a, b, y[a] == y[b])
    assert questions.answers.similar.sum() > 12  # Chance gives 3.
    assert nw.Questions(X, questions.answers).ask() == questions.ask()


def test_questions_about_a_mixed_table_name_both_ways_forward():
    with pytest.raises(ValueError, match=r"TableEncoder.*Matcher"):
        nw.Questions(pd.DataFrame({"wood": ["oak", "elm", "ash"]}))


@pytest.mark.parametrize("learner", [None, nw.BoostMetric()])
def test_triplets_teach_which_column_counts_and_can_be_resumed(learner):
    X = np.random.default_rng(0).normal(size=(200, 4))
    questions = nw.Questions(X, learner=learner, triplets=True)
    questions.tell_nearer(*questions.ask(), None)
    for _ in range(30):
        row, *others = questions.ask()
        first, second = abs(X[others, 0] - X[row, 0])
        questions.tell_nearer(row, *others, first < second)
    answers = questions.answers
    assert answers.weights.tolist() == [0] + [1] * 30
    row, nearer, farther = X[answers.index[1:].T, 0]
    assert all(abs(row - nearer) < abs(row - farther))
    assert nw.column_weights(nw.BoostMetric().fit(X, answers), X)["x0"] > 0.7
    assert nw.Questions(X, answers, learner=learner).ask() == questions.ask()


def test_each_triplet_is_asked_once():
    questions, asked = nw.Questions([[0.0], [1], [3], [7]], triplets=True), []
    while triplet := questions.ask():
        questions.tell_nearer(*triplet, None)
        asked.append((triplet[0], frozenset(triplet)))
    assert len(asked) == len(set(asked)) == 4 * 3
    assert nw.Questions([[0.0], [1]], triplets=True).ask() is None


def test_following_a_metric_fits_nothing_and_favours_neither_distance(monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 2))
    plain, learned = X[:, :1], X[:, 1:]
    questions = nw.Questions(plain).follow(learned)
    monkeypatch.setattr(nw.ITML, "fit", lambda *_: pytest.fail("It was fitted."))
    for turn in range(60):
        questions.tell(*questions.ask(), turn % 3 == 0)
    first, second = questions.answers.index.T
    are_near = [abs(E[first] - E[second]) < np.quantile(pdist(E), 0.4) for E in (plain, learned)]
    assert np.logical_or(*are_near).all()
    assert np.mean(are_near[0]) == pytest.approx(np.mean(are_near[1]), abs=0.2)
    metric = nw.PCA(n_components=1).fit(X)
    by_model, by_rows = (nw.Questions(X).follow(own) for own in (metric, metric.transform(X)))
    assert by_model.ask() == by_rows.ask()


def test_following_a_matcher_asks_what_it_is_least_sure_of():
    left, right, partners = products(60)
    matcher = nw.Matcher().fit(left, to=right)
    questions = nw.Questions(left, to=right).follow(matcher)
    matches = matcher.match(left, to=right)
    least_sure = matches.loc[matches["probability"].idxmin()]
    assert questions.ask() == (least_sure["left"], least_sure["right"])
    foretold = []
    for _ in range(10):
        first, second = questions.ask()
        foretold.append(questions.stands_for(first, second))
        questions.tell(first, second, partners[first] == second)
    assert foretold == questions.answers.stands_for.tolist()
    assert np.flatnonzero(foretold).tolist() == [4, 9]
    for other in np.eye(60), nw.Matcher(), nw.Matcher().fit(left[["title"]], to=right[["title"]]):
        with pytest.raises(ValueError, match="fitted on the same tables"):
            questions.follow(other)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda X: nw.Questions(X, triplets=True).tell(0, 1, True), "with tell_nearer"),
        (lambda X: nw.Questions(X).tell_nearer(0, 1, 2, True), "with tell[.]"),
        (lambda X: nw.Questions(X, triplets=True).tell_nearer(0, 1, 1, True), "3 different rows"),
        (lambda X: nw.Questions(X).tell(0, 4, True), "from 0 to 3"),
        (lambda X: nw.Questions(X).tell(0, 1, "yes"), "True, False or None"),
        (lambda X: nw.Questions(X).follow(X[:2]), "4 rows, but 2"),
        (lambda _: nw.Questions(["oak", "elm"], learner=nw.Matcher(), triplets=True), "from pairs"),
    ],
)
def test_a_misuse_gets_a_sentence(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(np.eye(4))
