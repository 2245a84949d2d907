"""The rows and supervision of one automatic fit, and the folds that are cut from them."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.auto.hidden_groups import (
    deciding_column,
    deciding_column_notice,
    near_copies,
    near_copies_in_main_columns,
    near_copies_notice,
)
from nearwise.auto.plans import Fitted, Views, column_spreads
from nearwise.auto.race import Fold
from nearwise.engine.hashes import duplicate_groups
from nearwise.geometry.columns import column_range, share_a_unit, varying_columns
from nearwise.notices import warn
from nearwise.runtime import clock
from nearwise.supervision.base import Supervision
from nearwise.supervision.row_info import RowInfo, read_groups, read_times, read_weights
from nearwise.supervision.validation import Split
from nearwise.supervision.values import as_values
from nearwise.tasks.tables.bends import STRAIGHT, Layout
from nearwise.tasks.tables.columns import ColumnReader
from nearwise.tasks.tables.encoder import TableEncoder
from nearwise.validation.rows import Rows, as_pandas

_TOO_FEW = (
    "There are too few different {} to hold some out, both for choosing a metric and for judging "
    "it. Give {}, or fit a learner such as {} by itself, in Python."
)
_FEWEST_SHARED, _USUAL_SHARED, _ROWS_A_COLUMN, _ROWS_A_CLASS = 600, 1200, 10, 20
_SEARCH_SPEED = 1.5e9  # products a second, less all else that a fit must do in its budget


class Folds:
    """`vectors` says whether the columns share a unit, as pixels and embeddings do."""

    def __init__(
        self, model: Any, X: Any, y: Supervision, info: RowInfo, rng: np.random.RandomState
    ) -> None:
        """`model` is an automatic one, with its `encoder_`. `info` gets its `copies` here."""
        self.table, self._encoder, self._model, self.y = X, model.encoder_, model, y
        self.X = X if self._encoder is None else self._encoder._encode(X)
        self.vectors = are_vectors(self.X, self._encoder)
        info = info._replace(copies=duplicate_groups(self.X))
        self._may_group = info.groups is None and info.times is None and not model.new_classes
        if self._may_group:
            info = info._replace(groups=self._hidden_groups(info.copies))
        self._validate(info, rng)
        varying_columns(*column_range(self.X))
        self._learned_from = self.validation.learned_from(rng)

    def _validate(self, info: RowInfo, rng: np.random.RandomState) -> None:
        validation = self.y._validation(info, rng)
        self.validation = validation.with_new_classes() if self._model.new_classes else validation
        self.validation.use_measure(self._model.measure, vectors=self.vectors)
        self._may_group &= info.groups is None

    def _hidden_groups(self, copies: np.ndarray) -> np.ndarray | None:
        if (encoder := self._encoder) is not None:
            left_out = [name for name, why in encoder.dropped_.items() if why.startswith("looks")]
            # A patient's name is free text, and must not be learned by heart.
            texts = [] if len(encoder.columns_) == 1 else list(encoder._texts())
            table = self.table.set_axis(encoder.feature_names_in_, axis=1)[left_out + texts]
            if found := deciding_column(table, self.y):
                warn(deciding_column_notice(found[0], "text" if found[0] in texts else "left-out"))
                return found[1]
        if sparse.issparse(self.X) or self.y._values is None:
            return None
        spread = self.spreads()
        spread = np.full_like(spread, spread.max()) if self.vectors else spread
        if (groups := near_copies(self.X, spread, copies, self.y)) is not None:
            warn(near_copies_notice(groups))
        return groups

    def group_by_main_columns(self, fitted: Fitted, rng: np.random.RandomState) -> bool:
        """Noisy columns can hide near-copies, until a learner finds the columns that show them."""
        matrix, info = fitted.map.matrix, self.validation.info
        if not self._may_group or sparse.issparse(self.X) or self.y._values is None:
            return False
        if matrix.ndim != 2 or matrix.shape[1] != self.X.shape[1]:
            return False
        spread = self.spreads()
        weights = np.linalg.norm(matrix * spread, axis=0)
        # Texts on one topic cluster in a few of their columns, and are no copies for that.
        own = np.ones(len(spread), bool)
        for start, stop in self._encoder._text_blocks() if self._encoder else ():
            own[start:stop] = False
        X = self.X if own.all() else self.X[:, own]
        groups = near_copies_in_main_columns(X, spread[own], weights[own], info.copies, self.y)
        if groups is not None:
            warn(near_copies_notice(groups))
            self._validate(info._replace(groups=groups), rng)
        return groups is not None

    def spreads(self) -> np.ndarray:
        if self._encoder is not None:
            return self._encoder._spreads()
        return column_spreads(self.X[:: 1 + self.X.shape[0] // 5000])

    def layout(self, encoder: TableEncoder | None) -> Layout:
        """Of the columns that may bend. Those of an embedding or an image mean nothing alone."""
        if self.vectors or sparse.issparse(self.X):
            return STRAIGHT
        return Layout(tuple(range(self.X.shape[1]))) if encoder is None else encoder._layout()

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
        if self.y._values is None:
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
            what += " and groups" * (self.validation.info.groups is not None)
            what += " and times" * (self.validation.info.times is not None)
            raise ValueError(_TOO_FEW.format(what, count, learner))
        return splits

    def fold(self, split: Split) -> Fold:
        return self._folds([split], split.train, split.y_train)[0]

    def _folds(self, splits: list[Split], rows: np.ndarray, y: Supervision) -> list[Fold]:
        """Folds whose encoder and candidates all learn from these `rows`."""
        encoder = self._encoder and self._encoder._refitted(self.table.iloc[rows])

        def encoded(own: np.ndarray) -> Rows:
            return encoder._encode(self.table.iloc[own], self.X[own]) if encoder else self.X[own]

        views = self._views(encoded(rows), rows, encoder)
        trains = [views.X if split.train is rows else encoded(split.train) for split in splits]
        return [
            Fold(split, train, encoded(split.held), views, y, encoder)
            for split, train in zip(splits, trains, strict=True)
        ]

    def views(self, rows: np.ndarray) -> Views:
        """For the last fit, under the encoder that the model keeps."""
        return self._views(self.X[rows], rows, self._encoder)

    def in_own_columns(self, matrix: np.ndarray, encoder: TableEncoder | None) -> np.ndarray:
        """A matrix on the columns of a fold's `encoder`, which may have met other categories."""
        if encoder is None or self._encoder is None:
            return matrix
        places = {name: place for place, name in enumerate(encoder.get_feature_names_out())}
        own = [places.get(name, -1) for name in self._encoder.get_feature_names_out()]
        return np.pad(matrix, ((0, 0), (0, 1)))[:, own]

    def _views(self, X: Rows, rows: np.ndarray, encoder: TableEncoder | None) -> Views:
        weights, learned_from = (
            None if v is None else v[rows]
            for v in (self.validation.info.weights, self._learned_from)
        )
        spreads, blocks = (encoder._spreads(), encoder._text_blocks()) if encoder else (None, ())
        return Views(X, spreads, weights, learned_from, blocks, self.layout(encoder))


def are_vectors(X: Rows, encoder: TableEncoder | None) -> bool:
    if encoder is None:
        return share_a_unit(column_spreads(X[:: 1 + X.shape[0] // 5000]))
    kinds = {column["kind"] for column in encoder.columns_.values()}
    return kinds == {"text"} or (kinds == {"number"} and share_a_unit(encoder._spreads()))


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
