from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import normalize

import nearwise as nw
from nearwise.core.devices import find_device, own_settings
from samples import bars, hidden_classes

torch = pytest.importorskip("torch")
NAMES = ["LMNN", "NCA", "MCML", "MLKR", "ITML", "MMC", "CosineNCA", "LSML", "BoostMetric", "SCML"]


@pytest.mark.parametrize("name", NAMES)
def test_a_tensor_is_fitted_on_its_device_to_the_same_objective(name, device, monkeypatch):
    from nearwise.engine.cpu import engine as cpu

    X, y = hidden_classes(n=500, d=6, blur=0.35)
    usual = getattr(nw, name)().fit(X, y)
    monkeypatch.delattr(cpu.CpuEngine, "_embed")
    rows = torch.tensor(X, device=device, requires_grad=True)
    metric = getattr(nw, name)().fit(rows, torch.tensor(y, device=device))
    assert metric.objective_ == pytest.approx(usual.objective_, rel=2e-3)
    E = X @ metric.components_.T
    assert_allclose(metric.transform(rows), normalize(E - E.mean(0)) if name == "CosineNCA" else E)
    assert_array_equal(getattr(nw, name)(device=device).fit(X, y).components_, metric.components_)


@pytest.mark.parametrize("name", [*NAMES, "AutoMetric"])
def test_a_missing_gpu_is_a_clear_error(name):
    with pytest.raises(ValueError, match="asks for a GPU"):
        getattr(nw, name)(device="cuda:99").fit(*hidden_classes())


def test_an_index_searches_where_its_tensors_are(device):
    X, y = hidden_classes()
    metric, rows = nw.LDA().fit(X, y), torch.tensor(X, device=device)
    index = nw.Index(metric).add(rows)
    assert index.device.type == device
    assert_allclose(index.search(rows, 4), nw.Index(metric).add(X).search(X, 4), atol=1e-12)


def test_a_saved_model_forgets_its_device(device, tmp_path):
    X, y = hidden_classes()
    nw.save(metric := nw.NCA(device=torch.device(device)).fit(X, y), tmp_path / "model.nw")
    loaded = nw.load(tmp_path / "model.nw")
    assert loaded.device is None
    assert np.array_equal(loaded.transform(X), metric.transform(X))


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["CosineNCA", "Siamese", "images"])
def test_the_callers_settings_do_not_change_a_fit(name, device):
    X, y = bars(40) if name == "images" else hidden_classes(n=480, d=64)  # float32 is used

    def places():
        kind = getattr(nw, name, nw.Siamese)
        return kind(device=device, max_iter=2).fit(X, y).transform(X)

    usual = places()
    with torch.autocast(device), torch.no_grad(), default_dtype(torch.float64):
        assert_array_equal(places(), usual)
        assert torch.is_autocast_enabled(device)
        assert not torch.is_grad_enabled()
    with torch.inference_mode(), torch.device("meta"):
        assert_array_equal(places(), usual)


def test_products_keep_full_precision_in_a_fit_and_the_setting_comes_back(device):
    A = torch.randn(64, 64, device=device, generator=torch.Generator(device).manual_seed(0))
    exact, threads = A @ A, torch.get_num_threads()
    torch.set_float32_matmul_precision("medium")
    try:
        with own_settings(find_device(device), 1):
            assert getattr(torch.backends.cuda.matmul, "fp32_precision", "ieee") == "ieee"
            assert torch.allclose(A @ A, exact, atol=1e-4)
        assert torch.get_float32_matmul_precision() == "medium"
        assert torch.backends.cuda.matmul.allow_tf32
        assert torch.get_num_threads() == threads
    finally:
        torch.set_float32_matmul_precision("highest")


def test_any_gpu_that_pytorch_counts_may_be_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    assert find_device("cuda:1") == find_device("cuda") == torch.device("cuda", 1)
    with pytest.raises(ValueError, match="finds 2"):
        find_device("cuda:2")


