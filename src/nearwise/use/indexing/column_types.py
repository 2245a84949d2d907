"""One type for each column of an index's records, under which no value changes."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nearwise.use.indexing.segments import Segment

_TEXTS = pa.string(), pa.large_string()


def widened(schema: pa.Schema, segments: Sequence[Segment], table: pa.Table) -> pa.Schema:
    """The columns of an index and of a new `table`, or an error if a value would have to change."""
    if table.schema == schema:
        return schema
    try:
        fields = list(pa.unify_schemas([schema, table.schema], promote_options="permissive"))
    except pa.ArrowException as error:
        raise ValueError(
            f"A column holds a different type of value than in the earlier rows: {error}."
        ) from None
    for position, old in enumerate(schema):
        if old.name not in table.column_names or pa.types.is_null(old.type):
            continue
        if _holds(old.type, new := table[old.name]):
            fields[position] = old
            continue
        columns = _columns([*(segment.living_records() for segment in segments), table], old.name)
        if (kind := _first_to_hold([fields[position].type, new.type], columns)) is None:
            raise ValueError(
                f"Column {old.name.split('.', 1)[-1]!r} holds {old.type} in the earlier rows and "
                f"{new.type} in these, and no type holds all of their values exactly. Convert "
                "the new values to the earlier type. Nothing was added."
            )
        fields[position] = old.with_type(kind)
    return pa.schema(fields)


def mended(schema: pa.Schema, segments: Sequence[Segment]) -> pa.Schema:
    """The `schema` of a file, with a type for each column that holds all of its values.

    Format version 1 accepted values that share no type. They are all kept, as texts.
    """
    fields = []
    for field in schema:
        columns = _columns([segment.records for segment in segments], field.name)
        kind = _first_to_hold([field.type, *(column.type for column in columns)], columns)
        fields.append(field.with_type(pa.large_string() if kind is None else kind))
    return pa.schema(fields)


def conformed(segments: Sequence[Segment], schema: pa.Schema) -> tuple[Segment, ...]:
    """Each column takes its type in `schema`, so that joining segments never converts a value."""
    return tuple(_conformed(segment, schema) for segment in segments)


def _conformed(segment: Segment, schema: pa.Schema) -> Segment:
    own = segment.records.schema
    if all(pa.types.is_null(field.type) or field == schema.field(field.name) for field in own):
        return segment
    wanted = pa.schema([schema.field(name) for name in own.names])
    return replace(segment, records=segment.living_records().cast(wanted))


def _columns(tables: list[pa.Table], name: str) -> list[pa.ChunkedArray]:
    return [table[name] for table in tables if name in table.column_names]


def _first_to_hold(kinds: list[pa.DataType], columns: list[pa.ChunkedArray]) -> pa.DataType | None:
    return next((kind for kind in kinds if all(_holds(kind, own) for own in columns)), None)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def _holds(kind: pa.DataType, column: pa.ChunkedArray) -> bool:
    if column.type == kind or column.null_count == len(column):
        return True
    if is_list(column.type) and is_list(kind):
        return _holds(kind.value_type, pc.list_flatten(column))
    if pa.types.is_struct(column.type) and pa.types.is_struct(kind):
        kinds, parts = (
            {f.name: f.type for f in kind},
            zip(column.type, column.flatten(), strict=True),
        )
        return all(f.name in kinds and _holds(kinds[f.name], cells) for f, cells in parts)
    # These casts can be undone, and yet Python would be given other values.
    if pa.types.is_decimal(column.type) and pa.types.is_floating(kind):
        return False
    if (column.type in _TEXTS) != (kind in _TEXTS):
        return False
    try:
        return column.cast(kind).cast(column.type).equals(column)
    except pa.ArrowException:
        return False
