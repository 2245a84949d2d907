"""Fits on a real cluster of worker processes, on this machine."""

import json
import pickle
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.base import clone

import nearwise as nw
import plain
import records
from custom_learner import PCCA
from nearwise.cli import main
from nearwise.engine.blocks import engine as block_engine
from nearwise.engine.blocks import runners
from nearwise.engine.blocks.checks import check_blocks
from nearwise.engine.opening import open_engine
from nearwise.io.read import parquet
from nearwise.learn.solvers.progress import Progress
from samples import hidden_classes, judged_pairs

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def lazy(X):
    return da.from_array(X, chunks=(350, 4))


def objective(name, metric, X, y):
    D = plain.gaps(metric.transform(X))
    if name == "LMNN":
        return plain.lmnn_objective(D, y, plain.targets(X, y, 3))
    if name == "NCA":
        return plain.nca_objective(metric.transform(X), y)
    return np.sum((plain.softmax(-D, axis=1) @ y - y) ** 2)


@pytest.mark.parametrize("name", ["LMNN", "NCA", "MLKR"])
def test_the_objective_is_that_of_one_machine(name, client):
    X, y = hidden_classes(n=1000, d=6, blur=0.35)
    spread = getattr(nw, name)().fit(lazy(X), da.from_array(y))
    local = getattr(nw, name)().fit(X, y)
    assert objective(name, spread, X, y) == pytest.approx(objective(name, local, X, y), rel=0.02)
    assert spread.objective_ == pytest.approx(local.objective_, rel=0.02)


@pytest.mark.parametrize("name", ["PCA", "LDA", "RCA", "GMML", "LFDA", "Covariance"])
def test_formulas_give_what_one_machine_gives(name, client):
    X, y = hidden_classes(n=1000)
    X, y = X[np.argsort(y, kind="stable")], [None] * 400 + np.sort(y)[400:].tolist()
    spread, local = (getattr(nw, name)().fit(rows, y).transform(X[:50]) for rows in (lazy(X), X))
    assert_allclose(pdist(spread), pdist(local), rtol=1e-6)


@pytest.mark.parametrize(
    "learner",
    [
        nw.ITML(),
        nw.MMC(),
        nw.MMC(diagonal=True),
        nw.LSML(),
        nw.BoostMetric(corrective=True, trace_weight=0.1),
        nw.SCML(n_basis=8, tol=0.1),
        nw.CosineNCA(),
    ],
    ids=repr,
)
def test_pair_losses_and_minibatches_reach_what_one_machine_reaches(learner, client):
    X, y = hidden_classes(n=400, blur=0.35)
    y = y if isinstance(learner, nw.CosineNCA) else judged_pairs(y, m=30)
    spread, local = (clone(learner).fit(rows, y).objective_ for rows in (lazy(X), X))
    assert spread == pytest.approx(local, rel=0.01)


@pytest.mark.parametrize("name", ["LDA", "NCA"])
@pytest.mark.parametrize("form", ["frame", "array"])
def test_labels_stay_with_rows_that_come_in_a_new_order_each_time(name, form, client):
    import dask.dataframe as dd

    X, y = hidden_classes(n=300)
    table = pd.DataFrame(X).add_prefix("c").assign(kind=y)
    rows = dd.from_pandas(table, 3).map_partitions(lambda part: part.sample(frac=1))
    rows = rows.merge(dd.from_pandas(pd.DataFrame({"kind": [0, 1, 2], "label": [2, 0, 1]}), 2))
    if form == "array":
        rows = rows.to_dask_array()
    given = (rows[:, :5], rows[:, 6]) if form == "array" else (rows[list(table)[:5]], rows["label"])
    L = getattr(nw, name)().fit(*given).components_
    assert plain.nearest_accuracy(X @ L.T, y) > 0.95


def test_arrays_from_separate_runs_of_a_shuffle_are_refused(client):
    import dask.dataframe as dd

    X, y = hidden_classes()
    rows = dd.from_pandas(pd.DataFrame(X).add_prefix("c").assign(kind=y), 2).shuffle("c1")
    with pytest.raises(ValueError, match="separate runs"):
        nw.LDA().fit(rows[["c0", "c2"]].values, rows["kind"].values)


def test_transform_computes_nothing_until_asked(client):
    X, y = hidden_classes(n=1000)
    metric = nw.PCA(n_components=2).fit(X, y)
    assert metric.transform(lazy(X).map_blocks(lambda _: 1 / 0, meta=X[:0])).shape == (1000, 2)
    assert_allclose(metric.transform(lazy(X)).compute(), metric.transform(X))


