"""What every embedding promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwise as nw
import plain
from nearwise.core.registry import registered_in
from samples import hidden_classes, swiss_roll

EMBEDDINGS = registered_in("nearwise.learn.maps")
every = pytest.mark.parametrize("kind", EMBEDDINGS.values())
on_graphs = pytest.mark.parametrize("kind", [nw.Isomap, nw.LaplacianEigenmaps, nw.MVU])
ANGLES = np.linspace(0, 4.5, 36)
ARC = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES])


@pytest.mark.filterwarnings("ignore:The neighbour graph has", "ignore:Only . eigenvalue")
@parametrize_with_checks(
    [kind() for kind in EMBEDDINGS.values()]
    + [nw.ClassicalMDS(metric="precomputed"), nw.MDS(metric="precomputed")]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@on_graphs
def test_an_arc_is_laid_out_in_order_even_if_rows_repeat(kind):
    model = kind(n_neighbors=4, n_components=1).fit(np.repeat(ARC, 6, axis=0))
    assert abs(spearmanr(model.embedding_[::6, 0], ANGLES)[0]) > 0.99
    assert_array_equal(model.transform(ARC), model.embedding_[::6])
    assert abs(spearmanr(model.transform((ARC[1:] + ARC[:-1]) / 2)[:, 0], ANGLES[1:])[0]) > 0.99


@on_graphs
def test_islands_are_named_and_joined_and_none_collapses(kind):
    X = np.vstack([ARC, ARC[:20] + 40, ARC[:15] - 30])
    with pytest.warns(UserWarning, match="3 components, of 36, 20 and 15 rows.*Raise n_neighbors"):
        Y = kind(n_neighbors=4).fit_transform(X)
    assert all(pdist(part).max() > 0.003 * pdist(Y).max() for part in np.split(Y, [36, 56]))


@on_graphs
def test_too_many_neighbours_are_refused(kind):
    with pytest.raises(ValueError, match=r"n_neighbors=9 .* 7 rows"):
        kind(n_neighbors=9).fit(ARC[:7])


@every
@pytest.mark.parametrize("factor", [1e-60, 1e60])
def test_the_unit_and_offset_of_x_do_not_matter(kind, factor):
    X = swiss_roll(60)[0]
    first, second = (pdist(kind().fit_transform(rows)) for rows in (X, (X + 1e4) * factor))
    assert_allclose(first / first.max(), second / second.max(), atol=1e-4)


@every
def test_it_follows_a_learned_metric(kind):
    X, y = hidden_classes(n=120, blur=0.2)
    steps = make_pipeline(nw.NCA(), kind()).fit(X[:90], y[:90])
    assert plain.nearest_accuracy(steps.transform(X[90:]), y[90:]) > 0.85


@every
def test_it_comes_back_from_a_file_and_fits_alike_twice(kind, tmp_path):
    X, new = swiss_roll(80)[0], swiss_roll(9, seed=1)[0]
    nw.save(kind().fit(X), tmp_path / "map.nw")
    assert_array_equal(nw.load(tmp_path / "map.nw").transform(new), kind().fit(X).transform(new))


@pytest.mark.parametrize("kind", [nw.Isomap, nw.MDS])
def test_an_exact_fit_that_cannot_be_held_is_refused(kind):
    with pytest.raises(MemoryError, match=r"GB.*n_landmarks"):
        kind(n_landmarks=None).fit(swiss_roll(400_000)[0])


@pytest.mark.parametrize(
    ("kind", "dimension"), [(nw.PCA, 3), (nw.ClassicalMDS, 3), (nw.Isomap, 2), (nw.MVU, 2)]
)
def test_the_spectrum_gives_the_dimension(kind, dimension):
    assert nw.estimate_dimension(kind().fit(swiss_roll(1200)[0])) == dimension
