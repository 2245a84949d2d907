"""The one value that says how a table is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

KINDS = "number", "date", "duration", "category", "code", "name", "text", "mixed"
"""What a column may hold, for an encoder, a matcher and the command line alike."""
AS_TYPED = "category", "code", "name", "text", "mixed"
"""The kinds whose cells are not converted."""
NOTED = "nearwise"
"""The key in a frame's `attrs` under which `read_table` notes what its cells cannot show."""


class OddCellError(ValueError):
    """No reading of a column as numbers or dates holds all of its cells."""


@dataclass(frozen=True)
class Reading:
    """None leaves a part open. The user's flags, a model and a file as read each give one."""

    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    header: int | None = None
    """Its line, counting from 1, or 0 if there is none."""
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    last_year: int | None = None
    """The latest year that two digits can stand for."""
    missing: tuple[str, ...] = ()
    """Marks for empty, besides the usual ones."""
    not_missing: tuple[str, ...] = ()
    columns: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each column's `kind` and `unit`, and how its numbers or dates are written."""

    def conventions(self) -> dict[str, Any]:
        """All but the columns, which a model keeps in its encoder."""
        return {part.name: getattr(self, part.name) for part in fields(self)[:-1]}


UNSET = Reading()
