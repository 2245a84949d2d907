from typing import NamedTuple

import pandas as pd
import pytest

from nearwise.cli import main
from samples import hidden_classes


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in a fresh folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def trees(tmp_path):
    X, y = hidden_classes(n=160, d=12)
    table = pd.DataFrame(X).add_prefix("c").assign(kind=[("ash", "elm", "oak")[c] for c in y])
    table = table.assign(tag=[f"{row:04}" for row in range(160)], site="north", year=2020)
    table.to_csv(tmp_path / "trees.csv", index=False)
    return table
