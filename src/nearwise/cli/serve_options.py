"""What `serve` was told about its rows, model and answers."""

from pathlib import Path
from typing import NamedTuple

from nearwise.cli.output import refuse_flags
from nearwise.io.parquet import is_parquet
from nearwise.tasks.tables.reading import UNSET, Reading


class Options(NamedTuple):
    data: Path
    right: Path | None = None
    model: Path | None = None
    answers: Path | None = None
    target: str | None = None
    task: str = "auto"
    match: bool = False
    id_column: str | None = None
    right_id: str | None = None
    column: list[str] | None = None
    ignore: list[str] | None = None
    keep: list[str] | None = None
    encoder: str | None = None
    seed: int = 0
    reading: Reading = UNSET

    @property
    def are_images(self) -> bool:
        return self.data.is_dir() and not is_parquet(self.data)

    @property
    def name(self) -> str:
        paths = filter(None, [self.data, self.right])
        return "-".join(Path(path.resolve().name.removesuffix(".gz")).stem for path in paths)

    def refuse(self, subject: str, *names: str) -> None:
        flags = {name.removesuffix("_column"): getattr(self, name) for name in names}
        refuse_flags(subject, **flags)
