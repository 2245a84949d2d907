import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import normalize

import nearwise as nw
from samples import hidden_classes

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
