"""Which pair of rows to have judged next."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from nearwise.core.hints import Estimator, Seed, TableLike
from nearwise.core.notices import quiet
from nearwise.core.registry import KINDS
from nearwise.core.rows import Rows, check_rows, densified, random_stream
from nearwise.learn.geometry.columns import Columns
from nearwise.learn.geometry.pairs import squared_lengths
from nearwise.learn.metrics.constraints.itml import ITML
from nearwise.supervise.links import Links
from nearwise.supervise.sampling import linked_groups
from nearwise.supervise.tuples import Pairs
from nearwise.supervise.values import check_length

_POOL = 2000  # random pairs that each question is chosen from


class Questions:
    """Choose which pairs of rows a person should judge, so that few answers teach much.

    Call `ask` for a pair and `tell` with its answer, as often as you like. Then pass `answers` to
    the `fit` of a learner or of a `Matcher`. No pair is asked whose answer follows from earlier
    ones. A question depends only on the answers so far and on `random_state`, so a later program
    can resume from the same `answers`.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features), data frame or list of str
        The rows. They must be numbers, unless they are records for a `Matcher`.
    answers : Pairs, Links or None
        The judgements that were made already: `Pairs` for one table, or `Links` for two.
    to : data frame, list of str or None
        A second table of records. Each pair is then a row of `X` and a row of `to`.
    learner : estimator or None
        The metric that is fitted to the answers before each question, or a `Matcher` to find
        duplicate records. None means `ITML` for one table, and a `Matcher` for two.
    random_state : int, numpy.random.RandomState or None
        The seed of all random choices. None gives a new seed each time.

    Attributes
    ----------
    answers : Pairs or Links
        All the judgements so far.

    See Also
    --------
    Matcher : Find the records that stand for the same thing.
    ConstrainedKMeans : Cluster rows so that the answers are honoured.

    Notes
    -----
    For a metric, the questions are about pairs that are fairly near under what has been learned
    so far. They move nearer or farther, to keep the answers "same" and "different" about equally
    common. For a `Matcher`, they are about the pairs of which it is least sure. Every fifth pair
    is then drawn at random, so that the matcher's fit can estimate its accuracy without bias, and
    `answers.stands_for` records which those are. Only such a pair may follow from earlier answers.

    **Cost.** Each question fits the learner once, on the answers so far.

    Examples
    --------
    >>> from nearwise import Questions
    >>> X, kinds = [[0.0], [1.0], [9.0]], ["oak", "oak", "elm"]
    >>> questions = Questions(X)
    >>> while (pair := questions.ask()) is not None:
    ...     first, second = pair
    ...     questions.tell(first, second, same=kinds[first] == kinds[second])
    >>> answers = questions.answers
    >>> answers.index[answers.similar].tolist()
    [[0, 1]]
    """

    answers: Any

    def __init__(
        self,
        X: TableLike,
        answers: Pairs | Links | None = None,
        *,
        to: TableLike | None = None,
        learner: Estimator | None = None,
        random_state: Seed = 0,
    ) -> None:
        to = answers.to if isinstance(answers, Links) else to
        self._seed = random_stream(random_state).randint(2**31)
        self._skipped = np.empty((0, 2), int)
        self._asker: Any = None
        if to is not None and learner is None:
            learner = KINDS["Matcher"](random_state=random_state)  # It is in a higher layer.
        if isinstance(learner, KINDS["Matcher"]):
            self._asker = learner._asker(X, to, np.random.RandomState(self._seed))
            n = self._asker.records.row_sizes[0]
        elif to is not None:
            raise ValueError(f"{type(learner).__name__} cannot link two tables. Use a Matcher.")
        else:
            columns = Columns(_numbers(X))
            self._rows = densified(columns.rows * columns.weights("auto"))
            n = len(self._rows)
            usual = ITML(gamma=1.0, tol=1e-3, n_components=min(self._rows.shape))
            self._learner = usual if learner is None else clone(learner)
        none = Pairs([], n_rows=n) if to is None else Links([], to, n_rows=n)
        self.answers = none if answers is None else answers
        if not isinstance(self.answers, type(none)):
            raise TypeError(f"answers must be {type(none).__name__}, not {type(answers).__name__}.")
        check_length(self.answers, n)

    def tell(self, first: int, second: int, same: bool | None) -> None:
        """Record the answer about one pair of rows, whether or not it was asked.

        Parameters
        ----------
        first : int
            The position of a row in `X`, counting from 0.
        second : int
            The position of the other row, in `to` if there are two tables, and otherwise in `X`.
        same : bool or None
            Whether the rows are alike. None means "cannot say", and only keeps the pair from
            being asked again.
        """
        n, old = len(self.answers), self.answers
        if same not in (True, False, None):
            raise ValueError(f"same must be True, False or None, not {same!r}.")
        if isinstance(old, Links):
            new = Links([[first, second]], old.to, n_rows=n).index
        elif first == second or not all(
            isinstance(row, Integral) and 0 <= row < n for row in (first, second)
        ):
            raise ValueError(
                f"Give two different rows from 0 to {n - 1}, not {first!r} and {second!r}."
            )
        index = np.vstack([old.index, [first, second]])
        drawn = [*old.stands_for, self._stands_for(first, second)]
        if isinstance(old, Pairs):
            weights, similar = np.append(old.weights, same is not None), [*old.similar, bool(same)]
            self.answers = Pairs(index, similar, n_rows=n, weights=weights, stands_for=drawn)
        elif same is None:  # Links have no weights.
            self._skipped = np.vstack([self._skipped, new])
        else:
            grades = np.append(old.grades, bool(same))
            self.answers = Links(index, old.to, grades, n_rows=n, stands_for=drawn)

    @property
    def _asked(self) -> np.ndarray:
        return np.vstack([self.answers.index, self._skipped])

    def _drawn(self) -> tuple[tuple[int, ...], float] | None:
        return self._asker.drawn(self.answers, self._asked)

    def _stands_for(self, first: int, second: int) -> float | None:
        """For an answer about these rows that comes now, as in `Pairs`."""
        if self._asker is None:
            return None
        pair, count = self._drawn() or ((), 0.0)
        orders = [(first, second)] + [(second, first)] * isinstance(self.answers, Pairs)
        return count if pair in orders else 0.0

    def ask(self) -> tuple[int, int] | None:
        """Choose the next pair to judge. It stays the same until `tell` is called.

        Returns
        -------
        tuple of two int, or None
            The positions of the two rows, or None if no pair is left to ask about.
        """
        answers = self.answers
        if self._asker:
            pair = self._asker.choose(answers, self._asked)
        else:
            rng = np.random.RandomState([self._seed, len(answers.index)])
            pair = self._choose(pool, rng) if len(pool := self._open_pairs(rng)) else None
        return None if pair is None else (int(pair[0]), int(pair[1]))

    def _choose(self, pool: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        known = self.answers.subset(self.answers.weights > 0)
        lengths = squared_lengths(self._embedded(known), pool)
        # Too few "same" so far moves the questions to nearer pairs, and too many to farther ones.
        surplus = 2 * known.similar.sum() - len(known.similar)
        share = 1 / (1 + np.exp(1.5 - 0.25 * np.clip(surplus, -20, 12)))
        return pool[np.argsort(lengths)[int(share * len(pool))]]

    def _embedded(self, known: Pairs) -> np.ndarray:
        with quiet():
            try:
                return np.asarray(clone(self._learner).fit(self._rows, known).transform(self._rows))
            except ValueError:  # Too few answers yet for this learner.
                if min(known.similar.sum(), (~known.similar).sum()) >= 5:
                    raise
                return self._rows

    def _open_pairs(self, rng: np.random.RandomState) -> np.ndarray:
        n, answers = len(self._rows), self.answers
        if n * n <= 20 * _POOL:
            pool = rng.permutation(np.column_stack(np.triu_indices(n, 1)))
        else:
            pool = rng.randint(n, size=(_POOL, 2))
        counts = answers.weights > 0
        groups = linked_groups(answers.index[answers.similar & counts], n).astype(np.int64)

        def keys(pairs: np.ndarray) -> np.ndarray:
            return np.sort(pairs, axis=1) @ [n, 1]

        settled = np.isin(keys(groups[pool]), keys(groups[answers.index[counts]]))
        settled |= np.equal(*groups[pool.T]) | np.isin(keys(pool), keys(answers.index))
        return pool[~settled][:_POOL]


def _numbers(X: Any) -> Rows:
    try:
        return check_rows(X)
    except ValueError as error:
        if not isinstance(X, pd.DataFrame):
            raise
        raise ValueError(
            f"{error} To learn a distance on a table of mixed columns, pass "
            "TableEncoder().fit_transform(X). To find duplicate records, pass learner=Matcher()."
        ) from None
