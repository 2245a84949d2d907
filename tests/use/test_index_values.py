"""An index gives its metadata back as they were given, and filters them as people mean it."""

import datetime as dt
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nearwise as nw
from nearwise.use.indexing import segments

LONG = 2**62 + 11
NEVER, TICK = dt.datetime(9999, 12, 31), pd.Timestamp("2025-05-05 05:05:05.000000005")


def added(index, cells):
    rows = np.arange(len(index), len(index) + len(cells))[:, None]
    return index.add(rows, metadata={"cell": cells})


def cells_of(index):
    return [None if pd.isna(cell) else cell for cell in index.lookup([[0]], 99)["cell"]]


@pytest.fixture(params=[0, 512], ids=["apart", "merged"])
def _either_layout(request, monkeypatch):
    monkeypatch.setattr(segments, "_SMALL", request.param)


@pytest.mark.usefixtures("_either_layout")
@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([LONG], [7, None]),
        ([LONG], pd.Series([7, np.nan])),
        ([7.0], [LONG]),
        ([7], [2.5]),
        ([7], np.array([2**63 + 1], np.uint64)),
        (np.float32([0.5]), [0.1]),
        ([NEVER], pd.Series(["2025-05-05"], dtype="datetime64[ns]")),
        (pd.Series(["2025-05-05"], dtype="datetime64[ns]"), [NEVER]),
        ([dt.datetime(2020, 1, 1)], pd.Series([TICK])),
        ([Decimal("1.10")], [Decimal("1234.567")]),
    ],
)
def test_a_later_add_changes_no_value(first, later, tmp_path):
    index = nw.Index()
    for cells in *[first] * 7, later:
        added(index, cells).search([[0]], 1)
    nw.save(index, tmp_path / "index.nw")
    expected = [*first] * 7 + [None if pd.isna(cell) else cell for cell in later]
    assert cells_of(index) == cells_of(nw.load(tmp_path / "index.nw")) == expected


@pytest.mark.usefixtures("_either_layout")
@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([LONG], [2.5]),
        ([2.5], [LONG]),
        ([NEVER], pd.Series([TICK])),
        ([Decimal("1.10")], [1 / 3]),
        (["a"], [b"a"]),
        ([[LONG]], [[2.5]]),
    ],
)
def test_values_that_share_no_type_are_refused(first, later):
    index = added(nw.Index(), first * 7)
    with pytest.raises(ValueError, match="'cell' holds"):
        added(index, later)
    assert pa.array(index.lookup([[0]], 99)["cell"].tolist()).to_pylist() == first * 7


@pytest.mark.usefixtures("_either_layout")
@pytest.mark.parametrize(
    ("first", "later"),
    [([], ["a"]), (["a"], []), ([1], [2.5]), ({"a": None}, {"a": "x"}), ({"a": []}, {"a": [1]})],
)
def test_nested_values_may_begin_empty_and_widen(first, later, tmp_path):
    nw.save(added(added(nw.Index(), [first] * 7), [later]), tmp_path / "index.nw")
    cells = nw.load(tmp_path / "index.nw").lookup([[0]], 9)["cell"]
    assert pa.array(cells.tolist()).to_pylist() == [first] * 7 + [later]


def test_a_removed_row_does_not_hold_back_its_column():
    index = added(nw.Index(), [1] * 600 + [LONG]).remove([600])
    assert index.add([[-1]], metadata={"cell": [2.5]}).lookup([[-1]], 2)["cell"].tolist() == [
        2.5,
        1,
    ]


@pytest.mark.parametrize("form", ["list", "records", "arrow", "polars"])
def test_long_numbers_beside_a_gap_keep_their_digits(form):
    cells = [LONG, None, LONG + 1]
    metadata = {
        "list": lambda: {"cell": cells},
        "records": lambda: [{"cell": LONG}, {}, {"cell": LONG + 1}],
        "arrow": lambda: {"cell": pa.array(cells)},
        "polars": lambda: {"cell": pytest.importorskip("polars").Series(cells)},
    }[form]()
    assert cells_of(nw.Index().add([[0], [1], [2]], metadata=metadata)) == cells


