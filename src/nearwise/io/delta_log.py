"""Which Parquet files make up a Delta table now. Those of earlier versions stay in its folder."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

LOG = "_delta_log"
_ACTIONS = "add", "remove", "metaData", "sidecar"


def is_current(table: Path) -> dict[str, bool]:
    """For each file that the log names, whether its rows belong to the latest version."""
    added: dict[str, Any] = {}
    is_mapped = has_sidecars = False
    for entry in _entries(table / LOG):
        actions = [
            (kind, action)
            for line in _lines(entry)
            for kind, action in line.items()
            if isinstance(action, dict)
        ]
        # A commit may remove a file and add it again, in either order.
        added |= {action["path"]: None for kind, action in actions if kind == "remove"}
        for kind, action in actions:
            if kind == "add":
                added[action["path"]] = action
            elif kind == "metaData":
                settings = dict(action.get("configuration") or {})
                is_mapped = settings.get("delta.columnMapping.mode", "none") != "none"
            has_sidecars |= kind == "sidecar"
    if is_mapped or has_sidecars or any(a and a.get("deletionVector") for a in added.values()):
        raise ValueError(
            f"the Delta table {table} uses deletion vectors, column mapping or sidecar files; "
            "export it as plain Parquet"
        )
    return {unquote(name): action is not None for name, action in added.items()}


def _entries(log: Path) -> list[Path]:
    """The last checkpoint, which sums up all before it, and the commits since."""
    entry = r"\d{20}(\.checkpoint(\..+)?\.parquet|(\.checkpoint\..+)?\.json)"
    files = sorted(file for file in log.iterdir() if re.fullmatch(entry, file.name))
    start = max((file.name[:20] for file in files if ".checkpoint." in file.name), default="")
    return [file for file in files if file.name >= start]


def _lines(entry: Path) -> list[dict[str, Any]]:
    from pyarrow import parquet

    try:
        if entry.suffix == ".json":
            return [json.loads(line) for line in entry.read_bytes().splitlines() if line.strip()]
        with parquet.ParquetFile(entry) as checkpoint:
            return checkpoint.read(_ACTIONS).to_pylist()
    except ValueError as error:
        raise ValueError(f"its Delta log is damaged at {entry} ({error})") from error
