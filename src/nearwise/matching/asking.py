"""Which pair of records to have judged next."""

from functools import partial

import numpy as np

from nearwise.matching.answers import Answers, known_from
from nearwise.matching.candidates import Candidates, distinct_pairs, pair_keys, places_among
from nearwise.matching.examples import RANDOM_EVERY, random_questions
from nearwise.matching.guesses import sure_pairs
from nearwise.matching.records import Records
from nearwise.matching.training import USUAL_THRESHOLD, Trainer
from nearwise.matching.unlabelled import learn_unlabelled

_MOST_ANCHORS = 3000


class Asker:
    """Mostly the pair that is nearest to the threshold. Every fifth is random, for the verdict."""

    def __init__(self, records: Records, n_candidates: int, rng: np.random.RandomState) -> None:
        self.records, self._candidates = records, Candidates(records, n_candidates)
        self._start = learn_unlabelled(records, self._candidates, rng).distance
        self._random = random_questions(records, self._candidates)
        rows = rng.permutation(records.smaller_table())[:_MOST_ANCHORS]
        self._pool = distinct_pairs(*np.vstack([self._candidates.pairs(rows), self._random]).T)
        guesses = sure_pairs(records, self._candidates, self._start, rng)
        evidence = self._start.evidence
        self._new_trainer = partial(Trainer, records, self._candidates, evidence, guesses=guesses)
        self._trainer = self._new_trainer(self._pool)

    def choose(self, answers: Answers, asked: np.ndarray) -> np.ndarray | None:
        known = known_from(answers, len(self.records))

        def open_ones(pairs: np.ndarray) -> np.ndarray:
            is_asked = np.isin(pair_keys(*pairs.T), pair_keys(*asked.T))
            return np.flatnonzero(~(is_asked | known.agree(pairs) | known.differ(pairs)))

        turn, drawn, left = len(answers.pairs), open_ones(self._random), open_ones(self._pool)
        if turn % RANDOM_EVERY == RANDOM_EVERY - 1 and len(drawn):
            return self._random[drawn[0]]
        if not len(left):
            return None
        leads = self._log_odds(answers, self._pool[left]) - USUAL_THRESHOLD
        # The sides take turns, or sure mistakes would wait behind a crowd of plain mismatches.
        is_out_of_turn = (leads >= 0) == bool(turn % 2)
        return self._pool[left[np.lexsort((np.abs(leads), is_out_of_turn))[0]]]

    def _log_odds(self, answers: Answers, pairs: np.ndarray) -> np.ndarray:
        distance, trainer = self._start, self._including(answers.pairs)
        held = trainer.sample
        if len(answers.pairs):
            sample = held.take(places_among(held.pairs, *answers.pairs.T))
            distance = trainer.fit(distance, sample, answers.same, answers.weights, all_sides=False)
        return trainer.log_odds(distance, held)[places_among(held.pairs, *pairs.T)]

    def _including(self, pairs: np.ndarray) -> Trainer:
        """The answers may be about pairs that it would never have asked."""
        own = self._trainer.sample.pairs
        if (places_among(own, *pairs.T) < 0).any():
            self._trainer = self._new_trainer(distinct_pairs(*np.vstack([own, pairs]).T))
        return self._trainer
