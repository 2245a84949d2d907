"""Which rows to have judged next."""

from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from numbers import Integral
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.base import clone

from nearwise.core.hints import Estimator, Seed, TableLike
from nearwise.core.notices import quiet
from nearwise.core.registry import KINDS
from nearwise.core.rows import Rows, check_rows, densified, random_stream
from nearwise.learn.base import squared_lengths
from nearwise.learn.geometry.columns import Columns
from nearwise.learn.metrics.constraints.itml import ITML
from nearwise.supervise.links import Links
from nearwise.supervise.sampling import linked_groups
from nearwise.supervise.tuples import Pairs, Triplets
from nearwise.supervise.values import check_length

# A question is chosen from this many random pairs, or rows, so its cost does not grow with X.
_POOL_PAIRS, _POOL_ROWS = 2000, 500
_NEAR_SHARE = 0.3  # of those rows, for a triplet. A person cannot say which far row is nearer.
_TRIES = 50  # Once this many triplets in a row were asked before, hardly any are left.


class Questions:
    """Choose which rows a person should judge, so that few answers teach much.

    Call `ask` for a pair and `tell` with its answer, as often as you like. Then pass `answers` to
    the `fit` of a learner or of a `Matcher`. No pair is asked whose answer follows from earlier
    ones. A question depends only on the answers so far and on `random_state`, so a later program
    can resume from the same `answers`.

    With ``triplets=True``, `ask` gives a row and two others, and `tell_nearer` takes the answer.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features), data frame or list of str
        The rows. They must be numbers, unless they are records for a `Matcher`.
    answers : Pairs, Triplets, Links or None
        The judgements that were made already: `Pairs` or `Triplets` for one table, or `Links`
        for two. The questions are of the same kind.
    to : data frame, list of str or None
        A second table of records. Each pair is then a row of `X` and a row of `to`.
    learner : estimator or None
        The metric that is fitted to the answers before each question, or a `Matcher` to find
        duplicate records. None means `ITML` for one table, and a `Matcher` for two.
    triplets : bool
        Whether to ask which of two rows is nearer to a third. A `Matcher` takes only pairs.
    random_state : int, numpy.random.RandomState or None
        The seed of all random choices. None gives a new seed each time.

    Attributes
    ----------
    answers : Pairs, Triplets or Links
        All the judgements so far.

    See Also
    --------
    Matcher : Find the records that stand for the same thing.
    ConstrainedKMeans : Cluster rows so that the answers are honoured.

    Notes
    -----
    For a metric, the questions are about rows that are fairly near under what has been learned so
    far. Pairs move nearer or farther, to keep the answers "same" and "different" about equally
    common. Triplets, and pairs after `follow`, may as well be near under the plain distance, so
    that a test on the answers favours neither.

    For a `Matcher`, they are about the pairs of which it is least sure. Every fifth pair is then
    drawn at random, so that the matcher's fit can estimate its accuracy without bias, and
    `answers.stands_for` records which those are. Only such a pair may follow from earlier answers.

    **Cost.** Each question fits the learner once, on the answers so far, unless you call `follow`.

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
        answers: Pairs | Triplets | Links | None = None,
        *,
        to: TableLike | None = None,
        learner: Estimator | None = None,
        triplets: bool = False,
        random_state: Seed = 0,
    ) -> None:
        to = answers.to if isinstance(answers, Links) else to
        if to is not None and learner is None:
            learner = KINDS["Matcher"](random_state=random_state)  # It is in a higher layer.
        self._picker = picker_for(learner, X, to, random_stream(random_state).randint(2**31))
        self._skipped = np.empty((0, 2), int)  # Links have no weights with which to mark a skip.
        n = self._picker.n_rows
        none: Any = Pairs([], n_rows=n) if to is None else Links([], to, n_rows=n)
        if triplets or isinstance(answers, Triplets):
            if not isinstance(self._picker, MetricPicker):
                raise ValueError("Records are matched from pairs, and not from triplets.")
            none = Triplets([], n_rows=n)
        self.answers = none if answers is None else answers
        if not isinstance(self.answers, type(none)):
            raise TypeError(f"answers must be {type(none).__name__}, not {type(answers).__name__}.")
        check_length(self.answers, n)

    def ask(self) -> tuple[int, ...] | None:
        """Choose the next question. It stays the same until you answer, or call `follow`.

        Returns
        -------
        tuple of int, or None
            The positions of the rows of a pair or a triplet, or None if no question is left.
        """
        rows = self._picker.choose(self.answers, self._skipped)
        return None if rows is None else tuple(map(int, rows))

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
        self._check("same", same, first, second)
        if isinstance(old, Links) and same is None:
            self._skipped = np.vstack([self._skipped, [first, second]])
            return
        index = np.vstack([old.index, [first, second]])
        drawn = [*old.stands_for, self.stands_for(first, second)]
        if isinstance(old, Links):
            grades = np.append(old.grades, bool(same))
            self.answers = Links(index, old.to, grades, n_rows=n, stands_for=drawn)
        else:
            weights, similar = np.append(old.weights, same is not None), [*old.similar, bool(same)]
            self.answers = Pairs(index, similar, n_rows=n, weights=weights, stands_for=drawn)

    def tell_nearer(self, row: int, first: int, second: int, first_is_nearer: bool | None) -> None:
        """Record the answer about one triplet of rows, whether or not it was asked.

        Parameters
        ----------
        row, first, second : int
            The positions of three rows in `X`, counting from 0.
        first_is_nearer : bool or None
            Whether `first` is nearer to `row` than `second` is. None means "cannot say", and only
            keeps the triplet from being asked again.

        Examples
        --------
        >>> from nearwise import Questions
        >>> questions = Questions([[0.0], [1.0], [9.0]], triplets=True)
        >>> questions.tell_nearer(0, 2, 1, first_is_nearer=False)
        >>> questions.answers.index.tolist()
        [[0, 1, 2]]
        """
        self._check("first_is_nearer", first_is_nearer, row, first, second)
        old, triplet = (
            self.answers,
            [row, first, second] if first_is_nearer else [row, second, first],
        )
        weights = np.append(old.weights, first_is_nearer is not None)
        self.answers = Triplets(np.vstack([old.index, triplet]), n_rows=len(old), weights=weights)

    def _check(self, name: str, answer: Any, *rows: int) -> None:
        n, width = len(self.answers), self.answers.index.shape[1]
        if len(rows) != width:
            method = "tell" if width == 2 else "tell_nearer"
            raise ValueError(f"These questions are about {width} rows. Answer them with {method}.")
        if answer not in (True, False, None):
            raise ValueError(f"{name} must be True, False or None, not {answer!r}.")
        if isinstance(self.answers, Links):
            Links([rows], self.answers.to, n_rows=n)  # It checks each row against its own table.
        elif len({row for row in rows if isinstance(row, Integral) and 0 <= row < n}) < width:
            given = " and ".join(map(repr, rows))
            raise ValueError(f"Give {width} different rows from 0 to {n - 1}, not {given}.")

    def follow(self, model: Estimator | np.ndarray) -> Self:
        """Choose the questions by a model that you have fitted, and stop fitting before each.

        `ask` then takes milliseconds, so a person need not wait while you fit a newer model
        elsewhere. The plain distance is then the Euclidean one on `X`, with no scaling.

        Parameters
        ----------
        model : estimator or ndarray of shape (n_rows, n_components)
            A metric that was fitted on `X`, or the coordinates that it gives `X`. If the learner
            is a `Matcher`, it is a matcher that was fitted on the same tables.

        Returns
        -------
        self
            These questions.

        Examples
        --------
        >>> from nearwise import PCA, Questions
        >>> X = [[0, 0], [0, 1], [9, 5]]
        >>> Questions(X).follow(PCA().fit(X)).ask()
        (0, 1)
        """
        self._picker = self._picker.following(model)
        return self

    def stands_for(self, first: int, second: int) -> float | None:
        """Say what `tell` would now record about how this pair came to be judged.

        Keep it with the answer if you store the answers yourself, since a matcher's test needs it.

        Parameters
        ----------
        first, second : int
            The positions of the two rows, as for `tell`.

        Returns
        -------
        float or None
            The number of pairs that it stands for if it was drawn at random, and otherwise 0. It
            is None if the learner is a metric.

        Examples
        --------
        >>> from nearwise import Questions
        >>> print(Questions([[0.0], [1.0]]).stands_for(0, 1))
        None
        """
        return self._picker.stands_for(self.answers, self._skipped, (first, second))


class Picker(Protocol):
    """What differs between the questions for a metric and for a matcher. It holds no answers."""

    @property
    def n_rows(self) -> int: ...

    def choose(self, answers: Any, skipped: np.ndarray) -> Any:
        """The rows of the next question, or None. Only `Links` leave their `skipped` pairs out."""

    def stands_for(self, answers: Any, skipped: np.ndarray, pair: tuple[int, int]) -> float | None:
        """As in `Questions`."""

    def following(self, model: Any) -> Self:
        """A picker that goes by this fitted model, and fits none."""


@singledispatch
def picker_for(learner: Any, X: Any, to: Any, seed: int) -> Picker:
    """A metric's. The matcher registers its own, since it is in a higher layer."""
    if to is not None:
        raise ValueError(f"{type(learner).__name__} cannot link two tables. Use a Matcher.")
    learner = None if learner is None else clone(learner)
    return MetricPicker(X, _numbers(X), learner, seed)


