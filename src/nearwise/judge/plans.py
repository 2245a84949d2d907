"""A candidate metric: a plain view of the rows, perhaps a reduction, and perhaps a learner."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import pinvh
from sklearn.base import clone

from nearwise.core.parameters import in_own_units
from nearwise.core.rows import Rows, densified
from nearwise.encode.tables.bends import STRAIGHT, Blocks, Layout
from nearwise.judge.bent_learner import BentRFM
from nearwise.judge.column_learner import ColumnWeights
from nearwise.learn.affine import Affine, affine_of
from nearwise.learn.geometry.columns import Columns
from nearwise.learn.geometry.directions import main_axes
from nearwise.learn.metrics.closed_form.lda import LDA
from nearwise.learn.metrics.closed_form.rca import RCA
from nearwise.learn.metrics.neighbours.cosine_nca import CosineNCA
from nearwise.learn.metrics.neighbours.mlkr import MLKR
from nearwise.learn.metrics.neighbours.rfm import RFM
from nearwise.learn.spreading import MANY_CLASSES, MOST_ROWS, spread_labels
from nearwise.supervise.base import Supervision
from nearwise.supervise.labels import Labels
from nearwise.supervise.values import UNLABELLED

VIEWS = "standardised", "raw", "cosine"
PIXELS = "pixels"  # The view of a learner that needs its images untouched.
MOST_PRINCIPAL, MOST_AVERAGED = 320, 400  # columns
_PCA_ROWS = 20_000
MANY_COLUMNS = 200  # past which a fit is costly
_WARM_TOL = 0.05  # A costly fit that starts from an earlier one has little left to gain.


@dataclass(frozen=True)
class Plan:
    view: str
    learner: Any = None
    n_principal: int | None = None
    normalize: bool = False
    spreads: bool = False
    """Whether the labels are first spread to the unlabelled rows."""
    parts: tuple[tuple[Any, int | None], ...] = ()
    """In place of one learner, several with their `n_principal`, whose metrics are averaged."""

    @property
    def learns(self) -> bool:
        return self.learner is not None or bool(self.parts)

    @property
    def part_plans(self) -> list["Plan"]:
        return [Plan(self.view, *part) for part in self.parts]

    @property
    def family(self) -> str:
        """Each setting and reduction gives quite another metric, with luck of its own."""
        return self.name if self.learns else ""

    @cached_property
    def name(self) -> str:
        steps = [self.view]
        if self.spreads:
            steps.append("spread labels")
        if self.parts:
            names = (type(part).__name__ if part is not None else "plain" for part, _ in self.parts)
            counted = (name if n == 1 else f"{n} {name}" for name, n in Counter(names).items())
            steps.append(f"average of {', '.join(counted)}")
        if self.n_principal:
            steps.append(f"PCA to {self.n_principal}")
        if self.learner is not None:
            steps.append("".join(repr(self.learner).split()).replace("()", "").replace(",", ", "))
        return " > ".join([*steps, *["cosine"] * self.normalize])


def spreading_plan(view: str, y: Supervision, vectors: bool) -> Plan:
    """Inferred labels are often wrong, so they teach a learner that only takes means of them."""
    if len(np.unique(y.classes())) >= MANY_CLASSES:
        return Plan(view, LDA(shrinkage=0.05), normalize=vectors, spreads=True)
    return Plan(view, RCA(shrinkage=0.5), spreads=True)


class Fitted(NamedTuple):
    map: Affine
    learner: Any
    """What is left to apply after the map, if the learner could not be folded into it."""
    search: str = "exact"


def column_spreads(X: Rows, shares: np.ndarray | None = None) -> np.ndarray:
    """Standard deviations, given any weights that sum to 1. A constant column gets a usual one."""
    columns = Columns(X)
    own = columns.spread
    if shares is not None:
        own = own * np.sqrt(
            np.maximum(shares @ columns.rows**2 - (shares @ columns.rows) ** 2, 1e-12)
        )
    spread = np.full(X.shape[1], np.median(own))
    spread[columns.kept] = own
    return spread


class Views:
    """Training rows, with the work that the candidates on them can share."""

    def __init__(
        self,
        X: Rows,
        spread: np.ndarray | None,
        weights: np.ndarray | None = None,
        learned_from: np.ndarray | None = None,
        blocks: Blocks = (),
        layout: Layout = STRAIGHT,
        unlabelled: Callable[[int], np.ndarray] | None = None,
    ) -> None:
        """`blocks` start and stop the runs of columns that count as one, as a text's do.

        `unlabelled` gives up to so many further rows, to which labels may be spread.
        """
        self.unlabelled, self._maps = unlabelled, dict[str, Affine]()
        self.X, self._learned_from, self._blocks = X, learned_from, blocks
        self.layout = layout
        self._sample = slice(None, None, 1 + X.shape[0] // _PCA_ROWS)
        self._shares = (
            None if weights is None else weights[self._sample] / weights[self._sample].sum()
        )
        self._spread = column_spreads(X[self._sample], self._shares) if spread is None else spread
        self._plain: dict[str, Affine] = {}
        self._axes: dict[str, np.ndarray] = {}
        self._principal: dict[str, Views] = {}

    def plain(self, view: str) -> Affine:
        if view == PIXELS:
            return Affine(np.zeros(self.X.shape[1]), np.ones(self.X.shape[1]))
        if view not in self._plain:
            d = self.X.shape[1]
            uncentred = Affine(np.zeros(d), np.ones(d), normalize_input=view == "cosine")
            rows = uncentred.apply(self.X[self._sample])
            mean = rows.mean(axis=0) if self._shares is None else self._shares @ rows
            scale = 1 / self._spread if view == "standardised" else uncentred.matrix
            self._plain[view] = replace(uncentred, centre=np.asarray(mean).ravel(), matrix=scale)
        return self._plain[view]

    def reduced(self, view: str, count: int | None) -> Affine:
        """None gives all the axes that are found at once."""
        if view not in self._axes or len(self._axes[view]) < min(count or 0, *self._most_axes):
            rows = self.plain(view).apply(self.X[self._sample])
            most = min(max(count or 0, MOST_PRINCIPAL), *rows.shape)
            self._axes[view] = main_axes(rows / (abs(rows).max() or 1), most)
        return self.plain(view).then(self._axes[view][:count])

    @property
    def _most_axes(self) -> tuple[int, int]:
        return len(range(self.X.shape[0])[self._sample]), self.X.shape[1]

    def may_reduce(self, plan: Plan) -> bool:
        """Whether the `principal` coordinates hold all that the plan's learner would see."""
        if plan.learner is None or plan.spreads or isinstance(plan.learner, BentRFM):
            return False
        return bool(plan.n_principal) or (
            self.is_spanned and getattr(plan.learner, "units", "") == "own"
        )

    @property
    def is_spanned(self) -> bool:
        """Whether the rows are so few that their main axes are all of them."""
        n, d = self.X.shape
        return isinstance(self.X, np.ndarray) and n <= MOST_PRINCIPAL < d

    def principal(self, view: str) -> "Views":
        """The rows on the view's main axes. A plan gives the same metric there, for less work."""
        if view not in self._principal:
            E = self.reduced(view, None).apply(self.X)
            own = Views(E, np.ones(count := E.shape[1]), None, self._learned_from)
            own._plain[view] = Affine(np.zeros(count), np.ones(count))
            own._axes[view] = np.eye(count)
            self._principal[view] = own
        return self._principal[view]

    def before(self, plan: Plan) -> Affine:
        """The map whose rows the learner sees."""
        if plan.n_principal:
            return self.reduced(plan.view, plan.n_principal)
        return self.plain(plan.view)

    def fit(
        self,
        plan: Plan,
        y: Supervision,
        settings: dict[str, Any],
        *,
        fold_in: bool = True,
        instead: Callable[[Affine], Any] | None = None,
        start: np.ndarray | None = None,
    ) -> Fitted:
        """`settings` go to the learner and to any inside it, where they have such parameters.

        `instead` gives other rows to learn from, under the map that these rows define. `start`
        is an earlier fit's whole matrix, from which a learner may go on.
        """
        if plan.parts:
            return self._average(plan, y, settings, instead)
        before = self.before(plan)
        if plan.learner is None:
            return Fitted(replace(before, normalize_output=plan.normalize), None)
        learner = clone(plan.learner)
        if instead is None:
            kept = self._learned_from
            rows, y = (self.X, y) if kept is None else (self.X[kept], y[kept])
            rows = before.apply(rows)
            if plan.spreads and self.unlabelled is not None:
                others = before.apply(self.unlabelled(settings.get("n_unlabelled", MOST_ROWS)))
                labels = np.append(y.classes(), np.full(len(others), UNLABELLED))
                rows = np.vstack([rows, others])
                labels = spread_labels(rows, labels, by_angle=plan.view != "standardised")
                rows, y = rows[labels >= 0], Labels(labels[labels >= 0])
        else:
            rows = instead(before)
        names = {name: name.rpartition("__")[2] for name in learner.get_params()}
        learner.set_params(
            **{name: settings[last] for name, last in names.items() if last in settings}
        )
        if isinstance(learner, ColumnWeights) and not plan.n_principal:
            learner.set_params(blocks=self._blocks)
        if isinstance(learner, BentRFM):
            learner.set_params(layout=tuple(self.layout))
        if isinstance(learner, RFM | BentRFM) and y.row_values is not None:
            # Class numbers could pass for a measurement.
            learner.set_params(task="real" if y.labels is None else "classes")
        if plan.n_principal or self._blocks:
            learner = in_own_units(learner)
        # Others spend their time on first searches, and would only stop sooner than they should.
        if start is not None and isinstance(learner, MLKR | CosineNCA):
            learner.set_params(warm_start=True)
            if isinstance(learner, CosineNCA) and self.X.shape[1] > MANY_COLUMNS:
                learner.set_params(tol=_WARM_TOL)
            A = before.matrix
            learner.components_ = start / A if A.ndim == 1 else start @ A.T @ pinvh(A @ A.T)
        learner.fit(rows, y.as_y())
        search = getattr(learner, "search_", "exact")
        if not fold_in or (after := affine_of(learner, before)) is None:
            return Fitted(before, learner, search)
        if sparse.issparse(rows) and after.normalize_output:  # It saw the rows uncentred.
            after = replace(after, centre=after.centre - before.centre)
        normalize = after.normalize_output or plan.normalize
        if self.X.shape[1] <= MOST_AVERAGED:
            self._maps[plan.name] = after
        return Fitted(replace(after, normalize_output=normalize), None, search)

    def _average(
        self, plan: Plan, y: Supervision, settings: dict[str, Any], instead: Any
    ) -> Fitted:
        """The mean of the parts' squared distances, each at the same variance."""
        if seconds := settings.get("time_budget"):
            settings = settings | {"time_budget": seconds / len(plan.parts)}
        matrices, rows = [], densified(self.X)
        for part in plan.part_plans:
            own = self._maps.get(part.name) or self.fit(part, y, settings, instead=instead).map
            matrix = np.diag(own.matrix) if own.matrix.ndim == 1 else own.matrix
            matrices.append(matrix / (np.sqrt(own.apply(rows).var(axis=0).sum()) or 1))
        matrix = np.linalg.qr(np.vstack(matrices), mode="r") / np.sqrt(len(matrices))
        return Fitted(replace(self.plain(plan.view), matrix=matrix), None)
