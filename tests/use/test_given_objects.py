"""A model does not change with an object that it was given."""

import numpy as np
from numpy.testing import assert_array_equal

import nearwise as nw
from samples import hidden_classes

DOCUMENTS = [f"a page about topic{i} and item{i % 7}" for i in range(30)]
QUERIES = [f"where is topic{i}" for i in range(30)]


def test_fitting_an_encoder_again_changes_nothing_that_was_made_with_it():
    encoder = nw.TextEncoder(n_components=16).fit(DOCUMENTS)
    links = nw.Links(np.column_stack([range(30), range(30)]), DOCUMENTS, n_rows=30)
    uses = [
        nw.SearchAdapter(encoder).fit(QUERIES, links).transform_queries,
        nw.TableEncoder(encoder=encoder).fit(DOCUMENTS).transform,
        nw.Index(encoder).add(DOCUMENTS).search,
    ]
    before = [use(QUERIES) for use in uses]
    encoder.set_params(n_components=8).fit(["an oak", "an elm"])
    for use, expected in zip(uses, before, strict=True):
        assert_array_equal(use(QUERIES), expected)


def test_questions_keep_their_own_learner():
    X, y = hidden_classes()
    learner = nw.ITML()
    both = nw.Questions(X, learner=learner), nw.Questions(X, learner=nw.ITML())
    learner.set_params(n_components=1)
    for questions in both:
        for row in range(12):
            questions.tell(2 * row, 2 * row + 1, bool(y[2 * row] == y[2 * row + 1]))
    assert_array_equal(*(questions.ask() for questions in both))