@pytest.mark.parametrize(("later", "expected"), [(7.0, [LONG, 7]), (2.5, [str(LONG), "2.5"])])
def test_a_file_whose_parts_disagree_opens_with_all_its_values(later, expected, tmp_path):
    index = added(nw.Index(), [LONG])
    table = pa.table({"id": [1], "metadata.cell": [later]})
    both = *index._contents.segments, segments.Segment(np.ones((1, 1)), np.array([1]), table)
    index._contents = replace(index._contents, segments=both, schema=table.schema, n_added=2)
    nw.save(index, tmp_path / "index.nw")
    assert cells_of(nw.load(tmp_path / "index.nw")) == expected


def passing(cells, wanted):
    return added(nw.Index(), cells).lookup([[0]], 99, where={"cell": wanted})["id"].tolist()


@pytest.mark.parametrize("n_values", [1, 256, 257, 65_536, 70_000])
def test_a_filter_passes_the_same_rows_however_many_values_differ(n_values):
    cells = np.random.default_rng(0).permutation(140_000) % n_values
    cells = pd.Series(cells, dtype="Int64").mask((cells == 0) & (n_values > 1))
    index, top = added(nw.Index(), cells), n_values - 1
    for wanted, passes in [
        (slice(top - 2.5, None), cells > top - 2.5),
        (slice(2, 4), cells.between(2, 4)),
        ([3, top, None], cells.isin([3, top]) | cells.isna()),
        (-1, cells < 0),
    ]:
        found = index.lookup([[0]], len(cells), where={"cell": wanted})["id"]
        assert found.tolist() == np.flatnonzero(passes.fillna(False)).tolist()


@pytest.mark.parametrize("cell", [np.float16(1), {"a": 1}, b"a", True, dt.timedelta(1), Decimal(1)])
def test_empty_cells_are_found_among_any_type(cell):
    assert passing(pa.array([cell, None, cell]).to_pandas(), None) == [1]


# In Berlin, the clocks went forward on 30 March 2025.
TIMES = ["2025-03-29 23:59", "2025-03-30 00:00", "2025-03-30 23:30", "2025-03-31 00:00", None]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    ("wanted", "rows"),
    [
        (slice("2025-03-29", "2025-03-30"), [0, 1, 2]),
        (slice(dt.date(2025, 3, 30), "9999-12-31"), [1, 2, 3]),
        (slice(None, "2025-03"), [0, 1, 2, 3]),
        (slice(None, "2025-03-30 00:00"), [0, 1]),
        (slice(None, dt.datetime(2025, 3, 30)), [0, 1]),
        ("2025-03-30", [1, 2]),
        (np.datetime64("2025-03-30"), [1, 2]),
        ("2025", [0, 1, 2, 3]),
        ([dt.date(2025, 3, 29), "2025-03-30 23:30", None], [0, 2, 4]),
    ],
)
def test_a_day_stands_for_all_its_times(wanted, rows, zone):
    assert passing(pd.DatetimeIndex(TIMES, tz=zone), wanted) == rows


def test_a_moment_may_be_given_in_another_zone():
    times = pd.DatetimeIndex(TIMES, tz="Europe/Berlin")
    assert passing(times, "2025-03-29T23:00:00+00:00") == [1]


def test_the_last_day_of_the_calendar_is_found():
    days = [dt.date(1500, 1, 1), NEVER.date()]
    assert passing(days, NEVER) == passing(days, slice("2025-01-01", "9999-12-31")) == [1]


def test_none_finds_empty_lists():
    tags = [["a"], [], None, ["b"]]
    assert (passing(tags, None), passing(tags, ["b", None])) == ([1, 2], [1, 2, 3])


@pytest.mark.parametrize("cells", [["a", "b"], [["a"], []], [None, None]])
def test_a_dict_of_operators_is_refused(cells):
    with pytest.raises(ValueError, match="by the dict"):
        passing(cells, {"$ne": "a"})
