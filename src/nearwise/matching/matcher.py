"""The estimator that finds the records which stand for the same thing."""

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.metrics import f1_score
from sklearn.utils.validation import check_is_fitted

from nearwise.auto.budget import Budget
from nearwise.auto.folds import read_row_info
from nearwise.fitting.run import atomic_fit
from nearwise.learners.base import Learner
from nearwise.matching.answers import Answers, known_from, read_answers, recalled, to_save
from nearwise.matching.asking import Asker
from nearwise.matching.candidates import Candidates
from nearwise.matching.columns import KINDS, Column, find_columns, tables_of
from nearwise.matching.distance import Distance, Scorer
from nearwise.matching.examples import gather_examples, weighted_by_rows
from nearwise.matching.explanation import explanations
from nearwise.matching.linking import Linker, check_one_to_one
from nearwise.matching.records import Records, read_records
from nearwise.matching.selection import Choice, Selection
from nearwise.matching.unlabelled import learn_unlabelled
from nearwise.matching.verdict import entity_f1, no_verdict
from nearwise.notices import warn
from nearwise.registry import estimator
from nearwise.runtime.workers import Workers, thread_limit
from nearwise.supervision.links import Links
from nearwise.supervision.tuples import Pairs
from nearwise.validation.parameters import COUNT, SHARE, Rule, check, check_parameters
from nearwise.validation.rows import random_stream

_FEWEST_RIVALS = 30  # records in a table, for the best of them to mean what it did in the fit
_UNJUDGED = "There are no answers, so the matches have not been tested."


