"""What the classifier and the regressor share: the fit, the evidence and the far rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import ColumnLike, FilePath, Seed, TableLike
from nearwise.core.memory import require_memory
from nearwise.core.notices import warn
from nearwise.core.parameters import COUNT, check
from nearwise.core.rows import Rows, as_pandas, check_rows, densified, random_stream
from nearwise.core.workers import Workers, spans, thread_limit
from nearwise.encode.steps import Stages
from nearwise.encode.tables.as_given import Given
from nearwise.encode.tables.bends import Bends
from nearwise.encode.tables.encoder import ENCODER_RULE, KINDS_RULE, TableEncoder
from nearwise.encode.text.encoder import TextEncoder
from nearwise.engine.hashes import row_hashes
from nearwise.jobs.predict.blend import Blend, Placed
from nearwise.jobs.predict.evidence import Evidence, count_half, heaviest
from nearwise.jobs.predict.job import PredictionJob, Trial
from nearwise.jobs.predict.judging import Comparison
from nearwise.jobs.predict.reasons import Known, Reasons
from nearwise.jobs.predict.row_keys import are_same_rows, are_same_targets, fingerprints
from nearwise.jobs.predict.smoother import Smoother
from nearwise.jobs.predict.smoother_fits import Model, SmootherFits
from nearwise.jobs.predict.spaces import Method, Space, Table, table_of
from nearwise.jobs.predict.trees import stored_trees
from nearwise.jobs.predict.untested import fit_on_examples
from nearwise.judge import far_rows
from nearwise.judge.folds import Folds, TooFewRowsError
from nearwise.judge.plans import Views
from nearwise.judge.race import Budget
from nearwise.judge.reading import PerRow, read_data, warn_untested
from nearwise.judge.select import Choice, select
from nearwise.judge.verdict import Verdict
from nearwise.learn.base import Metric
from nearwise.learn.fitting.run import atomic_fit
from nearwise.supervise.base import Supervision
from nearwise.supervise.validation import Split, Validation
from nearwise.supervise.values import as_values
from nearwise.use.explanation import one_row
from nearwise.use.predictions import Predictions

# Evidence weighs every training row for each new one, so it takes new rows in blocks of 64 MB.
_BLOCK_CELLS, _MOST_ASKED = 1 << 23, 256
_FEWEST_FOR_RANGES = 100
_CHECKED_ROWS = 500  # Saved checksums are of this sample, so it must not change.
_COLUMN_VECTOR = "A column-vector y was passed when a 1d array was expected, so it was flattened."
documented = documented_with("""
X : data frame, array-like or list of str
    The new rows, in the form of the training rows. The columns of a data frame are matched by
    name, and others are ignored. One row of a table may also be a series or a dict.
time_budget : float or None
    The seconds that the fit should take. To keep to it, the fit tries fewer distances and
    learns from fewer rows. Reading the table is never cut short. None sets no limit.
keep : sequence of str
    The names of columns to use even if they look like ids.
kinds : dict or None
    The kinds of some columns, by name, in place of a guess: "number", "date", "duration",
    "category", "code", "name", "text" or "mixed".
encoder : str, path, TextEncoder or None
    How free text is embedded: the name or folder of a sentence-transformers model, or a
    `TextEncoder` to copy. None uses word and character n-grams, and needs no download.
method_ : str
    The name of the distance that was chosen, as its steps in order. "bends" is a learned curve
    for each column, and "RFM" a linear map from a recursive feature machine.
race_ : list of dict
    The distances that were compared. Each has its name as "method", its validation "score", the
    95% "interval" of its gain over the unlearned distance, and whether it was "chosen".
skipped_ : dict of str to str
    For each distance or baseline that was not tried, the reason.
tree_share_ : float
    The share of each prediction that rests on the rows with which it shares the leaves of boosted
    trees. The rest comes from the rows that are near under the chosen distance.
encoder_ : TableEncoder or None
    The encoder of the table's columns. It is None if X was an array of numbers with no NaN.
n_rows_ : int
    The number of training rows that had a target, or got one, and a weight above 0.
