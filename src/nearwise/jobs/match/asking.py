"""Which pair of rows to have judged next."""

from functools import partial
from typing import Any

import numpy as np

from nearwise.core.workers import Workers, thread_limit
from nearwise.jobs.match.answers import Answers, known_from, read_answers
from nearwise.jobs.match.candidates import Candidates, distinct_pairs, pair_keys, positions_among
from nearwise.jobs.match.distance import USUAL_THRESHOLD
from nearwise.jobs.match.draws import RANDOM_EVERY, random_questions
from nearwise.jobs.match.examples import guessed_pairs
from nearwise.jobs.match.linking import plain_linker
from nearwise.jobs.match.records import Records
from nearwise.jobs.match.training import Trainer
from nearwise.jobs.match.unlabelled import learn_unlabelled

_MOST_ANCHORS = 3000


class Asker:
    """Mostly the pair that is nearest to the threshold. Every fifth is random, for the verdict.

    It takes the answers as `Pairs` or `Links`, and `asked` holds their pairs and the skipped ones.
    """

    def __init__(
        self,
        records: Records,
        n_candidates: int,
        n_jobs: int | None,
        rng: np.random.RandomState,
        own_rng: np.random.RandomState,
    ) -> None:
        """`rng` is the matcher's, so that both start alike, and `own_rng` draws the questions."""
        self.records, candidates = records, Candidates(records, n_candidates)
        self._n_jobs = n_jobs
        self._start = learn_unlabelled(records, candidates, rng).distance
        plain = plain_linker(self._start, records, candidates)
        self._draws = random_questions(plain, own_rng)
        pool = plain.scored_pairs(
            own_rng.permutation(records.smaller_table())[:_MOST_ANCHORS]
        ).pairs
        self._pool = pool[np.not_equal(*pool.T)]
        guesses = guessed_pairs(plain, rng)
        self._new_trainer = partial(
            Trainer, records, candidates, self._start.evidence, guesses=guesses
        )
        self._trainer = self._new_trainer(distinct_pairs(*np.vstack([pool, self._draws.pairs]).T))

    def drawn(self, y: Any, asked: np.ndarray) -> tuple[tuple[int, ...], float] | None:
        """The random question, if it is its turn, and how many pairs it stands for.

        It is asked even if its answer follows from others, or the test would lack the clear cases.
        """
        (left,) = np.nonzero(~self._were_asked(self._draws.pairs, asked))
        turn = len(read_answers(y, self.records.row_sizes, None).pairs)
        if turn % RANDOM_EVERY != RANDOM_EVERY - 1 or not len(left):
            return None
        return self._rows(self._draws.pairs[left[0]]), float(self._draws.stands_for[left[0]])

    def choose(self, y: Any, asked: np.ndarray) -> tuple[int, ...] | None:
        answers = read_answers(y, self.records.row_sizes, None)
        turn, own = len(answers.pairs), answers.among(self.records)
        known = known_from(own, len(self.records))
        is_settled = (
            self._were_asked(self._pool, asked) | known.agree(self._pool) | known.differ(self._pool)
        )
        if is_settled.all():
            return None
        if drawn := self.drawn(y, asked):
            return drawn[0]
        pairs = self._pool[~is_settled]
        with thread_limit(self._n_jobs), Workers(1):
            leads = self._log_odds(own, pairs) - USUAL_THRESHOLD
        # The sides take turns, or sure mistakes would wait behind a crowd of plain mismatches.
        is_out_of_turn = (leads >= 0) == bool(turn % 2)
        return self._rows(pairs[np.lexsort((np.abs(leads), is_out_of_turn))[0]])

    def _were_asked(self, pairs: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return np.isin(
            pair_keys(*pairs.T), pair_keys(*self.records.of_rows[asked + self.records.row_shift].T)
        )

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
