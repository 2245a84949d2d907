import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import trustworthiness
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw
import plain
from nearwise.learn.losses.pairwise import contrastive, energy
from samples import bars, hidden_classes, judged_pairs, judged_triplets, overlapping_classes, rings

torch = pytest.importorskip("torch")
may_stop_early = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@may_stop_early
@parametrize_with_checks([nw.Siamese(max_iter=5)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_losses_at_their_known_points():
    similar = np.array([True, False, True, False])
    assert_allclose(contrastive(np.array([0, 0, 3.0, 3]), similar), [0, 0.5, 4.5, 0])
    assert_allclose(energy(np.array([0, 0, 8.0, 8]), similar, 8), [0, 16, 16, 1], rtol=3e-3)


@may_stop_early
def test_a_linear_network_reaches_the_convex_optimum():
    X, y = overlapping_classes()
    pairs = judged_pairs(y, 25)
    U, M = X[pairs.index[:, 0]] - X[pairs.index[:, 1]], cp.Variable((3, 3), PSD=True)
    D = cp.sum(cp.multiply(U @ M, U), axis=1)
    far = cp.sum_squares(cp.pos(1 - cp.sqrt(D[~pairs.similar])))
    best = cp.Problem(cp.Minimize((cp.sum(D[pairs.similar]) + far) / 2)).solve()
    torch.manual_seed(0)
    model = nw.Siamese(torch.nn.Linear(3, 3), patience=None, max_iter=1000, learning_rate=0.02)
    d = model.fit(X, pairs).paired_distances(X[pairs.index[:, 0]], X[pairs.index[:, 1]])
    assert contrastive(d, pairs.similar).sum() == pytest.approx(best, rel=2e-3)


@pytest.mark.parametrize("loss", ["contrastive", "energy"])
@pytest.mark.parametrize("judge", [lambda y, _: y, judged_pairs, judged_triplets])
@may_stop_early
def test_it_parts_new_rings_from_any_supervision(loss, judge):
    (X, y), (new, truth) = rings(), rings(seed=1)
    E = (
        nw.Siamese(loss=loss, max_iter=250)
        .fit(X * 1e6 + 1e9, judge(y, 150))
        .transform(new * 1e6 + 1e9)
    )
    gaps, same = pdist(E), pdist(truth[:, None]) == 0
    assert gaps[same].mean() < gaps[~same].mean() / 2


@may_stop_early
def test_images_are_learned_in_any_of_their_layouts():
    (images, y), (new, truth) = bars(), bars(30, seed=1)
    E = nw.Siamese(max_iter=60).fit(images, y).transform(new)
    assert plain.nearest_accuracy(new.reshape(30, -1) * 1.0, truth) < 0.9
    assert plain.nearest_accuracy(E, truth) == 1
    flat = nw.Siamese(max_iter=60, image_shape=(12, 12)).fit(torch.tensor(images).flatten(1), y)
    assert_allclose(flat.transform(new[:, None]), E, atol=0.05)


@may_stop_early
def test_neighbours_alone_unbend_a_helix():
    t = np.linspace(0, 4 * np.pi, 300)
    X = np.column_stack([np.cos(t), np.sin(t), t / 8])
    assert (
        trustworthiness(t[:, None], nw.Siamese(n_components=2, max_iter=500).fit_transform(X))
        > 0.97
    )


def test_it_stops_by_itself_or_says_that_it_was_cut_short():
    X, y = hidden_classes(n=300, blur=0.5)
    assert nw.Siamese(patience=2).fit(X, y).converged_
    for limit in {"max_iter": 10}, {"time_budget": 1e-9}:
        with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
            assert not nw.Siamese(**limit).fit(X, y).converged_


@may_stop_early
def test_a_seed_fixes_the_model_and_leaves_torchs_own_stream_alone():
    X, y = hidden_classes()
    before = torch.get_rng_state()
    assert_array_equal(*(nw.Siamese(max_iter=20).fit_transform(X, y) for _ in range(2)))
    assert torch.equal(torch.get_rng_state(), before)


@may_stop_early
def test_a_users_module_is_left_alone_and_saved_as_weights(tmp_path):
    (X, y), module = hidden_classes(), torch.nn.Linear(5, 2)
    start = module.weight.clone()
    nw.save(model := nw.Siamese(module, max_iter=20).fit(X, y), tmp_path / "own.nw")
    assert torch.equal(module.weight, start)
    with pytest.raises(ValueError, match="set_params"):
        nw.load(tmp_path / "own.nw").transform(X)
    loaded = nw.load(tmp_path / "own.nw").set_params(network=torch.nn.Linear(5, 2))
    assert_array_equal(loaded.transform(X), model.transform(X))


BAD = {
    "both kinds of pair": lambda X, y: nw.Siamese().fit(X, nw.Pairs([[0, 1]], n_rows=len(X))),
    "channels must come before": lambda X, y: nw.Siamese().fit(np.ones((72, 8, 8, 3)), y),
    "does not take batches": lambda X, y: nw.Siamese(torch.nn.Linear(9, 2)).fit(X, y),
    "asks for a GPU": lambda X, y: nw.Siamese(device="cuda:99").fit(X, y),
    "no longer finite": lambda X, y: nw.Siamese(learning_rate=1e30).fit(X, y),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(message):
    with pytest.raises(ValueError, match=message):
        BAD[message](*hidden_classes())
