"""The estimator that finds the records which stand for the same thing."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import f1_score

from nearwise.core.docstrings import documented_with
from nearwise.core.hints import ColumnLike, MatrixLike, Seed, SupervisionLike, TableLike
from nearwise.core.notices import quiet, warn
from nearwise.core.parameters import COUNT, SWITCH, Rule
from nearwise.core.registry import estimator
from nearwise.core.rows import as_pandas, random_stream
from nearwise.core.workers import Workers, thread_limit
from nearwise.encode.tables.reading import KINDS
from nearwise.engine.blocks.partitions import Frame
from nearwise.engine.blocks.runners import blocks_kept_local
from nearwise.jobs.match.answers import Answers, Known, known_from, read_answers, to_save
from nearwise.jobs.match.applying import columns_in, linker_of, rule_columns
from nearwise.jobs.match.asking import MatchPicker
from nearwise.jobs.match.columns import frames_of, tables_of
from nearwise.jobs.match.doubts import weakest_links
from nearwise.jobs.match.explanation import explanations
from nearwise.jobs.match.fitting import Basis, basis_of, job_of, read_whole
from nearwise.jobs.match.given import Given, answer_hashes, likeness_among
from nearwise.jobs.match.job import Fitted
from nearwise.jobs.match.large.hashing import in_hashes, row_keys
from nearwise.jobs.match.linking import check_one_to_one
from nearwise.jobs.match.records import Numbering, read_sheet, records_of
from nearwise.jobs.match.rules import RuleWarning, read_rules, sources_in
from nearwise.jobs.match.sources import as_one_table
from nearwise.jobs.match.stable import read_entities
from nearwise.jobs.match.survivorship import layout_of, merged_rows, preference_of
from nearwise.jobs.match.updating import FEWEST_ROWS, Earlier, update
from nearwise.jobs.match.verdict import entity_f1, no_verdict
from nearwise.judge.folds import read_row_info
from nearwise.judge.race import Budget
from nearwise.judge.select import select
from nearwise.learn.base import Learner, check_parameters
from nearwise.learn.fitting.run import atomic_fit
from nearwise.supervise.links import Links
from nearwise.supervise.tuples import Pairs
from nearwise.use.questions import picker_for

_UNJUDGED = "No pairs were judged the same or different, so the matches have not been tested."
_documented = documented_with("""
X : data frame, list of dict, list of str or the result of open_parquet
    The records, with the columns of the fit. They may be new ones.
to : data frame, list of dict, list of str or None
    A second table to match the records of `X` against. None matches `X` against itself.
index : array-like of int of shape (n_pairs, 2)
    The pairs, each as the positions of a row of `X` and a row of `to`, or of two rows of `X`.
one_to_one : bool
    Whether each row may have at most one partner in the other table. The partners are then
    chosen to be the most probable as a whole. It needs two tables.
entities : array-like of int
    The entity of each row of `X`, and then of each row of `to`, as `cluster` gives them.