def test_a_step_moves_a_map_and_a_gradient_and_no_rows_come_back(client, monkeypatch):
    steps, answers = [], []
    later, results = runners.Cluster.later, runners.Cluster.results

    def sending(self, function, *arguments, **options):
        if function is block_engine._work and arguments[2] == "evaluate":
            steps.append(len(pickle.dumps([a for a in arguments if isinstance(a, np.ndarray)])))
        return later(self, function, *arguments, **options)

    def fetching(self, handles):
        answers.extend(fetched := results(self, handles))
        return fetched

    monkeypatch.setattr(runners.Cluster, "later", sending)
    monkeypatch.setattr(runners.Cluster, "results", fetching)
    nw.NCA().fit(*(lambda X, y: (lazy(X), y))(*hidden_classes(n=1000, d=7)))
    assert 0 < max(steps) < 7 * 7 * 8 + 300

    def arrays(answer):
        is_nested = isinstance(answer, tuple | list)
        return [a for part in answer for a in arrays(part)] if is_nested else [answer]

    assert max(len(a) for a in arrays(answers) if np.shape(a)[1:] == (7,)) <= 7


@pytest.fixture
def many_rows(monkeypatch):
    """Few rows are treated as many are: they lie on the workers' disks, and edges go to them."""
    monkeypatch.setattr(block_engine, "_ROUTED_CELLS", 0)
    monkeypatch.setattr(block_engine, "_DEPTH", 2)
    monkeypatch.setattr(runners, "_MEMORY_SHARE", 0)


def files_of_rows(client):
    """How many each worker has on its disk."""
    folders = client.run(lambda dask_worker: dask_worker.local_directory).values()
    return [len(list(Path(folder).glob("nearwise-*"))) for folder in folders]


@pytest.mark.usefixtures("many_rows")
def test_edges_that_go_to_their_rows_give_the_plain_gradient_wherever_chunks_lie(client):
    X, y = hidden_classes(n=700, d=6, blur=0.35)
    L, anchors = np.random.default_rng(0).normal(size=(3, 6)), np.arange(699, 0, -3)
    D = plain.gaps(X @ L.T)[anchors]
    pairs = np.column_stack([anchors.repeat(5), np.argsort(D)[:, :5].ravel()])
    U, lengths = plain.differences(X, pairs), np.sort(D)[:, :5].ravel()
    is_same, gradients = np.equal(*y[pairs.T]), []

    def loss(D, edges):
        slopes = D * (edges.y[edges.heads] == edges.y[edges.rows].repeat(5))
        return slopes @ D / 2, slopes

    for worker in client.nthreads():
        rows = client.persist(da.from_array(X, (100, 6)) + 0, workers=[worker])
        with open_engine(check_blocks(rows, nw.NCA()), y, n_jobs=1, anchors=anchors) as engine:
            edges = engine.nearest(L, 5)
            value, gradient = engine.evaluate(L, edges, loss)
            assert_allclose(engine.distances(L, edges), lengths)
            assert engine.value(2 * L, edges, loss) == pytest.approx(16 * value)
            assert min(files_of_rows(client)) >= 6  # three chunks, and their heads
        gradients.append(gradient)
    assert value == pytest.approx(is_same @ lengths**2 / 2)
    assert_allclose(gradients[0], 2 * L @ (U.T * lengths * is_same @ U))
    assert np.array_equal(*gradients)


