"""Python's users read of parameters, and a command's users of flags."""

import ast
import re
from pathlib import Path

import pandas as pd
import pytest

import nearwise as nw
from nearwise.cli.wording import start_command, with_flags

OPTIONS = ["--keep", "--bend", "--dim", "--kind", "--quote", "--decimal", "--time-budget"]


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("The model's id, pass keep=.", "The model's id, pass --keep."),
        ("Only with bend=True.", "Only with --bend."),
        ("Set n_components=300 or so.", "Set --dim 300 or so."),
        ("time_budget left no time.", "--time-budget left no time."),
        ("Pass kinds={COL: 'text'}.", "Pass --kind COL=text."),
        ("Pass quote='none', or quote='\"' then.", "Pass --quote none, or --quote '\"' then."),
        ("Pass decimal=',' to read_table, or not.", "Pass --decimal ,, or not."),
        ("Fit again with encoder=.", "Fit again with 'nearwise fit --encoder'."),
    ],
)
def test_a_parameter_becomes_its_flag(message, shown):
    start_command(OPTIONS, [])
    assert with_flags(message) == shown


@pytest.mark.parametrize(
    "message",
    [
        "Column 'a keep= b' and \"it's time_budget\" and ' to read_table' are empty.",
        "Cannot read keep=1.csv or data/bend=True/time_budget.",
        "Use PCA(n_components=...), keep the rest, and pass warm_start=True.",
    ],
)
def test_other_text_stays(message):
    start_command(OPTIONS, ["keep=1.csv"])
    assert with_flags(message) == message


def test_each_way_in_is_told_of_its_own_option(run):
    Path("header=1.csv").write_text('a,header=2\n1,"1,200"\n2,"3,400"\n3,"5,600"\n')
    shown = run("cluster header=1.csv --clusters 2").err
    assert "Cannot read header=1.csv. In column 'header=2'" in shown
    assert "Pass --decimal . or --decimal ," in shown
    assert "read_table" not in shown
    with pytest.raises(ValueError, match=r"Pass decimal='\.' or decimal=',' to read_table"):
        nw.TableEncoder().fit(pd.read_csv("header=1.csv"))


def test_the_library_names_no_flag():
    root = Path(nw.__file__).parent
    for path in set(root.rglob("*.py")) - set(root.glob("cli/**/*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                text = str(node.value).replace("--revision", "")  # an option of hf download
                assert not re.search(r"(?<![\w-])--[a-z]", text), f"{path}:{node.lineno}"
