import json
import sys
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import nearwise as nw
from nearwise.io.read.nested import flattened
from nearwise.io.read.parquet import is_parquet, open_dataset, read_parquet


def cells(frame):
    return {name: [None if pd.isna(c) else c for c in column] for name, column in frame.items()}


def write(folder, files):
    for name, number in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"x": [number]}).to_parquet(folder / name)


NESTED = {
    "records": (
        [{"b": 1, "c": {"d": "x"}}, None, {"b": 3, "c": None}],
        {"a.b": [1, None, 3], "a.c.d": ["x", None, None]},
    ),
    "vectors": ([None, [1.5, 2], [3, None]], {"a_0": [None, 1.5, 3], "a_1": [None, 2, None]}),
    "vector in a record": ([{"v": [1, 2]}, {"v": None}], {"a.v_0": [1, None], "a.v_1": [2, None]}),
    "matrices": ([[[1], [2]], [[3], [4]]], {"a_0": [1, 3], "a_1": [2, 4]}),
    "ragged": ([[1, 2], [], None, [3, None, 10]], {"a": ["1|2", None, None, "3|10"]}),
    "words": ([["x", "y"], ["1", "2"]], {"a": ["x|y", "1|2"]}),
    "empty lists": ([[], []], {"a": [None, None]}),
    "list of records": ([[{"k": 1}, {"k": 2}], [{"k": 3}]], {"a": ["k=1|k=2", "k=3"]}),
    "decimals": ([Decimal("3.400"), None], {"a": [3.4, None]}),
    "long whole decimals": ([Decimal(2**60 + 1), None], {"a": [2**60 + 1, None]}),
    "longer whole decimals": ([Decimal(10**30 + 1)], {"a": [str(10**30 + 1)]}),
    "binary": (["é".encode(), b"\xff", None], {"a": ["é", "\\xff", None]}),
}


@pytest.mark.parametrize("kind", NESTED)
def test_nested_cells_become_the_same_columns_from_parquet_and_from_python(kind, tmp_path):
    column, expected = NESTED[kind]
    pq.write_table(pa.table({"a": column}), tmp_path / "t.parquet")
    assert cells(read_parquet(tmp_path / "t.parquet")) == expected
    frame = pd.DataFrame({"a": pd.Series(column, [7] * len(column), object)})
    assert cells(flattened(frame)) == expected
    assert flattened(frame).index.equals(frame.index)


def test_cells_of_mixed_kinds_lose_nothing():
    frame = pd.DataFrame({"a": [{"b": 1}, "x", np.nan], "t": [["p", "q"], "r", 5], "a.b": 2})
    assert cells(flattened(frame)) == {
        "a": [None, "x", None],
        "a.b": [1, None, None],
        "t": ["p|q", "r", "5"],
        "a.b.1": [2, 2, 2],
    }


def test_a_map_is_spread_unless_its_keys_are_data(tmp_path):
    kind = pa.map_(pa.string(), pa.int64())
    few = pa.array([[("w", 1)], [("h", 2)], None] * 40, kind)
    many = pa.array([[(f"word{i}", i)] for i in range(120)], kind)
    pq.write_table(pa.table({"few": few, "many": many}), tmp_path / "t.parquet")
    assert cells(read_parquet(tmp_path / "t.parquet")[:3]) == {
        "few.w": [1, None, None],
        "few.h": [None, 2, None],
        "many": ["word0=0", "word1=1", "word2=2"],
    }


def test_repeated_names_are_numbered(tmp_path):
    pq.write_table(pa.table([[1], ["x"], [3], [4]], ["a", "a", "a.1", "a"]), tmp_path / "t.parquet")
    for path in tmp_path, tmp_path / "t.parquet":
        assert cells(read_parquet(path)) == {"a": [1], "a.2": ["x"], "a.1": [3], "a.3": [4]}
    with pytest.raises(ValueError, match="share a name"):
        open_dataset(tmp_path)