def test_a_search_asked_of_mps_runs_on_the_cpu_and_says_so(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    X, y = hidden_classes()
    with pytest.warns(UserWarning, match="float64"):
        metric = nw.NCA(device="mps").fit(X, y)
    assert_array_equal(metric.components_, nw.NCA().fit(X, y).components_)


@pytest.mark.parametrize("norm", [1, 2])
def test_a_gpus_way_to_measure_pairs_gives_the_cpus_values_and_gradient(norm):
    from nearwise.learn.metrics.siamese.training import from_differences, from_table

    rng, results = np.random.default_rng(0), []
    E, index = torch.tensor(rng.normal(size=(6, 3))), torch.tensor(rng.integers(6, size=(40, 4)))
    for measure in from_table, from_differences:
        near, far = measure(E.requires_grad_(), index, norm)
        results.append((near, far, *torch.autograd.grad(near @ far, E)))
    torch.testing.assert_close(*results)


def test_tensors_that_numpy_cannot_read_serve_outside_a_fit(device):
    def held(values):
        return torch.tensor(values, device=device, requires_grad=True)

    X, y = hidden_classes()
    model, weights = nw.MLKR(init=held(np.eye(5))).fit(X, y), 1.0 + y
    assert model.score(held(X), held(1.0 * y), held(weights)) == model.score(X, y, weights)
    D, mds = model.pairwise_distances(held(X)), nw.ClassicalMDS(metric="precomputed")
    assert_array_equal(mds.fit(held(D)).transform(held(D)), mds.fit(D).transform(D))


def precision_settings():
    backends = torch.backends
    owners = backends.cuda.matmul, backends.cudnn, getattr(backends.mkldnn, "matmul", None)
    newer = [getattr(owner, "fp32_precision", None) for owner in owners]
    return backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32, newer


@pytest.mark.parametrize("precision", ["highest", "high"])
def test_a_network_may_read_and_set_the_older_flags_in_a_fit(precision, device):
    torch.set_float32_matmul_precision(precision)
    try:
        before = precision_settings()
        with own_settings(find_device(device), 1):
            for _ in range(2):
                with torch.backends.cudnn.flags(enabled=False):
                    assert not torch.backends.cudnn.enabled
                assert precision_settings()[:2] == (False, False)
        assert precision_settings() == before
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_fit_takes_no_median_with_indices_which_deterministic_cuda_refuses(device, monkeypatch):
    X, y = hidden_classes()
    usual = nw.NCA().fit(X, y)
    monkeypatch.setattr(torch.Tensor, "median", None)
    assert nw.NCA(device=device).fit(X, y).objective_ == pytest.approx(usual.objective_, rel=2e-3)


@pytest.mark.parametrize("job", ["NCA", "Siamese", "Index"])
def test_a_full_device_is_a_memory_error(job, device, monkeypatch):
    def fail(*_, **__):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    X, y = hidden_classes()
    monkeypatch.setattr(torch, "as_tensor", fail)
    model = getattr(nw, job)(device=device)
    with pytest.raises(MemoryError, match="Use fewer rows"):
        model.add(X).search(X, 1) if job == "Index" else model.fit(X, y)


def test_the_cpus_allocator_gives_a_memory_error_too_and_other_errors_pass():
    with pytest.raises(MemoryError), own_settings(find_device("cpu"), 1):
        torch.empty(1 << 60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="size"), own_settings(find_device("cpu"), 1):
        torch.ones(2) + torch.ones(3)


def test_an_index_waits_its_turn_for_the_devices_memory(device, monkeypatch):
    from nearwise.engine.torch import search

    def find(*arguments, usual=search.Searchable.find):
        were_locked.append(search._one_at_a_time.locked())
        return usual(*arguments)

    were_locked, (X, _) = [], hidden_classes()
    monkeypatch.setattr(search.Searchable, "find", find)
    search.TorchLookup(X, find_device(device)).nearest(X[:3], 2)
    assert set(were_locked) == {True}


def test_images_on_mps_are_shrunk_on_the_cpu_whatever_their_size():
    from nearwise.learn.metrics.siamese.training import default_network

    images = torch.rand(2, 1, 50, 70, generator=torch.Generator().manual_seed(0))
    on_mps = SimpleNamespace(is_mps=True, cpu=lambda: images, device=torch.device("cpu"))
    shrink = default_network((1, 50, 70), 4, "contrastive")[0]
    assert torch.equal(shrink(on_mps), torch.nn.functional.adaptive_avg_pool2d(images, (34, 48)))
