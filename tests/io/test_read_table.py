"""`read_table` on files as people save them, and what a written table keeps."""

import gzip
import json
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearwise as nw
from nearwise.io.read.text import read_text
from nearwise.io.writing import write_table


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **conventions):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return nw.read_table(str(tmp_path / name), **conventions)

    return read


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


def test_each_column_gets_the_type_that_loses_nothing(read):
    table = read(
        "count;owner;size;zip;day;lap;paid;wood;compact\n"
        "1;1234567890123456789;1,5 m;01067;31.12.2024;1:20:35;TRUE;oak;20241231\n"
        "2;;NA;80331;;0:00:01;false;n/a;20250101\n"
        "3;1234567890123456790;2 m;80331;01.02.2024;;TRUE;Elm;20240229\n"
    )
    assert {name: cells(column) for name, column in table.items()} == {
        "count": [1, 2, 3],
        "owner": [1234567890123456789, None, 1234567890123456790],
        "size": [1.5, None, 2],
        "zip": ["01067", "80331", "80331"],
        "day": [pd.Timestamp("2024-12-31"), None, pd.Timestamp("2024-02-01")],
        "lap": [4835, 1, None],
        "paid": [True, False, True],
        "wood": ["oak", None, "Elm"],
        "compact": list(pd.to_datetime(["2024-12-31", "2025-01-01", "2024-02-29"])),
    }
    assert (table["count"].dtype, table["paid"].dtype) == (np.int64, bool)


def test_a_doubt_is_refused_and_a_convention_settles_it(read):
    text = "day,x,code\n01/02/2024,-999,5\n03/04/2024,2.5,6\n"
    with pytest.raises(ValueError, match="date_order="):
        read(text)
    table = read(text, date_order="mdy", missing=[-999], kinds={"CODE": "code"})
    assert cells(table.iloc[0]) == [pd.Timestamp("2024-01-02"), None, "5"]


@pytest.mark.parametrize(
    ("conventions", "cause"),
    [
        ({"encoding": "base64"}, "no encoding 'base64'"),
        ({"kinds": {"a": "word"}}, "no kind 'word'"),
        ({"kinds": {"c": "text"}}, "no column 'c'"),
        ({"header": -1}, "number of a line"),
        ({"date_order": "dym"}, "dmy, mdy, ymd"),
    ],
)
def test_a_wrong_convention_is_named(read, conventions, cause):
    with pytest.raises(ValueError, match=cause):
        read("a,b\n1,2\n", **conventions)


def test_a_column_with_a_stray_word_stays_as_typed(read):
    typed = ["4o", *map(str, range(20))]
    with pytest.warns(UserWarning, match="left as text. Column 'x' has '4o'"):
        assert read("x,y\n" + "".join(f"{cell},1\n" for cell in typed))["x"].tolist() == typed


def test_what_the_reader_was_told_reaches_the_encoder(read):
    text = "zone,land\n" + "1,NA\n2,Peru\n3,Mali\n" * 2
    encoder = nw.TableEncoder().fit(read(text, kinds={"zone": "category"}, not_missing="NA"))
    assert [part["values"] for part in encoder.columns_.values()] == [
        ["1", "2", "3"], ["mali", "na", "peru"],
    ]  # fmt: skip


NAMES = {
    "cp1252": "Müller Muñoz Conceição Hélène Søren l'été größe García",
    "cp1251": "Иванов Москва Смирнова Казань Ольга Сергей",
    "gb18030": "北京 王伟 上海 张三 李娜 广州市 销售部",
    "cp932": "東京 さとう 鈴木 田中太郎 大阪府 カタログ 営業部",
    "utf-16": "Müller 北京",
    "utf-16-le": "Müller García",
}


def names_in(encoding, names):
    return ("name,x\n" + "".join(f"{name},1\n" for name in names)).encode(encoding)


@pytest.mark.parametrize("encoding", NAMES)
def test_another_encoding_is_read_and_named(read, encoding):
    names = NAMES[encoding].split() * 5
    with pytest.warns(UserWarning, match=f"read as {encoding}.*encoding="):
        assert read(names_in(encoding, names))["name"].tolist() == names