@estimator
class Matcher(Learner):
    """Find the records of one table, or of two, that stand for the same thing.

    Each record is compared with its nearest few by tf-idf cosine. The log-odds of a match are a
    weighted sum of each column's similarities, and of the pair's margins over its rivals. The
    weights are first learned from the records alone, and any answers then move them by logistic
    regression. Time and memory grow in proportion to the number of records.

    Parameters
    ----------
    columns : dict, optional
        Left columns, and the right ones that they belong with. The others are lined up by their
        names, and then by their values. A column that is named here is never left out as an id.
    kinds : dict, optional
        Columns, and their kinds: "name", "code", "text", "number" or "date".
    n_candidates : int
        How many records each one is compared with.
    time_budget : float, optional
        Seconds for the fit. It shortens the race, and not the reading and comparing of records.
    random_state, n_jobs, verbose
        The same for all learners.

    Attributes
    ----------
    verdict_ : Verdict
        F1 against plain tf-idf cosine, on held-out entities. It also has `precision` and `recall`,
        and `learned` and `plain` map each measure's name to its value and its 95% interval.
    threshold_ : float
        The probability from which a pair is a match. It may be set.
    candidate_recall_ : float or None
        The share of the judged matches that were among the candidates.
    columns_ : list of dict
        The `left` and `right` name and the `kind` of each column that is compared.
    dropped_ : dict
        Why each of the others was left out.
    method_, race_, skipped_
        As for `AutoMetric`.

    References
    ----------
    Fellegi and Sunter (1969), A theory for record linkage. Bilenko and Mooney (2003), Adaptive
    duplicate detection using learnable string similarity measures.

    Examples
    --------
    >>> left = ["Sony PS-LX350H turntable", "Bose AM53BK speakers", "Netgear FS105 switch"]
    >>> right = ["Switch, NETGEAR fs105na", "Canon EOS 450D", "sony pslx350h belt turntable"]
    >>> Matcher().fit(left, to=right).match(left, to=right)[["left", "right"]].to_numpy().tolist()
    [[0, 2], [2, 0]]
    """

    _needs_y: ClassVar = False
    _own_rules: ClassVar = {
        "columns": Rule(lambda v: isinstance(v, Mapping | None), "a dict of columns' names"),
        "kinds": Rule(
            lambda v: v is None or (isinstance(v, Mapping) and all(k in KINDS for k in v.values())),
            f"a dict of columns and their kinds, among {', '.join(KINDS)},",
        ),
        "n_candidates": COUNT,
    }

    columns: Mapping[str, str] | None = None
    kinds: Mapping[str, str] | None = None
    n_candidates: int = 10
    time_budget: float | None = None
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False
    source_: dict[str, Any] = field(init=False)

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        to: Any = None,
        groups: ArrayLike | None = None,
        order: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from the records `X`, and from any answers.

        Parameters
        ----------
        X : data frame, or a list of texts
        y : Links, Pairs or an entity label for each row, optional
            `Links` are for two tables, and hold the second. A grade of 0 means "different".
        to : data frame, optional
            The second table, if there are no `Links`.
        groups, order, sample_weight : a value for each row of `X`, optional
            As for `AutoMetric.fit`.
        """
        # One BLAS thread is quickest for these narrow products.
        with atomic_fit(self), thread_limit(self.n_jobs), Workers(1):
            budget, rng = Budget(self.time_budget, self.verbose), random_stream(self.random_state)
            tables = tables_of(X, _second_table(y, to))
            sizes = [len(table) for table in tables]
            answers = read_answers(y, sizes, self)
            info = read_row_info(sizes[0], groups, order, sample_weight)
            records, self.dropped_ = self._read(tables)
            budget.show(f"Finding candidates among {len(records):,} records")
            candidates = Candidates(records, self.n_candidates)
            start = learn_unlabelled(records, candidates, rng)
            known = known_from(answers, len(records))
            examples = gather_examples(answers, known, records, candidates, start, rng)
            examples = weighted_by_rows(examples, info.weights)
            choice = Choice(*start, 0.0, no_verdict(_UNJUDGED), [], {})
            if examples.is_taught.any():
                budget.show(f"Testing on {len(examples.pairs):,} pairs")
                race = Selection(records, candidates, start, examples, known, info, budget, rng)
                choice = race.run()
            is_kept = candidates.hold(examples.pairs[examples.same])
            self.candidate_recall_ = float(is_kept.mean()) if len(is_kept) else None
            self.n_features_in_ = tables[0].shape[1]
            self._store(choice, records, answers)
        return self

    def _store(self, choice: Choice, records: Records, answers: Answers) -> None:
        self.method_, distance, threshold, self.verdict_, self.race_, self.skipped_ = choice
        self.distance_, self.threshold_ = distance._asdict(), float(expit(threshold))
        self.columns_ = [column._asdict() for column in records.columns]
        self.counts_, self.sizes_ = records.counts, records.sizes
        self.answers_ = to_save(answers, records)

    def _read(self, tables: list[pd.DataFrame]) -> tuple[Records, dict[str, str]]:
        if sum(map(len, tables)) < 2:
            raise ValueError("The table has one row, and a match takes two.")
        columns, dropped = find_columns(tables, self.columns or {}, self.kinds or {})
        return read_records(tables, columns), dropped

    def _chooser(self, X: Any, to: Any) -> tuple[Callable[[Any, np.ndarray], Any], int]:
        """For `Questions`: a function of the answers and all pairs asked, and the rows of `X`."""
        check_parameters(self)
        records = self._read(tables_of(X, to))[0]
        with thread_limit(self.n_jobs), Workers(1):
            asker = Asker(records, self.n_candidates, random_stream(self.random_state))
        shift = np.array([0, records.offset])

        def choose(y: Any, asked: np.ndarray) -> Any:
            with thread_limit(self.n_jobs), Workers(1):
                pair = asker.choose(read_answers(y, records.sizes, self), asked + shift)
            return None if pair is None else pair - shift

        return choose, records.sizes[0]

    def _linker(self, X: Any, to: Any) -> Linker:
        check_is_fitted(self)
        check_parameters(self)
        check("threshold_", self.threshold_, SHARE)
        tables = tables_of(X, to)
        records = read_records(tables, [Column(**part) for part in self.columns_], self.counts_)
        distance = Distance.of(self.distance_).among_more(max(records.sizes) / max(self.sizes_))
        candidates, sides = Candidates(records, self.n_candidates), self._sides(records.sizes)
        scorer = Scorer(distance, records, candidates, sides)
        threshold = float(logit(np.clip(self.threshold_, 1e-300, 1 - 1e-16)))
        return Linker(scorer, recalled(self.answers_, records), threshold)

    def _sides(self, sizes: list[int]) -> int:
        """How many records of a pair have rivals as they had in the fit.

        A few new records are not all the rivals that an old one has, so those are left out.
        """
        fitted = self.sizes_
        if sizes[-1] < min(fitted[-1], _FEWEST_RIVALS) or len(sizes) < len(fitted):
            return 0
        is_whole = sizes[0] >= min(fitted[0], _FEWEST_RIVALS) and len(sizes) == len(fitted)
        return 2 if is_whole and 2 * sizes[0] * fitted[-1] >= fitted[0] * sizes[-1] else 1

    def _pairs(self, index: ArrayLike, records: Records) -> np.ndarray:
        """Checked as answers are."""
        n = records.sizes[0]
        if records.offset:
            given = Links(index, range(records.sizes[1]), n_rows=n).index
        else:
            if len(self.sizes_) == 2:
                warn("The fit had two tables. Without to=, both rows of each pair are rows of X.")
            given = Pairs(index, n_rows=n).index
        return (given + np.array([0, records.offset])).astype(np.int32)

    def _log_odds(self, X: Any, index: ArrayLike, to: Any) -> tuple[np.ndarray, float]:
        with thread_limit(self.n_jobs):
            linker = self._linker(X, to)
            return linker.log_odds(self._pairs(index, linker.scorer.records)), linker.threshold

    def predict_proba(self, X: Any, index: ArrayLike, *, to: Any = None) -> np.ndarray:
        """Return the probability that each pair is a match.

        `index` has a row of `X` and a row of `to`, or two rows of `X`, on each line. Give the whole
        tables, since a pair is set against its rivals. A pair that was answered gets 0 or 1.
        """
        return expit(self._log_odds(X, index, to)[0].astype(float))

    def predict(self, X: Any, index: ArrayLike, *, to: Any = None) -> np.ndarray:
        """Return whether each pair reaches `threshold_`. The rest is as for `predict_proba`."""
        return np.greater_equal(*self._log_odds(X, index, to))

    def score(self, X: Any, y: Any) -> float:
        """Return F1 on the judged pairs or, for entity labels, on all pairs by their entities."""
        to = _second_table(y, None)
        answers = read_answers(y, sizes := [len(table) for table in tables_of(X, to)], self)
        if not len(answers.pairs):
            raise ValueError("No pair is judged, so there is nothing to score.")
        if answers.are_labels:
            true = known_from(answers, sizes[0]).entities
            return entity_f1(true[true >= 0], self.cluster(X)[true >= 0])
        index = answers.pairs - np.array([0, sum(sizes[:-1])])
        return float(f1_score(answers.same, self.predict(X, index, to=to), zero_division=0))

    def match(self, X: Any, *, to: Any = None, one_to_one: bool = False) -> pd.DataFrame:
        """Return the matches, as a frame of row numbers, `left` and `right`, and a `probability`.

        With `one_to_one`, each row has at most one partner, and the partners are together the
        likeliest. The records may be new ones, with the columns of the fit.
        """
        check_one_to_one(one_to_one, to is not None)
        with thread_limit(self.n_jobs):
            linker = self._linker(X, to)
            pairs, scores = linker.scored_pairs()
        links = linker.accepted(pairs, scores, one_to_one)
        left, right = pairs[links].T.astype(int)
        right, chances = right - linker.scorer.records.offset, expit(scores[links].astype(float))
        return pd.DataFrame({"left": left, "right": right, "probability": chances})

    def cluster(self, X: Any, *, to: Any = None, one_to_one: bool = False) -> np.ndarray:
        """Return an entity number for each row of `X`, and then for each row of `to`.

        Groups of records merge by average linkage, so one bad link does not join two entities.
        Records that were judged different are never in one.
        """
        check_one_to_one(one_to_one, to is not None)
        with thread_limit(self.n_jobs):
            return self._linker(X, to).link(one_to_one).entities

    def explain(self, X: Any, pair: ArrayLike, *, to: Any = None) -> pd.DataFrame:
        """Say what each column added to the log-odds of one pair of rows, or took away.

        The frame has a line for each column, with its `left` and `right` value and its `effect`.
        The last two lines are for the pair's rivals, and for the odds before anything is compared.
        The effects add up to the distance's own log-odds, whatever an answer says.
        """
        tables = tables_of(X, to)
        with thread_limit(self.n_jobs):
            scorer = self._linker(X, to).scorer
            return explanations(scorer, tables, self._pairs(np.array([pair]), scorer.records))[0]


def _second_table(y: Any, to: Any) -> Any:
    if not isinstance(y, Links):
        return to
    if to is not None and to is not y.to:
        raise ValueError("The Links hold the second table already. Leave out to=.")
    return y.to
