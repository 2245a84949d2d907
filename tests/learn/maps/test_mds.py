import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import smacof

import nearwise as nw
import plain

both = pytest.mark.parametrize("kind", [nw.ClassicalMDS, nw.MDS])
PLANE, CLOUD = (np.random.default_rng(0).normal(size=(40, d)) for d in (2, 6))
D = cdist(PLANE, PLANE)


def changed(table, *entries):
    table = table.copy()
    for i, j, value in entries:
        table[i, j] = value
    return table


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_classical_scaling_of_euclidean_rows_is_pca(metric):
    X, new = (rows if metric == "euclidean" else cdist(rows, CLOUD) for rows in (CLOUD, 1 + CLOUD))
    model, pca = nw.ClassicalMDS(metric=metric).fit(X), PCA(2).fit(CLOUD)
    assert_allclose(abs(model.transform(new)), abs(pca.transform(1 + CLOUD)), atol=1e-9)
    assert_allclose(model.eigenvalues_[:2], 39 * pca.explained_variance_)


def test_the_mileage_table_has_its_known_spectrum():
    miles = [2790, 2450, 810, 390, 2050, 1740]
    model = nw.ClassicalMDS(metric="precomputed").fit(squareform(miles))
    assert_allclose(model.eigenvalues_, [5376875.3, 74873.5, 4476.2, 0], atol=0.1)
    assert abs(pdist(model.embedding_) - miles).max() == pytest.approx(8.9, abs=0.05)


@both
@pytest.mark.parametrize("n_landmarks", [None, 8])
def test_planar_distances_are_recovered_for_old_and_new_rows(kind, n_landmarks):
    model = kind(metric="precomputed", n_landmarks=n_landmarks).fit(D[:30, :30])
    Y = np.vstack([model.embedding_, model.transform(D[30:, :30])])
    assert_allclose(cdist(Y, Y), D, atol=1e-6)


def test_what_no_map_can_show_is_reported():
    star = squareform([1, 1, 1, 2, 2, 2])
    with pytest.warns(UserWarning, match=r"Only 2 .* Negative eigenvalues make up 5.9%"):
        model = nw.ClassicalMDS(n_components=3, metric="precomputed").fit(star)
    assert not model.embedding_[:, 2].any()


@pytest.mark.parametrize("p", [2, 3])
def test_it_reaches_the_stress_of_plain_majorisation_in_half_of_its_steps(p):
    X = np.random.default_rng(0).normal(size=(200, 8)) * np.linspace(1, 2, 8)
    start = PCA(p).fit_transform(X)
    model = nw.MDS(n_components=p, init=start).fit(X)
    theirs, _ = smacof(cdist(X, X), init=start, n_init=1, max_iter=2 * model.n_iter_, eps=0)
    assert model.objective_ == pytest.approx(np.sum((pdist(X) - pdist(model.embedding_)) ** 2))
    assert model.objective_ <= np.sum((pdist(X) - pdist(theirs)) ** 2)


def test_the_first_steps_are_scikit_learns():
    with pytest.warns(ConvergenceWarning):
        ours = nw.MDS(init=PLANE, max_iter=7).fit(CLOUD)
    theirs, _ = smacof(cdist(CLOUD, CLOUD), init=PLANE, n_init=1, max_iter=7, eps=0)
    assert_allclose(ours.embedding_, theirs, atol=1e-9)


@pytest.mark.parametrize("sammon", [True, False])
def test_weighted_stress_ends_where_its_slope_is_zero(sammon):
    given = pdist(CLOUD)
    w = 1 / given if sammon else np.random.default_rng(1).exponential(size=len(given))
    model = nw.MDS(weights="sammon" if sammon else squareform(w), tol=1e-10).fit(CLOUD)

    def stress(Y):
        return w @ (pdist(Y.reshape(-1, 2)) - given) ** 2

    assert model.objective_ == pytest.approx(stress(model.embedding_))
    assert model.stress_ == pytest.approx(np.sqrt(model.objective_ / (w @ given**2)))
    assert abs(plain.slope(stress, model.embedding_)).max() < 0.01


@pytest.mark.parametrize("share", [0.05, 0.6])
def test_missing_distances_are_recovered(share):
    gaps = squareform(np.random.default_rng(2).random(780) < share)
    model = nw.MDS(metric="precomputed").fit(np.where(gaps, np.nan, D))
    assert_allclose(cdist(model.embedding_, model.embedding_), D, atol=1e-6)
    weighted = nw.MDS(metric="precomputed", weights=~gaps).fit(np.where(gaps, 1.0, D))
    assert_allclose(weighted.embedding_, model.embedding_, atol=1e-6)
    new = np.where(gaps[:1], np.nan, cdist([[0.3, 2]], PLANE))
    assert_allclose(
        cdist(model.transform(new), model.embedding_), cdist([[0.3, 2]], PLANE), atol=0.01
    )


BAD = {
    r"not symmetric: entry \(2, 7\) is 9 but \(7, 2\) is 1": changed(D, (2, 7, 9), (7, 2, 1)),
    "diagonal is not zero.*similarity": np.exp(-D),
    "must be square": D[:5],
    r"Negative.*\(1, 2\)": changed(D, (1, 2, -1)),
    "no distance above 0": 0 * D,
}


@both
@pytest.mark.parametrize("message", BAD)
def test_a_bad_table_is_named(kind, message):
    with pytest.raises(ValueError, match=message):
        kind(metric="precomputed").fit(BAD[message])


def test_gaps_that_cannot_be_bridged_are_named():
    with pytest.raises(ValueError, match=r"\(3, 8\) is NaN"):
        nw.ClassicalMDS(metric="precomputed").fit(changed(D, (3, 8, np.nan), (8, 3, np.nan)))
    half = np.arange(40) < 20
    with pytest.raises(ValueError, match=r"2 separate groups.*row 0 to row 20"):
        nw.MDS(metric="precomputed").fit(np.where(half[:, None] == half, D, np.nan))


def test_threads_do_not_change_the_map():
    X = np.random.default_rng(0).normal(size=(700, 3))
    assert_array_equal(*(nw.MDS(n_jobs=n, tol=1e-3).fit_transform(X) for n in (1, 3)))


def test_many_rows_reach_the_stress_of_a_fit_in_full_precision():
    X = np.random.default_rng(0).normal(size=(1000, 5)) * [5, 3, 1, 1, 1]
    quick, precise = nw.MDS().fit(X), nw.MDS(tol=1e-8).fit(X)
    stress = np.sum((pdist(X) - pdist(quick.embedding_)) ** 2)
    assert quick.objective_ == pytest.approx(stress, rel=1e-5)
    assert stress == pytest.approx(precise.objective_, rel=1e-3)


def test_many_rows_in_a_plane_keep_their_distances():
    X = np.random.default_rng(0).normal(size=(1000, 2)) @ [[1, 2, 3], [0, 1, -1]]
    assert_allclose(pdist(nw.MDS().fit_transform(X)), pdist(X), atol=1e-9)
