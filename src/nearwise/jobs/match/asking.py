"""Which pair of records to have judged next: mostly a hard one, and at times a random one."""

import copy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from nearwise.core.registry import KINDS
from nearwise.core.workers import Workers, thread_limit
from nearwise.jobs.match.answers import Answers, known_from, read_answers
from nearwise.jobs.match.candidates import Candidates, distinct_pairs, pair_keys, positions_among
from nearwise.jobs.match.distance import USUAL_THRESHOLD, Distance
from nearwise.jobs.match.examples import guessed_pairs
from nearwise.jobs.match.linking import Linker, plain_linker
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.thresholds import FEWEST_UNITS
from nearwise.jobs.match.training import Trainer
from nearwise.jobs.match.unlabelled import learn_unlabelled

_MOST_ANCHORS = 3000  # records whose candidates may be asked about. Each question scores them all.
_RANDOM_EVERY = 5  # questions. The hard ones teach more, and only the random ones can test.
_N_DRAWS, _MOST_RECORDS = 400, 60_000  # for 2,000 answers, and to bound the time of the start
_INSIDE = 0.6  # of the draws are pairs that the matcher would join, which precision needs.
_LEAST_CHANCE = 1e-4  # A sure mismatch may be wrong too, so it must be possible to draw it.


class MatchPicker:
    """A `Picker` of the pair that is nearest to the threshold. Every fifth pair is random."""

    def __init__(
        self,
        records: Records,
        n_candidates: int,
        n_jobs: int | None,
        rng: np.random.RandomState,
        seed: int,
    ) -> None:
        """`rng` is the matcher's, so that both start alike, and `seed` draws the questions."""
        self.records, self.n_rows, self._n_jobs = records, records.row_sizes[0], n_jobs
        self._candidates = candidates = Candidates(records, n_candidates)
        self._start = learn_unlabelled(records, candidates, rng).distance
        plain, drawing = plain_linker(self._start, records, candidates), np.random.RandomState(seed)
        self._draws = random_questions(plain, drawing)
        anchors = drawing.permutation(records.smaller_table())[:_MOST_ANCHORS]
        pool = plain.scored_pairs(anchors).pairs
        self._pool = pool[np.not_equal(*pool.T)]
        self._leads: np.ndarray | None = None  # of the pool over a followed matcher's threshold
        guesses = guessed_pairs(plain, rng)
        self._new_trainer = partial(
            Trainer, records, candidates, self._start.evidence, guesses=guesses
        )
        self._trainer = self._new_trainer(distinct_pairs(*np.vstack([pool, self._draws.pairs]).T))

    def following(self, model: Any) -> Self:
        columns = [(column.left, column.right, column.kind) for column in self.records.columns]
        fitted = vars(model).get("columns_", []) if isinstance(model, KINDS["Matcher"]) else []
        if columns != [(column["left"], column["right"], column["kind"]) for column in fitted]:
            raise ValueError("Give a Matcher that was fitted on the same tables and columns.")
        linker = plain_linker(Distance.of(model.distance_), self.records, self._candidates)
        picker = copy.copy(self)
        with thread_limit(self._n_jobs):
            scores = linker.log_odds(self._pool) if len(self._pool) else np.empty(0)
        picker._leads = scores - logit(model.threshold_)
        return picker

    def stands_for(self, answers: Any, skipped: np.ndarray, pair: tuple[int, int]) -> float:
        turn = len(read_answers(answers, self.records.row_sizes, None).pairs)
        if (drawn := self._drawn(turn, np.vstack([answers.index, skipped]))) is None:
            return 0.0
        orders = [pair] if self.records.offset else [pair, pair[::-1]]
        is_drawn = self._rows(self._draws.pairs[drawn]) in orders
        return float(self._draws.stands_for[drawn]) if is_drawn else 0.0

    def choose(self, answers: Any, skipped: np.ndarray) -> tuple[int, ...] | None:
        judged, pool = read_answers(answers, self.records.row_sizes, None), self._pool
        turn, asked = len(judged.pairs), np.vstack([answers.index, skipped])
        judged = judged.among(self.records)
        known = known_from(judged, len(self.records))
        is_open = ~(self._were_asked(pool, asked) | known.agree(pool) | known.differ(pool))
        if not is_open.any():
            return None
        if (drawn := self._drawn(turn, asked)) is not None:
            return self._rows(self._draws.pairs[drawn])
        if self._leads is None:
            with thread_limit(self._n_jobs), Workers(1):
                leads = self._log_odds(judged, pool[is_open]) - USUAL_THRESHOLD
        else:
            leads = self._leads[is_open]
        # The sides take turns, or sure mistakes would wait behind a crowd of plain mismatches.
        is_out_of_turn = (leads >= 0) == bool(turn % 2)
        return self._rows(pool[is_open][np.lexsort((np.abs(leads), is_out_of_turn))[0]])

    def _drawn(self, turn: int, asked: np.ndarray) -> int | None:
        """The position of the next random question among the draws, if it is its turn.

        It is asked even if its answer follows from others, or the test would lack the clear cases.
        """
        (left,) = np.nonzero(~self._were_asked(self._draws.pairs, asked))
        return left[0] if turn % _RANDOM_EVERY == _RANDOM_EVERY - 1 and len(left) else None

    def _were_asked(self, pairs: np.ndarray, asked: np.ndarray) -> np.ndarray:
        records = self.records.of_rows[asked + self.records.row_shift]
        return np.isin(pair_keys(*pairs.T), pair_keys(*records.T))

    def _rows(self, pair: np.ndarray) -> tuple[int, ...]:
        if pair[0] == pair[1]:
            return tuple(np.flatnonzero(self.records.of_rows == pair[0])[:2].tolist())
        return tuple(self.records.rows_of(pair).tolist())

    def _log_odds(self, answers: Answers, pairs: np.ndarray) -> np.ndarray:
        distance, trainer = self._start, self._including(answers.pairs)
        held = trainer.sample
        if len(answers.pairs):
            sample = held.take(positions_among(held.pairs, *answers.pairs.T))
            distance = trainer.fit(distance, sample, answers.same, answers.weights, all_sides=False)
        return trainer.log_odds(distance, held)[positions_among(held.pairs, *pairs.T)]

    def _including(self, pairs: np.ndarray) -> Trainer:
        """The answers may be about pairs that it would never have asked."""
        own = self._trainer.sample.pairs
        if (positions_among(own, *pairs.T) < 0).any():
            self._trainer = self._new_trainer(distinct_pairs(*np.vstack([own, pairs]).T))
        return self._trainer


