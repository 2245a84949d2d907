"""The estimator that finds the records which stand for the same thing."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import f1_score
from sklearn.utils.validation import check_is_fitted

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import ColumnLike, MatrixLike, Seed, SupervisionLike, TableLike
from nearwise.core.notices import warn
from nearwise.core.parameters import COUNT, SHARE, Rule, check
from nearwise.core.registry import estimator
from nearwise.core.rows import as_pandas, random_stream
from nearwise.core.workers import Workers, thread_limit
from nearwise.encode.tables.reading import KINDS
from nearwise.jobs.match.answers import known_from, read_answers, recalled, to_save
from nearwise.jobs.match.asking import MatchPicker
from nearwise.jobs.match.candidates import Candidates
from nearwise.jobs.match.columns import Column, find_columns, tables_of
from nearwise.jobs.match.distance import Distance, Scorer
from nearwise.jobs.match.explanation import explanations
from nearwise.jobs.match.job import Fitted, MatchJob
from nearwise.jobs.match.linking import Linker, check_one_to_one, plain_linker, with_copies_apart
from nearwise.jobs.match.records import Records, Sheet, read_sheet, records_of, with_frequencies
from nearwise.jobs.match.unlabelled import learn_unlabelled
from nearwise.jobs.match.verdict import entity_f1, no_verdict
from nearwise.judge.folds import read_row_info
from nearwise.judge.race import Budget
from nearwise.judge.select import select
from nearwise.learn.base import Learner, check_parameters
from nearwise.learn.fitting.run import atomic_fit
from nearwise.supervise.links import Links
from nearwise.supervise.tuples import Pairs
from nearwise.use.questions import picker_for

_FEWEST_RIVALS = 30  # records in a table, for the best of them to mean what it did in the fit
_UNJUDGED = "No pairs were judged the same or different, so the matches have not been tested."
_documented = documented_with("""
X : data frame, list of dict or list of str
    The records, with the columns of the fit. They may be new ones.
to : data frame, list of dict, list of str or None
    A second table to match the records of `X` against. None matches `X` against itself.
index : array-like of int of shape (n_pairs, 2)
    The pairs, each as the positions of a row of `X` and a row of `to`, or of two rows of `X`.
one_to_one : bool
    Whether each row may have at most one partner in the other table. The partners are then
    chosen to be the most probable as a whole. It needs two tables.
