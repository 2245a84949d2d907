import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist

import plain
from samples import swiss_roll

TABLES = {
    "whole": "town,Ayr,Bath,Cork,Deal\nAyr,0,3,4,5\nBath,3,0,5,4\nCork,4,5,0,3\nDeal,5,4,3,0\n",
    "dressed": "Miles\n\n;deal;AYR;Bath ;Cork\nAyr;5,0;0;3;4\nBath;4;3;0;5\n\n"
    "Cork;3;4;5;0\nDeal;0;5;4;3\n",
    "lower": ",Ayr,Bath,Cork,Deal\nAyr\nBath,3\nCork,4,5\nDeal,5,4,3\n",
    "upper": ",Ayr,Bath,Cork,Deal\nAyr,-,3,4,5\nBath,,-,5,4\nCork,,,-,3\nDeal,,,,-\n",
    "from R": "Ayr Bath Cork Deal\nAyr 0 3 4 5\nBath 3 0 5 4\nCork 4 5 0 3\nDeal 5 4 3 0\n",
    "printed by R": "     Ayr Bath Cork\nBath   3\nCork   4    5\nDeal   5    4    3\n",
    "PHYLIP": "    4\nAyr       0 3 4 5\nBath      3 0 5 4\nCork      4 5 0 3\nDeal      5 4 3 0\n",
    "PHYLIP, wrapped": "4\nAyr 0 3 4\n  5\nBath 3 0 5\n  4\nCork 4 5 0\n  3\nDeal 5 4 3\n  0\n",
    "PHYLIP, upper": "4\nAyr 3 4 5\nBath 5 4\nCork 3\nDeal\n",
    "mothur": "\t4\nAyr\t\nBath\t3\t\nCork\t4\t5\t\nDeal\t5\t4\t3\t\n",
    "mothur, pairs": "Ayr Bath 3\nAyr Cork 4\nBath Cork 5\nDeal Ayr 5\nDeal Bath 4\nDeal Cork 3\n",
    "other headings": ",V1,V2,V3,V4\nAyr,0,3,4,5\nBath,3,0,5,4\nCork,4,5,0,3\nDeal,5,4,3,0\n",
}


@pytest.mark.parametrize("table", TABLES)
def test_a_table_of_distances_is_recognised(run, table):
    Path("towns.csv").write_text(TABLES[table])
    places = pd.DataFrame(json.loads(run("embed towns.csv --method mds --json").out))
    assert places.pop("id").tolist() == ["Ayr", "Bath", "Cork", "Deal"]
    assert_allclose(pdist(places), [3, 4, 5, 5, 4, 3], atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ("Bath,3,0,5", "Bath,3,0,7", "", "(Bath, Cork) is 7"),
        ("\nCork", "\nCrok", "", "'cork' does not"),
        ("", "", "--method isomap", "holds distances"),
        ("", "", "--method umap", "Choose from"),
        ("", "", "-k 3", "--neighbors does not apply"),
        ("", "", "--plot map.doc", "ends in .png"),
    ],
)
def test_a_fault_is_named(run, old, new, options, cause):
    Path("towns.csv").write_text(TABLES["whole"].replace(old, new))
    result = run(f"embed towns.csv {options}")
    assert (result.code, result.out) == (1, "")
    assert cause in result.err


def test_a_roll_keeps_its_shape_and_is_drawn(run):
    X, sheet = swiss_roll(1200)
    pd.DataFrame(X, columns=list("xyz")).assign(along=sheet[:, 0]).to_csv("roll.csv", index=False)
    result = run("embed roll.csv --method Isomap --target along --plot map.png -o map.csv")
    assert "has 2 dimension" in result.err
    assert procrustes(sheet, pd.read_csv("map.csv")[["dim0", "dim1"]])[2] < 0.02
    assert np.std(imread("map.png")[..., :3]) > 0.05


def test_the_map_follows_a_saved_metric(run, trees):
    run("fit trees.csv --target kind --id tag --method nca -o model.nw")
    run("embed trees.csv --method classical-mds --model model.nw --plot map.svg -o map.csv")
    places = pd.read_csv("map.csv")[["dim0", "dim1"]].to_numpy()
    assert plain.nearest_accuracy(places, trees["kind"].to_numpy()) > 0.95


@pytest.mark.parametrize("flag", ["", "--distances"])
@pytest.mark.parametrize(
    "text",
    [
        '"","1","2","3"\n"1",0,3,4\n"2",3,0,5\n"3",4,5,0\n',
        '"1" "2" "3"\n"1" 0 3 4\n"2" 3 0 5\n"3" 4 5 0\n',
        "1,2,3\n0,3,4\n3,0,5\n4,5,0\n",
        "0,3,4\n3,0,5\n4,5,0\n",
        "3\n1\n2 3\n3 4 5\n",
        "3\nNew York\nSt Ives 3\nLe Mans 4 5\n",
        ",New.York,St.Ives,Ayr\nNew York,0,3,4\nSt Ives,3,0,5\nAyr,4,5,0\n",
    ],
)
def test_numbers_or_respelled_words_for_names_add_no_point(run, text, flag):
    Path("d.txt").write_text(text)
    places = pd.DataFrame(json.loads(run(f"embed d.txt --json {flag}").out))
    assert_allclose(pdist(places.filter(like="dim")), [3, 4, 5], atol=1e-6)