@pytest.mark.usefixtures("many_rows")
def test_a_fit_from_the_workers_disks_leaves_no_file(client):
    X, y = hidden_classes(n=1000, d=6, blur=0.35)
    spread = nw.NCA().fit(lazy(X), y)
    assert spread.objective_ == pytest.approx(nw.NCA().fit(X, y).objective_, rel=1e-3)
    deadline = time.monotonic() + 20
    while any(files_of_rows(client)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_regression_fetches_its_rows_only_to_predict_or_save(client, tmp_path):
    X, y = hidden_classes(n=500)
    model = nw.MLKR(alpha=1).fit(lazy(X), y)
    assert isinstance(model.embedding_, da.Array)
    nw.save(model, tmp_path / "model.nw")
    assert_allclose(nw.load(tmp_path / "model.nw").predict(X), model.predict(X))
    assert model.score(X, y) > 0.95


def test_other_learners_refuse_to_gather_the_rows(client):
    X, y = hidden_classes()
    with pytest.raises(ValueError, match=r"X\.compute"):
        nw.SDML().fit(lazy(X), y)


@pytest.mark.parametrize(("target", "method"), [("KIND", "NCA"), ("size", "MLKR")])
def test_the_command_line_fits_a_folder_of_parquet_files(target, method, client, tmp_path, capsys):
    X, y = hidden_classes(n=900, d=8)
    table = pd.DataFrame(X).add_prefix("c").assign(kind=np.array(["ash", "elm", "Oak"])[y])
    table = table.assign(size=y + 0.5, note="x")
    table.loc[::50, ["kind", "size"]] = None
    (tmp_path / "rows").mkdir()
    for first in 0, 300, 600:
        table[first : first + 300].to_parquet(tmp_path / "rows" / f"{first}.parquet")
    line = ["fit", tmp_path / "rows", "--target", target, "-o", tmp_path / "model.nw", "--json"]
    line += ["--ignore", "size" if target == "KIND" else "kind"]
    line += ["--method", method, "--scheduler", client.scheduler.address]
    with distributed.get_task_stream(client) as tasks, pytest.raises(SystemExit, match="0"):
        main([*map(str, line)])
    assert any("nearwise" in str(task["key"]) for task in tasks.data)
    result = json.loads(capsys.readouterr().out)
    assert (result["method"], result["outcome"]) == (method, "helped")
    assert result["n_rows"] == 882
    assert result["features"] == list(table)[:8]
    assert plain.nearest_accuracy(nw.load(tmp_path / "model.nw").transform(table), y) > 0.95


def test_the_winner_of_a_race_on_a_sample_is_fitted_on_all_rows(client, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "SAMPLE_ROWS", 200)
    X, y = hidden_classes(n=700, d=12)
    table = pd.DataFrame(X).add_prefix("c").assign(wood=["ash", "elm"] * 350, kind=y)
    table.to_parquet(tmp_path / "t.parquet", row_group_size=400)
    line = ["fit", tmp_path / "t.parquet", "--target", "kind", "-o", tmp_path / "m.nw"]
    with pytest.raises(SystemExit, match="0"):
        main([*map(str, line), "--scheduler", client.scheduler.address])
    model = nw.load(tmp_path / "m.nw")
    assert (model.n_rows_, model.verdict_.n_held_out) == (700, 50)
    assert plain.nearest_accuracy(model.transform(table), y) > 0.95
    address = client.scheduler.address
    with pytest.warns(UserWarning, match="a sample of 200 |alone predicts"):
        in_python = nw.fit_file(nw.AutoMetric(), tmp_path / "t.parquet", "kind", scheduler=address)
    assert (in_python.n_rows_, in_python.method_) == (700, model.method_)


def test_a_learner_from_outside_runs_on_the_cluster(client):
    X, y = hidden_classes(n=400, blur=0.35)
    spread, local = (PCCA().fit(rows, judged_pairs(y)) for rows in (lazy(X), X))
    assert spread.objective_ == pytest.approx(local.objective_, rel=1e-3)


def test_records_are_compared_on_the_cluster_with_the_same_result(client, monkeypatch):
    left, right, _ = records.products(60)
    with distributed.get_task_stream() as tasks:
        spread = nw.Matcher().fit(left, to=right).match(left, to=right)
    assert len(tasks.data) >= 6
    monkeypatch.setattr("nearwise.engine.blocks.runners.current_client", lambda: None)
    pd.testing.assert_frame_equal(spread, nw.Matcher().fit(left, to=right).match(left, to=right))


@pytest.mark.parametrize("size", ["few_rows", "many_rows"])
def test_a_worker_killed_in_the_middle_changes_nothing(size, client, monkeypatch, request):
    client.wait_for_workers(2)
    if size == "many_rows":
        request.getfixturevalue(size)
    X, y = hidden_classes(n=1000, d=6, blur=0.35)
    calm, record = nw.LMNN().fit(lazy(X), y), Progress.record
    victim = psutil.Process(min(client.run(lambda: psutil.Process().pid).values()))

    def record_and_kill(progress, value):
        if progress.n_iter == 2:
            victim.kill()
        record(progress, value)

    monkeypatch.setattr(Progress, "record", record_and_kill)
    assert np.array_equal(nw.LMNN().fit(lazy(X), y).components_, calm.components_)
    assert not victim.is_running()


def test_an_adaptive_cluster_with_no_worker_is_woken_or_refused(monkeypatch):
    X, y = hidden_classes()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(
            n_workers=0, processes=False, protocol="tcp://", **local
        ) as cluster,
        distributed.Client(cluster),
    ):
        monkeypatch.setattr(runners, "_PATIENCE", 0.1)
        with pytest.raises(ValueError, match="no worker"):
            nw.LDA().fit(lazy(X), y)
        monkeypatch.undo()
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=100)
        assert_allclose(nw.LDA().fit(lazy(X), y).components_, nw.LDA().fit(X, y).components_)
