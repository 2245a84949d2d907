import base64
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.distance import cdist, pdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import nearwise as nw
from clients import by_label, nearest, ok, refused, teach
from samples import remarks
from text_models import save_model

SAVED = Path(__file__).parents[1] / "io" / "saved"


def test_both_distances_give_the_true_neighbours_and_their_reasons(serve, trees):
    X = trees.drop(columns="kind")
    nw.save(metric := nw.LDA().fit(X, trees["kind"]), "lda.nw")
    client = serve("trees.csv", model="lda.nw", id_column="tag")
    for distance, E in ("plain", scale(X)), ("learned", metric.transform(X)):
        gaps = cdist(E[[7]], E)[0]
        found = nearest(client, id="t7", k=4, distance=distance, explain=True)
        assert [row["id"] for row in found] == [f"t{row}" for row in gaps.argsort()[1:5]]
        assert_allclose([row["score"] for row in found], np.sort(gaps)[1:5])
    assert {row["why"][0]["name"] for row in found} == {"c0"}
    [own] = nearest(client, cells=X.iloc[7].astype(str).to_dict(), k=1)
    assert (own["id"], own["score"]) == ("t7", pytest.approx(0, abs=1e-6))
    # This metric has two dimensions, so its map loses nothing.
    points = {point["id"]: point["place"] for point in ok(client.get("/map"))}
    assert_allclose(pdist([points[f"t{row}"] for row in range(150)]), pdist(E), atol=1e-6)
    assert found[0]["place"] == pytest.approx(points[found[0]["id"]])
    assert [row["id"] for row in ok(client.get("/rows?containing=t14&k=2"))] == ["t14", "t140"]
    gaps = np.abs(X["c0"] - 1) * np.linalg.norm(metric.components_[:, 0])
    assert_allclose([row["score"] for row in nearest(client, cells={"c0": 1})], np.sort(gaps)[:5])


@pytest.mark.parametrize(
    ("route", "query", "message"),
    [
        ("search", {"id": 150}, "404 No row has the id '150'"),
        ("search", {"id": 1, "k": 101}, "422 In k: .* 100"),
        ("search", {"id": 1, "text": "a"}, "422 .*exactly one"),
        ("search", {"text": "a"}, "422 .*holds id or cells"),
        ("search", {"cells": {"c9": 1}}, "422 There is no column 'c9'"),
        ("search", {"cells": {"c0": "tall"}}, "422 In 'c0', 'tall' cannot be read as a n[^-]*'-?"),
        ("search", {"cells": {}}, "422 The new row is empty"),
        ("predict", {"id": 1}, "409 .*--target"),
        ("match", {"id": 1}, "409 .*two tables"),
    ],
)
def test_a_bad_query_gets_a_sentence(serve, trees, route, query, message):
    client = serve("trees.csv", ignore=["tag"])
    assert re.match(message, refused(client.post(f"/{route}", json=query)))


def test_an_interval_is_given_only_for_the_target_that_it_was_measured_on(serve):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["x", "y"])
    table.assign(other=1000 * table["y"]).to_csv("t.csv", index=False)
    nw.save(nw.fit_file(nw.AutoMetric(learner=nw.PCA()), "t.csv", "y", ignore=["other"]), "m.nw")
    for target, code in (None, 200), ("Y", 200), ("other", 422):
        client = serve("t.csv", model="m.nw", target=target)
        assert client.post("/predict", json={"id": 0, "coverage": 0.5}).status_code == code


def test_a_metric_predicts_from_the_nearest_rows_with_a_target(serve):
    table = {"x": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9.5], "y": [1.5, *[None] * 7, 2.5, 9.5]}
    pd.DataFrame(table).assign(z=[*"aabbbbbbbb"]).to_csv("t.csv", index=False)
    client = serve("t.csv", target="y", ignore=["z"])
    result = ok(client.post("/predict", json={"cells": {"x": 0.2}, "k": 2, "explain": True}))
    assert (result["prediction"], [row["id"] for row in result["evidence"]]) == (2, ["0", "8"])
    assert "Too few rows" in refused(
        client.post("/predict", json={"cells": {"x": 1}, "coverage": 0.9})
    )
    result = ok(serve("t.csv", target="z", ignore=["y"]).post("/predict", json={"cells": {"x": 0}}))
    assert (result["prediction"], result["probability"]) == ("a", pytest.approx(2 / 3))


@pytest.mark.filterwarnings("ignore:.* lie far from all training rows")
@pytest.mark.parametrize("name", ["autoclassifier", "autoregressor"])
def test_a_predictor_gives_what_it_gives_in_python(serve, name):
    rows, model = pd.read_csv(SAVED / "rows.csv"), nw.load(path := SAVED / "1" / f"{name}.nw")
    client, is_real = serve(str(SAVED / "rows.csv"), model=path), name == "autoregressor"
    result = ok(client.post("/predict", json={"id": 2, "coverage": 0.5 if is_real else None}))
    if is_real:
        assert_allclose(result["interval"], model.predict_interval(rows[2:3], 0.5)[0])
    else:
        assert result["prediction"] == str(model.predict(rows[2:3])[0])
        assert result["probability"] == pytest.approx(model.predict_proba(rows[2:3]).max())
    assert nearest(client, id=2, explain=True)[0]["why"]
    assert refused(client.get("/question")).startswith("409")
    with pytest.raises(ValueError, match="takes no --answers"):
        serve(str(SAVED / "rows.csv"), model=path, answers="a.csv")


