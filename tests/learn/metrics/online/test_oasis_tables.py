import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from nearwise.learn.metrics.online.oasis import standardized, table_units
from samples import judged_triplets

X, y = load_wine(return_X_y=True)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_components", [None, 8])
def test_an_uncentred_table_is_ranked_well(wrap, n_components):
    model = nw.OASIS(n_components=n_components).fit(wrap(X[::2]), y[::2])
    best = nw.Index(model).add(X[::2]).search(X[1::2], k=1)[1][:, 0]
    assert np.mean(y[::2][best] == y[1::2]) > 0.9
    assert_allclose(model.pairwise_similarities(wrap(X)), model.pairwise_similarities(X), atol=1e-9)


def test_the_units_and_origin_of_a_column_do_not_matter():
    moved = (X + 50) * np.logspace(-100, 100, 13)
    ours, expected = (nw.OASIS().fit(rows, y).pairwise_similarities(rows) for rows in (moved, X))
    assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize("size", [3, 50, 200])
def test_any_slicing_of_a_table_equals_one_pass_even_across_a_save(size, tmp_path):
    whole, model = judged_triplets(y, m=150), nw.OASIS()
    with pytest.warns(ConvergenceWarning):
        expected = nw.OASIS(max_iter=1, shuffle=False).fit(X, whole)
    for start in range(0, 150, size):
        part = whole.subset(slice(start, start + size))
        rows = np.unique(part.index)
        nw.save(model.partial_fit(X[rows], part[rows]), tmp_path / "stream.nw")
        model = nw.load(tmp_path / "stream.nw")
    assert (model.n_seen_, model.opening_, len(model.matrix_)) == (150, None, 14)
    assert_allclose(model.pairwise_similarities(X), expected.pairwise_similarities(X), atol=1e-9)


def test_sparse_columns_stay_sparse():
    counts = sparse.random_array((178, 500), density=0.02, rng=0, format="csr")
    assert table_units(counts, always=False) is None
    mixed = sparse.hstack([sparse.csr_array(X), counts], format="csr")
    assert standardized(mixed, *table_units(mixed, always=False)).nnz == mixed.nnz + 178


def test_a_model_from_before_standardize_goes_on_in_its_own_units():
    old, plain = (nw.OASIS(standardize=False).partial_fit(X, y) for _ in range(2))
    del old.standardize, old.center_, old.scale_, old.opening_
    assert_allclose(old.partial_fit(X, y).matrix_, plain.partial_fit(X, y).matrix_)
