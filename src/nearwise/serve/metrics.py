"""Tables, texts and images to serve, and the teaching of their metric."""

import copy
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearwise.encode.steps import steps_of
from nearwise.encode.tables.encoder import TableEncoder
from nearwise.io.answer_file import Judgements, Kind, as_supervision, judged
from nearwise.io.source import TableSource
from nearwise.jobs.metric.few_answers import distance_bounds, learn_from_answers
from nearwise.jobs.predict.predictor import Predictor
from nearwise.jobs.search.adapter import SearchAdapter, measure_of, unlearned
from nearwise.judge.folds import are_vectors
from nearwise.learn.base import is_similarity
from nearwise.learn.metrics.closed_form.pca import PCA
from nearwise.serve.dataset import Dataset, Fit, Run
from nearwise.serve.inputs import Inputs
from nearwise.serve.reasons import Regions, by_words, reasons_for
from nearwise.serve.spaces import Space, space_of
from nearwise.use.questions import Questions

_WIDEST, _REDUCED = 400, 256  # columns


def metric_dataset(
    inputs: Inputs,
    encoder: TableEncoder | None,
    model: Any,
    *,
    regions: Regions | None,
    source: TableSource,
    seed: int,
) -> Dataset:
    """`encoder` is fitted, or None for images. A taught model gets the `source` as its own."""
    plain_model = _plain_model(inputs.X, encoder)
    plain = space_of(plain_model, inputs, regions)
    start = Fit(plain)
    if model is not None:
        start = Fit(space_of(model, inputs, regions), model, getattr(model, "verdict_", None))
    teacher = None
    if not (is_similarity(model) or isinstance(model, Predictor)):
        steps = steps_of(plain_model if model is None else model)
        teacher = MetricTeacher(inputs, start, steps, regions, source, seed)
        start = start._replace(questions=teacher.questions(start.ranking.E))
    return Dataset(inputs, inputs.rows, plain, start, teacher)


def search_dataset(inputs: Inputs, adapter: SearchAdapter) -> Dataset:
    untaught = unlearned(adapter)
    if measure_of(adapter).keeps_lengths:
        plain = space_of(untaught, inputs)
    else:
        E = untaught.transform_documents(inputs.X)
        plain = Space(E, untaught.transform_queries, by_words(inputs))
    start = Fit(space_of(adapter, inputs), adapter, adapter.verdict_)
    return Dataset(inputs, inputs.rows, plain, start)


def _plain_model(X: Any, encoder: TableEncoder | None) -> Any:
    """Standardised columns, unless they share a unit. Only a map at its end can be explained."""
    if encoder is None:
        return make_pipeline(StandardScaler(with_std=False).fit(X[:1]))
    encoder = copy.copy(encoder)
    encoder.standardize = not are_vectors(X, encoder)
    return make_pipeline(encoder, StandardScaler(with_std=False).fit(encoder.schema.encode(X[:1])))


class MetricTeacher:
    """Learns a linear map after the `steps`, which give the coordinates of the `start`."""

    def __init__(
        self,
        inputs: Inputs,
        start: Fit,
        steps: list[Any],
        regions: Regions | None,
        source: TableSource,
        seed: int,
    ) -> None:
        self.kinds: list[Kind] = ["pairs", "triplets"]
        self._inputs, self._regions, self._source, self._seed = inputs, regions, source, seed
        self._start = "plain" if start.model is None else "given model"
        self._steps, self._Z = steps, start.ranking.E
        self._is_taught = source.are_taught(inputs.rows.names)
        if self._Z.shape[1] > _WIDEST:  # A fit costs the square of the width for each row.
            reduction = PCA(n_components=min(_REDUCED, len(self._Z))).fit(self._Z)
            self._steps, self._Z = [*steps, reduction], reduction.transform(self._Z)

    def resume(self, answers: Judgements) -> None:
        """A given model that does not say what it learned from may have learned from these."""
        if self._start != "plain" and self._source.taught_rows is None:
            self._is_taught[[row for answer in answers for row in answer.rows]] = True

    def fit(self, answers: Judgements, run: Run) -> Fit:
        Z, y = self._Z, as_supervision(judged(answers), len(self._Z))
        rows, bounds = np.unique(y.index), distance_bounds(Z, self._seed)
        new = y.subset(~self._is_taught[y.index].all(axis=1))
        facts = Z[rows], y[rows], new[rows], bounds, self._start, self._seed
        learner, verdict = run(learn_from_answers, *facts)
        model = make_pipeline(*self._steps, learner)
        known = np.flatnonzero(self._is_taught & (self._source.taught_rows is None))
        self._source.with_taught(self._inputs.rows.names, np.append(rows, known)).attach(model)
        why = reasons_for(model, self._inputs, self._regions)
        space = Space(learner.transform(Z), model.transform, why, run=run)
        return Fit(space, model, verdict, self.questions(space.E))

    def questions(self, E: np.ndarray) -> Questions:
        return Questions(self._Z, random_state=self._seed).follow(E)
