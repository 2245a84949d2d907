"""Retrieval measures: how well each query's nearest-first list finds its class."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

_WHOLE_LIST = 1500


class RankingMeasure(NamedTuple):
    name: str
    """As in `retrieval_scores`: "P", "MAP@R", "mAP" or "nDCG"."""
    depth: int | None = None
    most_relevant: int = 150
    """The most rows of one class in the gallery of MAP@R."""

    @classmethod
    def parse(cls, text: str) -> RankingMeasure | None:
        whole = {name.casefold(): name for name in ("MAP@R", "mAP", "nDCG")}
        if match := re.fullmatch(r"(p|precision|ndcg)@([1-9]\d{0,2})", key := text.casefold()):
            return cls(whole.get(match[1], "P"), int(match[2]))
        return cls(whole[key]) if key in whole else None

    def __str__(self) -> str:
        return self.name if self.depth is None else f"{self.name}@{self.depth}"

    def gallery(self, labels: np.ndarray) -> np.ndarray | None:
        """A fixed sample of the rows, if lists would otherwise be too long to rank quickly."""
        if self.depth is not None:
            return None
        n, largest = len(labels), np.bincount(labels).max()
        count = n * self.most_relevant // largest if self.name == "MAP@R" else _WHOLE_LIST
        return None if count >= n else np.sort(np.random.default_rng(0).permutation(n)[:count])

    def list_length(self, n_relevant: np.ndarray, n_rows: int) -> int:
        return self.depth or (max(1, int(n_relevant.max())) if self.name == "MAP@R" else n_rows)

    def score(self, relevant: np.ndarray, n_relevant: np.ndarray) -> np.ndarray:
        """`relevant` has a line for each query. One with no relevant row scores 0."""
        ranks, R = np.arange(1, relevant.shape[1] + 1), np.maximum(n_relevant, 1)
        if self.name == "P":
            return relevant.sum(axis=1) / self.depth
        if self.name == "nDCG":
            gains = 1 / np.log2(ranks + 1)
            return relevant @ gains / gains.cumsum()[np.minimum(R, len(ranks)) - 1]
        counted = relevant & (ranks <= R[:, None]) if self.name == "MAP@R" else relevant
        return (counted * relevant.cumsum(axis=1)) @ (1 / ranks) / R
