"""The metric that chooses itself, and says whether it helped."""

from collections.abc import Mapping, Sequence
from dataclasses import field, fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearwise.auto.budget import Budget
from nearwise.auto.many_rows import WholeTable, blocks_of, sampled_if_large
from nearwise.auto.plans import Fitted, Plan, Views
from nearwise.auto.reading import read_data
from nearwise.auto.selection import Selection
from nearwise.fitting.run import atomic_fit
from nearwise.learners.base import (
    Metric,
    is_metric,
    is_similarity,
    paired_similarities,
    pairwise_similarities,
    score_metric,
    score_similarity,
)
from nearwise.registry import estimator
from nearwise.runtime.devices import find_device, wanted_device
from nearwise.runtime.workers import thread_limit
from nearwise.supervision.base import Supervision
from nearwise.tasks.affine import Affine
from nearwise.tasks.tables.encoder import ENCODER_RULE, KINDS_RULE, TableEncoder
from nearwise.validation.parameters import SWITCH, Rule, count_components, one_of
from nearwise.validation.rows import (
    Rows,
    check_rows,
    check_size,
    densified,
    random_stream,
)


def _is_similarity(model: Any) -> bool:
    return is_similarity(model.learner)


@estimator
class AutoMetric(Metric):
    """Race the plain metrics and the learners, keep the best, and judge it on unseen rows.

    A quarter of the rows is set aside as a test set. The race is a cross-validation on the rest,
    and a learner wins only if it clearly beats the best plain metric there. The winner and that
    plain metric are then compared on the test set, and the winner is fitted again on all rows.
    If it turns out to harm, the plain metric is kept.

    `X` may be a list of texts, or a data frame with categories, dates, free text and missing
    cells; a `TableEncoder` is then fitted inside each fold. `y` is labels, tags, real targets,
    `Pairs`, `Triplets`, `Quadruplets` or `Chunks`.

    Parameters
    ----------
    time_budget : float, optional
        Seconds for the whole fit. Without one, `random_state` fixes the result.
    n_components : int, optional
        The dimensions of the output. A learner must then beat PCA to that many.
    new_classes : bool
        Hold out whole classes, for a metric that must serve classes it has never seen.
    task : "auto", "classes" or "real"
        What a `y` of numbers is. "auto" takes whole numbers for classes.
    measure : str
        What the race and the verdict go by. For labels: "accuracy", "balanced_accuracy", or for
        retrieval "MAP@R", "mAP", "nDCG", or one at a depth, such as "P@1" and "nDCG@10".
    learner : estimator, optional
        Skip the race, and judge this learner. It is kept whatever the verdict.
    candidates : list of metric learners
        Race these too, beside the usual ones.
    bend : bool
        Let a candidate whose columns bend win the race. Its distance is not linear in the
        columns, so it cannot be exported. It is raced in any case, on tables with enough rows.
    keep, kinds, encoder
        As for `TableEncoder`.
    exact : "auto" or bool
        Unless True, the last fit takes at most 100,000 rows, and may sample its anchors.
    device : optional
        Where the winner is fitted, if it can use one. The race runs on the CPU.
    random_state, n_jobs, verbose
        The same for all learners; see docs/learners.md.

    Attributes
    ----------
    verdict_ : Verdict
    method_ : str
        The steps of the metric that was kept.
    race_ : list of dict
        Each candidate's `method`, its `score` in the race, the 95% `interval` of that less the
        best plain score, and whether it was `chosen`. The winner's score is flattered by winning.
    skipped_ : dict
        For each candidate that failed or had no time, the cause.
    errors_ : array or None
        For one real target, the sorted errors of 5-NN regression on the rows set aside.
    encoder_ : TableEncoder or None
    learner_ : the fitted `learner`, or None
    n_rows_ : int
        The rows that the last fit used.
    search_ : "exact" or "sampled"
        Whether it left out any rows or anchors.
    source_ : dict
        Only from the command line: the targets, the id, and how the file was read.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> metric = AutoMetric().fit(*load_wine(return_X_y=True))
    >>> metric.verdict_.plain_metric
    'standardised'
    """

    _own_rules: ClassVar = {
        "measure": Rule(lambda v: isinstance(v, str), "the name of a measure"),
        "bend": SWITCH,
        "kinds": KINDS_RULE,
        "encoder": ENCODER_RULE,
        "task": one_of("auto", "classes", "real"),
        "candidates": Rule(
            lambda v: isinstance(v, list | tuple) and all(map(is_metric, v)),
            "a list of metric learners",
        ),
    }

    time_budget: float | None = None
    n_components: int | None = None
    new_classes: bool = False
    task: str = "auto"
    measure: str = "auto"
    learner: Any = None
    candidates: Sequence[Any] = ()
    keep: Sequence[str] = ()
    random_state: Any = 0
    exact: bool | str = "auto"
    n_jobs: int | None = None
    device: Any = None
    verbose: bool = False
    kinds: Mapping[str, Any] | None = None
    encoder: Any = None
    bend: bool = False
    source_: dict[str, Any] = field(init=False)
    encoder_: TableEncoder | None = field(init=False)

    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        *,
        groups: ArrayLike | None = None,
        order: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Choose a metric for the rows `X` and the supervision `y`, judge it, and fit it.

        Parameters
        ----------
        groups : a value for each row, optional
            Such as its patient or user. No group lies on both sides of any split.
        order : a number or date for each row, optional
            Each split then learns from the past, and is judged on what came later.
        sample_weight : a number for each row, optional
            Every score is weighted, and learners see light rows less often. 0 leaves a row out.
        """
        return self._fit(X, y, (groups, order, sample_weight))

    def _fit(self, X: Any, y: Any, per_row: Any, table: WholeTable | None = None) -> Self:
        """`table` is the one of which `X` is a sample, if it is."""
        with atomic_fit(self), thread_limit(self.n_jobs):
            if (device := wanted_device(self.device, X)) is not None:
                find_device(device)
            selection, rng = self._selection(device), random_stream(self.random_state)
            if table is None:
                X, y, per_row, table = sampled_if_large(self, X, y, per_row, rng)
            data = read_data(self, X, y, per_row, rng)
            n, d = data.X.shape
            count_components(self.n_components, d, f"X has {d} features", d)
            if table is None:
                table = WholeTable(n, np.arange(n), lambda: data.y, partial(blocks_of, data.X))
            else:
                table = table.encoded_by(self._encoded)
            choice = selection.run(data, table, rng)
            plan, fitted, self.n_rows_, self.verdict_, self.race_, self.skipped_ = choice[:6]
            self.errors_, self.reach_ = choice.errors, choice.reach
            self.map_, self.learner_ = self._widened(fitted), fitted.learner
            is_part = self.n_rows_ < len(data.validation.rows) or self.n_rows_ <= n < table.n_rows
            self.search_ = "sampled" if is_part else fitted.search
            self.method_, self.plan_ = (
                plan.name,
                {f.name: getattr(plan, f.name) for f in fields(plan)},
            )
            self.task_, self.class_names_ = data.validation.task, data.validation.y._class_names
        return self

    def _refit(self, sample: pd.DataFrame, rows: Any, y: Supervision) -> None:
        """Fit the winner again, on a Dask array of encoded rows from which `sample` was drawn."""

        def mapped(before: Affine) -> Any:
            chunks = rows.chunks[0], (len(before.matrix),)
            return rows.map_blocks(before.apply, chunks=chunks, meta=np.empty((0, 0)))

        assert self.encoder_ is not None
        encoder = self.encoder_
        views = Views(encoder._encode(sample), encoder._spreads(), blocks=encoder._text_blocks())
        fitted = self._selection().fit(views, Plan(**self.plan_), y, 1.0, instead=mapped)
        self.map_, self.learner_ = self._widened(fitted), fitted.learner
        self.n_rows_, self.search_ = int(y._known.sum()), fitted.search

    def _selection(self, device: Any = None) -> Selection:
        scale = {} if self.exact == "auto" else {"exact": self.exact}
        scale |= {} if device is None else {"device": device}
        return Selection(
            self.learner,
            self.candidates,
            self.n_components,
            Budget(self.time_budget, self.verbose),
            scale,
            self.bend,
        )

    def _widened(self, fitted: Fitted) -> Any:
        """With rows of zeros, where the training rows span fewer dimensions than were asked for."""
        matrix, lacking = fitted.map.matrix, (self.n_components or 0) - len(fitted.map.matrix)
        if fitted.learner is not None or matrix.ndim == 1 or lacking <= 0:
            return fitted.map
        return replace(fitted.map, matrix=np.pad(matrix, ((0, lacking), (0, 0))))

    def _encoded(self, X: Any) -> Rows:
        check_is_fitted(self)
        return check_rows(X, self) if self.encoder_ is None else self.encoder_._encode(X)

    def _embed(self, X: Any) -> np.ndarray:
        return self._embed_encoded(self._encoded(X))

    def _embed_encoded(self, rows: Rows) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            E = self.map_.apply(rows)
        if self.learner_ is not None:
            if not self._has_distance:
                raise ValueError(
                    f"{type(self.learner_).__name__} has no distance, so it gives no coordinates. "
                    "Use a method such as LMNN or NCA for that."
                )
            return np.asarray(self.learner_.transform(E))
        if sparse.issparse(E):
            E = densified(E) - self.map_.matrix * self.map_.centre
        check_size(E)
        return E

    @property
    def _has_distance(self) -> bool:
        return self.learner_ is None or (
            hasattr(self.learner_, "transform") and not _is_similarity(self)
        )

    def _as_queries(self, X: Any) -> np.ndarray:
        return self.learner_._as_queries(self.map_.apply(self._encoded(X)))

    def _as_rows(self, X: Any) -> np.ndarray:
        return self.learner_._as_rows(self.map_.apply(self._encoded(X)))

    paired_similarities = available_if(_is_similarity)(paired_similarities)
    pairwise_similarities = available_if(_is_similarity)(pairwise_similarities)

    @available_if(lambda self: hasattr(self.learner, "predict"))
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the prediction of `learner`, if it makes any."""
        guesses = self.learner_.predict(self.map_.apply(self._encoded(X)))
        return guesses if self.class_names_ is None else self.class_names_[guesses]

    def score(self, X: ArrayLike, y: Any) -> float:
        """As for any metric. For real targets, the R squared of leave-one-out 5-NN regression."""
        check_is_fitted(self)
        if self.task_ == "real":
            return score_metric(self, X, y, "real")
        return score_similarity(self, X, y) if _is_similarity(self) else super().score(X, y)

    @property
    def _n_features_out(self) -> int:
        return len(self.map_.matrix) if self.learner_ is None else self.learner_._n_features_out


def compare(
    X: ArrayLike,
    y: Any,
    *,
    groups: ArrayLike | None = None,
    order: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Run the race of ``AutoMetric(**options)``, and return its table, the best score first.

    The verdict on the winner is in the table's ``attrs["verdict"]``, and the candidates that
    failed or had no time are in ``attrs["skipped"]``. The rest is as for `AutoMetric.fit`.
    """
    metric = AutoMetric(**options).fit(
        X, y, groups=groups, order=order, sample_weight=sample_weight
    )
    table = pd.DataFrame(metric.race_).sort_values("score", ascending=False, kind="stable")
    table.attrs.update(verdict=metric.verdict_, skipped=metric.skipped_)
    return table.reset_index(drop=True)


def encoder_of(model: Any) -> TableEncoder | None:
    return model.encoder_ if isinstance(model, AutoMetric) else None
