"""The metric that chooses itself, and says whether it helped."""

from collections.abc import Mapping, Sequence
from dataclasses import field, fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearwise.core.devices import find_device, wanted_device
from nearwise.core.docstrings import documented
from nearwise.core.hints import ColumnLike, Device, Estimator, Seed, SupervisionLike, TableLike
from nearwise.core.parameters import SWITCH, Rule, count_components, one_of
from nearwise.core.registry import estimator
from nearwise.core.rows import (
    Rows,
    as_pandas,
    check_rows,
    check_size,
    densified,
    in_memory,
    random_stream,
)
from nearwise.core.workers import thread_limit
from nearwise.encode.steps import Stages
from nearwise.encode.tables.encoder import ENCODER_RULE, KINDS_RULE, TableEncoder
from nearwise.jobs.metric.job import Fitter, MetricJob
from nearwise.jobs.metric.many_rows import (
    WholeTable,
    blocks_of,
    sampled_if_large,
    sampled_without_labels,
)
from nearwise.jobs.metric.untested import Untested, from_examples, without_labels
from nearwise.judge.conformal import ordered_errors
from nearwise.judge.folds import TooFewRowsError
from nearwise.judge.plans import Fitted, Plan, Views
from nearwise.judge.race import Budget
from nearwise.judge.reading import PerRow, read_data, read_unlabelled, task_for, warn_untested
from nearwise.judge.select import Choice, select
from nearwise.judge.verdict import Verdict
from nearwise.learn.affine import Affine
from nearwise.learn.base import (
    Metric,
    is_metric,
    is_similarity,
    paired_similarities,
    pairwise_similarities,
    score_metric,
    score_similarity,
)
from nearwise.learn.fitting.run import atomic_fit
from nearwise.learn.metrics.neighbours.mlkr import MLKR
from nearwise.supervise.base import Supervision

_MOST_KEPT = 100_000  # MLKR keeps its rows, and a model file is no place for all of a cluster's.


def _is_similarity(model: Any) -> bool:
    return is_similarity(model.learner)


