import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.engine.cpu.codes import Codes
from nearwise.use.indexing import segments


@pytest.mark.parametrize("seed", range(6))
def test_the_best_products_are_exact_with_copies_zeros_and_any_scale(seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_t(3, (3000, 37)) * rng.uniform(0.5, 2, (3000, 1)) * 1e40 ** (seed - 3)
    rows[1500:2000], rows[7] = rows[:500], 0
    codes = Codes(rows, None)
    for query in rng.normal(size=(20, 37)) * 1e20 ** (3 - seed):
        products, found = codes.best(query, 25)
        assert_array_equal(found, np.argsort(-np.vecdot(query, rows), kind="stable")[:25])
        assert_allclose(products, rows[found] @ query)


def test_an_index_answers_a_lone_query_as_it_does_many(monkeypatch):
    monkeypatch.setattr(segments, "_CODED_CELLS", 1)
    rng = np.random.default_rng(0)
    documents, queries = rng.normal(size=(2000, 16)), rng.normal(size=(10, 16))
    queries[0] = 0
    index = nw.Index(nw.SearchAdapter().fit(documents)).add(documents).remove([5, 6])
    scores, rows = map(np.vstack, zip(*(index.search(q[None]) for q in queries), strict=True))
    assert_array_equal(rows, index.search(queries)[1])
    assert_allclose(scores, index.search(queries)[0])
