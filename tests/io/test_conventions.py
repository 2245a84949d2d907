"""Tables in the conventions that people use, and the account of how each was read."""

import csv
import gzip
import io
import warnings
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearwise as nw
from nearwise.encode.tables.reading import Reading
from nearwise.io.read.tables import Table
from nearwise.io.writing import write_table

pytestmark = pytest.mark.filterwarnings("ignore:Read [0-9]+ rows")


@pytest.fixture
def read(tmp_path):
    def read(text, fitted=Reading(), expected=(), **flags):  # noqa: B008
        (tmp_path / "t.csv").write_text(text)
        return Table(tmp_path / "t.csv", Reading(**flags), fitted, expected=expected)

    return read


def column(read, cells, **flags):
    text = "n\tx\n" + "".join(f"r{row}\t{cell}\n" for row, cell in enumerate(cells))
    return read(text, **flags).values(["x"], allow_text=True)["x"]


WORDS = ["chêne", "a|b|c", "x;y", "one, two", 'say "hi"', "two\nlines", "l'orme", "tab\there", "€ß"]


@pytest.mark.parametrize("seed", range(120))
def test_a_random_table_in_random_conventions_is_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    n, separator = rng.integers(8, 40), pick(",", ";", "\t", "|")
    decimal, thousands = pick((".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'"))
    form = pick("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y")
    unit, mark = pick("", "", " mm", "kg"), pick("", "NA", "-", "?")
    days = np.r_[19_750, rng.integers(date.today().toordinal() - 725_000, 19_000, n - 1)]
    truth = pd.DataFrame(
        {
            "größe": np.where(np.arange(n) % 5 == 2, np.nan, rng.normal(0, 3000, n).round(2)),
            "count": rng.integers(0, 5000, n).astype(float),
            "day": pd.to_datetime(days, unit="D"),
            "kind of": rng.choice(rng.choice(WORDS, 3, replace=False), n),
        }
    ).iloc[:, rng.permutation(4)]
    styled = str.maketrans({".": decimal, ",": thousands})
    writers = {
        "größe": lambda v: mark if np.isnan(v) else f"{v:,.2f}".translate(styled) + unit,
        "count": lambda v: f"{v:,.0f}".translate(styled),
        "day": lambda v: v.strftime(form),
        "kind of": str,
    }
    rows = [*zip(*(map(writers[name], truth[name]) for name in truth), strict=True)]
    rows.insert(rng.integers(1, n), pick([], [""] * 4))
    above = pick([], [["Survey of 2020"], []], [["Made by", "us"], ["Rows", n]], [["# a, b; c"]])
    below = pick([], [[], ["Source: our own count"]])
    text = io.StringIO()
    quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    writer = csv.writer(
        text, delimiter=separator, quoting=quoting, lineterminator=pick("\n", "\r\n")
    )
    writer.writerows([*above, list(truth), *rows, *below])
    content = text.getvalue().encode(encoding := pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    path = tmp_path / pick("t.csv", "t.txt", "t.CSV.gz")
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The two-digit years|.* is not in UTF-8")
        # One accented word is too little to tell the older encodings apart.
        reading = Reading(encoding=encoding if encoding == "cp1252" else None)
        table = Table(path, reading, expected=pick([], ["kind of"]))
        found = table.values(table.names, allow_text=True)
    assert (table.names, table.reading.separator) == (list(truth), separator)
    for name in truth:
        assert_array_equal(found[name].to_numpy(), truth[name].to_numpy())
    lines = sorted(line for lines in table.lines.values() for line in lines)
    assert lines == list(range(1, text.getvalue().count("\n") + 1))


@pytest.mark.parametrize("inner", "|; ")
@pytest.mark.parametrize("title", ["", "Films\n"])
def test_long_lists_in_cells_do_not_outvote_the_separator(read, inner, title):
    rows = [f"{row}.5,{inner.join('abcdefg'[: 2 + row % 6])}\n" for row in range(30)]
    table = read(title + "x,tags\n" + "".join(rows))
    assert (table.names, len(table)) == (["x", "tags"], 30)


def test_stray_quotes_swallow_no_rows(read):
    names = ["a", '"Big one', "b", "c", 'pipe 12"', "d"]
    text = "name\tx\n" + "".join(f"{name}\t{row}\n" for row, name in enumerate(names))
    with pytest.warns(UserWarning, match="lines 3 and 6"):
        assert read(text).text("name").tolist() == names
    with pytest.raises(ValueError, match="quote='none'"):
        read(text.replace("\t", ","))
    with pytest.raises(ValueError, match="line 3 is never closed"):
        read('x,name\n1,a\n2,"b\n3,c,\n')
    assert read(text.replace("\t", ","), quote="").text("name").tolist() == names
    assert len(read(text, quote='"')) == 3


@pytest.mark.parametrize(
    ("first", "scale", "is_header"),
    [
        ("land,2019,2020,2021", 1, True),
        ("land,2019,2020,2021", 1500, True),
        ("land,1990,2000,2010", 1500, True),
        ("land,1990,2005,2007", 1, True),
        (",1,2,3", 1, True),
        ("land,400,450,500", 1, True),
        ("land,3.5,1.25,2.5", 1, False),
        ("land,2019,311,1877", 1500, False),
    ],
)
def test_numbers_are_a_header_if_they_name_their_columns(read, first, scale, is_header):
    values = (np.random.default_rng(0).uniform(0, 2, (12, 3)) * scale).round(2 * (scale == 1))
    table = read(first + "\n" + pd.DataFrame(values, list("abcdefghijkl")).to_csv(header=False))
    assert len(table) == 13 - is_header


def test_a_comment_is_no_header_and_a_row_is_no_row_of_units(read):
    assert read("# by x, y\na,b\n1,2\n3,4\n").names == ["a", "b"]
    assert read("# a,b\n1,2\n3,4\n").names == ["# a", "b"]
    assert len(read("x,k\nunknown,ash\n1,elm\n3,oak\n")) == 3


def test_a_first_line_in_doubt_needs_the_flag(read):
    text = "a,2019,2020\nb,1990,2007\nc,2001,1985\nd,1950,1999\n"
    with pytest.raises(ValueError, match="header=1 or header='none'"):
        read(text)
    assert (len(read(text, header=1)), len(read(text, header=0))) == (3, 4)
    assert read(text, header=2).names == ["b", "1990", "2007"]


def test_a_repeated_name_is_numbered_and_cannot_be_asked_for(read):
    with pytest.warns(UserWarning, match="renamed 'x.1'"):
        table = read("x,x,y\n1,2,3\n4,5,6\n")
    assert table.values(table.names, allow_text=False)["x.1"].tolist() == [2, 5]
    with pytest.raises(ValueError, match="several columns named 'x'"):
        table.require("x")


def test_every_skipped_line_is_named(read):
    text = "Trees\nx,y,kind\ncm,(kg),\n1,2,a\n,,\n3,,\nx,y,kind\n5,6,b\n9,8,Total\n\nSource: us\n"
    with pytest.warns(
        UserWarning, match="Read 3 rows.*line 1 .title.*line 5 .empty.*line 11 .note"
    ):
        table = read(text)
    assert table.lines == {
        "rows": [4, 6, 8], "header": [2], "title": [1], "units": [3], "empty": [5, 10],
        "repeated header": [7], "row of totals": [9], "note": [11],
    }  # fmt: skip
    table.values(["x", "y"], allow_text=False)
    assert [part["unit"] for part in table.reading.columns.values()] == ["cm", "kg"]


FULL_WIDTH = str.maketrans("0123456789.()", "０１２３４５６７８９．（）")  # noqa: RUF001
CELLS = {
    "full-width": ([cell.translate(FULL_WIDTH) for cell in ("1.5", "20")], [1.5, 20]),
    "accounts": (["$1,200.50", "(3.5)", "4-", "\N{MINUS SIGN}2"], [1200.5, -3.5, -4, -2]),
    "per cent": (["5%", "12.5 %"], [0.05, 0.125]),
    "millions": (["1.200.000", "3.400", "850"], [1_200_000, 3400, 850]),
    "lakhs": (["1,23,456.5", "7"], [123_456.5, 7]),
    "three decimals": (["1.125", "2", "3.375"], [1.125, 2, 3.375]),
    "races": (["1:20:35", "59:10", "0:00:01.5"], [4835, 3550, 1.5]),
    "clocks": (["08:30", "1:15 PM", "12:05 am"], [30_600, 47_700, 300]),
}


@pytest.mark.parametrize("kind", CELLS)
def test_a_file_and_a_frame_read_cells_alike(read, kind):
    cells, values = CELLS[kind]
    assert_allclose(column(read, cells), values)
    encoder = nw.TableEncoder(standardize=False)
    assert_allclose(encoder.fit_transform(pd.DataFrame({"x": cells}))[:, 0], values)


def test_a_name_may_have_other_brackets_and_spacing(read):
    assert read(f"Body mass{'(g)'.translate(FULL_WIDTH)},k\n1,a\n").find("body_mass (g)")


@pytest.mark.parametrize("mark", ["**", "#DIV/0!", "..", "withheld"])
def test_marks_among_numbers_are_empty_cells(read, mark):
    values = np.where(np.arange(40) % 3, np.arange(40) / 8, np.nan)
    with pytest.warns(UserWarning, match="14 cell.*treated as empty"):
        assert_array_equal(column(read, [mark if np.isnan(v) else v for v in values]), values)


def test_the_user_can_say_what_is_empty_and_what_a_column_is(read):
    assert_array_equal(
        column(read, [1.5, -999, "-999.0"], missing=("-999",)), [1.5, np.nan, np.nan]
    )
    assert column(read, [1, "02"], columns={"x": {"kind": "category"}}).tolist() == ["1", "02"]
    assert column(read, ["4 mm", 5], columns={"x": {"kind": "number", "unit": "mm"}}).sum() == 9


def test_dots_among_whole_numbers_need_the_flag(read):
    with pytest.raises(ValueError, match=r"'1\.200' could mean.*decimal="):
        column(read, ["1.200", "850"])
    assert column(read, ["1.200", "850"], decimal=",").tolist() == [1200, 850]
    assert column(read, ["1.200", "850"], decimal=".").tolist() == [1.2, 850]


def test_a_later_table_follows_the_fitted_one_unless_it_shows_otherwise(read):
    fitted = Reading(decimal=",", date_order="mdy")
    for rest, values in [
        ("5;01/02/2024", [3400, pd.Timestamp("2024-01-02")]),
        ("5.5;13/02/2024", [3.4, pd.Timestamp("2024-02-01")]),
    ]:
        table = read(f"x;day;y;other\n3.400;01/02/2024;{rest}\n", fitted)
        assert table.values(["x", "day"], allow_text=True).iloc[0].tolist() == values
    encoder = nw.TableEncoder(standardize=False).fit(pd.DataFrame({"x": ["2,5 m", "1.200 m"]}))
    assert encoder.transform(pd.DataFrame({"x": ["3.400"]})).item() == 3400
    with pytest.raises(ValueError, match="is in cm, but the model was fitted on m"):
        encoder.transform(pd.DataFrame({"x": ["3 cm"]}))


def test_two_digit_years_lie_in_the_past_and_later_ones_beside_them(read):
    born = ["14/08/62", "15/06/75", "13/01/99"]
    with pytest.warns(UserWarning, match="read as 1962 to 1999"):
        encoder = nw.TableEncoder(standardize=False).fit(pd.DataFrame({"x": born}))
    days = encoder.transform(pd.DataFrame({"x": [*born, "01/02/45", "01/02/10"]}))[:, 0]
    assert pd.to_datetime(days, unit="D").year.tolist() == [1962, 1975, 1999, 1945, 2010]
    assert column(read, born, last_year=2070).dt.year.tolist() == [2062, 1975, 1999]
    assert column(read, ["24-01-31"], date_order="ymd").item() == pd.Timestamp("2024-01-31")


def test_serial_numbers_are_dates_where_dates_are_expected(read):
    days = pd.to_datetime(["2024-01-01", "2024-01-02 12:00"], format="ISO8601").tolist()
    fitted = Reading(columns={"x": {"kind": "date"}})
    assert column(read, [45292, 45293.5], fitted=fitted).tolist() == days
    assert column(read, ["2024-01-01", 45293.5]).tolist() == days
    assert column(read, [45292, 45293.5], columns={"x": {"kind": "date"}}).tolist() == days
    with pytest.raises(ValueError, match=r"'2019' in row 0.*where a date belongs"):
        column(read, [2019], fitted=fitted)


@pytest.mark.parametrize(
    ("labels", "flags", "n_classes"),
    [
        (["NA", "EU", "AS"], {}, 3),
        (["NA", "male", "female"], {}, 2),
        (["NA", "male", "female"], {"not_missing": ("NA",)}, 3),
        (["007", "7", "07"], {}, 3),
        (["1.1", "1.10", "1.2"], {}, 3),
        (["1E3", "10E2", "2"], {}, 3),
        (["1", "1.0", "2"], {}, 2),
    ],
)
def test_labels_are_text_as_typed(read, labels, flags, n_classes):
    table = read("x,kind\n" + "".join(f"1.5,{label}\n" for label in labels), **flags)
    assert table.labels("kind").nunique() == n_classes
    assert table.text("kind").tolist() == labels


def test_a_workbook_is_read_as_its_user_sees_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["old", "rows"])
    book.active.sheet_state, sheet = "hidden", book.create_sheet("trees")
    sheet.append(["x", "note", "day", "lap", "kind"])
    sheet.append([1.125, "1,5", datetime(2024, 1, 2), time(1, 2, 3), "oak"])
    sheet.append([850, "2.000", datetime(2024, 3, 4), timedelta(days=1, seconds=1)])
    sheet.merge_cells("E2:E3")
    book.active = 1
    book.save(tmp_path / "t.xlsx")
    table = Table(tmp_path / "t.xlsx")
    assert table.values(table.names, allow_text=True).to_numpy().tolist() == [
        [1.125, 1.5, pd.Timestamp("2024-01-02"), 3723, "oak"],
        [850, 2000, pd.Timestamp("2024-03-04"), 86_401, "oak"],
    ]
    assert table.reading.sheet == "trees"
    assert len(Table(tmp_path / "t.xlsx", Reading(sheet="1", header=0))) == 1
    with pytest.raises(ValueError, match="no sheet 'elms', only 'Sheet', 'trees'"):
        Table(tmp_path / "t.xlsx", Reading(sheet="elms"))


