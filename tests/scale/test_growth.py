"""An automatic fit on more rows than it reads at first."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.cli import main
from nearwise.io.read import parquet
from nearwise.jobs.metric import growth, job, many_rows
from nearwise.judge import reading
from nearwise.judge.reading import PerRow


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(job, "_FIT_ROWS", 300)
    monkeypatch.setattr(many_rows, "_BLOCK_CELLS", 5000)
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 5000)
    for module in many_rows, parquet:
        monkeypatch.setattr(module, "SAMPLE_ROWS", 2000)
    for module in many_rows, parquet, reading:
        monkeypatch.setattr(module, "MOST_ROWS", 2500)


def classes(n=4000, d=6, count=4):
    rng = np.random.default_rng(0)
    y, X = rng.integers(count, size=n), 2 * rng.normal(size=(n, d))
    X[:, :3] = X[:, :3] / 4 + 1.5 * rng.normal(size=(count, 3))[y]
    return X, y


def distances(model, X):
    E = model.transform(X[:40])
    return np.linalg.norm(E[1:] - E[0], axis=1)


@pytest.mark.parametrize("form", ["array", "frame", "dask array", "dask frame"])
def test_a_closed_form_learns_from_every_row(form):
    X, y = classes()
    given = X if "array" in form else pd.DataFrame(X).add_prefix("c")
    rows = given
    if form == "dask array":
        rows = pytest.importorskip("dask.array").from_array(X, chunks=(700, 4))
    if form == "dask frame":
        rows = pytest.importorskip("dask.dataframe").from_pandas(given, npartitions=5)
    model = nw.AutoMetric(learner=nw.LDA(shrinkage=0.0)).fit(rows, np.array([*"abcd"])[y])
    assert (model.n_rows_, model.search_) == (4000, "exact")
    assert sorted(model.class_names_) == [*"abcd"]
    assert_allclose(distances(model, given), distances(nw.LDA(shrinkage=0.0).fit(X, y), X), 1e-4)


def test_rows_that_would_not_help_are_left_out_and_the_verdict_says_so():
    X, y = classes(d=3, count=2)
    model = nw.AutoMetric(learner=nw.NCA()).fit(X, y)
    assert (model.n_rows_, model.search_) == (300, "sampled")
    assert "300 of the 4,000 rows, since a quarter as many" in model.verdict_.reason


def test_more_rows_are_taken_while_they_help():
    X, y = classes(d=60, count=12)
    rows, test = slice(3000), slice(3000, None)
    grown = nw.AutoMetric(learner=nw.NCA(n_components=3)).fit(X[rows], y[rows])
    assert grown.n_rows_ > 300
    small = nw.NCA(n_components=3).fit(X[:300], y[:300])
    assert grown.score(X[test], y[test]) > small.score(X[test], y[test]) + 0.05


def test_a_full_disk_keeps_the_fit_on_the_sample(monkeypatch):
    usage = many_rows.shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(many_rows.shutil, "disk_usage", lambda _: usage)
    model = nw.AutoMetric(learner=nw.LDA()).fit(*classes())
    assert model.n_rows_ == 300
    assert "too little free space" in model.verdict_.reason


def test_a_learner_that_copies_its_rows_takes_a_bounded_number(monkeypatch):
    monkeypatch.setattr(growth, "_MOST_COPIED", 60 * 500)
    assert nw.AutoMetric(learner=nw.CosineNCA()).fit(*classes(d=60, count=12)).n_rows_ == 500


def test_the_sample_keeps_small_classes_whole():
    y = np.arange(4000) // 2
    X = np.random.default_rng(0).normal(size=(4000, 2))
    rng = np.random.RandomState(0)
    sample, labels, *_, table = many_rows.sampled_if_large(
        nw.AutoMetric(), X, y, "classes", PerRow(None, None, None), rng
    )
    assert set(np.unique(labels, return_counts=True)[1]) == {2}
    assert_array_equal(sample, X[table.sample])


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [({"exact": True}, {}, "2,500 rows"), ({}, {"groups": [1, 2]}, "each of the 4000 rows")],
)
def test_what_cannot_be_sampled_is_refused(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        nw.AutoMetric(**options).fit(*classes(), **arguments)


def test_the_command_reads_all_of_a_parquet_folder(tmp_path, capsys):
    X, y = classes()
    labels = pd.Series(np.array(["oak", "elm", "ash", "fir"])[y]).mask(np.arange(4000) % 100 == 0)
    labels[1::2] = labels[1::2].str.upper()
    table = pd.DataFrame(X).add_prefix("c").assign(tree=labels)
    (folder := tmp_path / "rows").mkdir()
    for part in range(4):
        table[1000 * part :][:1000].to_parquet(folder / f"{part}.parquet", row_group_size=300)
    line = ["fit", folder, "--target", "tree", "--method", "lda", "--json", "-o", tmp_path / "m.nw"]
    with pytest.raises(SystemExit, match="0"):
        main([*map(str, line)])
    assert json.loads(capsys.readouterr().out)["n_rows"] == 3960
    known = labels.notna().to_numpy()
    whole = nw.LDA(units="own").fit(X[known], y[known])
    assert_allclose(distances(nw.load(tmp_path / "m.nw"), table), distances(whole, X), 0.01)
    with pytest.warns(UserWarning, match="a sample of 2,000"):
        in_python = nw.fit_file(nw.AutoMetric(learner=nw.LDA()), folder, "tree")
    assert in_python.n_rows_ == 3960
    assert_allclose(distances(in_python, table), distances(whole, X), 0.01)
