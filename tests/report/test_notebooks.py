"""What a notebook shows: tables of results, and plots of fitted models."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import nearwise as nw
from nearwise import report
from records import repeated_people

TAG = "<script>x</script>"
X = np.random.default_rng(0).normal(size=(160, 3))
CLASSES, NUMBERS = np.where(X[:, 0] > 0, TAG, "b"), X[:, 0] + X[:, 1] ** 2


@pytest.fixture(scope="module")
def classifier():
    return nw.AutoClassifier().fit(X, CLASSES)


@pytest.fixture(scope="module")
def matcher():
    return nw.Matcher().fit(*repeated_people())


def rows_of(html):
    return [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row) for row in html.split("<tr")[1:]]


def drawn(plot, *args, **options):
    return plot(*args, ax=Figure().subplots(), **options)


def test_a_verdict_has_a_row_for_each_comparison(classifier):
    verdict = replace(classifier.verdict_, reason=TAG, held_out=TAG)
    _, *rows = rows_of(html := verdict._repr_html_())
    for row, own in zip(rows, (verdict, verdict.boosting), strict=True):
        assert row[2:5] == [own.plain_metric, f"{own.baseline:.2%}", f"{own.score:.2%}"]
    assert TAG not in html
    assert html.count("&lt;script&gt;") == 3
    assert verdict.sentence in html


def test_a_matchers_verdict_shows_precision_and_recall(matcher):
    rows = {row[0]: row for row in rows_of(matcher.verdict_._repr_html_())}
    assert rows["precision"][4].startswith(f"{matcher.verdict_.precision:.1%} (")
    assert rows["recall"][3].startswith(f"{matcher.verdict_.plain['recall'][0]:.1%} (")
    untested = nw.Matcher().fit(repeated_people()[0]).verdict_
    assert untested.reason in untested._repr_html_()
    assert "<table" not in untested._repr_html_()


def test_evidence_is_still_a_pair_and_shows_the_targets(classifier):
    rows, _ = evidence = pickle.loads(pickle.dumps(classifier.evidence(X[:4], k=2)))
    html = evidence._repr_html_()
    shown = [row[-3:-1] for row in rows_of(html)[-8:]]
    assert [int(row) for row, _ in shown] == rows.ravel().tolist()
    assert [target == "b" for _, target in shown] == (CLASSES[rows.ravel()] == "b").tolist()
    assert TAG not in html
    assert "&lt;script&gt;" in html


def test_a_map_of_a_model_is_that_of_its_coordinates(classifier):
    ours = drawn(report.plot_map, classifier, X, y=CLASSES, names=range(160))
    theirs = drawn(report.plot_map, E=classifier.transform(X), y=CLASSES)
    for a, b in zip(ours.collections, theirs.collections, strict=True):
        assert np.allclose(a.get_offsets(), b.get_offsets())
    assert len(ours.texts) == 160


@pytest.mark.filterwarnings("ignore:Do not trust the predictions")
def test_residuals_are_of_held_out_rows_or_of_those_given():
    model = nw.AutoRegressor().fit(X[:120], NUMBERS[:120])
    held = model.held_out_
    errors = drawn(report.plot_residuals, model).collections[0].get_offsets()[:, 1]
    assert sorted(errors) == pytest.approx(sorted(held["truth"] - held["prediction"]))
    errors = (
        drawn(report.plot_residuals, model, X[120:], NUMBERS[120:]).collections[0].get_offsets()
    )
    assert sorted(errors[:, 1]) == pytest.approx(sorted(NUMBERS[120:] - model.predict(X[120:])))
    with pytest.raises(TypeError, match="no probabilities"):
        report.plot_calibration(model)


def test_calibration_rises_from_unlikely_to_likely(classifier, matcher):
    for args in (classifier,), (classifier, X, CLASSES), (matcher, *repeated_people(seed=1)):
        dots = [line.get_xydata()[0] for line in drawn(report.plot_calibration, *args).lines[2::2]]
        assert max(dots[0]) < 0.15
        assert min(dots[-1]) > 0.85
    with pytest.raises(ValueError, match="has not seen"):
        report.plot_calibration(matcher, *repeated_people())


@pytest.mark.parametrize("model", [nw.AutoClassifier(), nw.AutoMetric(learner=nw.LDA())])
def test_plots_that_fit_again_take_the_model(model):
    model.fit(X, CLASSES)
    assert (
        drawn(report.plot_column_importance, model, X, CLASSES).get_yticklabels()[-1].get_text()
        == "x0"
    )
    learned, plain = drawn(report.plot_dimensions, model, X, CLASSES, measure="accuracy").lines
    assert learned.get_ydata()[0] > 0.85 > plain.get_ydata()[0]


def test_a_race_needs_a_model_that_ran_one(matcher):
    assert len(drawn(report.plot_race, matcher).get_yticklabels()) == len(matcher.race_)
    with pytest.raises(ValueError, match="no race"):
        report.plot_race(nw.LDA().fit(X, CLASSES))
    with pytest.raises(TypeError, match="no coordinates"):
        report.plot_map(matcher, repeated_people()[0])
