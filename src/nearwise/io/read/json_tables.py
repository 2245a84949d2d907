"""JSON and JSON Lines as tables."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise.encode.tables.spelling import column_key
from nearwise.io.read.limits import check_filled, check_memory, check_size
from nearwise.io.read.nested import flattened

SUFFIXES = ".json", ".jsonl", ".ndjson"
_SPACE = re.compile(r"\s*")
_RECORD_BYTES = 200  # of a dict or a list in Python


def read_json(path: Path, text: str) -> pd.DataFrame:
    check_memory(path, _RECORD_BYTES * (text.count("{") + text.count("[")))
    values, decoder = [], json.JSONDecoder()
    offset = _after_space(text, 0)
    while offset < len(text):
        try:
            value, end = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno} is not valid JSON ({error.msg})") from None
        values.append(value)
        offset = _after_space(text, end)
    is_line = path.name.lower().removesuffix(".gz").endswith("l") and values[:1] != [[]]
    is_one_row = len(values) != 1 or (is_line and isinstance(values[0], dict))
    records = values if is_one_row else _records(path, values[0])
    columns: dict[str, np.ndarray] = {}
    spellings: dict[str, str] = {}
    n_filled = sum(len(record) for record in records if isinstance(record, dict | list))
    for row, record in enumerate(records):
        if not isinstance(record, dict | list):
            raise ValueError(
                f"its record {row + 1} is {str(record)[:40]!r}, which is neither an object nor a "
                "list"
            )
        for key, cell in record.items() if isinstance(record, dict) else enumerate(record):
            if (name := str(key)) not in columns:  # One record may spell a key in its own way.
                name = spellings.setdefault(column_key(name), name)
                name = str(key) if isinstance(record, dict) and name in record else name
            if name not in columns:
                check_size(path, len(records), len(columns) + 1)
                check_filled(path, len(records), len(columns) + 1, n_filled)
                columns[name] = np.full(len(records), None, object)
            columns[name][row] = cell
    return flattened(pd.DataFrame(columns, dtype=object))


def _after_space(text: str, offset: int) -> int:
    return match.end() if (match := _SPACE.match(text, offset)) else offset


def _records(path: Path, value: Any) -> list[Any]:
    """From one JSON value, in the layouts that pandas and web services write."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    parts = list(value.values())
    tables = [
        key
        for key, part in value.items()
        if isinstance(part, list) and part[:1] and isinstance(part[0], dict)
    ]
    if len(tables) > 1:
        raise ValueError(f"it holds several tables ({', '.join(tables)}); save one by itself")
    if tables:
        return value[tables[0]]
    if all(isinstance(part, list) for part in parts) and len(set(map(len, parts))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if not parts or not all(isinstance(part, dict) for part in parts):
        return [value]
    rows = list(dict.fromkeys(row for part in parts for row in part))
    if all(map(str.isdecimal, value)):
        return parts
    if all(map(str.isdecimal, rows)) or len(rows) > len(parts):
        check_filled(path, len(rows), len(parts), sum(map(len, parts)))
        return [{name: part.get(row) for name, part in value.items()} for row in rows]
    return [{"key": key} | part for key, part in value.items()]
