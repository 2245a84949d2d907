"""The manual's snippets run, its commands parse, and its site builds with the gallery."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import nearwise as nw
from nearwise.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.filterwarnings("ignore:.*time_budget")  # On a slow machine.
@pytest.mark.parametrize("page", [p for p in PAGES if snippets(p, "python")], ids=lambda p: p.stem)
def test_the_python_runs(page, tmp_path, monkeypatch, request):
    code = snippets(page, "python")
    if page.stem == "images":  # The encoder's own tests download the real model.
        folder = request.getfixturevalue("tiny_network")
        code = code.replace("facebook/dinov2-small", folder.as_posix())
    if page.stem.endswith("postgres"):
        pytest.skip("make test-postgres runs this page, with a server")
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "snippets.py").write_text(code)
    runpy.run_path(str(script))


@pytest.mark.parametrize(
    "line", [line for p in PAGES for line in re.findall("(?m)^nearwise (.*)", snippets(p, "sh"))]
)
def test_the_commands_parse(line):
    command, words = get_command(app), shlex.split(line, comments=True)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert command.make_context("nearwise", words).args == []


def test_every_public_name_has_a_place_in_the_guides():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in nw.__all__ if f"`{name}" not in manual] == []


def test_every_picture_is_shown():
    manual = "".join(page.read_text() for page in PAGES)
    shown = set(re.findall(r"pictures/([\w.-]+)\)", manual))
    assert shown == {picture.name for picture in (ROOT / "docs/pictures").iterdir()}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built from a copy, because the gallery writes its pages among the sources."""
    pytest.importorskip("sphinx_gallery")
    copy = tmp_path_factory.mktemp("manual")
    for folder in "docs", "examples":
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("gallery"))
    for page in "CONTRIBUTING.md", "CHANGELOG.md":
        shutil.copy(ROOT / page, copy)
    subprocess.run([sys.executable, "-m", "sphinx", "-qW", "docs", "site"], cwd=copy, check=True)
    return copy / "site"


def test_the_api_page_has_every_public_name(site):
    api = (site / "api.html").read_text()
    assert [name for name in nw.__all__ if f'id="nearwise.{name}"' not in api] == []


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/plot_*.py")))
def test_an_example_draws_a_picture_without_warnings(site, name):
    page = (site / f"gallery/{name}.html").read_text()
    assert f"sphx_glr_{name}_001.png" in page
    assert "Warning:" not in page


def printed_numbers(site, example, pattern):
    page = (site / f"_sources/gallery/plot_{example}.rst.txt").read_text()
    return [float(number.replace(",", "")) for number in re.findall(pattern, page)]


@pytest.mark.parametrize(
    ("example", "pattern"),
    [
        ("search", r"is first for (\d+)%"),
        ("images", r"(\d+)% of the results"),
        ("questions", r"(?:k-means|answers): adjusted Rand index ([\d.]+)"),
    ],
)
def test_an_example_beats_its_baseline(site, example, pattern):
    baseline, learned = printed_numbers(site, example, pattern)
    assert learned > 1.2 * baseline


def test_the_example_values_a_house_from_sales_of_a_like_size(site):
    _, low, high = printed_numbers(site, "prediction", r"\$([\d,]+)")
    row = r"(?m)^ +\d+ +\w+ +\d{4} +"
    area, *areas = printed_numbers(site, "prediction", row + r"(\d+)")
    price, *_ = printed_numbers(site, "prediction", row + r"\d+ +\d+ +(\d+)")
    assert low < price < high < 2 * low
    assert areas == pytest.approx([area] * 8, rel=0.25)
