"""The distances that a predictor races, and how each is learned from some of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise.core.rows import Rows
from nearwise.core.workers import Workers, spans
from nearwise.encode.tables.bends import EFFECT_WEIGHT, Bends, Layout, fit_bends, ramps
from nearwise.jobs.predict.binning import Sample
from nearwise.jobs.predict.network import learn_map
from nearwise.jobs.predict.possible import on_fitting_scale
from nearwise.jobs.predict.row_keys import row_keys
from nearwise.judge.folds import Folds
from nearwise.judge.plans import Views
from nearwise.learn.affine import Affine
from nearwise.learn.solvers.kernel_ridge import FeatureMachine, Round, scale_for_kernel
from nearwise.learn.spreading import spread_labels
from nearwise.supervise.targets import Merged, merge_copies, regressands

RFM, DIAGONAL_RFM, NETWORK = "RFM", "diagonal RFM", "RBF network"
# A round of an RFM costs the square of its columns, and more for each direction that it keeps. So
# ramps are thinned, wide rows go to their principal axes, and directions of little variance are
# dropped. The power of 0.5 softens each round's step, and the blocks bound the memory.
_POWER, _MOST_RAMPS, _BLOCK_ROWS = 0.5, 24, 8192
_MOST_UNREDUCED, _PRINCIPAL = 400, 256
_DIRECTIONS, _LOST_VARIANCE = 64, 0.002
_FARTHEST = 1e6  # standard deviations, beyond which a square could lose all other columns


@dataclass(frozen=True)
class Method:
    view: str
    bends: bool = False
    learner: str = ""
    rounds: int = 0
    is_local: bool = False
    """Whether only the nearest rows vote, with no kernel regression beneath them."""
    spreads: bool = False
    """Whether the labels are first spread to the unlabelled rows, which then count as the rest."""

    @property
    def family(self) -> str:
        return self.learner

    @property
    def name(self) -> str:
        last = "nearest rows" if self.is_local else self.learner
        if self.rounds:
            last += ", 1 round" if self.rounds == 1 else f", {self.rounds} rounds"
        steps = "spread labels" if self.spreads else "", "bends" if self.bends else ""
        return " > ".join(filter(None, [self.view, *steps, last]))


class Space(NamedTuple):
    """From encoded rows to coordinates, whose Euclidean distance is the learned one."""

    plain: Affine
    bends: Bends | None = None
    knots: list[np.ndarray] | None = None
    """Those of each number's ramps, if the map takes any."""
    matrix: np.ndarray | None = None

    def inputs(self, X: Rows, values: np.ndarray | None = None) -> np.ndarray:
        """What the matrix acts on. For training rows, `values` are those that `fit_bends` gave."""
        with np.errstate(over="ignore", invalid="ignore"):
            parts = [np.nan_to_num(self.plain.apply(X)).clip(-_FARTHEST, _FARTHEST)]
            if self.bends is not None:
                values = self.bends.values(X) if values is None else values
                effects = self.bends.apply(X, values)
                if self.knots is None:
                    parts.append(EFFECT_WEIGHT * effects)
                else:
                    parts += [effects, *map(ramps, values.T, self.knots)]
        return np.hstack(parts, dtype=float if self.knots is None else np.float32)

    def embed(self, X: Rows) -> np.ndarray:
        assert self.matrix is not None
        blocks = spans(X.shape[0], _BLOCK_ROWS)
        return np.vstack([self.inputs(X[rows]) @ self.matrix.T for rows in blocks])


