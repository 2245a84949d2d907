import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearwise as nw
from nearwise.io.read.tables import Table
from nearwise.io.writing import write_table

CLEAN = "größe,mass,kind\n1.5,1200,Oak\n2.25,-3,Elm\n,40,Oak\n4,5,Elm\n"
VALUES = [[1.5, 1200], [2.25, -3], [np.nan, 40], [4, 5]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SPELLINGS = {
    "clean": CLEAN.encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "decimal commas": EUROPEAN.encode(),
    "thousands dots": EUROPEAN.replace("1200", "1.200").encode(),
    "thousands commas": CLEAN.replace("1200", '"1,200"').encode(),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "title": f"Trees, measured\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("Elm\n", "Elm\n\n,,\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "case": CLEAN.replace("kind", "KIND").replace("40,Oak", "40,OAK ").encode(),
    "units": (
        "größe,mass,kind\n1.5 m,1200kg,Oak\n2.25 M,-3 kg,Elm\nNA,40 kgs,Oak\n4 m,5 kg.,Elm\n"
    ).encode(),
    "units and decimal commas": (
        "größe;mass;kind\n1,5 m²;1.200 °C;Oak\n2,25 m²;-3°C;Elm\n;40 °C;Oak\n4 m²;5 °C;Elm\n"
    ).encode(),
    "question mark": CLEAN.replace("\n,", "\n?,").encode(),
}


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    table = Table(tmp_path / "t.csv", expected=["kind"])
    values = table.values([table.require("größe"), table.require("mass")], allow_text=True)
    return values.to_numpy(), table.labels(table.require("kind")).tolist()


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.filterwarnings("ignore:Read 4 rows", "ignore:.* is not in UTF-8")
def test_each_way_to_save_a_table_reads_the_same(tmp_path, spelling):
    values, labels = read(tmp_path, SPELLINGS[spelling])
    assert_array_equal(values, VALUES)
    assert labels == ["oak", "elm"] * 2


@pytest.mark.parametrize(
    "cells", [("4 mm", "5 cm", "6 mm"), ("4k", "500", "6k"), ("1st", "2nd", "3rd")]
)
def test_cells_that_do_not_share_a_unit_stay_text(tmp_path, cells):
    pd.DataFrame({"size": cells, "mass": ["1e2", "?", "3e2"]}).to_csv(
        tmp_path / "t.csv", index=False
    )
    values = Table(tmp_path / "t.csv").values(["size", "mass"], allow_text=True)
    assert tuple(values["size"]) == cells
    assert_array_equal(values["mass"], [100, np.nan, 300])


def test_a_row_of_totals_is_left_out_only_if_it_adds_up(tmp_path):
    for text in CLEAN + "7.75,1242,Total\n", EUROPEAN + "TOTAL:;1.242,0;\n":
        with pytest.warns(UserWarning, match="row of totals"):
            assert_array_equal(read(tmp_path, text.encode())[0], VALUES)
    assert read(tmp_path, (CLEAN + "3,8,Total\n").encode())[1][-1] == "total"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("größe,mass,kind\n", "no rows"),
        (CLEAN.replace("mass", "masse"), "Did you mean 'masse'"),
        (CLEAN.replace("40", "4o"), "'4o' in row 2"),
        (CLEAN.replace("40", "inf"), "'inf' in row 2"),
        (CLEAN + "1,2,3,4,5\n", "do not line up"),
        ("größe;mass;kind\n1,200;3;a\n4;5;b\n", "thousands or decimals"),
    ],
)
def test_a_faulty_or_ambiguous_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text.encode())


@pytest.mark.parametrize(
    "text",
    ["5,1,a\n6,?,b\n7,2,a\n", "5 m,1g,a\n6 m,?,b\n7 m,2g,a\n", "5yr,9yr,k\n5,1,a\n6,3,b\n7,2,a\n"],
)
def test_the_first_row_is_kept_unless_it_is_a_header(tmp_path, text):
    (tmp_path / "t.data").write_text(text)
    table = Table(tmp_path / "t.data")
    assert table.text(table.require("-1")).tolist() == ["a", "b", "a"]


def test_written_text_is_never_a_formula(tmp_path):
    write_table(pd.DataFrame({"=id": ["=1+1", "@x", "-7"], "v": -1.5}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "'=id,v\n'=1+1,-1.5\n'@x,-1.5\n-7,-1.5\n"


def clean_frame():
    return pd.DataFrame(VALUES, columns=["größe", "mass"]).assign(
        kind=["Oak", "Elm", "oak ", "Elm"]
    )


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame().to_excel(book, sheet_name="cover")
        pd.DataFrame(["Trees, measured"]).to_excel(book, header=False, index=False)
        clean_frame().to_excel(book, startrow=2, startcol=1, index=False)


def archive(path):
    np.savez(path, **{name: np.array(column.tolist()) for name, column in clean_frame().items()})


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.xlsx", workbook),
        ("t.parquet", clean_frame().to_parquet),
        ("t.npz", archive),
        ("t.csv.gz", lambda path: clean_frame().to_csv(path, index=False)),
        ("t.jsonl.gz", lambda path: clean_frame().to_json(path, orient="records", lines=True)),
        *(
            ("t.json", lambda path, layout=layout: clean_frame().to_json(path, orient=layout))
            for layout in ("records", "columns", "index", "split", "table")
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Read 4 rows")
def test_other_formats_read_the_same_and_say_when_they_are_cut(tmp_path, name, write):
    write(tmp_path / name)
    table = Table(tmp_path / name, expected=["kind"])
    assert_array_equal(table.values(["größe", "mass"], allow_text=False), VALUES)
    assert table.labels("kind").tolist() == ["oak", "elm"] * 2
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:70])
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        Table(tmp_path / name)


def test_a_model_in_the_place_of_a_table_is_called_a_model(tmp_path):
    nw.save(nw.PCA().fit(np.eye(3)), tmp_path / "model.nw")
    with pytest.raises(ValueError, match="it is a saved model"):
        Table(tmp_path / "model.nw")


def test_matrices_and_lists_of_numbers_become_columns(tmp_path):
    np.save(tmp_path / "t.npy", np.eye(3))
    pd.DataFrame({"e": list(np.eye(3))}).to_parquet(tmp_path / "t.parquet")
    for table in Table(tmp_path / "t.npy"), Table(tmp_path / "t.parquet"):
        assert_array_equal(table.values(table.names, allow_text=False), np.eye(3))


def test_a_pickled_array_is_not_opened(tmp_path):
    np.savez(tmp_path / "t.npz", X=np.array([[1, None]]))
    with pytest.raises(ValueError, match="pickle"):
        Table(tmp_path / "t.npz")


@pytest.mark.parametrize(
    ("text", "limit"),
    [("a,b\n" + "1,2\n" * 2_000_001, "2,000,000 rows"), ("1," * 20_001, "20,000 columns")],
    ids=["rows", "columns"],
)
def test_a_table_past_a_limit_is_refused(tmp_path, text, limit):
    with pytest.raises(ValueError, match=f"limit of {limit}"):
        read(tmp_path, text.encode())
