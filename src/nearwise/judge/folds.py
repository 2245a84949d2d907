"""The rows and supervision of one automatic fit, and the folds that are cut from them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core import clock
from nearwise.core.rows import Rows, as_pandas
from nearwise.encode.tables.as_given import Given, as_given
from nearwise.encode.tables.bends import STRAIGHT, Layout
from nearwise.encode.tables.columns import ColumnReader
from nearwise.encode.tables.encoder import TableEncoder, refitted
from nearwise.engine.hashes import row_hashes
from nearwise.judge.far_rows import relative_reach
from nearwise.judge.neighbours import HeldOut
from nearwise.judge.plans import Fitted, Views, column_spreads
from nearwise.judge.repeats import find_repeats
from nearwise.judge.wild_targets import without_wild_targets
from nearwise.learn import spreading
from nearwise.learn.geometry.columns import column_range, share_a_unit, varying_columns
from nearwise.supervise.base import Supervision
from nearwise.supervise.row_info import RowInfo, read_groups, read_times, read_weights
from nearwise.supervise.validation import Scores, Split, Validation
from nearwise.supervise.values import as_values

_TOO_FEW = (
    "There are too few different {} to hold some out, both for choosing a metric and for judging "
    "it. Give {}, or fit a learner such as {} by itself, in Python."
)
# Rows that suffice to rank the candidates: in all, for each column and for each class.
_FEWEST_SHARED, _USUAL_SHARED, _ROWS_A_COLUMN, _ROWS_A_CLASS = 600, 1200, 10, 20
_SEARCH_SPEED = 1.5e9  # products a second, less all else that a fit must do in its budget


class TooFewRowsError(ValueError):
    """No split leaves enough rows on both sides."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Candidates learn from `views` and `y`, and the `held` rows then search those of `train`."""

    split: Split
    train: Rows
    held: Rows
    views: Views
    y: Supervision
    encoder: Any = None
    _principal: dict[str, "Fold"] = field(default_factory=dict)

    def principal(self, view: str) -> "Fold":
        """The same fold in the coordinates of `Views.principal`."""
        if view not in self._principal:
            views, to_axes = self.views.principal(view), self.views.reduced(view, None)
            train = views.X if self.train is self.views.X else to_axes.apply(self.train)
            self._principal[view] = Fold(self.split, train, to_axes.apply(self.held), views, self.y)
        return self._principal[view]

    def sides(self, fitted: Fitted) -> list[Rows]:
        return [fitted.map.apply(rows) for rows in (self.train, self.held)]

    def score(self, validation: Validation, fitted: Fitted) -> Scores:
        return validation.score(self.split, HeldOut(fitted.learner, *self.sides(fitted)))

    def reach(self, fitted: Fitted) -> float:
        """See `relative_reach`. It is 0 for a similarity, which has no coordinates."""
        sides = self.sides(fitted)
        if fitted.learner is None:
            return relative_reach(*sides) if isinstance(sides[0], np.ndarray) else 0.0
        if not hasattr(fitted.learner, "transform"):
            return 0.0
        return relative_reach(*(np.asarray(fitted.learner.transform(rows)) for rows in sides))


