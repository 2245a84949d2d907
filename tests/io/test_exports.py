"""Each export, in its real runtime, finds the neighbours that nearwise finds."""

import faiss
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import preprocessing
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import nearwise as nw
from nearwise.compat import metric_learn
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
    "drop-in": lambda: metric_learn.LFDA(n_components=3).fit(X, y),
    "standard": lambda: piped(preprocessing.StandardScaler(), nw.CosineNCA()),
    "no mean": lambda: piped(preprocessing.StandardScaler(with_mean=False), nw.PCA()),
    "min-max": lambda: piped(preprocessing.MinMaxScaler((1, 3)), "passthrough", nw.LDA()),
    "robust": lambda: piped(preprocessing.RobustScaler(), metric_learn.Covariance()),
    "scaled last": lambda: piped(nw.PCA(n_components=4), preprocessing.MaxAbsScaler()),
    "encoder": lambda: piped(nw.TableEncoder(), nw.PCA(n_components=4), nw.LDA()),
    "unit ends": lambda: piped(preprocessing.Normalizer(), nw.PCA(), preprocessing.Normalizer()),
}


def piped(*steps):
    return make_pipeline(*steps).fit(X, y)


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


def exported_neighbours(path, rows):
    """Each row's five nearest, by the format's own runtime."""
    if path.suffix == ".faiss":
        index = faiss.read_index(str(path))
        if not index.ntotal:
            index.add(rows)
        # FAISS takes matrix products only for many queries.
        return index.search(np.tile(rows, (200_000 // rows.size + 1, 1)), 5)[1][: len(rows)]
    if path.suffix == ".onnx":
        E = run_onnx(path, rows)
    else:
        with np.load(path) as saved:
            rows = np.where(np.isnan(rows), saved.get("fill", 0), rows)
            rows = normalize(rows * saved["used"]) if saved["normalize_input"] else rows
            E = (rows - saved["centre"]) @ saved["matrix"].T
            E = normalize(E) if saved["normalize_output"] else E
    return cdist(E, E).argsort(axis=1)[:, :5]


def recall(path, model, rows):
    E = model.transform(rows)
    truth = cdist(E, E).argsort(axis=1)[:, :5]
    found = exported_neighbours(path, np.asarray(rows))
    return (found[:, :, None] == truth[:, None]).any(axis=2).mean()


def far_rows(offset, n=400):
    rows, labels = hidden_classes(n=n, d=6, blur=0.4)
    rows[:, 0] = np.round(rows[:, 0] * 64) / 64 + offset
    return rows, labels


@pytest.mark.parametrize(
    ("suffix", "offset", "with_rows"),
    [
        (".npz", 1e5, False),
        (".onnx", 2020, False),
        (".onnx", 1e5, True),
        (".faiss", 2020, False),
        (".faiss", 1e5, True),
    ],
)
def test_a_column_far_from_zero_keeps_the_neighbours(suffix, offset, with_rows, tmp_path):
    rows, labels = far_rows(offset)
    model, path = nw.Covariance().fit(rows, labels), tmp_path / f"m{suffix}"
    nw.export(model, path, rows if with_rows else None)
    assert recall(path, model, rows) > 0.99


def test_clumps_far_from_each_other_keep_their_neighbours(tmp_path):
    rows = far_rows(np.arange(400) % 2 * 20_000)[0]
    nw.export(model := nw.PCA().fit(rows), path := tmp_path / "m.faiss", rows)
    assert recall(path, model, rows) > 0.99


@pytest.mark.parametrize("suffix", [".onnx", ".faiss"])
def test_an_export_that_loses_the_neighbours_says_so(suffix, tmp_path):
    path, rows = tmp_path / f"m{suffix}", far_rows(0)[0]
    model = nw.Covariance().fit(rows)
    with pytest.raises(ValueError, match="true neighbours"):
        nw.export(model, path, rows + 1e9)
    assert not path.exists()
    with pytest.warns(UserWarning, match="true neighbours"):
        nw.export(model, path, rows + 1e7)
    assert 0.4 < recall(path, model, rows + 1e7) < 0.98
    table = pd.DataFrame(rows).add_prefix("c").assign(c2=rows[:, 2] + 1e9)
    with pytest.warns(UserWarning, match="'c2' is so far from zero"):
        nw.export(make_pipeline(nw.TableEncoder(), nw.PCA()).fit(table), path)


@pytest.mark.parametrize("suffix", [".onnx", ".faiss"])
@pytest.mark.parametrize("count", [1, 3, 120])
def test_few_or_equal_rows_pass_the_check(suffix, count, tmp_path):
    assert nw.export(nw.PCA().fit(X), tmp_path / f"m{suffix}", X[np.arange(count) % 4])


@pytest.mark.parametrize("suffix", [".npz", ".onnx", ".faiss"])
@pytest.mark.parametrize("unit_input", [False, True])
@pytest.mark.filterwarnings("ignore:Left out")
def test_a_table_of_numbers_keeps_its_unused_columns(suffix, unit_input, tmp_path):
    table, path = pd.DataFrame(X).add_prefix("c"), tmp_path / f"m{suffix}"
    table.insert(0, "id", np.arange(len(X)))
    table.insert(3, "flat", 7.0)
    table.insert(5, "empty", np.nan)
    steps = [preprocessing.Normalizer()] * unit_input
    model = make_pipeline(nw.TableEncoder(standardize=False), *steps, nw.Covariance()).fit(table)
    if unit_input and suffix == ".npz":
        with pytest.warns(UserWarning, match="Set those to 0"):
            columns = nw.export(model, path)
    else:
        columns = nw.export(model, path, None if suffix == ".npz" else table)
    assert columns == list(table)
    assert recall(path, model, table) > 0.99


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([preprocessing.MinMaxScaler(clip=True)], "MinMaxScaler is not one"),
        ([preprocessing.Normalizer("l1")], "Normalizer is not one"),
        ([preprocessing.StandardScaler(), preprocessing.Normalizer()], "between two steps"),
    ],
)
def test_a_bent_pipeline_is_refused(steps, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        nw.export(piped(*steps, nw.LDA()), tmp_path / "m.npz")