""")


@estimator
@_documented
class Matcher(Learner):
    """Find the records, in one table or between two, that stand for the same thing.

    Use it to remove duplicate customers, or to link two catalogues of products, despite typing
    errors, empty cells and different column names. It needs no rules and no labels. It improves
    with answers, which are pairs that a person has judged the same or different, and it then
    also tests itself on held-out answers and reports in `verdict_`. It compares spellings, and
    knows no synonyms or nicknames.

    Parameters
    ----------
    columns : dict of str to str, or None
        For some columns of the first table, the column of the second that each is compared with.
        The others are paired by their names, and then by their values. A column that is named
        here is never left out as an id.
    kinds : dict of str to str, or None
        The kinds of some columns, by name, in place of a guess: "name" (a few words), "code" (such
        as a postcode or a model number), "text" (many words), "number" or "date". The other
        kinds of `TableEncoder` serve too: a "category" is compared as a name, and a "duration" or
        a "mixed" column as a number.
    n_candidates : int
        The number of similar records with which each record is compared in detail. A record of a
        larger entity gets more.
    time_budget : float or None
        The seconds that the fit should take. It shortens only the tests on held-out answers, and
        not the reading and comparing of records. None sets no limit.
    {random_state, n_jobs, verbose}

    Attributes
    ----------
    verdict_ : Verdict
        The result of the test on held-out answers; print it to read it. Its `score` is the F1 of
        the entities or links, and its `baseline` that of plain tf-idf cosine. `outcome` is
        "helped", "harmed" or "no_evidence". It also has `precision` and `recall`, and its `learned`
        and `plain` map each measure to its value and 95% interval. Without answers, nothing is
        tested.
    false_match_share_ : float or None
        The share of the matches that are estimated to be false: by the verdict if there is one,
        and otherwise by the model's own probabilities. It is None for a file of format version 1.
    threshold_ : float
        The probability from which a pair is a match. Set it higher for fewer false matches, or
        lower for fewer missed ones.
    candidate_recall_ : float or None
        The fraction of the judged matches that were among the candidates, or None if there were
        none. If it is low, raise `n_candidates`.
    columns_ : list of dict
        For each column that is compared, its "left" and "right" name and its "kind".
    dropped_ : dict of str to str
        For each column that is left out, the reason.
    method_ : str
        The name of the method by which the pairs are scored.
    race_ : list of dict
        The methods that were compared on the answers. Each has its name as "method", its F1 as
        "score", the 95% "interval" of its gain over plain cosine, and whether it was "chosen".
    skipped_ : dict of str to str
        For each method that was not tried, the reason.
    distance_ : dict
        The learned weights.
    counts_ : dict
        How often the common words and values occurred in the fit, by their hashes.
    answers_ : dict
        The answers, whose records are recognised by hashes. The tables themselves are not kept.
    sizes_ : list of int
        The number of rows of each table in the fit.
    n_features_in_ : int
        The number of columns of the first table in the fit.

    See Also
    --------
    Questions : Choose the pairs that are most worth judging.

    Notes
    -----
    Equal rows are one record. Each record's candidates are its nearest records by the tf-idf cosine
    of character trigrams. The log-odds that a pair matches are a weighted sum of the similarities
    of its columns, and of how far it outscores its rivals, which are the other candidates of its
    two records.

    **Objective.** Without answers, the weights come from Fellegi and Sunter's model with many
    latent classes, fitted by expectation maximisation. Records that are mostly one text learn from
    their own clearest pairs instead. With answers, the weights minimise the log loss on the judged
    pairs, plus a penalty on the squared change from that start. The start stays if it does as well
    on held-out entities.

    **Cost.** Candidates come from an inverted index, so time and memory grow in proportion to
    the number of records. A table may have up to 1,000 columns.

    References
    ----------
    Fellegi and Sunter (1969). A theory for record linkage. Journal of the American Statistical
    Association 64.

    Bilenko and Mooney (2003). Adaptive duplicate detection using learnable string similarity
    measures. ACM SIGKDD Conference on Knowledge Discovery and Data Mining.

    Examples
    --------
    >>> from nearwise import Matcher
    >>> left = ["Sony PS-LX350H turntable", "Bose AM53BK speakers", "Netgear FS105 switch"]
    >>> right = ["Switch, NETGEAR fs105na", "Canon EOS 450D", "sony pslx350h belt turntable"]
    >>> matcher = Matcher().fit(left, to=right)
    >>> matcher.match(left, to=right)[["left", "right"]]
       left  right
    0     0      2
    1     2      0
    """

    _needs_y: ClassVar = False
    _own_rules: ClassVar = {
        "columns": Rule(
            lambda v: isinstance(v, Mapping | None),
            "a dict from the first table's column names to the second's",
        ),
        "kinds": Rule(
            lambda v: v is None or (isinstance(v, Mapping) and all(k in KINDS for k in v.values())),
            f"a dict from column names to {', '.join(map(repr, KINDS))}",
        ),
        "n_candidates": COUNT,
    }

    columns: Mapping[str, str] | None = None
    kinds: Mapping[str, str] | None = None
    n_candidates: int = 10
    time_budget: float | None = None
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(
        self,
        X: TableLike,
        y: SupervisionLike | None = None,
        *,
        to: TableLike | None = None,
        groups: ColumnLike | None = None,
        order: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> Self:
        """Learn how to compare the records, from the records themselves and from any answers.

        Parameters
        ----------
        X : data frame, list of dict or list of str
            The records.
        y : Pairs, Links, array-like of shape (n_rows,) or None
            The answers, if any. Within one table, they are `Pairs`, or a label for each row that
            names its entity, with None where that is unknown. Between two tables, they are
            `Links`, which hold the second table, and in which a grade of 0 means "different".
        to : data frame, list of dict, list of str or None
            The second table, if there is one and `y` is not `Links`.
        {groups, order}
        sample_weight : array-like of shape (n_rows,) or None
            The weight of the answers about each row of `X`, in the fit and in every score.

        Returns
        -------
        self
            The fitted matcher.
        """
        # One BLAS thread is quickest for these narrow products.
        with atomic_fit(self), thread_limit(self.n_jobs), Workers(1):
            budget, rng = Budget(self.time_budget, self.verbose), random_stream(self.random_state)
            tables = tables_of(X, second_table(y, to))
            sizes = [len(table) for table in tables]
            answers = read_answers(y, sizes, self)
            info = read_row_info(sizes[0], groups, order, sample_weight)
            sheet, columns, self.dropped_ = self._read(tables)
            records = records_of(sheet, columns)
            budget.show(f"Finding candidates among {len(records):,} records")
            candidates = Candidates(records, self.n_candidates)
            start = learn_unlabelled(records, candidates, rng)
            self.method_, fitted = start.name, Fitted(start.distance, start.threshold)
            self.verdict_: Any = no_verdict(_UNJUDGED)
            self.race_, self.skipped_ = list[dict[str, Any]](), dict[str, str]()
            if len(answers.pairs):
                known = known_from(answers, sum(sizes))
                plain = plain_linker(start.distance, records, candidates)
                plain = with_copies_apart(plain, sheet, known)
                job = MatchJob(plain, start, answers, known, info, budget, rng)
                if job.examples.taught.any():
                    choice = select(job, budget)
                    self.method_, fitted = choice.plan.name, choice.model
                    self.verdict_, self.race_ = choice.verdict, choice.race
                    self.skipped_ = choice.skipped
            self._store(fitted, records)
            precision = self.verdict_.precision
            self.false_match_share_ = start.false_share if precision is None else 1 - precision
            self.answers_, self.n_features_in_ = to_save(answers, sheet), tables[0].shape[1]
        return self

    def _store(self, fitted: Fitted, records: Records) -> None:
        self.distance_, self.threshold_ = fitted.distance._asdict(), float(expit(fitted.threshold))
        self.columns_ = [column._asdict() for column in records.columns]
        self.counts_, self.sizes_ = records.counts, records.row_sizes
        self.candidate_recall_ = fitted.candidate_recall

    def _read(self, tables: list[pd.DataFrame]) -> tuple[Sheet, list[Column], dict[str, str]]:
        if sum(map(len, tables)) < 2:
            raise ValueError("The table has only one row, and a match needs two. Give more rows.")
        columns, dropped = find_columns(tables, self.columns or {}, self.kinds or {})
        sheet = read_sheet(tables, columns)
        return sheet, with_frequencies(sheet, columns), dropped

    @property
    def _columns(self) -> list[Column]:
        return [Column(**part) for part in self.columns_]

    def _sides(self, sizes: list[int]) -> int:
        """How many records of a pair have rivals as they had in the fit.

        A few new records are not all the rivals that an old one has, so those are left out.
        """
        fitted = self.counts_["sizes"]
        if sizes[-1] < min(fitted[-1], _FEWEST_RIVALS) or len(sizes) < len(fitted):
            return 0
        is_whole = sizes[0] >= min(fitted[0], _FEWEST_RIVALS) and len(sizes) == len(fitted)
        return 2 if is_whole and 2 * sizes[0] * fitted[-1] >= fitted[0] * sizes[-1] else 1

    def _pairs(self, index: MatrixLike, records: Records) -> np.ndarray:
        """Of rows, checked as answers are."""
        n = records.row_sizes[0]
        if records.offset:
            given = Links(index, range(records.row_sizes[1]), n_rows=n).index
        else:
            if len(self.sizes_) == 2:
                warn(
                    "The matcher was fitted on two tables, but only one was given, so both rows "
                    "of each pair are taken from X. Pass the second table as to=."
                )
            given = Pairs(index, n_rows=n).index
        return given + records.row_shift

    def _log_odds(self, X: Any, index: MatrixLike, to: Any) -> tuple[np.ndarray, float]:
        with thread_limit(self.n_jobs):
            linker = linker_of(self, X, to)
            pairs = linker.records.of_rows[self._pairs(index, linker.records)]
            return linker.log_odds(pairs), linker.threshold

    def predict_proba(
        self, X: TableLike, index: MatrixLike, *, to: TableLike | None = None
    ) -> np.ndarray:
        """Give the probability that each of some pairs of records is a match.

        Pass the whole tables, and not only the rows of the pairs, since a pair is also compared
        with the other candidates of its records.

        Parameters
        ----------
        {X, index, to}

        Returns
        -------
        ndarray of shape (n_pairs,)
            The probabilities. A pair that the answers of the fit settle gets 0 or 1.
        """
        return expit(self._log_odds(X, index, to)[0].astype(float))

    def predict(
        self, X: TableLike, index: MatrixLike, *, to: TableLike | None = None
    ) -> np.ndarray:
        """Say whether each of some pairs of records is a match.

        Pass the whole tables, and not only the rows of the pairs, since a pair is also compared
        with the other candidates of its records.

        Parameters
        ----------
        {X, index, to}

        Returns
        -------
        ndarray of bool of shape (n_pairs,)
            True for the pairs whose probability is at least `threshold_`.
        """
        return np.greater_equal(*self._log_odds(X, index, to))

    def score(self, X: TableLike, y: SupervisionLike) -> float:
        """Measure the F1 score of the matches against known answers.

        The matcher remembers the answers of its fit, so use other answers here.

        Parameters
        ----------
        {X}
        y : Pairs, Links or array-like of shape (n_rows,)
            Judged pairs within one table, judged links to a second table, or a label for each row
            that names its entity.

        Returns
        -------
        float
            F1, from 0 to 1, of `predict` on the judged pairs. For labels, it is over all pairs of
            labelled rows, of which those that `cluster` puts together count as matched.
        """
        to = second_table(y, None)
        answers = read_answers(y, sizes := [len(table) for table in tables_of(X, to)], self)
        if not len(answers.pairs):
            raise ValueError("No pair is judged, so there is nothing to score.")
        if answers.are_labels:
            true = known_from(answers, sizes[0]).entities
            return entity_f1(true[true >= 0], self.cluster(X)[true >= 0])
        index = answers.pairs - np.array([0, sum(sizes[:-1])])
        return float(f1_score(answers.same, self.predict(X, index, to=to), zero_division=0))

    def match(
        self, X: TableLike, *, to: TableLike | None = None, one_to_one: bool = False
    ) -> pd.DataFrame:
        """List the pairs of records that match.

        Parameters
        ----------
        {X, to, one_to_one}

        Returns
        -------
        pandas.DataFrame
            One row for each match. "left" is the position of a row in `X`, "right" is that of a
            row in `to` (or in `X`, for one table), and "probability" is at least `threshold_`.
        """
        check_one_to_one(one_to_one, to is not None)
        with thread_limit(self.n_jobs):
            linker = linker_of(self, X, to)
            pairs, scores = linker.matches(linker.scored_pairs(), one_to_one)
        (left, right), chances = (pairs - linker.records.row_shift).T, expit(scores.astype(float))
        return pd.DataFrame({"left": left, "right": right, "probability": chances})

    def cluster(
        self, X: TableLike, *, to: TableLike | None = None, one_to_one: bool = False
    ) -> np.ndarray:
        """Group the records into entities, each of which stands for one real thing.

        Groups of records merge by average linkage, so one false match does not join two entities.
        Records that were judged different are never in the same entity.

        Parameters
        ----------
        {X, to, one_to_one}

        Returns
        -------
        ndarray of int
            The entity of each row of `X`, and then of each row of `to`. Entities are numbered
            from 0 in the order of their first rows.
        """
        check_one_to_one(one_to_one, to is not None)
        with thread_limit(self.n_jobs):
            linker = linker_of(self, X, to)
            return linker.entities(linker.scored_pairs(), one_to_one)

    def explain(
        self, X: TableLike, pair: ColumnLike, *, to: TableLike | None = None
    ) -> pd.DataFrame:
        """Show how much each column speaks for or against a match of one pair.

        Parameters
        ----------
        {X}
        pair : pair of int
            The positions of a row of `X` and a row of `to`, or of two rows of `X`.
        {to}

        Returns
        -------
        pandas.DataFrame
            One row for each column, with its "left" and "right" value and its "effect" on the
            log-odds of a match. The row "(rivals)" is the effect of the two records' other
            candidates, and "(prior)" is the log-odds before anything is compared. The effects add
            up to the pair's log-odds, leaving aside any answer about it.
        """
        with thread_limit(self.n_jobs):
            scorer, tables = linker_of(self, X, to).scorer, tables_of(X, to, self._columns)
            return explanations(scorer, tables, self._pairs(np.array([pair]), scorer.records))[0]


@picker_for.register
def picker_of(matcher: Matcher, X: Any, to: Any, seed: int) -> MatchPicker:
    """What `Questions` chooses by, if its learner is a matcher."""
    check_parameters(matcher)
    records, rng = (
        records_of(*matcher._read(tables_of(X, to))[:2]),
        random_stream(matcher.random_state),
    )
    with thread_limit(matcher.n_jobs), Workers(1):
        return MatchPicker(records, matcher.n_candidates, matcher.n_jobs, rng, seed)


def linker_of(matcher: Matcher, X: Any, to: Any, y: Any = None) -> Linker:
    """Apply a fitted matcher to these tables. Any answers `y` replace those of the fit."""
    check_is_fitted(matcher)
    check_parameters(matcher)
    check("threshold_", matcher.threshold_, SHARE)
    sheet = read_sheet(tables_of(X, to, matcher._columns), matcher._columns)
    known = (
        recalled(matcher.answers_, sheet)
        if y is None
        else known_from(read_answers(y, sheet.sizes, matcher), sum(sheet.sizes))
    )
    records = records_of(sheet, matcher._columns, matcher.counts_, known.entities)
    distance = Distance.of(matcher.distance_).among_more(
        max(records.sizes) / max(matcher.counts_["sizes"])
    )
    candidates, sides = Candidates(records, matcher.n_candidates), matcher._sides(records.sizes)
    scorer = Scorer(distance, records, candidates, sides)
    threshold = float(logit(np.clip(matcher.threshold_, 1e-300, 1 - 1e-16)))
    return Linker(scorer, known.among(records), threshold)


def second_table(y: Any, to: Any) -> Any:
    if isinstance(table := as_pandas(y), pd.DataFrame) and table.shape[1] > 1:
        raise ValueError(
            "The second argument holds answers about which records match, but it is a table. "
            "Pass a second table of records by name, as in fit(left, to=right)."
        )
    if not isinstance(y, Links):
        return to
    if to is not None and to is not y.to:
        raise ValueError("The Links already hold the second table. Leave out the argument to=.")
    return y.to