""")
_NAMES = Rule(
    lambda v: (
        isinstance(v, str | None)
        or (isinstance(v, list | tuple) and all(isinstance(name, str | int) for name in v))
    ),
    "a list of column names",
)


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
    must_agree : list of str or None
        Columns in which the rows of an entity never differ. An empty cell differs from nothing.
    identifiers : list of str or None
        Columns in which an equal value settles a match, unless it is a placeholder such as
        000-00-0000. Different values do not keep two rows apart. The other rules outrank these.
    source : str or None
        The column that says where each row came from. It is not compared.
    one_per_source : bool
        Whether an entity has at most one row from each source. With two tables and no `source`,
        each table is one.
    n_candidates : int
        The number of similar records with which each record is compared in detail. A record of a
        larger entity gets more. It has no effect where `blocking_` is used.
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
    across_sources_ : bool
        Whether only rows of different sources are compared, as those of two tables are. That is so
        with `one_per_source`, and for texts whose look-alikes lie mostly in other sources.
    blocking_ : dict or None
        For a table of more than 80,000 records, the keys that bring likely pairs together. Its
        "recall" is the share of a sample's matches that they find. None means a full search.
    placeholders_ : ndarray or None
        The hashes of the identifiers that were found to stand for none.
    seen_ : ndarray or None
        For a table of 10,000 rows or more, their hashes, by which `cluster` notices a changed row.
    issued_ : list of int
        What `cluster` remembers so as never to reuse a number. The last is the next free one.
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
    the number of records. More than 80,000 are learned from a sample, and matched in batches by
    blocking keys. A table may have up to 1,000 columns.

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
        "must_agree": _NAMES,
        "identifiers": _NAMES,
        "source": Rule(lambda v: isinstance(v, str | None), "the name of a column"),
        "one_per_source": SWITCH,
        "n_candidates": COUNT,
    }

    columns: Mapping[str, str] | None = None
    kinds: Mapping[str, str] | None = None
    must_agree: Sequence[str] | None = None
    identifiers: Sequence[str] | None = None
    source: str | None = None
    one_per_source: bool = False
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
        X : data frame, list of dict, list of str or the result of open_parquet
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
            tables = frames_of(X, second_table(y, to))
            self.sizes_ = sizes = [len(table) for table in tables]
            answers = read_answers(y, sizes, self)
            info = read_row_info(sizes[0], groups, order, sample_weight)
            known = known_from(answers, sum(sizes))
            basis = basis_of(self, tables, known, budget, rng)
            start, given = basis.start, self._read(basis, tables, known)
            self.method_, fitted = start.name, Fitted(start.distance, start.threshold)
            self.verdict_: Any = no_verdict(_UNJUDGED)
            self.race_, self.skipped_ = list[dict[str, Any]](), dict[str, str]()
            if len(answers.pairs):
                with blocks_kept_local() if basis.sampled else nullcontext():
                    job = job_of(basis, given, answers, info, budget, rng)
                    choice = select(job, budget) if job.examples.taught.any() else None
                if choice:
                    self.method_, fitted = choice.plan.name, choice.model
                    self.verdict_, self.race_ = choice.verdict, choice.race
                    self.skipped_ = choice.skipped
            self.distance_ = fitted.distance._asdict()
            self.threshold_ = float(expit(fitted.threshold))
            self.candidate_recall_ = fitted.candidate_recall
            precision = self.verdict_.precision
            self.false_match_share_ = start.false_share if precision is None else 1 - precision
            self._remember(given, answers)
        return self

    def _read(self, basis: Basis, tables: list[Frame], known: Known) -> Given:
        """Keep what the records show, and apply the rules to them."""
        records, sampled = basis.plain.whole.records, basis.sampled
        self.columns_, self.dropped_ = [c._asdict() for c in records.columns], basis.dropped
        self.counts_ = records.counts | {"sizes": (sampled.whole if sampled else records).sizes}
        self.blocking_ = sampled.keys._asdict() if sampled else None
        self.n_features_in_ = tables[0].shape[1]
        keys = sampled.row_keys if sampled else basis.sheet.keys
        named = rule_columns(self, records.columns)
        likeness = partial(likeness_among, tables, records.columns, self.counts_)
        with quiet(RuleWarning):  # They are reported when the rows are matched.
            ruling = read_rules(named, tables, keys, known, likeness, None)
        self.placeholders_ = ruling.placeholders
        self.across_sources_ = records.sources is not None
        sources = sources_in(tables, self.source) if self.across_sources_ else None
        return Given.of(tables, keys if sampled else basis.sheet, known, ruling, sources)

    def _remember(self, given: Given, answers: Answers) -> None:
        columns, n, quick = columns_in(self), len(given.keys), given.keys
        if given.sheet:
            quick = row_keys(in_hashes(given.tables, columns)) if n >= FEWEST_ROWS else quick[:0]
        judged = np.unique(quick[answers.pairs]) if len(quick) else None
        if given.sheet:
            hashes = given.sheet.hashes
        else:
            hashes = answer_hashes(given.tables, columns, np.isin(quick, np.array(judged)))
        self.answers_ = to_save(answers, hashes) | {"quick_keys": judged}
        self.seen_, self.issued_ = np.sort(quick) if len(quick) else None, [0, n, n]

    def _pairs(self, index: MatrixLike, records: Numbering) -> np.ndarray:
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
        answers = read_answers(y, sizes := [len(table) for table in frames_of(X, to)], self)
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
        self,
        X: TableLike,
        *,
        to: TableLike | None = None,
        one_to_one: bool = False,
        previous: ColumnLike | None = None,
    ) -> np.ndarray:
        """Group the records into entities, each of which stands for one real thing.

        Groups of records merge by average linkage, so one false match does not join two entities.
        Records that an answer or a rule keeps apart are never in the same entity.

        Parameters
        ----------
        {X, to, one_to_one}
        previous : array-like of int or None
            Each row's earlier entity, or -1 for a new row. An entity then keeps its number. In a
            merge the larger one keeps it, and in a split the larger part. No number is reused; if
            you delete rows, save the matcher again so that it remembers their numbers. If a large
            table has gained rows since the fit, only its new and changed rows are matched.

        Returns
        -------
        ndarray of int
            The entity of each row of `X`, and then of each row of `to`. Without `previous`, they
            are numbered from 0 in the order of their first rows.
        """
        check_one_to_one(one_to_one, to is not None)
        with thread_limit(self.n_jobs):
            if previous is None:
                linker = linker_of(self, X, to)
                return linker.entities(linker.scored_pairs(), one_to_one)
            tables = frames_of(X, to, columns_in(self))
            earlier = Earlier(read_entities(previous, sum(map(len, tables)), "previous"))
            return update(self, tables, None, earlier, one_to_one=one_to_one).linkage.entities

    def merge(
        self,
        X: TableLike,
        entities: ColumnLike,
        *,
        to: TableLike | None = None,
        prefer: str | Sequence[str] | None = None,
        latest: str | bool = False,
    ) -> pd.DataFrame:
        """Make one row for each entity, from the best value of each column.

        The most frequent value wins, whatever its case or spelling, and then the most complete,
        which is the longest. An empty cell or a placeholder never wins against a value. The
        source and any row numbers are those of the row that gave most.

        Parameters
        ----------
        {X, entities, to}
        prefer : str, list of str or None
            Sources whose values win, from the best. They are values of the column `source`, or
            "left" and "right" for two tables.
        latest : str or bool
            A column of dates or numbers, by which the latest row's value wins. With True, that of
            the last row does. A preferred source comes first.

        Returns
        -------
        pandas.DataFrame
            The columns "entity" and "n_rows", and then all the table's own, in the order of the
            entities' numbers. For each, a column such as "name_row" has the position of the row
            that its value came from.
        """
        columns = columns_in(self)
        table, source = as_one_table(tables_of(X, to, columns), columns, self.source)
        preference = preference_of(table, source, prefer, latest)
        entities = read_entities(entities, len(table), "entities", allow_none=False)
        layout = layout_of(columns, self.dropped_, source)
        return merged_rows(table, entities, np.arange(len(table)), layout, preference)

    def weakest_links(
        self, X: TableLike, entities: ColumnLike, *, to: TableLike | None = None
    ) -> pd.DataFrame:
        """List the entities from the most doubtful, each with the two rows that match least.

        Parameters
        ----------
        {X, entities, to}

        Returns
        -------
        pandas.DataFrame
            One row for each entity that has several. It has the "entity", its "n_rows", the
            positions "left" and "right" of the two rows, and the "probability" that they match.
            The rows of `to` are counted after those of `X`.
        """
        with thread_limit(self.n_jobs):
            linker = linker_of(self, X, to)
            n = len(linker.records.of_rows)
            return weakest_links(linker, read_entities(entities, n, "entities", allow_none=False))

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
            tables = tables_of(X, to, columns_in(self))
            scorer = linker_of(self, tables[0], to, whole=True).whole
            return explanations(scorer, tables, self._pairs(np.array([pair]), scorer.records))[0]


@picker_for.register
def picker_of(matcher: Matcher, X: Any, to: Any, seed: int) -> MatchPicker:
    """What `Questions` chooses by, if its learner is a matcher. A fitted one keeps its columns."""
    check_parameters(matcher)
    if hasattr(matcher, "columns_"):
        columns = columns_in(matcher)
        sheet = read_sheet(tables_of(X, to, columns), columns)
        records = records_of(sheet, columns, matcher.counts_)
    else:
        records = records_of(*read_whole(matcher, frames_of(X, to))[:2])
    rng = random_stream(matcher.random_state)
    with thread_limit(matcher.n_jobs), Workers(1):
        return MatchPicker(records, matcher.n_candidates, matcher.n_jobs, rng, seed)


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