@dataclass(frozen=True)
class MetricPicker:
    """Rows that are fairly near, since the answer about far ones is known in advance."""

    X: Any
    rows: Rows
    """`X` as checked numbers."""
    learner: Estimator | None
    seed: int
    followed: list[np.ndarray] | None = None
    """The rows under the plain and the learned distance, if no fit is to be made."""

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    def following(self, model: Any) -> Self:
        E = check_rows(model if isinstance(model, np.ndarray) else model.transform(self.X))
        if E.shape[0] != self.n_rows:
            raise ValueError(f"X has {self.n_rows} rows, but {E.shape[0]} have coordinates.")
        spaces = [own if isinstance(own, np.ndarray) else densified(own) for own in (self.rows, E)]
        return replace(self, followed=spaces)

    def stands_for(self, answers: Any, skipped: np.ndarray, pair: tuple[int, int]) -> None:
        return None

    def choose(self, answers: Any, skipped: np.ndarray) -> Any:
        if isinstance(answers, Triplets):
            return self._triplet(answers)
        rng = np.random.RandomState([self.seed, len(answers.index)])
        pool = _open_pairs(answers, rng)
        return self._pair(answers, pool, rng) if len(pool) else None

    def _pair(self, answers: Pairs, pool: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        # Too few "same" so far move the questions to nearer pairs, and too many to farther ones.
        same, spaces = answers.similar[answers.weights > 0], self._spaces(answers)
        surplus = 2 * same.sum() - len(same)
        if not self.followed:
            share = expit(0.25 * np.clip(surplus, -20, 12) - 1.5)
            return pool[np.argsort(squared_lengths(spaces[-1], pool))[int(share * len(pool))]]
        # Any pair within twice that share, by either distance, teaches a little less. But it also
        # finds where the two disagree, and the answers can then judge between them.
        share, ranks = 2 * expit(0.25 * surplus - 1.5), _best_ranks(spaces, pool)
        return pool[rng.choice(np.flatnonzero(ranks <= max(share * len(pool), ranks.min())))]

    def _triplet(self, answers: Triplets) -> tuple[int, ...] | None:
        """A row, and two that are both fairly near it."""
        if self.n_rows < 3:
            return None
        spaces, rng = self._spaces(answers), np.random.default_rng([self.seed, len(answers.index)])
        asked = {(row, *sorted(others)) for row, *others in answers.index.tolist()}
        for _ in range(_TRIES):
            drawn = rng.choice(self.n_rows, min(self.n_rows, _POOL_ROWS), replace=False)
            row, pool = drawn[0], drawn[1:]
            ranks = _best_ranks(spaces, np.column_stack([np.full_like(pool, row), pool]))
            near = pool[np.argsort(ranks)[: max(4, int(_NEAR_SHARE * len(pool)))]]
            if (triplet := (row, *sorted(rng.choice(near, 2, replace=False)))) not in asked:
                return triplet
        return None

    @cached_property
    def _scaled(self) -> np.ndarray:
        columns = Columns(self.rows)
        return densified(columns.rows * columns.weights("auto"))

    def _spaces(self, answers: Any) -> list[np.ndarray]:
        """The rows under the plain distance, and then under any learned one."""
        if self.followed:
            return self.followed
        rows, known = self._scaled, answers.subset(answers.weights > 0)
        usual = ITML(gamma=1.0, tol=1e-3, n_components=min(rows.shape))
        learner = usual if self.learner is None else clone(self.learner)
        pairs = as_pairs(known)
        try:
            with quiet():
                learner.fit(rows, pairs if isinstance(learner, ITML) else known)
                return [rows, np.asarray(learner.transform(rows))]
        except ValueError:  # Too few answers yet for this learner.
            if np.bincount(pairs.similar, minlength=2).min() >= 5:
                raise
            return [rows]


def as_pairs(y: Pairs | Triplets) -> Pairs:
    """A triplet becomes a similar pair and a dissimilar one, which `ITML` can learn from."""
    if isinstance(y, Pairs):
        return y
    index, weights = np.vstack([y.index[:, :2], y.index[:, ::2]]), np.tile(y.weights, 2)
    return Pairs(index, np.arange(len(index)) < len(y.index), n_rows=len(y), weights=weights)


def _best_ranks(spaces: list[np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """Each pair's lowest rank by length, among the distances."""
    return np.min([rankdata(squared_lengths(E, pairs)) for E in spaces], axis=0)


def _open_pairs(answers: Pairs, rng: np.random.RandomState) -> np.ndarray:
    """Random pairs that were not asked, and whose answer does not follow from the others."""
    n = len(answers)
    if n * n <= 20 * _POOL_PAIRS:
        pool = rng.permutation(np.column_stack(np.triu_indices(n, 1)))
    else:
        pool = rng.randint(n, size=(_POOL_PAIRS, 2))
    counts = answers.weights > 0
    groups = linked_groups(answers.index[answers.similar & counts], n).astype(np.int64)

    def keys(pairs: np.ndarray) -> np.ndarray:
        return np.sort(pairs, axis=1) @ [n, 1]

    settled = np.isin(keys(groups[pool]), keys(groups[answers.index[counts]]))
    settled |= np.equal(*groups[pool.T]) | np.isin(keys(pool), keys(answers.index))
    return pool[~settled][:_POOL_PAIRS]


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