def n_missing(n_answers: int, n_drawn: int) -> int:
    """The fewest further answers that could give a verdict, which only the drawn ones count in."""
    return _RANDOM_EVERY * max(FEWEST_UNITS - n_drawn, 1) - n_answers % _RANDOM_EVERY


class Draws(NamedTuple):
    pairs: np.ndarray
    stands_for: np.ndarray
    """One over the chance of drawing each, in pairs of rows."""


def random_questions(plain: Linker, rng: np.random.RandomState) -> Draws:
    """Pairs of one entity are drawn evenly. Other compared pairs are more often, the likelier."""
    records, copies = plain.records, plain.records.n_copies.astype(float)
    rows = np.sort(rng.permutation(len(records))[:_MOST_RECORDS])
    pairs, scores = scored = plain.scored_pairs(rows)
    if not len(pairs):
        return Draws(pairs, np.empty(0))
    sizes, is_inside = _n_pairs(copies, pairs), scores >= plain.threshold
    if not records.offset:
        # The compared pairs of two entities, or of one, stand for all of their pairs.
        entities = plain.record_entities(scored)
        ends, n_rows = entities[pairs], np.bincount(entities, copies)
        is_inside = np.equal(*ends.T)
        blocks = np.unique(pair_keys(*ends.T), return_inverse=True)[1]
        sizes *= _n_pairs(n_rows, ends) / np.bincount(blocks, sizes)[blocks]
    chances = expit(scores.astype(float)).clip(_LEAST_CHANCE)
    shares = sizes * np.where(is_inside, 1, np.sqrt(chances))
    totals = np.bincount(is_inside, shares, 2)[is_inside.astype(int)]
    shares *= np.where(is_inside, _INSIDE, 1 - _INSIDE) / totals
    shares /= shares.sum()
    order = np.lexsort((scores, is_inside))
    picks = order[evenly_drawn(shares[order], _N_DRAWS, rng)]
    picks = picks[np.sort(np.unique(picks, return_index=True)[1])]
    return Draws(pairs[picks], (sizes / shares)[picks])


def evenly_drawn(chances: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """Positions, of which any run gets its share of the draws from the first few on."""
    steps = (rng.random() + np.arange(count) * (np.sqrt(5) - 1) / 2) % 1
    return np.searchsorted(np.cumsum(chances), steps).clip(max=len(chances) - 1)


def _n_pairs(n_rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The pairs of rows between each two `groups`, or within a group that is paired with itself."""
    first, second = n_rows[groups.T]
    return first * np.where(np.equal(*groups.T), (first - 1) / 2, second)