def test_valid_utf_8_is_always_utf_8(tmp_path):
    rng, parts = np.random.default_rng(0), [*"éÃßñ€°ø x,", "+AAA-", "~{", "\x1b[0m", "北"]
    for _ in range(200):
        text = "a,b\n" * rng.choice([1, 60_000]) + "".join(rng.choice(parts, 4))
        (tmp_path / "t").write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig"])))
        assert read_text(tmp_path / "t") == (text, "utf-8")


def test_the_users_encoding_is_obeyed_and_a_related_file_shares_it(read, tmp_path):
    assert read(names_in("cp1250", ["Łódź"]), encoding="windows-1250")["name"].item() == "Łódź"
    with pytest.warns(UserWarning, match="read as cp1250"):
        assert "Łódź" in read_text(tmp_path / "t.csv", usual="cp1250").content
    read(names_in("utf-8", ["Łódź"]))
    assert "Łódź" in read_text(tmp_path / "t.csv", usual="cp1250").content


def test_one_stray_byte_is_not_passed_over(read):
    content = names_in("utf-8", ["Müller"] * 50) + b"Caf\xe9,1\n"
    with pytest.warns(UserWarning, match="is not in UTF-8"):
        read(content)
    with pytest.raises(ValueError, match="line 52 is not text in utf-8"):
        read(content, encoding="utf-8")


FIRMS = ["Total Wine", "Acme Inc.", "#1 Auto Repair", "# 7 Cafe", "Source Foods", "(Old) Mill Co"]


@pytest.mark.parametrize("firm", [*FIRMS, "The Very Long Name Company Ltd"])
@pytest.mark.parametrize("place", [0, 3, 6])
def test_a_record_with_only_a_name_is_no_note(read, firm, place):
    lines = [f"Firm {letter},Ely,{row}" for row, letter in enumerate("abcdef")]
    lines.insert(place, f"{firm},,")
    assert read("\n".join(["name,town,staff", *lines]))["name"][place] == firm


@pytest.mark.parametrize(
    "note", ["Source: our own count,,", "\nAll figures are for the year 2020,,"]
)
def test_a_note_under_the_table_is_no_record(read, note):
    with pytest.warns(UserWarning, match="note"):
        assert len(read(f"name,town,staff\nAsh,Ely,1\nElm,Rye,2\n{note}\n")) == 2


@pytest.mark.parametrize(
    "names",
    [
        ["Ann Lee", "Bo Chen", "Cy Diaz"],
        ["Lee, Ann", "Chen, Bo", "Diaz, Cy"],
        ["Acme", "Zeta", "Mills, Inc.", "Bolt"],
        ["12 Main St", "7 High St", "90 Mill Rd"],
        ["iPhone 12", "Pixel 7", "Galaxy 9"],
        FIRMS,
    ],
)
@pytest.mark.parametrize("header", ["name", "full name"])
def test_one_column_is_not_split(read, header, names):
    assert read("\n".join([header, *names])).to_dict("list") == {header: names}


def test_one_column_may_have_decimal_commas(read):
    assert read("x\n1,5\n2,25\n3\n")["x"].tolist() == [1.5, 2.25, 3]


ANSWERS = "".join(f"2024-05-{13 + row} 10:00,{40 + row},{20 + row},Yes,\n" for row in range(6))
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{place}""}}"' for place in range(5))
QUALTRICS = "StartDate,Duration,Q1,Q2,Q3\nStart Date,Duration,Your age?,Would you return?,Why?\n"


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (QUALTRICS, ["StartDate", "Duration", "Q1", "Q2", "Q3"]),
        (f"{QUALTRICS}{IMPORT_IDS}\n", ["StartDate", "Duration", "Q1", "Q2", "Q3"]),
        (
            "Start,Seconds,Age,Pets,\n,,Open-Ended Response,Cat,Dog\n",
            ["Start", "Seconds", "Age", "Pets Cat", "Pets Dog"],
        ),
    ],
)
def test_a_surveys_further_header_lines_are_no_answers(read, header, names):
    with pytest.warns(UserWarning, match="further header"):
        table = read(header + ANSWERS)
    assert (list(table), table.iloc[:, 2].tolist()) == (names, list(range(20, 26)))


