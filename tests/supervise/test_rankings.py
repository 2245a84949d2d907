"""The retrieval measures agree with trec_eval."""

import numpy as np
import pytest
import pytrec_eval
from numpy.testing import assert_allclose
from scipy import sparse

from nearwise.supervise.rankings import Hits, RankingMeasure, ndcg

rng = np.random.default_rng(0)
GRADES = rng.integers(1, 4, (40, 30)) * (rng.random((40, 30)) < np.linspace(0, 0.6, 40)[:, None])
FOUND = rng.random(GRADES.shape).argsort(axis=1)


def trec_eval(measure, grades, found):
    judged = {
        str(q): dict(zip(map(str, range(30)), row.tolist(), strict=True))
        for q, row in enumerate(grades)
    }
    run = {
        str(q): {str(row): -float(rank) for rank, row in enumerate(rows) if row >= 0}
        for q, rows in enumerate(found)
    }
    results = pytrec_eval.RelevanceEvaluator(judged, {measure}).evaluate(run)
    return [results[query][measure.replace(".", "_")] for query in run]


@pytest.mark.parametrize("length", [3, 12, 30])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("P@1", "P.1"), ("P@5", "P.5"), ("mAP", "map"), ("nDCG", "ndcg"), ("nDCG@5", "ndcg_cut.5")],
)
def test_a_measure_of_relevant_rows_is_that_of_trec_eval(ours, theirs, length):
    relevant, found = GRADES > 0, FOUND[:, :length]
    hits = Hits(np.take_along_axis(relevant, found, axis=1), relevant.sum(axis=1))
    expected = trec_eval(theirs, relevant.astype(int), found)
    assert_allclose(RankingMeasure.parse(ours).score(hits), expected)


def test_map_at_r_is_the_average_precision_of_the_first_r_rows():
    relevant, counts = GRADES > 0, np.count_nonzero(GRADES, axis=1)
    hits = Hits(np.take_along_axis(relevant, FOUND, axis=1), counts)
    first = np.where(np.arange(30) < np.maximum(counts, 1)[:, None], FOUND, -1)
    assert_allclose(RankingMeasure("MAP@R").score(hits), trec_eval("map", 1 * relevant, first))


@pytest.mark.parametrize("depth", [1, 10, 100])
def test_graded_ndcg_is_that_of_trec_eval_even_where_lists_end_early(depth):
    found = np.where(np.arange(30) <= np.arange(40)[::-1, None], FOUND, -1)
    values = ndcg(found, sparse.csr_array(GRADES.astype(float)), depth)
    assert_allclose(values, trec_eval(f"ndcg_cut.{depth}", GRADES, found))