def test_a_written_workbook_holds_text_and_no_formula(tmp_path):
    write_table(pd.DataFrame({"=id": ["=1+1", "007", "a\x1b"], "v": -1.5}), tmp_path / "t.xlsx")
    cells = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_cols())
    assert [(c.value, c.data_type) for c in cells[0]] == [
        (text, "s") for text in ("=id", "=1+1", "007", "a\\x1b")
    ]
    assert cells[1][1].value == -1.5


def test_json_records_may_nest_and_differ(tmp_path):
    text = '{"id": 9007199254740993, "a": {"b": 1}, "e": [1, 2]}\n\n{"ID": 2, "e": [3, 4]}\n'
    (tmp_path / "t.jsonl").write_text(text)
    table = Table(tmp_path / "t.jsonl")
    assert table.text("id").tolist() == ["9007199254740993", "2"]
    assert_array_equal(table.values(table.names[1:], allow_text=False), [[1, 1, 2], [np.nan, 3, 4]])
    (tmp_path / "t.jsonl").write_text(text + "{oops")
    with pytest.raises(ValueError, match="line 4 is not valid JSON"):
        Table(tmp_path / "t.jsonl")


def test_an_archive_may_hold_arrays_that_are_no_columns(tmp_path):
    np.savez(tmp_path / "t.npz", shape=[2, 2], X=np.eye(4), y=[0, 1, 0, 1])
    with pytest.warns(UserWarning, match="Left out shape"):
        assert Table(tmp_path / "t.npz").names == ["0", "1", "2", "3", "y"]