@pytest.mark.filterwarnings("ignore:.*left as text")
def test_a_first_record_with_words_for_its_numbers_is_no_header(read):
    rows = "".join(f"P{row},{20 + row},{900 + row}\n" for row in range(9))
    assert len(read(f"name,age,pay\nBob,not known,not stated\n{rows}")) == 10


def test_a_formula_with_no_value_is_named(tmp_path):
    frame = pd.DataFrame({"net": [1, 2, 3], "gross": [2, "=A3*2", "=A4*2"]})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.warns(UserWarning, match="2 formula.*cell B3"):
        assert cells(nw.read_table(tmp_path / "t.xlsx")["gross"]) == [2, None, None]


SIGNED = ["-1e-05", "-1,250.50", "-5%", "+3", "-$4.20", "-3 kg", "-1 250,5", "-"]
FORMULAS = ["=1+1", "@x", "+1-555-1234", "-A1", "-2+3", "'=typed", "''@twice"]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx", "t.parquet"])
def test_written_text_comes_back_as_it_was(tmp_path, name):
    typed = [*SIGNED, *FORMULAS, "'tis", "O'Neil"]
    write_table(pd.DataFrame({"=a": typed, "n": 2**60 + 1}), tmp_path / name)
    found = nw.read_table(tmp_path / name, kinds={"=a": "text"})
    assert found.to_dict("list") == {"=a": typed, "n": [2**60 + 1] * len(typed)}


def test_only_a_formula_gets_an_apostrophe(tmp_path):
    write_table(pd.DataFrame({"a": SIGNED + FORMULAS}), tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv")["a"].tolist() == SIGNED + [f"'{f}" for f in FORMULAS]


def test_a_workbook_takes_a_cell_whole_or_not_at_all(tmp_path):
    write_table(pd.DataFrame({"a": ["x" * 32_767, "a\uffffb"]}), tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [sheet["A2"].value, sheet["A3"].value] == ["x" * 32_767, "a\\uffffb"]
    with pytest.raises(ValueError, match=r"32,767.*'a' has 32,768 on line 2"):
        write_table(pd.DataFrame({"a": ["x" * 32_768]}), tmp_path / "t.xlsx")


def sparse_records(path):
    path.write_text("\n".join(json.dumps({f"a{row % 2000}": 1}) for row in range(10_000)))


def short_rows(path):
    path.write_text(",".join(f"c{place}" for place in range(5000)) + "\n" + "1,2\n" * 20_000)


def packed_text(path):
    path.write_bytes(gzip.compress(b"1,2,3,4,5,6,7,8,9,0\n" * 50_000) * 100)


def packed_array(path):
    np.savez_compressed(path, X=np.zeros((40_000, 1000), np.uint8))


def repeated_text(path):
    column = pa.DictionaryArray.from_arrays(np.zeros(500_000, np.int32), ["x" * 20_000])
    pq.write_table(pa.table({"a": column}), path, store_schema=False)


def long_lists(path):
    column = pa.FixedSizeListArray.from_arrays(np.zeros(20_000_000, np.int8), 10_000)
    pq.write_table(pa.table({"a": column}), path)


def diagonal_sheet(path):
    book = openpyxl.Workbook()
    for place in range(1, 2501):
        book.active.cell(place, place, 1)
    book.save(path)


def shared_string(path):
    book = openpyxl.Workbook()
    for _ in range(1000):
        book.active.append(["short"] * 10)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(b">short<", b">" + b"x" * 30_000 + b"<"))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.jsonl", sparse_records),
        ("t.csv", short_rows),
        ("t.csv.gz", packed_text),
        ("t.npz", packed_array),
        ("t.parquet", repeated_text),
        ("t.parquet", long_lists),
        ("t.xlsx", diagonal_sheet),
        ("t.xlsx", shared_string),
    ],
)
def test_a_small_file_that_would_swell_is_refused_before_it_does(tmp_path, name, write):
    write(tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="past the limit"):
            nw.read_table(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
