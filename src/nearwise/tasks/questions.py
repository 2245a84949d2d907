"""Which pair of rows to have judged next."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from nearwise.geometry.columns import Columns
from nearwise.geometry.pairs import squared_lengths
from nearwise.learners.constraints.itml import ITML
from nearwise.notices import quiet
from nearwise.registry import KINDS
from nearwise.supervision.links import Links
from nearwise.supervision.sampling import linked_groups
from nearwise.supervision.tuples import Pairs
from nearwise.supervision.values import check_length
from nearwise.validation.rows import check_rows, densified, random_stream

_POOL = 2000  # random pairs that each question is chosen from


class Questions:
    """Choose pairs to judge, so that few answers teach a metric or a `Matcher` much.

    It asks about pairs that are fairly near in the metric learned so far, and moves nearer or
    farther to keep the answers "same" and "different" about equally common. For a `Matcher`,
    it asks about the candidates nearest to the threshold, and draws every fifth pair at random
    for the verdict.

    No pair is asked whose answer follows from earlier ones. A question depends only on the
    answers so far and on `random_state`, so a loop can be resumed from its `answers`.

    Parameters
    ----------
    X : array of shape (n_rows, n_features), or records for a `Matcher`
    answers : Pairs, or Links for two tables, optional
        What has been judged already.
    to : data frame, optional
        A second table of records. Each pair is then a row of `X` and a row of `to`.
    learner : estimator, optional
        Learns the metric from the answers, before each question. By default, `ITML`, or a
        `Matcher` if there are two tables.
    random_state : int

    Examples
    --------
    >>> questions = Questions([[0.0], [1.0], [9.0]])
    >>> while (pair := questions.ask()) is not None:
    ...     questions.tell(*pair, same=2 not in pair)
    >>> len(questions.answers.index) <= 3
    True
    """

    answers: Any

    def __init__(
        self,
        X: ArrayLike,
        answers: Pairs | Links | None = None,
        *,
        to: Any = None,
        learner: Any = None,
        random_state: Any = 0,
    ) -> None:
        to = answers.to if isinstance(answers, Links) else to
        self._seed = random_stream(random_state).randint(2**31)
        self._skipped = np.empty((0, 2), int)
        self._choose_records = None
        if to is not None and learner is None:
            learner = KINDS["Matcher"](random_state=random_state)  # It is in a higher layer.
        if isinstance(learner, KINDS["Matcher"]):
            self._choose_records, n = learner._chooser(X, to)
        elif to is not None:
            raise ValueError(f"A {type(learner).__name__} cannot link two tables. Use a Matcher.")
        else:
            columns = Columns(check_rows(X))
            self._rows = densified(columns.rows * columns.weights("auto"))
            n, usual = len(self._rows), ITML(tol=1e-3, n_components=min(self._rows.shape))
            self._learner = usual if learner is None else learner
        none = Pairs([], n_rows=n) if to is None else Links([], to, n_rows=n)
        self.answers = none if answers is None else answers
        if not isinstance(self.answers, type(none)):
            raise TypeError(f"answers must be {type(none).__name__}, not {type(answers).__name__}.")
        check_length(self.answers, n)

    def tell(self, first: int, second: int, same: bool | None) -> None:
        """Record an answer. None is "cannot say", and keeps the pair from being asked again."""
        n, old = len(self.answers), self.answers
        if same not in (True, False, None):
            raise ValueError(f"same must be True, False or None, not {same!r}.")
        if isinstance(old, Links):
            new = Links([[first, second]], old.to, n_rows=n).index
            if same is None:  # Links have no weights.
                self._skipped = np.vstack([self._skipped, new])
            else:
                grades = np.append(old.grades, bool(same))
                self.answers = Links(np.vstack([old.index, new]), old.to, grades, n_rows=n)
            return
        if first == second or not all(
            isinstance(row, Integral) and 0 <= row < n for row in (first, second)
        ):
            raise ValueError(
                f"Give two different rows from 0 to {n - 1}, not {first!r} and {second!r}."
            )
        index = np.vstack([old.index, [first, second]])
        weights = np.append(old.weights, same is not None)
        self.answers = Pairs(index, np.append(old.similar, bool(same)), n_rows=n, weights=weights)

    def ask(self) -> tuple[int, int] | None:
        """Return the two rows to judge next, or None if no pair is left open."""
        answers = self.answers
        if self._choose_records:
            pair = self._choose_records(answers, np.vstack([answers.index, self._skipped]))
        else:
            rng = np.random.RandomState([self._seed, len(answers.index)])
            pair = self._choose(pool, rng) if len(pool := self._open_pairs(rng)) else None
        return None if pair is None else (int(pair[0]), int(pair[1]))

    def _choose(self, pool: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        known = self.answers._subset(self.answers.weights > 0)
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
