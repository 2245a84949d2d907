"""The best map of a long fit so far, on disk, under a name that only the same job finds again."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np

from nearwise.core.atomic import check_writable, replacing
from nearwise.core.rows import Rows
from nearwise.engine.hashes import row_hashes

_FREE_TO_CHANGE = {
    "checkpoint_dir", "device", "max_iter", "n_jobs", "random_state", "time_budget", "tol",
    "verbose", "warm_start",
}  # fmt: skip


class Checkpoint:
    def __init__(self, learner: Any, X: Rows, y: Any) -> None:
        settings = {k: v for k, v in learner.get_params().items() if k not in _FREE_TO_CHANGE}
        mark = joblib.hash((settings, X.shape, row_hashes(X), y))
        folder = Path(learner.checkpoint_dir).expanduser()
        self._path = folder / f"{type(learner).__name__}-{mark}.npz"
        folder.mkdir(parents=True, exist_ok=True)
        check_writable(self._path)
        self.saved = self._read()

    def _read(self) -> dict[str, np.ndarray]:
        if not self._path.exists():
            return {}
        try:
            with self._path.open("rb") as file, np.load(file) as saved:
                return dict(saved)
        except (BadZipFile, EOFError, ValueError):
            raise ValueError(f"{self._path} is damaged. Delete it to start afresh.") from None

    def write(self, **arrays: Any) -> None:
        with replacing(self._path) as file:
            np.savez(file, **arrays)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
