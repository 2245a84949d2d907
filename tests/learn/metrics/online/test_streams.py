import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import nearwise as nw
from samples import hidden_classes, judged_pairs, judged_triplets

X, y = hidden_classes()
online = pytest.mark.parametrize("learner", [nw.POLA, nw.LEGO, nw.OASIS])


def table(model):
    return (getattr(model, "pairwise_similarities", None) or model.pairwise_distances)(X)


@online
@pytest.mark.parametrize("size", [7, 100, 300])
def test_any_slicing_equals_one_pass_even_across_a_save(learner, size, tmp_path):
    whole = judged_triplets(y, m=600) if learner is nw.OASIS else judged_pairs(y, m=300)
    with pytest.warns(ConvergenceWarning):
        expected = learner(max_iter=1, shuffle=False).fit(X, whole)
    model = learner()
    for start in range(0, 600, size):
        part = whole.subset(slice(start, start + size))
        rows = np.unique(part.index)  # Each batch brings only its own rows.
        nw.save(model.partial_fit(X[rows], part[rows]), tmp_path / "stream.nw")
        model = nw.load(tmp_path / "stream.nw")
    assert model.n_seen_ == 600
    assert_allclose(table(model), table(expected), atol=1e-9)


@online
def test_a_stream_of_labelled_batches_learns_in_constant_memory(learner):
    model, sizes = learner(), []
    for seed in range(1, 9):
        rows, labels = hidden_classes(n_classes=2, seed=seed)
        sizes.append(len(pickle.dumps(model.partial_fit(rows - 0.5, labels))))
    model.partial_fit(rows[labels == 0] - 0.5, labels[labels == 0])
    rows, labels = hidden_classes(n_classes=2)
    assert model.score(rows - 0.5, labels) > 0.95
    assert max(sizes) == min(sizes)


def test_polas_threshold_parts_the_pairs():
    metric, fresh = nw.POLA().fit(X, judged_pairs(y, m=200)), judged_pairs(y, m=200, seed=5)
    said_similar = metric.paired_distances(*X[fresh.index.T]) <= metric.threshold_
    assert np.mean(said_similar == fresh.similar) > 0.97


@online
def test_too_many_columns_are_refused_with_the_option_that_works(learner):
    wide = sparse.random_array((40, 62_060), density=1e-3, rng=0, format="csr")
    with pytest.raises(
        ValueError, match=r"62060 x 62060 matrix needs about [\d.]+ GB.*n_components"
    ):
        learner().fit(wide, np.arange(40) % 2)
    assert (
        learner(n_components=30).fit(wide, np.arange(40) % 2).score(wide, np.arange(40) % 2) > 0.9
    )


def test_an_index_on_a_similarity_returns_the_highest_first():
    model = nw.OASIS(normalize=False).fit(X, y)
    assert not hasattr(model, "transform")
    similarities, rows = nw.Index(model).add(X[:40]).add(X[40:]).search(X[:9] + 1, k=4)
    expected = model.pairwise_similarities(X[:9] + 1, X)
    assert np.array_equal(rows, np.argsort(-expected)[:, :4])
    assert_allclose(similarities, -np.sort(-expected)[:, :4])
