import pandas as pd
import pytest

from nearwise.io.read.judgement_files import RowNames, read_pairs, read_triplets

IDS = pd.Series(["ann", "007", "7", "bo b"], name="who")


def pairs_in(tmp_path, text, ids=None):
    (tmp_path / "p.csv").write_text(text)
    return read_pairs(tmp_path / "p.csv", RowNames(ids, 4))


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("0,1,1\n2,3,0\n", None),
        ("i;j;similar\n0;1;TRUE\n\n2;3;false\n", None),
        ("Judged in May\n\nlabel\tleft\tright\n+1\t0\t1\n-1\t2\t3\n", None),
        ("0,1,similar\n0,1,True\n2,3,False\n", None),
        ("0,1,same\n2,3,different\n", None),
        ("a,b,same\n0,1,same\n2,3,different\n", None),
        ("a,b,different\n0,1,no\n2,3,yes\n", None),
        ("ann,007,Same\n7, bo b ,different\n", IDS),
    ],
)
@pytest.mark.filterwarnings("ignore:Read 3 rows")
def test_each_way_to_write_pairs_reads_the_same(tmp_path, text, ids):
    pairs = pairs_in(tmp_path, text, ids)
    assert (pairs.index.tolist(), pairs.similar.tolist()) == ([[0, 1], [2, 3]], [True, False])


def test_weights_skips_and_bare_pairs(tmp_path):
    assert pairs_in(tmp_path, "a;b;Weight;same\n0;1;0,5;y\n2;3;2;?\n").weights.tolist() == [0.5, 0]
    assert pairs_in(tmp_path, "0,1\n2,3\n").similar.all()
    (tmp_path / "t.csv").write_text("0,1,2,3\n")
    assert read_triplets(tmp_path / "t.csv", RowNames(None, 4)).weights.tolist() == [3]


@pytest.mark.parametrize(
    ("text", "ids", "cause"),
    [
        ("0,4,1\n", None, "'4' in judgement 1.*0 to 3"),
        ("8,9,1\n0,1,0\n", None, "'8' in judgement 1"),
        ("ann,eve,1\n", IDS, "'eve'.*no row has that 'who'"),
        ("eve,zed,1\nann,7,0\n", IDS, "'eve' in judgement 1"),
        ("0,1,maybe\n", None, "'maybe'"),
        ("0,1,1,-2\n", None, "weight '-2'"),
        ("0\n1\n", None, "1 column"),
        ("ann,7,1\n", IDS.replace("007", "7"), "'7' twice"),
    ],
)
def test_a_faulty_file_names_the_cause(tmp_path, text, ids, cause):
    with pytest.raises(ValueError, match=cause):
        pairs_in(tmp_path, text, ids)
