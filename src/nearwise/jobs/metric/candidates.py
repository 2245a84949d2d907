"""The candidates for each kind of supervision: cheap ones first, and then the best refined."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearwise.core.notices import warn
from nearwise.core.parameters import in_own_units
from nearwise.jobs.metric.cross_validation import FEWEST_FOR_COSINE, CrossValidation
from nearwise.judge.bent_learner import BentRFM
from nearwise.judge.column_learner import ColumnWeights
from nearwise.judge.identity_learner import MOST_COLUMNS, WCCN
from nearwise.judge.plans import MANY_COLUMNS, MOST_AVERAGED, MOST_PRINCIPAL, Plan, spreading_plan
from nearwise.judge.race import NO_TIME, Entry, Race, best_of, clearly_beats
from nearwise.learn.base import LinearMetric
from nearwise.learn.metrics.closed_form.gmml import GMML
from nearwise.learn.metrics.closed_form.lda import LDA
from nearwise.learn.metrics.closed_form.rca import RCA
from nearwise.learn.metrics.constraints.boostmetric import BoostMetric
from nearwise.learn.metrics.constraints.itml import ITML
from nearwise.learn.metrics.neighbours.cosine_nca import CosineNCA
from nearwise.learn.metrics.neighbours.lmnn import LMNN
from nearwise.learn.metrics.neighbours.mlkr import MLKR
from nearwise.learn.metrics.neighbours.nca import NCA
from nearwise.learn.metrics.neighbours.rfm import RFM

_SIZES = 10, 20, 40, 80, 160, MOST_PRINCIPAL  # of PCA. Nearer sizes would score alike.
_ROWS_FOR_RFM, _ROWS_TO_BEND = 100, 200  # Fewer cannot show a kernel's gradients, or a curve.
_RFM_SIZE = 160  # of many columns that share a unit, among which RFM seldom wins
_REGRESSION_RANK = 20  # One target seldom varies along more directions.
_WIDE = 24  # columns, from which reductions and cosines are worth trying
_MOST_UNREDUCED, _MOST_WEIGHED = 1100, 200  # columns, past which a candidate is too slow
# With this many rows, neither PCA before a learner nor another penalty changes much.
_AMPLE_ROWS, _AMPLE_ROWS_A_COLUMN = 1500, 25
_AVERAGED, _LIKELY = 4, 0.5  # metrics in an average, and the confidence that its lead needs
_UNLABELLED_IN_RACE = 3000
# Among many columns, these settings rank the learners as whole fits would, in a third of the time.
_ROUGH: dict[type, dict[str, Any]] = {
    CosineNCA: {"max_iter": 6},
    NCA: {"max_iter": 6},
    LMNN: {"max_iter": 10},
    RFM: {"max_iter": 2},
}


class CandidateSearch:
    """After `race`, any `favourite` is the entry to keep where the evidence says little."""

    def __init__(self, cv: CrossValidation, view: str, vectors: bool) -> None:
        self._cv, self._view, self._vectors = cv, view, vectors
        self.favourite: Entry | None = None
        self._n, self._d = cv.folds[0].views.X.shape
        # With several rows to a landmark, a kernel regression's gradients hardly change.
        self._n_landmarks = int(np.clip(self._n // 8, 192, 512))
        self._least = cv.settings.get("n_components") or 1
        limit = min(0.7 * self._d, 0.7 * self._n) if self._d >= _WIDE else 0
        n_train = len(cv.folds[0].split.train)
        self._is_ample = n_train >= max(_AMPLE_ROWS, _AMPLE_ROWS_A_COLUMN * self._d)
        if self._is_ample and self._d <= _MOST_WEIGHED:
            limit = 0
        fitting = [size for size in _SIZES if self._least <= size <= limit]
        self._sizes: list[int | None] = [*fitting[-4:]]
        self._averages = n_train < _AMPLE_ROWS and self._d <= MOST_AVERAGED
        # An average needs the scores of the losers too.
        self._is_costly = self._d > MANY_COLUMNS and not self._averages
        self._whole_is_cheap = min(self._n, self._d) <= _MOST_UNREDUCED
        if not self._sizes or self._d <= min(400, self._n):
            self._sizes.append(None)

    @property
    def _race(self) -> Race:
        return self._cv.race

    def race(self, extra: Sequence[Any]) -> list[Entry]:
        """Run the user's `extra` learners and the usual ones, and return their entries."""
        first = len(self._race.entries)
        for learner in extra:  # First, so that a time budget does not leave them out.
            self._cv.run(plan := Plan(self._view, learner))
            if (cause := self._race.skipped.get(plan.name, NO_TIME)) != NO_TIME:
                warn(f"The candidate {plan.name} failed, and was left out: {cause}")
        is_narrow = 1 < self._d <= min(_MOST_WEIGHED, self._n // 2)
        if self._view == "standardised" and is_narrow and "n_components" not in self._cv.settings:
            task = "real" if self._cv.validation.task == "real" else "classes"
            self._cv.run(Plan(self._view, ColumnWeights(task=task)))
        by_task = {
            "classes": self._classes,
            "real": self._real,
            "pairs": self._pairs,
            "tags": self._pairs,
        }
        whole, task = self._cv, self._cv.validation.task
        if self._is_costly and task in ("classes", "real"):
            self._cv = whole.first_round()
        by_task.get(task, self._comparisons)()
        if task in ("classes", "real") and self._n >= _ROWS_FOR_RFM:
            self._feature_machines(self._race.entries[first:])
        if self._cv is not whole:
            whole.take_from(self._cv)
            self._cv = whole
        if "n_components" not in self._cv.settings:
            self._favourites()
        return self._race.entries[first:]

    def _favourites(self) -> None:
        """Each is for a case in which a race has too little to go on."""
        cv, fold = self._cv, self._cv.folds[0]
        is_dense = isinstance(fold.views.X, np.ndarray)
        if self._averages and fold.y.row_values is not None:
            self._average()
        if (
            is_dense
            and self._vectors
            and cv.validation.tests_new_classes
            and self._d <= MOST_COLUMNS
        ):
            self.favourite = cv.run(Plan("raw", WCCN())) or self.favourite
        if fold.views.unlabelled is not None:
            plan = spreading_plan(self._view, fold.y, self._vectors)
            spread = cv.run(plan, n_unlabelled=_UNLABELLED_IN_RACE)
            # Classes form clusters among embeddings, and in a table they often do not.
            self.favourite = (spread if self._vectors else None) or self.favourite

    def _average(self) -> None:
        """On few rows the best score is mostly luck, and the mean of the best few does better."""
        plain = next(entry for entry in self._race.entries if entry.plan.name == self._view)
        entries = [
            e for e in self._race.entries if e.plan.view == self._view and _is_linear(e.plan)
        ]
        best = sorted(entries, key=lambda entry: -entry.merit)[:_AVERAGED]
        if len(best) < 2 or best[0] is plain:
            return
        parts = tuple((entry.plan.learner, entry.plan.n_principal) for entry in best)
        average = self._cv.run(Plan(self._view, parts=parts))
        if average and not clearly_beats(average, plain):  # It is shrunk toward the plain one.
            average = self._cv.run(Plan(self._view, parts=(*parts, (None, None), (None, None))))
        if average and clearly_beats(average, plain, _LIKELY):
            self.favourite = average

    def _feature_machines(self, earlier: list[Entry]) -> None:
        size = self._size_after(best_of(earlier) if earlier else None)
        if self._is_costly and self._vectors and _RFM_SIZE in self._sizes:
            size = min(size or _RFM_SIZE, _RFM_SIZE)
        self._run(RFM(), size, n_landmarks=self._n_landmarks)
        if not self._is_ample and not self._vectors:  # Its softer steps overfit less.
            self._run(RFM(power=0.5), size, n_landmarks=self._n_landmarks)
        if self._cv.folds[0].views.layout.can_bend and self._n >= _ROWS_TO_BEND:
            self._cv.run(Plan("standardised", BentRFM()), n_landmarks=self._n_landmarks)

    def _run(
        self, learner: Any, size: int | None, view: str | None = None, **rough: Any
    ) -> Entry | None:
        is_roomy = self._cv.settings.get("n_components", self._d) >= FEWEST_FOR_COSINE
        is_cosine = isinstance(learner, CosineNCA)
        if is_cosine and not is_roomy:
            return None
        is_wide = self._d >= _WIDE and self._cv.validation.task != "real"
        also_cosine = is_roomy and is_wide and not is_cosine
        if self._cv.shares_work:
            rough = _ROUGH.get(type(learner), {}) | rough
        return self._cv.run(
            Plan(view or self._view, learner, size), also_cosine=also_cosine, **rough
        )

    def _best(self, learners: list[Any], sizes: list[int | None], **rough: Any) -> Entry | None:
        return _best_found([self._run(own, size, **rough) for size in sizes for own in learners])

    def _climb(self, learner: Any, sizes: list[int | None]) -> Entry | None:
        """From the last size but one, go to smaller sizes, or else to larger, while they gain."""
        middle = max(len(sizes) - 2, 0)
        if not (first := self._run(learner, sizes[middle])):
            return None
        best = self._while_gaining(first, learner, sizes[:middle][::-1])
        return self._while_gaining(first, learner, sizes[middle + 1 :]) if best is first else best

    def _while_gaining(self, best: Entry, learner: Any, sizes: list[int | None]) -> Entry:
        for size in sizes:
            if not (entry := self._run(learner, size)) or entry.merit < best.merit:
                break
            best = entry
        return best

    def _size_after(self, entry: Entry | None) -> int | None:
        size = entry.plan.n_principal if entry else None
        return size if size in self._sizes else self._sizes[-1]

    def _classes(self) -> None:
        n, d = self._n, self._d
        embedding = None
        if 32 <= d <= _MOST_UNREDUCED and self._view != "standardised":
            embedding = self._run(CosineNCA(), None)
        adds_whole = self._whole_is_cheap and None not in self._sizes
        sizes = [*self._sizes, None] if adds_whole else self._sizes
        formulas = [LDA(), RCA(shrinkage=0.5 if d >= _WIDE else 0.05)]
        if self._is_costly and self._cv.folds[0].views.is_spanned:
            formulas = list(map(in_own_units, formulas))  # Then no fit needs all the columns.
        if self._is_costly:
            quick = _best_found([self._climb(own, sizes) for own in formulas])
        else:
            quick = self._best(formulas, sizes)
        if d >= _WIDE and self._view != "cosine" and quick and quick.plan.normalize:
            unit = self._run(quick.plan.learner, quick.plan.n_principal, "cosine")
            if unit and unit.merit > quick.merit:
                self._view = "cosine"
        size = self._size_after(quick)
        learners = [NCA(), LMNN(n_impostors=5)]
        if embedding is None and (size or d) >= 10:
            learners.append(CosineNCA())
        first = self._best(learners, [size])
        if not (leading := _best_found([first, embedding])):
            return
        leader, first_refinement = leading.plan, len(self._race.entries)
        self._view = leader.view
        if clearly_beats(best_of(self._race.entries), leading):  # No setting would close that gap.
            return
        refinements = {
            NCA: [NCA(alpha=0.3), NCA(alpha=15.0)],
            LMNN: [LMNN(n_impostors=5, n_passes=4), LMNN(n_impostors=5, tol=0.1)],
            CosineNCA: [CosineNCA(alpha=1.5), CosineNCA(alpha=20.0)],
        }
        if self._is_ample:
            refinements = {NCA: [], LMNN: refinements[LMNN][:1], CosineNCA: []}
        if self._is_costly:  # A rough fit ends before LMNN's would differ.
            refinements[LMNN] = []
            if len(self._cv.folds[0].split.train) >= 2 * _AMPLE_ROWS:
                refinements = {NCA: [], LMNN: [], CosineNCA: []}
        self._best(refinements[type(leader.learner)], [leader.n_principal])
        refined = self._race.entries[first_refinement:]
        self._race.entries[first_refinement:] = [e._replace(default=leading) for e in refined]
        if n <= 3000:
            self._best([leader.learner], self._sizes[-2:])

    def _real(self) -> None:
        sizes = self._sizes[::-2] if self._n < 4 * self._d else self._sizes[-1:]
        if min(self._n, self._d) > 2.5 * _REGRESSION_RANK:
            # A few learned directions are quicker and better than all of them, as is an early stop.
            kernel = MLKR(alpha=6.0, tol=0.03, n_components=_REGRESSION_RANK)
            self._best([kernel], sizes, max_iter=12)
            return
        first = self._best([MLKR(alpha=3.0, tol=2e-3)], sizes, tol=1e-2)
        alphas = [0.3] if self._is_ample else [0.3, 12.0]
        others = [MLKR(alpha=alpha, tol=2e-3) for alpha in alphas]
        self._best(others, [self._size_after(first)], tol=1e-2)

    def _pairs(self) -> None:
        quick = self._best([RCA(shrinkage=0.05), RCA(shrinkage=0.5), GMML()], self._sizes)
        learners = [ITML(gamma=gamma, tol=1e-4) for gamma in (1.0, 0.1, 10.0)]
        self._best(
            [*learners, BoostMetric(corrective=True, trace_weight=0.1)], [self._size_after(quick)]
        )

    def _comparisons(self) -> None:
        first = self._best([BoostMetric(corrective=True, trace_weight=0.1)], self._sizes)
        learners = [BoostMetric(corrective=True, trace_weight=price) for price in (0.01, 0.4)]
        self._best([*learners, BoostMetric(tol=0.03)], [self._size_after(first)])


def _best_found(entries: list[Entry | None]) -> Entry | None:
    return best_of(found) if (found := [entry for entry in entries if entry]) else None


def _is_linear(plan: Plan) -> bool:
    is_map = plan.learner is None or isinstance(plan.learner, LinearMetric)
    return is_map and not (plan.normalize or isinstance(plan.learner, CosineNCA))
