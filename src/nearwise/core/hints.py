"""The types in public signatures. Each prints as its short name in `help()`.

They are quoted, so that naming a library's type does not import the library.
"""

from typing import TYPE_CHECKING, Protocol

from typing_extensions import TypeAliasType

if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike

    import torch
    from numpy.random import RandomState
    from numpy.typing import ArrayLike
    from sklearn.base import BaseEstimator


class Shaped(Protocol):
    """A sparse matrix, a data frame, a tensor, a Dask collection or a `Supervision`."""

    @property
    def shape(self) -> tuple[object, ...]: ...


MatrixLike = TypeAliasType("MatrixLike", "ArrayLike | Shaped")
"""Rows of numbers."""

TableLike = TypeAliasType("TableLike", "MatrixLike | Sequence[object]")
"""Rows of any kind: numbers, a data frame of mixed columns, or a list of texts or images."""

ColumnLike = TypeAliasType("ColumnLike", "ArrayLike | Shaped | Sequence[object]")
"""One value for each row, such as a label, an id, a group, a time or a weight."""

SupervisionLike = TypeAliasType("SupervisionLike", "ColumnLike")
"""Labels, real targets, tags, or a `Supervision` such as `Pairs`."""

Estimator = TypeAliasType("Estimator", "BaseEstimator")
"""A learner, a pipeline or another scikit-learn estimator, fitted or not."""

Seed = TypeAliasType("Seed", "int | RandomState | None")
Device = TypeAliasType("Device", "str | torch.device | None")
FilePath = TypeAliasType("FilePath", "str | PathLike[str]")