class Table(NamedTuple):
    """All rows of a fit, encoded."""

    X: Rows
    Y: np.ndarray
    """What a distance is learned from: the `regressands`, of a real target `on_fitting_scale`."""
    targets: np.ndarray
    """What is predicted: a standardised column, 0 and 1 for two classes, or a column for each."""
    copies: np.ndarray
    spreads: np.ndarray
    layout: Layout
    view: str
    data: Folds
    is_inferred: bool = False
    """Whether unlabelled rows were given classes."""

    def with_spread_labels(
        self, rows: np.ndarray, most: int | None = None
    ) -> tuple["Table", np.ndarray]:
        """Return these labelled `rows` too, with those that got a class from them."""
        others, labels = self.data.unlabelled[:most], self.data.y.classes()
        both = np.append(rows, others)
        E = self.views(both).plain(self.view).apply(self.X[both])
        found = spread_labels(E, labels[both], by_angle=self.data.vectors)[len(rows) :]
        others, example = others[found >= 0], np.zeros(labels.max() + 1, int)
        example[labels[rows]] = rows
        Y, targets, examples = self.Y.copy(), self.targets.copy(), example[found[found >= 0]]
        Y[others], targets[others] = Y[examples], targets[examples]
        return self._replace(Y=Y, targets=targets, is_inferred=True), np.union1d(rows, others)

    @property
    def is_logistic(self) -> bool:
        return self.data.y.labels is not None and self.targets.shape[1] == 1

    def halves(self, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Masks of held-out rows. Each is scored as the other tunes it, so none judges itself."""
        is_odd = pd.factorize(self.data.validation.groups[held])[0] % 2 == 1
        return is_odd, ~is_odd

    def sample(self, rows: np.ndarray) -> Sample:
        merged = self.merged(rows, self.targets)
        distinct = rows[merged.rows]
        groups = self.data.validation.groups[distinct]
        return Sample(self.X[distinct], merged.Y, merged.weights, groups)

    def merged(self, rows: np.ndarray, Y: np.ndarray) -> Merged:
        validation = self.data.validation
        assert validation.keys is not None
        weights, keys = validation.weights[rows], validation.keys[rows]
        return merge_copies(self.copies[rows], Y[rows], weights, keys)

    def views(self, rows: np.ndarray) -> Views:
        weights = self.data.validation.info.weights
        return Views(self.X[rows], self.spreads, None if weights is None else weights[rows])


def table_of(
    data: Folds, targets: np.ndarray, rng: np.random.RandomState
) -> tuple[Table, np.ndarray]:
    """With the numbers that have empty cells, each of which gains a column that marks those."""
    X, rows, copies = data.X, data.validation.rows, data.validation.info.copies
    layout, spreads = data.layout(data.encoder), data.spreads()
    gap_columns = np.arange(0)
    if data.encoder is None:
        numbers = np.empty((len(copies), 0)) if sparse.issparse(X) else X
        categories = pd.DataFrame()
    else:
        cells = data.encoder.schema.named(data.table)
        numbers = data.encoder.schema.numbers(cells)
        parts = data.encoder.columns_.items()
        categories = cells[[name for name, part in parts if part["kind"] == "category"]]
        gaps = np.isnan(numbers)
        gap_columns = np.flatnonzero(gaps[rows].any(axis=0))
        spreads = np.r_[spreads, np.ones(len(gap_columns))]
    if len(gap_columns):  # Each is a category of its own: empty or not.
        added = range(X.shape[1], X.shape[1] + len(gap_columns))
        marks = tuple((column, column + 1) for column in added)
        layout = layout._replace(categories=layout.categories + marks)
        X = np.column_stack([X, gaps[:, gap_columns]])
    data.validation.keys = row_keys(numbers, categories, copies, rng)
    known = regressands(data.y[rows])
    if data.y.labels is None:
        known = on_fitting_scale(known)
    Y = np.zeros((len(copies), known.shape[1]))
    Y[rows] = known
    view = "cosine" if sparse.issparse(X) else "raw" if data.vectors else "standardised"
    return Table(X, Y, targets, copies, spreads, layout, view, data), gap_columns


class Training:
    """Some of the rows, with the work that the methods on them can share."""

    def __init__(self, table: Table, rows: np.ndarray, rng: np.random.RandomState) -> None:
        merged = table.merged(rows, table.Y)
        self.rows, self._Y, self._weights = rows[merged.rows], merged.Y, merged.weights
        self._table, self._seed, views = table, rng.randint(1 << 30), table.views(rows)
        self._X = table.X[self.rows]
        is_wide = not isinstance(table.X, np.ndarray) or table.X.shape[1] > _MOST_UNREDUCED
        self._plain = views.reduced(table.view, _PRINCIPAL) if is_wide else views.plain(table.view)

    @cached_property
    def bent(self) -> tuple[Bends, np.ndarray]:
        groups = self._table.data.validation.groups[self.rows]
        return fit_bends(self._X, self._Y, self._weights, groups, self._table.layout)

    def rounds(
        self, method: Method, n_landmarks: int, deadline: float, workers: Workers
    ) -> Iterator[tuple[Space, np.ndarray, Round]]:
        """The method's fits, with the centre of their inputs. An RFM's go on without end."""
        space, Z, centre = self._inputs(method)
        machine = self._machine(Z, n_landmarks, workers)
        first = machine.fit(self._first_map(method, Z, deadline))
        later = machine.rounds(first, _POWER, diagonal=method.learner == DIAGONAL_RFM)
        for found in later if RFM in method.learner else [first]:
            yield space._replace(matrix=found.L), centre, found

    def learn(
        self, method: Method, n_landmarks: int, deadline: float, workers: Workers
    ) -> tuple[Space, np.ndarray]:
        """The space, without the directions in which these rows hardly vary, and their places."""
        space, Z, centre = self._inputs(method)
        machine = self._machine(Z, n_landmarks, workers)
        L = self._first_map(method, Z, deadline)
        for _ in range(method.rounds):
            L = machine.next_map(machine.fit(L), _POWER, diagonal=method.learner == DIAGONAL_RFM)
        E = Z @ L.T
        variances, axes = np.linalg.eigh(E.T @ E)
        axes = axes[:, np.cumsum(variances) > _LOST_VARIANCE * variances.sum()]
        axes *= scale_for_kernel(E)
        return space._replace(matrix=axes.T @ L), (E + L @ centre) @ axes

    def _machine(self, Z: np.ndarray, n_landmarks: int, workers: Workers) -> FeatureMachine:
        most = max(_DIRECTIONS, 2 * self._Y.shape[1])
        return FeatureMachine(Z, self._Y, self._weights, n_landmarks, workers, most_directions=most)

    def _inputs(self, method: Method) -> tuple[Space, np.ndarray, np.ndarray]:
        space, values = Space(self._plain), None
        if method.bends:
            bends, values = self.bent
            knots = [*map(_thinned, bends.knots)] if method.learner == NETWORK else None
            space = Space(self._plain, bends, knots)
        Z = space.inputs(self._X, values)
        centre = Z.mean(axis=0, dtype=float)
        Z -= centre
        return space, Z, centre

    def _first_map(self, method: Method, Z: np.ndarray, deadline: float) -> np.ndarray:
        if method.learner != NETWORK:
            return np.eye(Z.shape[1])
        labels, rng = self._table.data.y.labels, np.random.default_rng(self._seed)
        are_classes = labels is not None and self._Y.min() >= 0
        return learn_map(Z, self._Y, self._weights, are_classes, deadline, rng)


def _thinned(knots: np.ndarray) -> np.ndarray:
    return np.unique(knots[np.linspace(0, len(knots) - 1, _MOST_RAMPS + 1).round().astype(int)])
