"""A write that is killed, or that meets another, loses nothing and leaves nothing behind."""

import os
import subprocess
import sys

import pytest

from nearwise.core.atomic import append, replacing

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="These are the rules of POSIX.")

STALLED_WRITE = """
import pathlib, sys
from nearwise.core.atomic import replacing
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"new")
    file.flush()
    print(flush=True)
    sys.stdin.read()
"""


def write(path, content=b"old"):
    with replacing(path) as file:
        file.write(content)


@pytest.mark.parametrize("is_killed", [True, False])
def test_the_next_write_removes_a_draft_only_if_its_writer_is_dead(is_killed, tmp_path):
    write(path := tmp_path / "a")
    line = [sys.executable, "-c", STALLED_WRITE, path]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        if is_killed:
            child.kill()
            child.wait()
        assert len(os.listdir(tmp_path)) == 2
        write(tmp_path / "b")
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]
    assert path.read_bytes() == (b"old" if is_killed else b"new")


def test_the_draft_of_a_folder_goes_once_it_is_old(tmp_path):
    old, recent = (tmp_path / f".{32 * digit}.part" for digit in "01")
    for draft in old, recent:
        draft.mkdir()
        (draft / "weights").touch()
    os.utime(old, (0, 0))
    write(tmp_path / "a")
    assert (old.exists(), recent.exists()) == (False, True)


def test_a_large_folder_is_not_listed_for_every_write(tmp_path, monkeypatch):
    for number in range(600):
        (tmp_path / str(number)).touch()
    (draft := tmp_path / f".{32 * '0'}.part").write_bytes(b"abandoned")
    os.utime(draft, (0, 0))
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    for name in "abc":
        write(tmp_path / name)
    assert len(listed) == 1
    assert not draft.exists()


def test_a_draft_is_safe_until_it_is_renamed(tmp_path, monkeypatch):
    def replace_after_another_write(draft, path):
        monkeypatch.undo()
        write(tmp_path / "b")
        os.replace(draft, path)

    monkeypatch.setattr(os, "replace", replace_after_another_write)
    write(tmp_path / "a")
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


def test_a_draft_that_was_just_opened_and_other_peoples_files_stay(tmp_path):
    fresh, stale, folder = (tmp_path / f".{digit * 32}.part" for digit in "012")
    folder.mkdir()
    download = tmp_path / ".film.part"
    for path in fresh, stale, download:
        path.touch()
    for path in stale, download:
        os.utime(path, (0, 0))
    write(tmp_path / "a")
    assert set(tmp_path.iterdir()) == {fresh, folder, download, tmp_path / "a"}


@pytest.mark.parametrize("save", [write, append])
def test_the_folder_is_synced_once_it_holds_the_new_name(save, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda opened: synced.append((os.fstat(opened).st_ino, os.listdir(tmp_path)))
    )
    save(tmp_path / "a", b"new")
    assert synced[-1] == (tmp_path.stat().st_ino, ["a"])
