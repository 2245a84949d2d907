"""Which files and columns make up a Parquet file, a folder of them, or a Delta table."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from nearwise.core import extras
from nearwise.io.read.folders import chosen_files, walk
from nearwise.io.read.limits import check_memory
from nearwise.io.read.nested import distinct_names

SUFFIXES = ".parquet", ".pq"
_DELTA_LOG = "_delta_log"
# What Spark, Hadoop, Dask and Delta Lake keep beside the rows.
_BOOKKEEPING = (
    r"_(temporary|delta_log|change_data|SUCCESS|(common_|spark_)?metadata|(started|committed)_.*)"
)
# Spark's INT96 timestamps reach 9999-12-31, and nanoseconds wrap around in 2262.
_TIMES = {"coerce_int96_timestamp_unit": "us"}


def is_parquet(path: Path) -> bool:
    found = walk(path, _is_bookkeeping) if path.is_dir() else [(path.name, "")]
    return any(Path(name).suffix.lower() in SUFFIXES for name, _ in found)


def open_dataset(path: Path, *, may_read: bool = False) -> Any:
    """An Arrow dataset. Files that repeat a column's name must be read whole, if they `may` be."""
    from pyarrow import dataset, parquet

    if (path / _DELTA_LOG).is_dir():
        return _delta_table(path)
    files = _files(path)
    names = parquet.read_schema(files[0]).names
    if len(set(names)) < len(names):
        if not may_read or _partition_keys(path, files):
            raise ValueError(f"Columns of {path} share a name. Give each its own.")
        return dataset.dataset([_renamed(file) for file in files])
    form, sources = dataset.ParquetFileFormat(**_TIMES), list(map(str, files))
    # By itself, Arrow takes the columns of the first file for those of all.
    schemas = [own.physical_schema for own in dataset.dataset(sources, format=form).get_fragments()]
    schema = pa.unify_schemas(list(map(_without_views, schemas)), promote_options="permissive")
    # polars also stores the keys in the files. Others stay text, so that 007 differs from 7.
    keys = [
        schema.field(key) if key in schema.names else pa.field(key, pa.string())
        for key in _partition_keys(path, files)
        if not all(key in own.names for own in schemas)
    ]
    if not keys:
        return dataset.dataset(sources, schema, form)
    return dataset.dataset(
        sources,
        pa.unify_schemas([schema, pa.schema(keys)]),
        form,
        partitioning=dataset.partitioning(pa.schema(keys), flavor="hive"),
        partition_base_dir=str(path.resolve()),
    )


def _is_bookkeeping(name: str) -> bool:
    return re.fullmatch(_BOOKKEEPING, name) is not None


def _delta_table(path: Path) -> Any:
    from pyarrow import dataset, fs

    deltalake = extras.require("deltalake", "delta")
    return deltalake.DeltaTable(path.resolve()).to_pyarrow_dataset(
        filesystem=fs.SubTreeFileSystem(str(path.resolve()), fs.LocalFileSystem()),
        parquet_read_options=dataset.ParquetReadOptions(**_TIMES),
    )


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path.resolve()]
    found = dict(walk(path, _is_bookkeeping))
    for name in found:
        if re.search(r"(^|/)_[^/=]*(/|$)", name):  # Spark's rule, which spares "_year=2020".
            found[name] = "its name starts with _, so it holds no rows"
    files = [path.resolve() / name for name in chosen_files(path, SUFFIXES, found.items())]
    for folder in sorted({folder for file in files for folder in file.parents}):
        if (folder / _DELTA_LOG).is_dir():
            raise ValueError(
                f"its files belong to the Delta table {folder}, whose folders also keep the rows "
                "of old versions; give that table itself"
            )
    return files


def _partition_keys(path: Path, files: list[Path]) -> list[str]:
    folders = (file.parent.relative_to(path.resolve()) for file in files if path.is_dir())
    parts = (part for folder in folders for part in folder.parts)
    return list(dict.fromkeys(unquote(part.partition("=")[0]) for part in parts if "=" in part))


def _without_views(schema: Any) -> Any:
    """Arrow cannot take rows from its view types."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    fields = [field.with_type(plain.get(field.type, field.type)) for field in schema]
    return pa.schema(fields, schema.metadata)


def _renamed(file: Path) -> Any:
    """Arrow's datasets find columns by name."""
    from pyarrow import parquet

    with parquet.ParquetFile(file, **_TIMES) as content:
        check_memory(file, 24 * content.metadata.num_rows * content.metadata.num_columns)
        table = content.read()
    return table.rename_columns(distinct_names(table.column_names))