@estimator
class AutoMetric(Metric):
    """Choose the best distance for these rows, and test whether it beats a plain one.

    Use it when you do not know which learner suits your data. It takes arrays, texts, and data
    frames with categories, dates, free text and missing cells.

    A quarter of the rows is set aside for testing. On the rest, it compares the plain distances
    (raw, standardised and cosine) and several learners by cross-validation. This comparison is
    called the race, and a learner wins it only if it clearly beats the best plain distance. The
    winner and that plain distance are then compared on the test rows, and the result is called
    the verdict. Last, the winner is fitted again with the test rows. If the verdict is that it
    does harm, the plain distance is kept. On a small table the best few learners are averaged, and
    a few labels may first be spread to the unlabelled rows.

    With no `y`, embeddings keep their own distances, and a table's columns are standardised so that
    repeated ones count once. Nothing is tested then, nor if each class has only one row.

    Parameters
    ----------
    time_budget : float or None
        The seconds that the whole fit may take. None sets no limit.
    n_components : int or None
        The number of dimensions of the output. A learner must then beat PCA to that many.
    new_classes : bool
        Whether to hold out whole classes, for a metric that must serve classes that it has
        never seen.
    task : {"auto", "classes", "real"}
        What a `y` of numbers stands for. "auto" takes fractions for real targets, and up to ten
        whole numbers for classes. More whole numbers are real targets if rows with neighbouring
        numbers are alike, as with prices and ages.
    measure : str
        The score that decides the race and the verdict. For labels it is "accuracy",
        "balanced_accuracy", "MAP@R", "mAP", "nDCG", or a measure at a depth, such as "P@1" or
        "nDCG@10". "auto" uses the accuracy of 3-NN, balanced if the classes differ much in size,
        and for real targets the R squared of 5-NN regression.
    learner : estimator or None
        A learner to test in place of a race. It is kept whatever the verdict.
    candidates : list of estimators
        Metric learners that enter the race beside the usual ones.
    keep : list of str
        Columns to use even though they look like ids.
    {random_state}
    exact : "auto" or bool
        True makes the last fit use every row, and every pair of rows, for tables of up to
        2,000,000 rows. Otherwise it uses 100,000 rows, and more only while that helps.
    {n_jobs}
    device : str, torch.device or None
        The PyTorch device on which the winner is fitted, if it can use one. The race runs on
        the CPU.
    verbose : bool
        Whether to print each candidate's score.
    kinds : dict or None
        The kind of any column that should not be guessed, such as ``{"zip": "category"}``.
    encoder : str, callable or None
        What turns texts into vectors, such as the name of a pretrained model. None uses n-grams.
    bend : bool
        Whether a metric may win that first passes each column through a learned curve. It is
        not linear, so it cannot be exported. The verdict says when such a metric scored higher.

    Attributes
    ----------
    verdict_ : Verdict or None
        The result on the test rows. Print it to read it. Its `outcome` is "helped", "harmed" or
        "no_evidence", its `score` and `baseline` are those of the learned and the plain distance,
        and its `interval` is the 95% interval of their difference. It is None if there was no test.
    method_ : str
        The steps of the metric that was kept.
    race_ : list of dict
        Each candidate's `method`, its `score` in the race, the 95% `interval` of that score less
        the best plain one, and whether it was `chosen`.
    skipped_ : dict
        The cause, for each candidate that failed, had no time or was dropped after a first round.
    errors_ : ndarray or None
        For one real target, the sorted errors of 5-NN regression on the test rows.
    reach_ : float
        How far the test rows lay from their neighbours, which tells when a query is unusual.
    encoder_ : TableEncoder or None
        What turns a data frame or texts into numbers.
    map_ : object
        The linear map that is applied to the encoded rows.
    learner_ : estimator or None
        The fitted `learner`, or any winner that is not linear.
    plan_ : dict
        The winner's steps and settings.
    task_ : str
        What `y` was taken for, such as "classes" or "real", or "none".
    class_names_ : ndarray or None
        The labels, if `y` held classes.
    n_rows_ : int
        The number of rows that the last fit used.
    search_ : {"exact", "sampled"}
        Whether the last fit used all of the rows or a sample.
    source_ : dict
        The targets, the id column and how the file was read. `fit_file` and the commands set it.
    {n_features_in_, feature_names_in_}

    See Also
    --------
    compare : The race alone, as a table.
    evaluate : A verdict on test rows of your own.
    AutoClassifier, AutoRegressor : Predictions from similar rows.

    Notes
    -----
    The race learns from at most 12,000 rows, and the verdict from at most 100,000. On a larger
    table, the last fit takes four times as many rows at each step, for as long as the step before
    clearly helped on the test rows. A winner with a closed form takes all rows at once. Those
    rows are read in blocks into a temporary file, so `X` may be a memory map or a Dask collection
    of many millions of rows.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearwise import AutoMetric
    >>> X, y = load_wine(return_X_y=True)
    >>> metric = AutoMetric().fit(X, y)
    >>> metric.verdict_.plain_metric, metric.verdict_.n_held_out
    ('standardised', 45)
    """

    _needs_y = False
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
    learner: Estimator | None = None
    candidates: Sequence[Estimator] = ()
    keep: Sequence[str] = ()
    random_state: Seed = 0
    exact: bool | str = "auto"
    n_jobs: int | None = None
    device: Device = None
    verbose: bool = False
    kinds: Mapping[str, object] | None = None
    encoder: object = None
    bend: bool = False
    encoder_: TableEncoder | None = field(init=False)
    task_: str = field(init=False)
    verdict_: Verdict | None = field(init=False)
    class_names_: np.ndarray | None = field(init=False)

    def fit(
        self,
        X: TableLike,
        y: SupervisionLike | None = None,
        *,
        groups: ColumnLike | None = None,
        order: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> Self:
        """Choose a metric, test it on held-out rows, and fit it.

        Parameters
        ----------
        X : array-like, data frame or list of str
            The rows.
        y : array-like, Pairs, Triplets, Quadruplets, Chunks or None
            Each row's label, set of tags or real targets, or judgements of which rows are alike.
            A label of None or NaN marks an unlabelled row.
        {groups, order, sample_weight}

        Returns
        -------
        self
            The fitted metric.
        """
        fit_metric(self, X, y, PerRow(groups, order, sample_weight), None)
        return self

    def _keep(self, choice: Choice) -> None:
        plan, fitted, trial = choice.plan, choice.model.fitted, choice.tested.details
        self.verdict_, self.race_, self.skipped_ = choice.verdict, choice.race, choice.skipped
        self.map_, self.learner_ = self._widened(fitted), fitted.learner
        self.n_rows_, self.search_ = choice.model.n_rows, fitted.search
        self.method_, self.plan_ = plan.name, {f.name: getattr(plan, f.name) for f in fields(plan)}
        errors, is_plain = trial.scores.errors, plan.name == choice.verdict.plain_metric
        self.errors_ = None if errors is None else ordered_errors(errors, trial.scores.weights)
        self.reach_ = 0.0 if is_plain else trial.fold.reach(trial.fitted)

    def _keep_untested(self, untested: Untested, n_rows: int) -> None:
        plan, fitted = untested
        self.verdict_, self.race_, self.skipped_ = None, [], {}
        self.map_, self.learner_ = self._widened(fitted), None
        self.n_rows_, self.search_, self.errors_, self.reach_ = n_rows, "exact", None, 0.0
        self.method_, self.plan_ = plan.name, {f.name: getattr(plan, f.name) for f in fields(plan)}

    def _fitter(self, device: Any = None) -> Fitter:
        exact = None if self.exact == "auto" else self.exact
        given = {"n_components": self.n_components, "exact": exact, "device": device}
        settings = {name: value for name, value in given.items() if value is not None}
        return Fitter(Budget(self.time_budget, self.verbose), settings, self.learner)

    def _widened(self, fitted: Fitted) -> Any:
        """With rows of zeros, where the training rows span fewer dimensions than were asked for."""
        matrix, lacking = fitted.map.matrix, (self.n_components or 0) - len(fitted.map.matrix)
        if fitted.learner is not None or matrix.ndim == 1 or lacking <= 0:
            return fitted.map
        return replace(fitted.map, matrix=np.pad(matrix, ((0, lacking), (0, 0))))

    @property
    def stages(self) -> Stages:
        """The encoding and the learned map apart, for the functions that explain a distance."""
        check_is_fitted(self)
        encoder = self.encoder_
        sources = np.arange(self.n_features_in_) if encoder is None else encoder.schema.sources()
        return Stages(encoder, self._encoded, self._embed_encoded, sources)

    def _encoded(self, X: Any) -> Rows:
        check_is_fitted(self)
        return check_rows(X, self) if self.encoder_ is None else self.encoder_.schema.encode(X)

    def _embed(self, X: Any) -> np.ndarray:
        return self._embed_encoded(self._encoded(X))

    def _embed_encoded(self, rows: Rows) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            E = self.map_.apply(rows)
        if self.learner_ is not None:
            if not has_distance(self):
                raise ValueError(
                    f"{type(self.learner_).__name__} has no distance, so it gives no coordinates. "
                    "Use a method such as LMNN or NCA for that."
                )
            return np.asarray(self.learner_.transform(E))
        if sparse.issparse(E):
            E = densified(E) - self.map_.matrix * self.map_.centre
        check_size(E)
        return E

    @available_if(_is_similarity)
    def transform_queries(self, X: TableLike) -> np.ndarray:
        """Give the vectors to search with, for a model that learned a similarity.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The queries, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            Vectors whose dot product with those of `transform_documents` is the similarity.
        """
        return self.learner_.transform_queries(self.map_.apply(self._encoded(X)))

    @available_if(_is_similarity)
    def transform_documents(self, X: TableLike) -> np.ndarray:
        """Give the vectors of the rows to be searched, for a model that learned a similarity.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            Vectors whose dot product with those of `transform_queries` is the similarity.
        """
        return self.learner_.transform_documents(self.map_.apply(self._encoded(X)))

    paired_similarities = available_if(_is_similarity)(paired_similarities)
    pairwise_similarities = available_if(_is_similarity)(pairwise_similarities)

    @available_if(lambda self: hasattr(self.learner, "predict"))
    def predict(self, X: TableLike) -> np.ndarray:
        """Return the predictions of `learner`, for one that makes them.

        Parameters
        ----------
        X : array-like, data frame or list of str
            The rows, with the columns of the fit.

        Returns
        -------
        ndarray
            The label or the targets of each row.
        """
        guesses = self.learner_.predict(self.map_.apply(self._encoded(X)))
        return guesses if self.class_names_ is None else self.class_names_[guesses]

    def score(self, X: TableLike, y: SupervisionLike) -> float:
        """Say how well the learned distance agrees with `y`. Higher is better.

        Parameters
        ----------
        X : array-like, data frame or list of str
            The rows, with the columns of the fit.
        y : array-like, Pairs, Triplets, Quadruplets or Chunks
            What is known about these rows.

        Returns
        -------
        float
            For labels, the leave-one-out accuracy of 1-NN. For real targets, the R squared of
            leave-one-out 5-NN regression. For judgements, how well the distance orders them.
        """
        check_is_fitted(self)
        if self.task_ == "real":
            return score_metric(self, X, y, "real")
        return score_similarity(self, X, y) if _is_similarity(self) else super().score(X, y)

    @property
    def _n_features_out(self) -> int:
        return len(self.map_.matrix) if self.learner_ is None else self.learner_._n_features_out


def fit_metric(
    model: AutoMetric, X: Any, y: Any, per_row: PerRow, table: WholeTable | None
) -> None:
    """`AutoMetric.fit`, for a reader of files, whose `X` may be a sample of a `table`."""
    with atomic_fit(model), thread_limit(model.n_jobs):
        if (device := wanted_device(model.device, X)) is not None:
            find_device(device)
        fitter, rng = model._fitter(device), random_stream(model.random_state)
        X, y = as_pandas(X), as_pandas(in_memory(y))
        if y is None and model.learner is None and not model.candidates:
            return _fit_without_labels(model, X, per_row, rng)
        task = task_for(model, X, y)
        if table is None:
            X, y, per_row, table = sampled_if_large(model, X, y, task, per_row, rng)
        data = read_data(model, X, y, task, per_row, rng)
        n, d = data.X.shape
        count_components(model.n_components, d, f"X has {d} features", d)
        if table is None:
            table = WholeTable(n, np.arange(n), lambda: data.y, partial(blocks_of, data.X))
        else:
            table = table.encoded_by(model._encoded)
        model.task_, model.class_names_ = data.validation.task, data.validation.y.class_names
        try:
            job = MetricJob(data, table, fitter, model.candidates, model.bend, rng)
            model._keep(select(job, fitter.budget))
        except TooFewRowsError:
            if model.learner is not None or not data.can_go_untested:
                raise
            warn_untested(data)
            return model._keep_untested(from_examples(data, model.n_components), n)
        if model.n_rows_ < len(data.validation.rows) or model.n_rows_ <= n < table.n_rows:
            model.search_ = "sampled"


def _fit_without_labels(
    model: AutoMetric, X: Any, per_row: PerRow, rng: np.random.RandomState
) -> None:
    if model.new_classes or per_row.groups is not None or per_row.order is not None:
        raise ValueError("new_classes=, groups= and order= shape a test, which needs labels.")
    sample, weights, is_sample = sampled_without_labels(X, per_row.sample_weight, rng)
    rows = read_unlabelled(model, sample, weights)
    n, d = rows.shape
    count_components(model.n_components, d, f"X has {d} features", d)
    model._keep_untested(without_labels(rows, model.encoder_, model.n_components), n)
    model.task_, model.class_names_ = "none", None
    if is_sample:
        model.search_ = "sampled"


def refit_on_cluster(model: AutoMetric, sample: pd.DataFrame, rows: Any, y: Supervision) -> None:
    """Fit the winner again, on a Dask array of encoded rows from which `sample` was drawn."""

    def mapped(before: Affine) -> Any:
        chunks = rows.chunks[0], (len(before.matrix),)
        return rows.map_blocks(before.apply, chunks=chunks, meta=np.empty((0, 0)))

    assert model.encoder_ is not None
    schema = model.encoder_.schema
    views = Views(schema.encode(sample), schema.spreads(), blocks=schema.text_blocks())
    fitted = model._fitter().fit(views, Plan(**model.plan_), y, 1.0, instead=mapped)
    model.map_, model.learner_ = model._widened(fitted), fitted.learner
    model.n_rows_, model.search_ = int(y.is_known.sum()), fitted.search
    if isinstance(learner := fitted.learner, MLKR):
        every = slice(None, None, 1 + len(learner.targets_) // _MOST_KEPT)
        learner.embedding_ = np.asarray(learner.embedding_[every])
        learner.targets_ = learner.targets_[every]


@documented
def compare(
    X: TableLike,
    y: SupervisionLike,
    *,
    groups: ColumnLike | None = None,
    order: ColumnLike | None = None,
    sample_weight: ColumnLike | None = None,
    **options: object,
) -> pd.DataFrame:
    """Compare the plain distances and the learners by cross-validation, and list their scores.

    Parameters
    ----------
    X : array-like, data frame or list of str
        The rows.
    y : array-like, Pairs, Triplets, Quadruplets or Chunks
        Each row's label, set of tags or real targets, or judgements of which rows are alike.
    {groups, order, sample_weight}
    **options : object
        Any parameters of `AutoMetric`, which runs the comparison.

    Returns
    -------
    pandas.DataFrame
        A line for each `method`, the best `score` first. `interval` is the 95% interval of that
        score less the best plain one, and `chosen` marks the winner. ``attrs["verdict"]`` holds
        the winner's result on separate test rows, and ``attrs["skipped"]`` the methods that
        failed or had no time.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise import compare
    >>> compare(*load_iris(return_X_y=True)).columns.tolist()
    ['method', 'score', 'interval', 'chosen']
    """
    metric = AutoMetric().set_params(**options)
    metric.fit(X, y, groups=groups, order=order, sample_weight=sample_weight)
    require_tested(metric, "A comparison")
    table = pd.DataFrame(metric.race_).sort_values("score", ascending=False, kind="stable")
    table.attrs.update(verdict=metric.verdict_, skipped=metric.skipped_)
    return table.reset_index(drop=True)


def require_tested(model: Any, subject: str) -> Verdict:
    if model.verdict_ is None:
        raise ValueError(
            f"{subject} needs a model that was tested, and this one had too few labels for that. "
            "Label several rows of each class."
        )
    return model.verdict_


def encoder_of(model: Any) -> TableEncoder | None:
    return model.encoder_ if isinstance(model, AutoMetric) else None


def has_distance(model: AutoMetric) -> bool:
    """False if its learner is a similarity, or only a classifier."""
    return model.learner_ is None or (
        hasattr(model.learner_, "transform") and not _is_similarity(model)
    )
