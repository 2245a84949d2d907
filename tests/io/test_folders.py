import pytest

from nearwise.io.read.folders import list_files


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_links_are_followed_and_litter_needs_no_word(tmp_path):
    touch(tmp_path, "store/dogs/10.png", "store/dogs/9.PNG", "pets/_cats/1.png")
    touch(tmp_path / "pets", ".DS_Store", ".git/a.png", "_cats/Thumbs.db", "__MACOSX/a.png")
    (tmp_path / "pets/dogs").symlink_to("../store/dogs")
    (tmp_path / "pets/_cats/2.png").symlink_to(tmp_path / "store/dogs/10.png")
    found = list_files(tmp_path / "pets", [".png"])
    assert found == ["_cats/1.png", "_cats/2.png", "dogs/9.PNG", "dogs/10.png"]


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        *((target, "a link that repeats a folder") for target in (".", "..", "../..", "../z")),
        *((target, "a broken link") for target in ("lost", "link")),
    ],
)
def test_a_link_that_adds_nothing_is_named(tmp_path, target, fault):
    touch(tmp_path, "pets/a/1.png", "pets/z/1.png", "outside.png")
    (tmp_path / "pets/a/link").symlink_to(target)
    with pytest.warns(UserWarning, match=rf"1 file: 'a/link/?' \({fault}\)"):
        assert list_files(tmp_path / "pets", [".png"]) == ["a/1.png", "z/1.png"]


def test_other_files_are_counted_and_each_kind_is_named_in_one_warning(tmp_path):
    touch(tmp_path, "a/1.png", "z/1.heic", *(f"a/{number}.txt" for number in range(20)))
    with pytest.warns(UserWarning, match=r"21 files: 'a/0.txt'.* 15 more.*'z/1.heic'") as said:
        assert list_files(tmp_path, [".png"]) == ["a/1.png"]
    assert len(said) == 1
    with pytest.raises(ValueError, match=r"no file that ends in \.png.*1\.heic"):
        list_files(tmp_path / "z", [".png"])