def test_bookkeeping_is_not_rows(tmp_path):
    write(tmp_path, {"_temporary/0/a.parquet": 8, ".trash/a.parquet": 7})
    (tmp_path / "_SUCCESS").touch()
    assert not is_parquet(tmp_path)
    write(tmp_path, {"_k=1/a.parquet": 1, "_k=2/a.parquet": 2, "_k=2/_temporary/a.parquet": 6})
    assert cells(nw.read_table(tmp_path)) == {"x": [1, 2], "_k": [1, 2]}
    write(tmp_path, {"_old.parquet": 5})
    with pytest.warns(UserWarning, match="1 file: '_old.parquet'"):
        assert open_dataset(tmp_path).count_rows() == 2


def test_linked_partitions_are_read(tmp_path):
    write(tmp_path, {"elsewhere/a.parquet": 1})
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows" / "k=3").symlink_to(tmp_path / "elsewhere")
    assert is_parquet(tmp_path / "rows")
    assert cells(nw.read_table(tmp_path / "rows")) == {"x": [1], "k": [3]}


@pytest.mark.parametrize("keys", [[2020, 2021, 2020], ["oak", "e m", "oak"], [True, False, None]])
def test_a_folder_that_polars_partitioned_is_one_table(tmp_path, keys):
    pl.DataFrame({"k": keys, "x": [1, 2, 3]}).write_parquet(tmp_path / "t", partition_by="k")
    assert cells(nw.read_table(tmp_path / "t").sort_values("x")) == {"k": keys, "x": [1, 2, 3]}


def test_partitions_keep_their_spelling(tmp_path):
    write(tmp_path, {"k=007/a.parquet": 1, "k=7/a.parquet": 2})
    assert cells(nw.read_table(tmp_path).sort_values("x"))["k"] == ["007", "7"]


def test_stored_values_stay_exact(tmp_path):
    owners, ends = [2**60 + 1, 2**60 + 2, None], [datetime(9999, 12, 31), datetime(1, 1, 1), None]
    table = pa.table({"owner": owners, "until": ends, "in": [{"a": own} for own in owners]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    found = cells(nw.read_table(tmp_path / "t.parquet"))
    assert found == {"owner": owners, "until": ends, "in.a": owners}


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="It cannot write string views.")
def test_a_table_of_string_views_can_be_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr("nearwise.io.read.parquet.SAMPLE_ROWS", 2)
    pq.write_table(pa.table({"k": pa.array(["oak"] * 5, pa.string_view())}), tmp_path / "t.parquet")
    with pytest.warns(UserWarning, match="a sample of 2"):
        assert cells(read_parquet(tmp_path / "t.parquet", sample=True)) == {"k": ["oak"] * 2}


@pytest.fixture
def delta(tmp_path):
    rows = pa.table({"code": ["007", "7", "a/b", "c d", "7"], "x": [1, 2, 3, 4, 5]})
    write_deltalake(tmp_path / "table", rows, partition_by=["code"])
    DeltaTable(tmp_path / "table").delete("x = 2")
    return tmp_path / "table"


def test_a_delta_table_is_read_at_its_latest_version(delta):
    expected = {"code": ["007", "a/b", "c d", "7"], "x": [1, 3, 4, 5]}
    assert cells(nw.read_table(delta).sort_values("x")) == expected


def test_a_part_of_a_delta_table_would_hold_old_rows_and_is_refused(delta):
    for path in delta / "code=7", delta.parent:
        with pytest.raises(ValueError, match="belong to the Delta table"):
            nw.read_table(path)


def test_a_delta_table_that_its_files_do_not_show_is_refused(delta):
    features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("deletionVectors",))
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    (delta / "_delta_log" / f"{2:020}.json").write_text(json.dumps(protocol))
    with pytest.raises(ValueError, match="deletionVectors"):
        nw.read_table(delta)


def test_the_extra_for_delta_tables_is_named(delta, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match="extra 'delta'"):
        nw.read_table(delta)
