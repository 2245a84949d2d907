import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import nearwise as nw
from nearwise import report
from samples import hidden_classes, judged_pairs

X, y = hidden_classes(n=160, blur=0.3)
TRAP = "<script>document.title='ran'</script>"
TABLE = pd.DataFrame(X, columns=[r"$\bad{$", "<script>", "長さ", "_c", "d"]).assign(**{TRAP: 1})
NAMES = np.array([TRAP, "_$x^$", "<img src=x onerror=\"document.title='ran'\">"])[y]


def write(path, truth, **options):
    with pytest.warns(UserWarning, match="Left out"):
        model = nw.AutoMetric(**options).fit(TABLE, truth)
    report.write_report(model, TABLE, truth, path, ids=NAMES, title=f"</title>{TRAP}")
    return model


@pytest.mark.parametrize(
    ("truth", "n_pictures"),
    [(NAMES, 6), (np.sin(X[:, :2] + X[:, 2:4] / 5), 6), (judged_pairs(y, m=200), 5)],
    ids=["labels", "real", "pairs"],
)
def test_the_page_has_every_part_and_needs_no_other_file(tmp_path, truth, n_pictures):
    model = write(tmp_path / "page.html", truth)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"{model.verdict_.score:.1%}" in page
    assert re.findall(r'<\w+ [^>]*(?:src|href)="(.{5})', page) == ["data:"] * n_pictures
    assert "<script" not in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_in_a_browser_the_users_text_stays_text(tmp_path):
    path = tmp_path / "page.html"
    write(path, NAMES)
    # Without the page's own ban on scripts, so that the escaping is what gets tested.
    probe = """<script>onload = () => document.body.dataset.seen = [document.scripts.length,
        [...document.images].map(i => i.naturalWidth > 0), document.title == 'ran']</script>"""
    path.write_text(
        re.sub("<meta http-equiv.*", "", path.read_text(encoding="utf-8")) + probe, encoding="utf-8"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    shown = subprocess.run(
        [*command, path.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert 'data-seen="1,true,true,true,true,true,true,false"' in shown
    assert "<b>&lt;script&gt;document.title='ran'&lt;/script&gt;</b> is constant" in shown


def test_the_plots_draw_the_data_on_the_axis_they_are_given():
    metric, axes = nw.AutoMetric().fit(X, y), Figure().subplots(4)
    assert (
        sum(len(dots.get_offsets()) for dots in report.plot_map(X, y, ax=axes[0]).collections)
        == 160
    )
    bars = report.plot_column_weights(metric, X, ax=axes[1])
    assert bars.get_yticklabels()[-1].get_text() == "x0"
    assert sum(bar.get_width() for bar in bars.patches) == pytest.approx(1)
    assert metric.method_ in [
        label.get_text() for label in report.plot_race(metric, ax=axes[2]).get_yticklabels()
    ]
    assert list(
        report.plot_dimensions({"m": {1: 0.5, 4: 0.9}}, ax=axes[3]).lines[0].get_ydata()
    ) == [0.5, 0.9]


@pytest.mark.parametrize(
    ("labels", "last_key"),
    [(["a", "b", None] * 20, "no label"), ([*map(str, range(150))], "others")],
)
def test_the_legend_says_what_the_grey_dots_are(labels, last_key):
    ax = report.plot_map(
        np.random.default_rng(0).normal(size=(len(labels), 2)), labels, ax=Figure().subplots()
    )
    assert ax.get_legend().get_texts()[-1].get_text() == last_key