def test_rows_of_numbers_take_a_vector(serve, trees):
    np.save("X.npy", X := trees.drop(columns="kind").to_numpy())
    nw.save(make_pipeline(nw.PCA(n_components=2)).fit(X), "pca.nw")
    client = serve("X.npy", model="pca.nw")
    assert nearest(client, vector=X[9].tolist(), distance="plain", explain=True)[0]["id"] == "9"
    assert nearest(serve("X.npy"), vector=X[9].tolist())[0]["id"] == "9"
    assert "has 2 numbers" in refused(client.post("/search", json={"vector": [1, 2]}))


def test_lines_of_text_are_searched_by_a_typed_query(serve, tmp_path):
    lines = ["Reset your password, please", "Track a parcel", "Close your account"]
    (tmp_path / "faq.txt").write_text("\n".join(lines))
    with pytest.warns(UserWarning, match="as one text"):
        client = serve("faq.txt")
    found = nearest(client, text="my pasword needs a RESET", explain=True)
    assert (len(found), found[0]["id"], [*found[0]["cells"].values()]) == (3, "0", lines[:1])
    assert [reason["name"] for reason in found[0]["why"]] == ["reset"]


def test_a_search_adapter_ranks_as_its_index_does(serve):
    table = remarks(60)[0]
    documents = ["A locked password", "A parcel's courier", "A refund of money"]
    links = nw.Links(np.column_stack([range(60), np.arange(60) % 3]), documents, n_rows=60)
    nw.save(
        adapter := nw.SearchAdapter(nw.TextEncoder(n_components=16)).fit(table["note"], links),
        "s.nw",
    )
    pd.DataFrame({"id": [*"abc"], "text": documents}).to_csv("docs.csv", index=False)
    client = serve("docs.csv", model="s.nw")
    [scores], [rows] = nw.Index(adapter).add(documents).search(["my money"], 3)
    found = nearest(client, text="my money")
    assert [row["id"] for row in found] == ["abc"[row] for row in rows]
    assert_allclose([row["score"] for row in found], scores)
    assert nearest(client, text="my money", distance="plain")[0]["id"] == "c"


@pytest.mark.parametrize("name", ["dot", "euclidean"])
def test_the_plain_side_of_an_adapter_is_its_models_similarity(serve, name, tmp_path):
    folder, model = save_model(tmp_path, similarity_fn_name=name)
    documents = ["a", "b", "c", "a b", "b c a", "c c c c", "q p", "a a b b q"]
    queries = [f"{a} {b} {c} :" for a in "abc" for b in "abc" for c in "abc"]
    links = nw.Links([[row, row // 9] for row in range(27)], documents, n_rows=27)
    nw.save(nw.SearchAdapter(nw.TextEncoder(folder, cache_dir=False)).fit(queries, links), "s.nw")
    pd.DataFrame({"id": [*"01234567"], "text": documents}).to_csv("docs.csv", index=False)
    found = nearest(serve("docs.csv", model="s.nw"), text="b q", distance="plain")
    [scores] = model.similarity(model.encode(["b q"]), model.encode(documents)).numpy()
    assert [int(row["id"]) for row in found] == np.argsort(-scores)[: len(found)].tolist()


@pytest.mark.parametrize("has_network", [False, True])
def test_images_are_shown_searched_and_taught(serve, patches, has_network, request):
    encoder = str(request.getfixturevalue("tiny_network")) if has_network else None
    client = serve("patches", encoder=encoder)
    sent = base64.b64encode((patches / "red/4.png").read_bytes()).decode()
    own, other = nearest(client, image=sent, k=2, explain=True)
    assert (own["id"], own["score"]) == ("red/4.png", pytest.approx(0, abs=1e-5))
    assert other["why"][0]["name"].split()[0] in (
        ("first", "layer", "last") if has_network else ("top", "middle", "bottom")
    )
    shown = np.asarray(Image.open(io.BytesIO(client.get(own["image"]).content)), float)
    assert np.abs(shown - np.asarray(Image.open(patches / "red/4.png"))).mean() < 10
    assert refused(client.post("/search", json={"image": sent[:80]})).startswith("422")
    teach(client, 4, by_label)
    again = serve("patches", model="model.nw", answers="none.csv")
    taught, loaded = ([row["score"] for row in nearest(c, image=sent)] for c in (client, again))
    assert_allclose(taught, loaded, atol=1e-5)
    assert ok(again.post("/predict", json={"image": sent}))["prediction"] == "red"


def test_no_file_outside_the_folder_is_served(serve, patches, tmp_path):
    Image.new("RGB", (12, 12)).save(tmp_path / "private.png")
    (patches / "a-link.png").symlink_to(tmp_path / "private.png")
    client = serve("patches")
    [link] = ok(client.get("/rows?containing=link"))
    paths = link["image"], "images/17", "images/-1", "images/..%2Fprivate.png", "static/..%2Fapp.py"
    assert {client.get(path).status_code for path in paths} == {404}
    assert client.get("images/1").headers["content-type"] == "image/jpeg"
