"""The torch engine's float32 search, on rows that float32 finds hard, in tiles of any size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from nearwise.engine.interface import Edges, as_pairs
from nearwise.engine.opening import open_engine
from nearwise.engine.staged import Side
from nearwise.learn.losses.margin import MarginLoss

torch = pytest.importorskip("torch")
from nearwise.engine.torch import search  # noqa: E402

N = 700
KINDS = {
    "plain": lambda X: X,
    "offset": lambda X: X + 1e7,
    "far clusters": lambda X: X + 1e6 * (np.arange(N) % 2)[:, None],
    "near ties": lambda X: np.round(X) + 1e-5 * X[::-1],
    "copies": lambda X: X[np.arange(N) ** 2 % 7 * (np.arange(N) % 9 > 0) + np.arange(N) // 600],
    "outlier": lambda X: np.where(np.arange(N)[:, None] == 5, 1e17, X),
}


@pytest.fixture(params=KINDS)
def hard_rows(request, monkeypatch):
    monkeypatch.setattr(search, "tile_cells", lambda _: 1 << 16)
    monkeypatch.setattr(search, "_TIER_ROWS", 200)
    monkeypatch.setattr(search, "_TIER_WORK", 1)
    return KINDS[request.param](np.random.default_rng(0).normal(size=(N, 5)))


def side(X, n_classes, device):
    return Side(torch.tensor(X, device=device), np.arange(N) * n_classes // N, np.arange(N))


@pytest.mark.parametrize("n_classes", [3, 100])
def test_the_nearest_rows_are_those_of_brute_force(hard_rows, n_classes, device):
    rows, D = side(hard_rows, n_classes, device), cdist(hard_rows, hard_rows, "sqeuclidean")
    same = rows.labels[:, None] == rows.labels
    for among, is_met in {"all": True, "same": same, "other": ~same}.items():
        _, found = search.between(rows, rows, among, 6, np.full(N, np.inf))
        gaps = np.where(is_met, D.astype(np.float32), np.inf)
        assert_array_equal(found, np.argsort(gaps, axis=1, kind="stable")[:, :6])


@pytest.mark.parametrize("n_classes", [3, 100])
def test_the_rows_within_a_bound_are_those_of_brute_force(hard_rows, n_classes, device):
    rows, D = side(hard_rows, n_classes, device), cdist(hard_rows, hard_rows, "sqeuclidean")
    # A hair to either side of some row, and a few anchors that sit out.
    bounds = np.sort(D)[np.arange(N), np.arange(N) % 40] * (1 + 1e-12 * (-1) ** np.arange(N))
    bounds[::50] = -np.inf
    expected = np.argwhere((bounds[:, None] >= D) & (rows.labels[:, None] != rows.labels))
    found = search.others_within(rows, bounds)
    assert_array_equal(found[np.lexsort(found.T[::-1])], expected)
    assert search.others_within(rows, bounds, len(expected) - 1) is None


@pytest.mark.parametrize(("kind", "n_products"), [("offset", 1), ("far clusters", 2)])
def test_float64_is_used_only_where_float32_rules_too_little_out(kind, n_products, monkeypatch):
    dtypes, product = set(), torch.mm
    monkeypatch.setattr(
        torch, "mm", lambda A, B, out: dtypes.add(A.dtype) or product(A, B, out=out)
    )
    rows = side(KINDS[kind](np.random.default_rng(0).normal(size=(N, 5))), 3, "cpu")
    search.between(rows, rows, "all", 6, np.full(N, np.inf))
    assert dtypes == {*[torch.float32, torch.float64][:n_products]}


def test_a_first_sample_of_impostors_is_those_a_stride_apart(device):
    rng, L = np.random.default_rng(0), np.eye(4)
    Z, labels = rng.normal(size=(N, 4)), np.arange(N) * 3 // N
    with open_engine(Z, labels, n_jobs=1, device=torch.device(device)) as engine:
        targets = engine.nearest(L, 3, "same")
        lists = engine.some_impostors(L, targets, 0.2), engine.impostors(L, targets, 0.2)
    some, every = (np.vstack([*map(as_pairs, edges)]) for edges in lists)
    (a, b), stride = every.T, lists[0][0].multiplicity[0]
    kept = every[(labels[a] == labels[b]) | ((a - b) % stride == 0)]
    assert stride > 1
    assert_array_equal(*(pairs[np.lexsort(pairs.T)] for pairs in (some, kept)))


@pytest.mark.parametrize("n_impostors", [None, 2])
@pytest.mark.parametrize("smoothing", [0.0, 0.3])
def test_the_margin_loss_on_tensors_is_the_compiled_one(smoothing, n_impostors, device):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    sizes = rng.integers([4, 9], size=(60, 2))  # of targets and impostors, and either may be 0
    sizes[sizes[:, 0] == 0] = 0
    kinds = np.repeat(np.c_[y, 1 - y].ravel(), sizes.ravel())
    edges = Edges(0, np.r_[0, sizes.sum(1).cumsum()], kinds, rng.uniform(1, 3, 60), y)
    D, loss = rng.uniform(0, 4, len(kinds)), MarginLoss(3, 0.3, smoothing, n_impostors)
    held = [torch.tensor(values, device=device) for values in (D, *edges[1:])]
    value, slopes = loss(held[0], Edges(0, *held[1:]))
    assert value == pytest.approx(loss(D, edges)[0])
    assert_allclose(slopes.cpu(), loss(D, edges)[1], atol=1e-12)