""")


class Located(NamedTuple):
    """New rows, with the blend's scores."""

    placed: Placed
    scores: np.ndarray
    is_far: np.ndarray


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class Predictor(Metric):
    """A subclass says what its `_targets` are, and what to `_calibrate` on the held-out rows."""

    _own_rules: ClassVar = {"kinds": KINDS_RULE, "encoder": ENCODER_RULE}
    task: ClassVar[str]
    measure: ClassVar[str] = "auto"
    new_classes: ClassVar[bool] = False

    time_budget: float | None = None
    keep: Sequence[str] = ()
    kinds: Mapping[str, str | Mapping[str, object]] | None = None
    encoder: FilePath | TextEncoder | None = None
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False
    encoder_: TableEncoder | None = field(init=False)
    held_out_: dict[str, np.ndarray] = field(init=False)
    trees_: dict[str, Any] | None = field(init=False)
    verdict_: Verdict | None = field(init=False)
    seen_: dict[str, np.ndarray] | None = field(init=False)

    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        *,
        groups: ColumnLike | None = None,
        order: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> Self:
        """Choose a distance, test its predictions on held-out rows, and then learn from all rows.

        Parameters
        ----------
        X : data frame, array-like or list of str
            The training rows. A data frame may hold numbers, categories, dates, free text and
            empty cells. An array or a sparse matrix holds numbers.
        y : array-like of shape (n_rows,)
            The class of each row for a classifier, or its number for a regressor. A row whose
            target is None or NaN is left out, but a classifier with few labels may infer its class.
        {groups, order}
        sample_weight : array-like of shape (n_rows,) or None
            The weight of each row, in the fit and in every score. A weight of 0 leaves it out.

        Returns
        -------
        self
            The fitted model. Print its `verdict_` to see how well it predicts.
        """
        return self._fit(X, y, PerRow(groups, order, sample_weight))

    def _fit(self, X: Any, y: Any, per_row: PerRow) -> Self:
        with atomic_fit(self), thread_limit(self.n_jobs):
            budget, rng = Budget(self.time_budget, self.verbose), random_stream(self.random_state)
            self.__dict__.pop("source_", None)
            data = read_data(self, with_gaps_as_frame(X), y, self.task, per_row, rng)
            targets, shares = self._targets(data)
            if as_values(as_pandas(y)).ndim == 2:
                warn(_COLUMN_VECTOR, DataConversionWarning)
            table, self.gap_columns_ = table_of(data, targets, rng)
            with Workers(None) as workers:
                try:
                    job = PredictionJob(table, shares, self._limits, budget, rng, workers)
                    choice = select(job, budget)
                except TooFewRowsError:
                    if not data.can_go_untested:
                        raise
                    warn_untested(data)
                    self._keep_untested(*fit_on_examples(SmootherFits(table, budget, rng, workers)))
                    return self
                choice.skipped.update(job.skipped())
            self._keep_tested(choice)
            self._calibrate(choice.tested.details, table)
        return self

    def _targets(self, data: Folds) -> tuple[np.ndarray, np.ndarray | None]:
        """The columns to predict, and the shares of any classes."""
        raise NotImplementedError

    @property
    def _limits(self) -> np.ndarray:
        """The lowest and the highest possible score."""
        return np.array([-np.inf, np.inf])

    def _calibrate(self, trial: Trial, table: Table) -> None:
        raise NotImplementedError

    def _truth(self, table: Table) -> np.ndarray:
        """The target of each of the `rows_`, as a number."""
        raise NotImplementedError

    def _as_numbers(self, targets: np.ndarray) -> np.ndarray:
        return pd.Series(targets).to_numpy(float, na_value=np.nan)

    def _as_targets(self, numbers: np.ndarray) -> np.ndarray:
        return numbers

    def _predictions(self, located: Located, coverage: float | None) -> Predictions:
        raise NotImplementedError

    def _explained(self, scores: np.ndarray, prediction: Any) -> np.ndarray:
        """The number that columns add to: the target, or the probability of this class."""
        raise NotImplementedError

    def _beside_truth(self, y: Supervision, located: Located) -> tuple[np.ndarray, np.ndarray]:
        """`y` as columns to predict, and the predictions of the same columns."""
        raise NotImplementedError

    def _keep(self, method: Method, model: Model) -> None:
        (space, smoother, trees, self.tree_share_), rows, places, table = model
        self.rows_ = table.data.with_copies(rows)  # A copy shares its original's evidence.
        self.places_ = places[np.searchsorted(rows, table.data.repeats.originals[self.rows_])]
        self.space_ = space._asdict() | {"bends": space.bends and space.bends._asdict()}
        self.smoother_ = smoother._asdict()
        self.trees_ = trees and trees._asdict() | {"binning": trees.binning._asdict()}
        weights = table.data.validation.weights[self.rows_]
        self.row_shares_ = weights / np.bincount(self.places_, weights)[self.places_]
        numbers, times = self._numbers(table.X)[self.rows_], table.data.validation.info.times
        times = None if times is None else times[self.rows_]
        self.range_ = far_rows.usual_range(numbers, self.encoder_, times)
        self.checksums_ = row_hashes(table.X[self._checked_rows])
        self.seen_ = fingerprints(table.X, table.spreads, self.rows_, self._truth(table))
        self.inferred_ = self.rows_[~table.data.y.is_known[self.rows_]]
        self.method_, self.n_rows_ = method.name, len(self.rows_)

    def _keep_tested(self, choice: Choice) -> None:
        self._keep(choice.plan, choice.model)
        held_out = choice.tested.details.held_out
        nearest = held_out.placed.near.distances[:, 0]
        self.reach_ = far_rows.reach_of_test(nearest, self._smoother.rows)
        self.stranger_limits_ = far_rows.stranger_limits(nearest, held_out.scores)
        self.verdict_, self.race_, self.skipped_ = choice.verdict, choice.race, choice.skipped

    def _keep_untested(self, method: Method, model: Model) -> None:
        self._keep(method, model)
        self.reach_ = far_rows.reach_among(self._smoother.rows, 0.0)
        self.stranger_limits_ = np.array([np.inf, 0.0])
        self.verdict_, self.race_, self.skipped_ = None, [], {}
        if len(self.rows_) < _FEWEST_FOR_RANGES:  # So few rows do not show what a column can be.
            self.range_[:] = [[-np.inf], [np.inf]]

    @property
    def _checked_rows(self) -> np.ndarray:
        return self.rows_[::-1][:: 1 + len(self.rows_) // _CHECKED_ROWS]

    def was_fitted_on(self, X: TableLike, y: ColumnLike | None = None) -> bool:
        """Say whether these are still the training rows, at the positions that `evidence` gives.

        Parameters
        ----------
        X : data frame, array-like or list of str
            The rows to check. Only the columns that the model uses are compared.
        y : array-like of shape (n_rows,) or None
            Their targets, if those should be checked too.

        Returns
        -------
        bool
            False if a training row has changed or moved. A model from a file of format version 1
            knows only a sample of its rows and targets.
        """
        check_is_fitted(self)
        X = as_pandas(X)
        if (len(X) if isinstance(X, list) else X.shape[0]) <= self.rows_[-1]:
            return False
        found = row_hashes(self._encoded(_safe_indexing(X, self._checked_rows)))
        if not np.allclose(found, self.checksums_, rtol=0, atol=1e-4 * np.ptp(self.checksums_)):
            return False
        if self.seen_ is None:
            rows, truth = self.held_out_["row"], self._as_numbers(self.held_out_["truth"])
        elif are_same_rows(self.seen_, self._encoded(_safe_indexing(X, self.rows_))):
            is_given = ~np.isin(self.rows_, self.inferred_)
            rows, truth = self.rows_[is_given], self.seen_["targets"][is_given]
        else:
            return False
        if y is None:
            return True
        targets = self._as_numbers(as_values(as_pandas(y)).ravel())
        return len(targets) > self.rows_[-1] and are_same_targets(truth, targets[rows])

    @property
    def stages(self) -> Stages:
        """The encoding and the learned map apart, for the functions that explain a distance."""
        check_is_fitted(self)
        sources = np.arange(self.n_features_in_)
        if self.encoder_ is not None:
            sources = self.encoder_.schema.sources()
            # After the encoded columns come the marks of empty numbers.
            marked = np.array(self.encoder_.schema.layout().numbers, int)[self.gap_columns_]
            sources = np.append(sources, sources[marked])
        return Stages(self.encoder_, self._encoded, self._space.embed, sources)

    def _embed(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._space.embed(self._encoded(X))

    @property
    def _n_features_out(self) -> int:
        return self._smoother.rows.shape[1]

    def _encoded(self, X: Any) -> Rows:
        if self.encoder_ is None:
            return check_rows(X, self)
        rows = self.encoder_.schema.encode(X)
        if not len(self.gap_columns_):
            return rows
        return np.column_stack(
            [rows, np.isnan(self.encoder_.schema.numbers(X))[:, self.gap_columns_]]
        )

    def _numbers(self, rows: Rows) -> np.ndarray:
        """The encoded columns that each have a usual range."""
        if self.encoder_ is not None:
            return rows[:, list(self.encoder_.schema.layout().numbers)]
        return (
            np.empty((rows.shape[0], 0)) if self._space.plain.normalize_input else densified(rows)
        )

    @property
    def _space(self) -> Space:
        parts: dict[str, Any] = self.space_
        return Space(**parts)._replace(bends=parts["bends"] and Bends(**parts["bends"]))

    @property
    def _smoother(self) -> Smoother:
        return Smoother(**self.smoother_)

    @property
    def _blend(self) -> Blend:
        if (parts := self.trees_) is None:
            return Blend(self._space, self._smoother)
        return Blend(self._space, self._smoother, stored_trees(parts), self.tree_share_)

    def _locate(self, X: Any, *, warns: bool = True) -> Located:
        check_is_fitted(self)
        X = X if self.encoder_ is None else self.encoder_.schema.matched(X)
        placed, scores = self._scored(rows := self._encoded(X))
        nearest = placed.near.distances[:, 0]
        # A wild value is far, though its encoding has pulled it in.
        numbers = self._numbers(rows) if self.encoder_ is None else self.encoder_.schema.numbers(X)
        is_far = far_rows.are_outside(numbers, self.range_)
        is_far |= nearest > self.reach_
        is_far |= far_rows.are_strangers(nearest, scores, self.stranger_limits_)
        if warns and is_far.any():
            notice = far_rows.far_notice(np.flatnonzero(is_far).tolist(), len(scores))
            warn(f"{notice} The method is_far says which rows these are.")
        return Located(placed, scores, is_far)

    def _scored(self, rows: Rows) -> tuple[Placed, np.ndarray]:
        blend = self._blend
        with thread_limit(self.n_jobs):
            placed = blend.place(rows)
        with Workers(self.n_jobs) as workers:
            return placed, blend.predict(placed, workers)

    def is_far(self, X: TableLike) -> np.ndarray:
        """Mark the rows that are unlike all training rows, whose predictions are unreliable.

        Predicting such a row gives a warning. A row is far in any of these cases:

        - Its nearest training row is farther than it was for nearly all the held-out rows.
        - One of its numbers lies well outside the column's range, as -1 does among adults' ages.
        - There are three classes or more, the row is fairly far, and no class has even half the
          usual share of its evidence. This often happens to a row of an unknown class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of bool of shape (n_rows,)
            True for the rows that are far.
        """
        return self._locate(X, warns=False).is_far

    def evidence(self, X: TableLike, k: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Find the training rows that weigh most in the prediction for each new row.

        A prediction is a weighted sum of the training targets. For classes, that sum is a score
        which is then turned into a probability. The weights of all the training rows add up to 1,
        and some are negative. A notebook shows the result as one table.

        Parameters
        ----------
        {X}
        k : int
            The number of training rows to return for each new row.

        Returns
        -------
        rows : ndarray of shape (n_rows, k)
            The positions of those rows in the training data, counting from 0, heaviest first. For
            a data frame, use them with ``iloc``.
        weights : ndarray of shape (n_rows, k)
            The weight of each of those rows in the prediction.
        """
        found = Evidence(*self._evidence(self._locate(X), k)[:2])
        if self.seen_ is not None:
            positions = pd.Index(self.rows_).get_indexer(found.rows.ravel())
            found.targets = self._as_targets(self.seen_["targets"][positions]).reshape(-1, k)
        return found

    def predict_details(
        self, X: TableLike, *, coverage: float | None = None, k: int | None = None
    ) -> Predictions:
        """Predict each row, with how sure that is and what it rests on, from one search.

        Parameters
        ----------
        {X}
        coverage : float or None
            The fraction of the targets that the intervals, or the sets of classes, should hold.
        k : int or None
            The number of training rows to give as evidence for each row.

        Returns
        -------
        named tuple
            Arrays with an entry for each row, or None where they were not asked for or do not
            apply: the `prediction`, its `probability`, its `interval` or its `sets` of classes,
            whether the row `is_far`, the `rows` and `weights` of its `evidence`, and `n_half`,
            the fewest rows that carry half of the weight. A far row gives no warning here.
        """
        located = self._locate(X, warns=False)
        found = self._predictions(located, coverage)
        found = found._replace(is_far=located.is_far)
        if k is None:
            return found
        rows, weights, n_half = self._evidence(located, k)
        return found._replace(rows=rows, weights=weights, n_half=n_half)

    def _evidence(self, located: Located, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        check("k", k, COUNT)
        if k > self.n_rows_:
            raise ValueError(f"k={k} is more than the {self.n_rows_} training rows. Ask for fewer.")
        n = len(located.scores)
        require_memory(16 * n * k, f"Evidence for {n} rows", "Use a smaller k.")
        rows, weights, n_half = np.empty((n, k), np.intp), np.empty((n, k)), np.empty(n, np.intp)
        for span in spans(n, min(8 + _BLOCK_CELLS // self.n_rows_, _MOST_ASKED)):
            every = self._row_weights(located.placed.take(span))
            top = heaviest(every, k)
            rows[span], weights[span] = self.rows_[top], np.take_along_axis(every, top, 1)
            n_half[span] = count_half(every)
        return rows, weights, n_half

    def _row_weights(self, placed: Placed) -> np.ndarray:
        """For each of these rows, the weight of each of the `rows_`."""
        with Workers(self.n_jobs) as workers:
            return self._blend.row_weights(placed, workers)[:, self.places_] * self.row_shares_

    def explain_prediction(self, row: TableLike, X: TableLike, y: ColumnLike) -> Reasons:
        """Say what each column added to one prediction, and which training rows it rests on.

        A column's effect is its Shapley value: how far the prediction moves, on average, when a
        typical training row takes this row's cell there. It describes the model, and not a cause.

        Parameters
        ----------
        row : data frame, series, dict or array-like
            One new row.
        X : data frame, array-like or list of str
            The rows that the model was fitted on, of up to 500 columns.
        y : array-like of shape (n_rows,)
            Their targets.

        Returns
        -------
        Reasons
            Print it to read it. Its table `columns` has the effects, which add up to the
            prediction less that of typical rows. For a classifier they are in the probability of
            the predicted class. Its `rows` are the fewest that carry half of the weight, and its
            `targets` summarise theirs.
        """
        return self._explainer(X, y)(row)

    def _explainer(self, X: Any, y: Any) -> Callable[[Any], Reasons]:
        """The work on the training rows is done once, for any number of new ones."""
        if not self.was_fitted_on(X, y):
            raise ValueError(
                "The model was not fitted on X and y as they are now, so they cannot explain its "
                "predictions. Give the rows that it was fitted on, or fit again."
            )
        known = _safe_indexing(as_pandas(X), self.rows_)
        if self.seen_ is not None:  # It has the inferred classes too.
            targets = self.seen_["targets"]
        else:
            targets = self._as_numbers(as_values(as_pandas(y)).ravel())[self.rows_]
        training = Known(self.stages, known, self._as_targets(targets), self.rows_)

        def explain(row: Any) -> Reasons:
            located = self._locate(row := one_row(row))
            if len(located.scores) != 1:
                raise ValueError(f"row must be one row, and not {len(located.scores)}.")
            prediction = self._predictions(located, None).prediction[0]

            def values(rows: np.ndarray) -> np.ndarray:
                return self._explained(self._scored(rows)[1], prediction)

            every = self._row_weights(located.placed)[0]
            return training.reasons(row, prediction, values, every, is_class=self.task == "classes")

        return explain

    def _judged(
        self, X_test: Any, rows: Rows, given: Given | None, validation: Validation, split: Split
    ) -> Verdict:
        """For `evaluate`. `rows` are encoded: the known ones, and then those of `X_test`."""
        located = self._locate(X_test)
        first, spreads = rows.shape[0] - len(located.scores), None
        if self.encoder_ is not None:
            spreads = np.r_[self.encoder_.schema.spreads(), np.ones(len(self.gap_columns_))]
        Y, guesses = self._beside_truth(validation.y, located)
        comparison = Comparison(
            validation, rows, given, Y, self.task == "classes", split.train, split.held
        )
        view = self.method_.partition(" > ")[0]
        plain = comparison.neighbours(Views(rows[split.train], spreads), view)
        return comparison.verdict(guesses[split.held - first], plain, view, comparison.boosting())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def fit_predictor(model: Predictor, X: Any, y: Any, per_row: PerRow) -> None:
    """`Predictor.fit`, for a reader of files, which knows more about each row."""
    model._fit(X, y, per_row)


def explainer(model: Predictor, X: Any, y: Any) -> Callable[[Any], Reasons]:
    """`Predictor.explain_prediction`, for many rows."""
    return model._explainer(X, y)


def with_gaps_as_frame(X: Any) -> Any:
    """Only a table's encoder takes empty cells."""
    has_gaps = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f"
    return pd.DataFrame(X) if has_gaps and np.isnan(X).any() else X
