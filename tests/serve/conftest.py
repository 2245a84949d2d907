import operator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from nearwise.cli.arguments.exploring import Serve
from nearwise.cli.serve_files import beside_answers, start_teaching, titles
from nearwise.cli.serve_input import read_dataset
from nearwise.cli.wording import start_command, with_flags
from nearwise.serve.app import create_app
from samples import hidden_classes

PATHS = "right", "model", "answers"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Serve files of a fresh folder within this process, and return a client."""
    monkeypatch.chdir(tmp_path)
    start_command(["--target", "--search"], [])

    def serve(data, *, token=None, run=operator.call, **flags):
        flags |= {name: Path(flags[name]) for name in PATHS if flags.get(name)}
        dataset = read_dataset(options := Serve(data=Path(data), **flags))
        if teaching := start_teaching(dataset, options, run):
            stack.callback(teaching.close)
            stack.callback(teaching.settled)
        review = beside_answers(options, "review.jsonl")
        app = create_app(titles(options), dataset, teaching, token, with_flags, review)
        return stack.enter_context(TestClient(app, "http://localhost:8000"))

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def trees(tmp_path):
    """Only `c0` tells the `kind`."""
    X, y = hidden_classes(n=150, d=6)
    table = pd.DataFrame(X).add_prefix("c").assign(kind=[("ash", "elm", "oak")[c] for c in y])
    table.set_axis([f"t{row}" for row in range(150)]).to_csv(
        tmp_path / "trees.csv", index_label="tag"
    )
    return table


@pytest.fixture
def patches(tmp_path):
    """Noise in one of two hues."""
    for number, noise in enumerate(np.random.default_rng(0).integers(160, size=(16, 12, 12, 3))):
        (folder := tmp_path / "patches" / ("red", "green")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        pixels = noise + 90 * (np.arange(3) == number % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    return tmp_path / "patches"