class Folds:
    """`vectors` says whether the columns share a unit, as pixels and embeddings do."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Supervision,
        info: RowInfo,
        rng: np.random.RandomState,
        others: pd.DataFrame | None = None,
    ) -> None:
        """`model` is an automatic one, with its `encoder_`. `info` gets its `copies` here.

        A table `X` is as the encoder has read it. `others` are further columns, which are not used.
        """
        self.table, self.encoder, self._model, self.others = X, model.encoder_, model, others
        self.X = X if self.encoder is None else self.encoder.schema.encode(X)
        varying_columns(*column_range(self.X))
        self.vectors = are_vectors(self.X, self.encoder)
        self.y = without_wild_targets(y, self.X)
        self.repeats = find_repeats(*self._told_apart(), self.y, info)
        self._validate(info._replace(copies=self.repeats.copies), rng)
        self._learned_from = self.validation.learned_from(rng)

    def _told_apart(self) -> tuple[Rows, np.ndarray]:
        """The rows, and the source of each column. An empty cell is not equal to its filling."""
        if self.encoder is None:
            return self.X, np.arange(self.X.shape[1])
        sources, gaps = (
            self.encoder.schema.sources(),
            np.isnan(self.encoder.schema.numbers(self.table)),
        )
        if not gaps.any():
            return self.X, sources
        numbers = list(self.encoder.schema.layout().numbers)
        return np.column_stack([self.X, gaps]), np.append(sources, sources[numbers])

    def _validate(self, info: RowInfo, rng: np.random.RandomState) -> None:
        validation = self.y.validation(info, rng)
        self.validation = validation.with_new_classes() if self._model.new_classes else validation
        rows = self.validation.rows
        self.validation.rows = rows[self.repeats.originals[rows] == rows]
        self.validation.use_measure(self._model.measure, vectors=self.vectors)

    @cached_property
    def unlabelled(self) -> np.ndarray:
        """Rows with no class, in an order that their contents set. Empty unless they may help."""
        labels, rows = self.y.labels, np.arange(0)
        if labels is not None and isinstance(self.X, np.ndarray):
            rows = np.flatnonzero(~self.y.is_known & (self.validation.weights > 0))
            rows = rows[np.unique(self.repeats.copies[rows], return_index=True)[1]]
            if not spreading.may_help(labels[self.validation.rows], len(rows)):
                return rows[:0]
            rows = rows[np.argsort(pd.util.hash_array(row_hashes(self.X[rows])))]
        return rows[: spreading.MOST_ROWS]

    @property
    def can_go_untested(self) -> bool:
        """Whether too few rows to hold out is just few examples, and no test that was asked for."""
        return self.y.labels is not None and self.is_split_at_random

    def with_copies(self, rows: np.ndarray) -> np.ndarray:
        """These rows, and the copies that they stand for."""
        return np.flatnonzero(np.isin(self.repeats.originals, rows))

    @property
    def is_split_at_random(self) -> bool:
        info = self.validation.info
        return info.groups is None and info.times is None and not self._model.new_classes

    def in_groups(self, groups: np.ndarray, rng: np.random.RandomState) -> Self:
        """The same rows, with these groups kept on one side of every split."""
        grouped = copy.copy(self)
        grouped._validate(self.validation.info._replace(groups=groups), rng)
        grouped.validation.keys = self.validation.keys
        return grouped

    @cached_property
    def given(self) -> Given | None:
        """The user's table for the baselines, or None if they gave an array."""
        return self.encoder and as_given(self.encoder, self.table, self.X, self.y)

    def spreads(self) -> np.ndarray:
        if self.encoder is not None:
            return self.encoder.schema.spreads()
        return column_spreads(self.X[:: 1 + self.X.shape[0] // 5000])

    def layout(self, encoder: TableEncoder | None) -> Layout:
        """Of the columns that may bend. Those of an embedding or an image mean nothing alone."""
        if self.vectors or sparse.issparse(self.X):
            return STRAIGHT
        return Layout(tuple(range(self.X.shape[1]))) if encoder is None else encoder.schema.layout()

    def test_splits(
        self, count: int, most: int, most_held: int, rng: np.random.RandomState
    ) -> list[Split]:
        splits = self.required(self.validation.splits(self.validation.rows, count, rng, final=True))
        return [self._thinned(split, most, most_held, rng) for split in splits]

    def race_folds(
        self, outer: Split, most: int, most_held: int, deadline: float, rng: np.random.RandomState
    ) -> list[Fold]:
        """The fewer the rows, the more folds, unless the `deadline` passes while they are made."""
        n, fewest = self.validation.size(outer), self.validation.fewest_splits
        count = 8 if n <= 600 else 4 if n <= 2500 else 2 if n <= 6000 else 1
        if (budget := self._model.time_budget) is not None:
            # Each fold may need principal components, and several learners.
            rows, d = len(outer.train), self.X.shape[1]
            count = int(np.clip(_SEARCH_SPEED * budget / (4 * rows * d * min(rows, d)), 1, count))
        splits = self.required(self.validation.splits(outer.train, max(count, fewest), rng))
        splits = [self._thinned(split, most, most_held, rng) for split in splits]
        folds: list[Fold] = []
        for first in range(0, len(splits), 2):
            pair = splits[first : first + 2]
            if (shared := self._shared_rows(pair, n, rng)) is not None:
                folds += self._folds(pair, shared, self.y[shared])
                continue
            for split in pair:
                if len(folds) < fewest or clock.now() < deadline:
                    folds.append(self.fold(split))
        return folds

    def _shared_rows(
        self, splits: list[Split], n: int, rng: np.random.RandomState
    ) -> np.ndarray | None:
        """Training rows of all these splits, if so few are enough to tell the candidates apart.

        One small fit then serves them all, and is still scored among all of their training rows.
        """
        if self.y.row_values is None:
            return None
        rows = reduce(np.intersect1d, [split.train for split in splits])
        n_classes = 0 if self.y.labels is None else len(np.unique(self.y.labels[rows]))
        enough = max(_FEWEST_SHARED, _ROWS_A_COLUMN * self.X.shape[1], _ROWS_A_CLASS * n_classes)
        if len(rows) < enough:
            return None
        return self.validation.sample(rows, max(enough, _USUAL_SHARED, n // 3), rng)

    def _thinned(
        self, split: Split, most: int, most_held: int, rng: np.random.RandomState
    ) -> Split:
        if (budget := self._model.time_budget) is not None:
            d = self.X.nnz / self.X.shape[0] * 20 if sparse.issparse(self.X) else self.X.shape[1]
            side = max(1000, int(np.sqrt(_SEARCH_SPEED * budget / (d + 64))))
            most, most_held = min(most, 3 * side), min(most_held, side)
        return self.validation.thinned(split, most, most_held, rng)

    def required(self, splits: list[Split]) -> list[Split]:
        splits = [split for split in splits if len(split.held) >= self.validation.fewest_held]
        if not splits:
            what, count, learner = self.validation.too_few
            if self.validation.info.groups is not None:
                what += " and groups"
            if self.validation.info.times is not None:
                what += " and times"
            raise TooFewRowsError(_TOO_FEW.format(what, count, learner))
        return splits

    def fold(self, split: Split) -> Fold:
        return self._folds([split], split.train, split.y_train)[0]

    def _folds(self, splits: list[Split], rows: np.ndarray, y: Supervision) -> list[Fold]:
        """Folds whose encoder and candidates all learn from these `rows`."""
        encoder = self.encoder and refitted(self.encoder, self.table.iloc[rows])

        def encoded(own: np.ndarray) -> Rows:
            if encoder is None:
                return self.X[own]
            texts = self.X[np.ix_(own, self.encoder.schema.text_columns())]
            return encoder.schema.encode(self.table.iloc[own], texts)

        views = self._views(encoded, rows, encoder)
        trains = [views.X if split.train is rows else encoded(split.train) for split in splits]
        return [
            Fold(split, train, encoded(split.held), views, y, encoder)
            for split, train in zip(splits, trains, strict=True)
        ]

    def views(self, rows: np.ndarray) -> Views:
        """For the last fit, under the encoder that the model keeps."""
        return self._views(self.X.__getitem__, rows, self.encoder)

    def _views(
        self, encoded: Callable[[np.ndarray], Rows], rows: np.ndarray, encoder: TableEncoder | None
    ) -> Views:
        weights, learned_from = (
            None if v is None else v[rows]
            for v in (self.validation.info.weights, self._learned_from)
        )
        spreads, blocks = (
            (encoder.schema.spreads(), encoder.schema.text_blocks()) if encoder else (None, ())
        )
        others = (lambda most: encoded(self.unlabelled[:most])) if len(self.unlabelled) else None
        layout = self.layout(encoder)
        return Views(encoded(rows), spreads, weights, learned_from, blocks, layout, others)


def in_columns(
    matrix: np.ndarray, encoder: TableEncoder | None, wanted: TableEncoder | None
) -> np.ndarray:
    """From the columns of one fold's `encoder` to another's, which may have other categories."""
    if encoder is None or wanted is None:
        return matrix
    indices = {name: index for index, name in enumerate(encoder.get_feature_names_out())}
    columns = [indices.get(name, -1) for name in wanted.get_feature_names_out()]
    return np.pad(matrix, ((0, 0), (0, 1)))[:, columns]


def are_vectors(X: Rows, encoder: TableEncoder | None) -> bool:
    if encoder is None:
        return share_a_unit(column_spreads(X[:: 1 + X.shape[0] // 5000]))
    kinds = {column["kind"] for column in encoder.columns_.values()}
    are_numbers = kinds == {"number"} and not encoder.schema.categories()
    return kinds == {"text"} or (are_numbers and share_a_unit(encoder.schema.spreads()))


def read_row_info(n_rows: int, groups: Any, order: Any, sample_weight: Any) -> RowInfo:
    groups, order, sample_weight = map(as_pandas, (groups, order, sample_weight))
    if order is not None and pd.api.types.infer_dtype(as_values(order).ravel()) == "string":
        order = ColumnReader(pd.DataFrame({"order": as_values(order).ravel()})).read("order")
    return RowInfo(
        np.arange(n_rows),
        read_groups(groups, n_rows),
        read_times(order, n_rows),
        read_weights(sample_weight, n_rows),
    )
