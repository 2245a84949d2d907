"""How much the map, the keywords and the votes each count, as held-out queries show it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from nearwise.jobs.search.training import TEMPERATURE
from nearwise.supervise.validation import Scores

# Between the weights that four collections chose. They stand where nothing can be tuned.
USUAL_SHARE, USUAL_VOTES, USUAL_HANDICAP = 0.6, 0.6, 0.03
_SHARES = 0.25, 0.5, 0.75, 1.0  # Finer steps would differ by less than a race can tell.
_PRIOR = 0.1  # The weights stay near the usual ones until some dozens of queries say otherwise.
_BLEND_FACTORS = 1.3, 2.0  # Four collections did best with so much more than the softmax gives.
_MOST = 1.25, 4.0, 3.0  # of the map, keywords and votes, where the vectors alone say nothing


class Mix(NamedTuple):
    share: float = 0.0
    """Of the learned map of the queries."""
    blend: float = 0.0
    votes: float = 0.0
    handicap: float = 0.0


@dataclass(frozen=True, eq=False)
class Shortlists:
    """For each held-out query, the passages that any part of the score ranks well."""

    plain: np.ndarray
    """The products under no learned map of the queries."""
    change: np.ndarray
    """What the map adds to those."""
    keywords: np.ndarray
    votes: np.ndarray
    is_judged: np.ndarray
    documents: np.ndarray
    """The number of each passage's document. They never fall."""
    is_skipped: np.ndarray
    """For a repeat, and for the query itself."""
    grades: np.ndarray
    ideal: np.ndarray
    """The best possible DCG at each of the two depths."""
    weights: np.ndarray
    groups: np.ndarray
    depths: tuple[int, int]

    def __getitem__(self, rows: np.ndarray) -> "Shortlists":
        arrays = {name: vars(self)[name][rows] for name in _ARRAYS}
        return Shortlists(**arrays, depths=self.depths)

    @classmethod
    def joined(cls, parts: list["Shortlists"]) -> "Shortlists":
        width = max(part.plain.shape[1] for part in parts)

        def widened(part: Shortlists, name: str) -> np.ndarray:
            if (array := vars(part)[name]).shape != part.plain.shape or name == "ideal":
                return array
            added = ((0, 0), (0, width - array.shape[1]))
            if name == "is_skipped":
                return np.pad(array, added, constant_values=True)
            return np.pad(array, added, "edge")

        arrays = {name: np.concatenate([widened(p, name) for p in parts]) for name in _ARRAYS}
        return cls(**arrays, depths=parts[0].depths)

    def ranking(self, mix: Mix) -> np.ndarray:
        """The positions of each query's best documents in its list, where -1 is none."""
        gaps = np.where(self.is_skipped, np.inf, -self.sums(mix))
        if self._are_cut:
            order = np.lexsort((gaps, self.documents))
            is_lesser = np.zeros(gaps.shape, bool)
            np.put_along_axis(is_lesser, order[:, 1:], np.diff(self.documents) == 0, 1)
            gaps[is_lesser] = np.inf
        order = np.argsort(gaps, axis=1)[:, : self.depths[1]]
        return np.where(np.isinf(np.take_along_axis(gaps, order, 1)), -1, order)

    def found(self, mix: Mix) -> np.ndarray:
        order = self.ranking(mix)
        return np.where(order < 0, -1, np.take_along_axis(self.documents, order, 1))

    def scores(self, mix: Mix) -> Scores:
        order = self.ranking(mix)
        gains = np.take_along_axis(self.grades, order, 1) * (order >= 0)
        gains = gains / np.log2(np.arange(order.shape[1]) + 2)
        usual, finer = (
            gains[:, :d].sum(axis=1) / self.ideal[:, i] for i, d in enumerate(self.depths)
        )
        return Scores(usual, (usual + finer) / 2, self.weights, self.groups)

    def merit(self, mix: Mix) -> float:
        if mix not in self._merits:
            self._merits[mix] = self.scores(mix).smoothed().mean()
        return self._merits[mix]

    @cached_property
    def _merits(self) -> dict[Mix, float]:
        return {}

    def sums(self, mix: Mix) -> np.ndarray:
        sums, parts = self.plain.copy(), (self.change, self.keywords, self.votes, self.is_judged)
        for weight, part in zip((*mix[:3], -mix.handicap), parts, strict=True):
            if weight:
                sums += np.float32(weight) * part
        return sums

    @cached_property
    def _are_cut(self) -> bool:
        return bool(((np.diff(self.documents) == 0) & ~self.is_skipped[:, 1:]).any())


_ARRAYS = [name for name in Shortlists.__annotations__ if name != "depths"]


def merits_of_shares(lists: Shortlists) -> dict[float, float]:
    """For the map alone."""
    return {share: lists.merit(Mix(share)) for share in _SHARES}


def fitted_mix(lists: Shortlists, usual: Mix, free: set[str]) -> Mix:
    """The `free` weights, by a softmax over each list in which its relevant documents compete.

    Whether a document was judged is one more input, so that the weights need not stand in for it.
    """
    names = [name for name in Mix._fields[:3] if name in free]
    parts = {"share": lists.change, "blend": lists.keywords, "votes": lists.votes}
    base = lists.sums(usual._replace(**dict.fromkeys(names, 0.0)))
    X = np.stack([base, lists.is_judged, *(parts[name] for name in names)], dtype=np.float32)
    grades = lists.grades * ~lists.is_skipped
    if lists._are_cut:  # Only the passage that answers is relevant, and the others are left out.
        best = np.zeros((len(grades), grades.shape[1] + 1), bool)
        np.put_along_axis(best, lists.ranking(usual), True, 1)
        is_out, grades = lists.is_skipped | ((grades > 0) & ~best[:, :-1]), grades * best[:, :-1]
    else:
        is_out = lists.is_skipped
    weights = (lists.weights * grades.any(axis=1)).astype(np.float32)
    shares = grades * (weights / np.maximum(grades.sum(axis=1), 1e-30))[:, None]
    flat, floor = X.reshape(len(X), -1), np.where(is_out, np.float32(-1e9), np.float32(0))
    wanted = flat @ shares.astype(np.float32).ravel()
    start = np.array([1, 0, *(getattr(usual, name) for name in names)]) / TEMPERATURE
    # With this scale, the solver's first step has about the right size.
    scale = max(weights.sum(), 1) / 100

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        sums = (x.astype(np.float32) @ flat).reshape(floor.shape) + floor
        tops = sums.max(axis=1)
        odds = np.exp(np.maximum(sums - tops[:, None], -60))
        totals = odds.sum(axis=1)
        value = weights @ (np.log(totals) + tops).astype(float) - wanted @ x
        slopes = flat @ (odds * (weights / totals)[:, None]).ravel() - wanted
        away = x - start
        return (value + _PRIOR * away @ away / 2) / scale, (slopes + _PRIOR * away) / scale

    bounds = [(1, None), (None, None), *[(0, None)] * len(names)]
    x = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-5, "maxfun": 40}).x
    most = dict(zip(Mix._fields, _MOST, strict=False))
    found = {name: min(own / x[0], most[name]) for name, own in zip(names, x[2:], strict=True)}
    mix = usual._replace(**{name: round(float(own), 2) for name, own in found.items()})
    if "blend" not in free:
        return mix
    # The softmax cares for deep ranks too, and so gives keywords less than the first ten would.
    tried = (mix._replace(blend=round(min(mix.blend * own, _MOST[1]), 2)) for own in _BLEND_FACTORS)
    return max(tried, key=lists.merit)
