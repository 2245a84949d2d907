import pytest

from nearwise.io.read.shape_labels import read_labels

NAMES = ["scans/m0.obj", "scans/m1.obj", "scans/m10.obj"]


def labels(tmp_path, text, name="labels.csv", names=NAMES):
    (tmp_path / name).write_text(text, "utf-8")
    return read_labels(names, tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "file,class\nscans/m0.obj,ash\nscans/m1.obj,elm\nscans/m10.obj,ash\n",
        "m10,ash\nm1,elm\nm0,ash\n",
        "\ufeffTrees;\n\nKind;Mesh\nash;M0.OBJ\n\nelm ;m1.obj\nAsh;scans\\m10.obj\n",
        "mesh,pose,Label\nm0,up,ash\nm1,up,elm\nm10,down,ash\n",
    ],
)
@pytest.mark.filterwarnings("ignore:Read 4 rows")
def test_a_table_as_users_save_it(tmp_path, text):
    assert labels(tmp_path, text) == ["ash", "elm", "ash"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m0,ash\nm7,elm\n", "names 'm7'"),
        ("m0,ash\nm1,elm\nm0,elm\n", "both 'ash' and 'elm'"),
        ("a,ash\nb,elm\n", "needs a column"),
        ("m0,up,ash\nm1,up,elm\n", "one column of classes"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        labels(tmp_path, text)


def test_cla_ids_are_the_files_numbers_or_else_their_places(tmp_path):
    text = "PSB 1\n3 3\n\ntrees 0 0\nash trees 2\n0\n{}\n\nelm trees 1\n1\n"
    assert labels(tmp_path, text.format(10), "a.cla") == ["ash", "elm", "ash"]
    with pytest.warns(UserWarning, match="0 is 1.off"):
        assert labels(tmp_path, text.format(2), "a.cla", ["1.off", "2.off", "3.off"]) == [
            "ash",
            "elm",
            "ash",
        ]
    with pytest.raises(ValueError, match="ends in the id 7"):
        labels(tmp_path, text.format(7), "a.cla")
    with pytest.raises(ValueError, match="not a complete"):
        labels(tmp_path, text.format(""), "a.cla")
