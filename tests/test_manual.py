"""The manual's snippets run, its commands parse, and its site builds."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import nearwise as nw
from nearwise.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.filterwarnings("ignore:.*time_budget")  # On a slow machine.
@pytest.mark.parametrize("page", [p for p in PAGES if snippets(p, "python")], ids=lambda p: p.stem)
def test_the_python_runs(page, tmp_path, monkeypatch):
    if page.stem == "images":
        pytest.importorskip("torch")
    if page.stem == "postgres":
        pytest.skip("make test-postgres runs this page, with a server")
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "snippets.py").write_text(snippets(page, "python"))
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


def test_the_site_builds_without_warnings(tmp_path):
    pytest.importorskip("sphinx")
    subprocess.run([sys.executable, "-m", "sphinx", "-qW", ROOT / "docs", tmp_path], check=True)
    api = (tmp_path / "api.html").read_text()
    assert [name for name in nw.__all__ if f'id="nearwise.{name}"' not in api] == []
