"""What lets the neighbour learners take on many rows: blocks, anchors and checkpoints."""

from __future__ import annotations

from typing import Any

import numpy as np

from nearwise.engine.runners import Cluster
from nearwise.learners.block_input import TALL, check_blocks
from nearwise.learners.checkpoint import Checkpoint
from nearwise.learners.coordinates import Coordinates
from nearwise.learners.inputs import Rows, random_stream
from nearwise.learners.iterative import IterativeMetric

N_ANCHORS = 16_384


class ScalableMetric(IterativeMetric):
    exact: bool | str
    checkpoint_dir: Any

    def _fit(self, X: Any, y: Any) -> None:
        with self._stepping(X) as progress:
            X = check_blocks(X, self, reset=True, tall=self._may_sample)
            if self._device is not None and isinstance(getattr(X, "runner", None), Cluster):
                raise ValueError("A fit on a Dask cluster uses its CPUs. Leave device out.")
            self._checkpoint = None if self.checkpoint_dir is None else Checkpoint(self, X, y)
            self._keep(self._learn(X, y))
            if self._checkpoint and not progress.shortfall:
                self._checkpoint.remove()
            del self._checkpoint

    @property
    def _may_sample(self) -> bool:
        return self.exact == "auto" or not self.exact

    def _affordable(self, n_pairs: float) -> int:
        with_anchors = int(n_pairs / N_ANCHORS) * self._may_sample
        return with_anchors if with_anchors > TALL else super()._affordable(n_pairs)

    def _choose_anchors(self, n: int) -> None:
        """Call this once the rows are settled, and before any engine is opened."""
        self.search_, self.n_anchors_ = "exact", n
        if self._may_sample and n > (TALL if self.exact == "auto" else N_ANCHORS):
            rng = np.random.default_rng(random_stream(self.random_state).randint(2**31))
            self._anchors = rng.choice(n, N_ANCHORS, replace=False)
            self.search_, self.n_anchors_ = "sampled", N_ANCHORS
            self._progress.tol *= 4  # Finer steps would only fit the luck of the sample.

    def _neighbour_rows(self, X: Rows, y: Any) -> tuple[Rows, np.ndarray]:
        X, labels = super()._neighbour_rows(X, y)
        self._choose_anchors(len(labels))
        return X, labels

    def _warm_start(self, space: Coordinates, count: int, n_features: int) -> np.ndarray | None:
        """A checkpoint comes before the last fit."""
        checkpoint = self._checkpoint
        saved = checkpoint.read() if checkpoint else {}
        self.resumed_ = bool(saved)
        if checkpoint:
            self._progress.keep = lambda L: checkpoint.write(
                components_=space.to_input(L, count),
                **({"alpha_": self.alpha_} if hasattr(self, "alpha_") else {}),
            )
        if not saved:
            return super()._warm_start(space, count, n_features)
        if "alpha_" in saved:
            self.alpha_ = float(saved["alpha_"])
        return space.from_input(saved["components_"])
