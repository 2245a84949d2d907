import json

import pandas as pd

import nearwise as nw
from samples import remarks


def write(name):
    table, y = remarks(90)
    table.assign(topic=y, word=["oak", "oaks"] * 45).to_csv(name, index=False)
    return table


def test_free_text_is_shown_learned_from_and_reported(run, tmp_path):
    write("t.csv")
    columns = json.loads(run("inspect t.csv --kind word=text --keep chatter --json").out)["columns"]
    kinds = {column["column"]: column["kind"] for column in columns}
    assert [kinds[name] for name in ("note", "word", "chatter")] == ["text", "text", "category"]
    fit = run("fit t.csv --target topic --kind word=text --method lda -o m.nw --report r.html")
    assert fit.code == 0, fit.err
    assert "note " in (tmp_path / "r.html").read_text()
    assert run("transform m.nw t.csv -o out.csv").code == 0
    expected = nw.load("m.nw").transform(pd.read_csv("t.csv"))
    assert abs(pd.read_csv("out.csv").to_numpy()[:, -2:] - expected).max() < 1e-5


def test_the_encoder_flag_reaches_the_model(run, tmp_path):
    write("t.csv")
    (tmp_path / "empty").mkdir()
    for command in "fit -o m.nw", "compare":
        result = run(f"{command} t.csv --target topic --encoder empty")
        assert result.code != 0
        assert "'empty' lacks weights" in " ".join(result.err.split())
