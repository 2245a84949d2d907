"""Each export, in its real runtime, finds the neighbours that nearwise finds."""

import faiss
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import normalize

import nearwise as nw
from samples import hidden_classes

ROWS, LABELS = hidden_classes(n=140, blur=0.4)
X, y, QUERIES = ROWS[:120] + 3, LABELS[:120], ROWS[120:] + 3
MODELS = {
    "uncentred": lambda: nw.LMNN(n_components=3).fit(X, y),
    "centred": lambda: nw.PCA(whiten=True).fit(X),
    "unit output": lambda: nw.CosineNCA().fit(X, y),
    "race": lambda: nw.AutoMetric().fit(X, y),
    "one learner": lambda: nw.AutoMetric(learner=nw.CosineNCA()).fit(X, y),
    "unit input": lambda: nw.AutoMetric(n_components=4).fit(X, y),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    model = MODELS[request.param]()
    if request.param == "unit input":
        model.map_ = type(model.map_)(model.map_.centre / 9, model.map_.matrix, True, True)
    return model


def test_numpy(model, tmp_path):
    nw.export(model, tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz", allow_pickle=False) as saved:
        E = ((normalize(X) if saved["normalize_input"] else X) - saved["centre"]) @ saved[
            "matrix"
        ].T
        assert_allclose(
            normalize(E) if saved["normalize_output"] else E, model.transform(X), atol=1e-9
        )


def run_onnx(path, rows):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(["embedding"], {"X": rows.astype(np.float32)})[0]


def test_onnx(model, tmp_path):
    nw.export(model, tmp_path / "m.onnx")
    rows, queries = (run_onnx(tmp_path / "m.onnx", part) for part in (X, QUERIES))
    assert_allclose(rows, model.transform(X), atol=1e-4 * np.abs(rows).max())
    assert_array_equal(
        nw.Index().add(rows).search(queries)[1], nw.Index(model).add(X).search(QUERIES)[1]
    )


def test_faiss(model, tmp_path):
    nw.export(model, tmp_path / "m.faiss", X[:100])
    index = faiss.read_index(str(tmp_path / "m.faiss"))
    index.add(X[100:])
    squares, rows = index.search(QUERIES, 5)
    distances, expected = nw.Index(model).add(X).search(QUERIES)
    assert_array_equal(rows, expected)
    assert_allclose(squares, distances**2, atol=1e-4 * squares.max())


def test_a_table_model_takes_encoded_columns_and_fills_gaps(tmp_path):
    table = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "w": np.where(X[:, 2] > 3, "hi", "lo")})
    model = nw.AutoMetric().fit(table, y)
    assert nw.export(model, tmp_path / "m.onnx") == ["u", "v", "w=hi", "w=lo"]
    expected = model.transform(pd.DataFrame({"u": [4.0], "v": np.nan, "w": "lo"}))
    assert_allclose(
        run_onnx(tmp_path / "m.onnx", np.array([[4, np.nan, 0, 1]])), expected, atol=1e-4
    )


def test_a_bent_metric_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Only a linear metric"):
        nw.export(nw.Kernelized().fit(X, y), tmp_path / "m.npz")


def test_an_index_reranks_the_candidates_of_another():
    metric, theirs = nw.LMNN().fit(X, y), faiss.IndexFlatL2(5)
    theirs.add(X)
    candidates = theirs.search(QUERIES, 30)[1]
    candidates[:, 0], candidates[:, 1] = -1, candidates[:, 2]
    distances, rows = nw.Index(metric).add(X[:50]).add(X[50:]).rerank(QUERIES, candidates, k=4)
    D = metric.pairwise_distances(QUERIES, X)
    expected = [
        sorted(line[2:], key=gaps.__getitem__)[:4] for line, gaps in zip(candidates, D, strict=True)
    ]
    assert_array_equal(rows, expected)
    assert_allclose(distances, np.take_along_axis(D, rows, axis=1))
