"""Tables with more rows than an automatic fit reads at first, and fits on more of them."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from nearwise.core.devices import is_lazy
from nearwise.core.memory import TooLargeError
from nearwise.core.rows import as_pandas, in_memory
from nearwise.core.workers import spans
from nearwise.engine.blocks.runners import as_row_chunks
from nearwise.judge.reading import MOST_CELLS, MOST_ROWS, SAMPLE_ROWS, PerRow
from nearwise.learn.affine import Affine
from nearwise.supervise.base import Supervision
from nearwise.supervise.row_info import RowInfo, read_weights

_BLOCK_CELLS = 1 << 22  # 32 MB of floats: little memory, and few enough calls


class WholeTable(NamedTuple):
    """All rows, of which the race and the verdict have only the `sample`."""

    n_rows: int
    sample: np.ndarray
    read_y: Callable[[], Supervision]
    read_rows: Callable[[np.ndarray], Iterable[Any]]
    """Sorted row numbers -> those rows, a block at a time."""

    def encoded_by(self, encode: Callable[[Any], np.ndarray]) -> "WholeTable":
        return self._replace(read_rows=lambda rows: map(encode, self.read_rows(rows)))

    def mapped(self, rows: np.ndarray, before: Affine) -> np.ndarray:
        """These rows under `before`, in a temporary file that a learner can read in blocks."""
        shape = len(rows), len(before.matrix)
        if 8 * shape[0] * shape[1] > shutil.disk_usage(tempfile.gettempdir()).free:
            raise TooLargeError(f"{tempfile.gettempdir()} has too little free space for them.")
        with tempfile.TemporaryFile() as file:  # The map keeps it alive.
            for block in self.read_rows(rows):
                file.write(before.apply(block).astype(np.float32).data)
            file.flush()
            return np.memmap(file, np.float32, "r", shape=shape)


def blocks_of(X: Any, rows: np.ndarray) -> Iterator[Any]:
    """Some rows of an array, a data frame or a Dask collection."""
    if hasattr(X, "npartitions") and hasattr(X, "columns"):
        ends = np.cumsum(np.asarray(X.map_partitions(len).compute()))
        for part, own in enumerate(split_by_part(rows, ends)):
            if len(own):
                yield X.partitions[part].compute().iloc[own]
        return
    for span in spans(len(rows), 1 + _BLOCK_CELLS // X.shape[1]):
        yield X[rows[span]].compute() if is_lazy(X) else _safe_indexing(X, rows[span])


def split_by_part(rows: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    """For each of the consecutive parts with these `ends`, the sorted `rows` in it, from 0."""
    parts = np.split(rows, np.searchsorted(rows, ends[:-1]))
    return [own - start for own, start in zip(parts, [0, *ends], strict=False)]


def some_of(y: Supervision, rows: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """A sorted sample in which small classes still have several rows."""
    return y.validation(RowInfo(np.arange(len(y))), rng).sample(rows, count, rng)


def sampled_if_large(
    model: Any, X: Any, y: Any, task: str, per_row: PerRow, rng: np.random.RandomState
) -> tuple[Any, Any, PerRow, WholeTable | None]:
    """`X`, `y` and `per_row` as given, or else a sample of each and the table that it is from."""
    if is_lazy(X) and not hasattr(X, "columns"):
        X = as_row_chunks(X)
    X = as_pandas(X)
    if not (is_lazy(X) or isinstance(X, np.ndarray | pd.DataFrame)) or X.ndim != 2:
        return X, y, per_row, None
    n, d = len(X), X.shape[1]
    is_large = n > MOST_ROWS or (n > SAMPLE_ROWS and (is_lazy(X) or n * d > MOST_CELLS))
    y, *given = (as_pandas(in_memory(v)) for v in (y, *per_row))
    whole = Supervision.of(y, n, model, task=task) if is_large else None
    if whole is None or whole.row_values is None or model.exact is True:
        return X.compute() if is_lazy(X) and n <= MOST_ROWS else X, y, PerRow(*given), None
    for name, values in zip(("groups", "order", "sample_weight"), given, strict=False):
        if values is not None and len(values) != n:
            raise ValueError(f"{name} must hold one value for each of the {n} rows.")
    rows = some_of(whole, np.flatnonzero(whole.is_known), SAMPLE_ROWS, rng)
    sample = _rows_of(X, rows)
    y, *given = (v if v is None else _safe_indexing(v, rows) for v in (y, *given))
    return sample, y, PerRow(*given), WholeTable(n, rows, lambda: whole, partial(blocks_of, X))


def sampled_without_labels(
    X: Any, weights: Any, rng: np.random.RandomState
) -> tuple[Any, Any, bool]:
    """`X` and its weights or, since a sample gives the scales as well, that, and whether it is."""
    if is_lazy(X) and not hasattr(X, "columns"):
        X = as_row_chunks(X)
    X, weights = as_pandas(X), as_pandas(in_memory(weights))
    is_table = (is_lazy(X) or isinstance(X, np.ndarray | pd.DataFrame)) and X.ndim == 2
    if not is_table or (n := len(X)) <= SAMPLE_ROWS:
        return X.compute() if is_lazy(X) else X, weights, False
    rows = np.sort(rng.choice(n, SAMPLE_ROWS, replace=False))
    weights = read_weights(weights, n)
    return _rows_of(X, rows), None if weights is None else weights[rows], True


def _rows_of(X: Any, rows: np.ndarray) -> Any:
    blocks = list(blocks_of(X, rows))
    return pd.concat(blocks) if isinstance(blocks[0], pd.DataFrame) else np.vstack(blocks)