def test_a_parquet_folder_has_the_columns_of_all_its_files(tmp_path):
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"a": [2.5], "b": [3.0]}).to_parquet(tmp_path / "1.parquet")
    assert_array_equal(
        Table(tmp_path).values(["a", "b"], allow_text=False), [[1, np.nan], [2.5, 3]]
    )


def test_kinds_overrule_an_encoders_guess():
    table = pd.DataFrame(
        {"zip": [10, 20, 10], "x": ["1,200", "3", "4"], "v": ["1.2.10"] * 2 + ["b"]}
    )
    kinds = {"ZIP": "category", "x": {"kind": "number", "decimal": ","}, "v": "category"}
    encoded = nw.TableEncoder(standardize=False, kinds=kinds).fit_transform(table)
    assert encoded.tolist() == [[1, 0, 1.2, 1, 0], [0, 1, 3, 1, 0], [1, 0, 4, 0, 1]]
    with pytest.raises(ValueError, match="kinds must be"):
        nw.TableEncoder(kinds={"zip": "word"}).fit(table)


def test_categories_that_look_alike_are_pointed_out():
    with pytest.warns(UserWarning, match=r"'oak' and 'oak\.' are two"):
        nw.TableEncoder().fit(pd.DataFrame({"wood": ["oak", "oak", "elm", "oak."]}))
