"""Compiled code is used again only if it is whole, and was made from today's source."""

import errno
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import event

import nearwise
from nearwise.core import kernel_cache
from nearwise.core.jit import kernel

PACKAGE = Path(nearwise.__file__).parent


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "nearwise"


def doubled(x):
    return 2 * x


def first(values):
    return values[0]


def compiles(function, argument, expected):
    """Whether a process that had not yet called `function` must compile it."""
    with event.install_recorder("numba:compile") as recorder:
        assert kernel(function)(argument) == expected
    return bool(recorder.buffer)


def test_each_kind_of_argument_is_compiled_once_and_keeps_its_own_code(place):
    arguments = [np.array([1.5]), np.array([7]), np.array([2.5, 0, 0], np.float32)[::2], (3, 4)]
    for is_first in True, False:
        assert [compiles(first, values, values[0]) for values in arguments] == [is_first] * 4
    assert [*map(kernel(first), arguments)] == [1.5, 7, 2.5, 3]
    assert str(place.parent) == numba.config.CACHE_DIR


def with_a_flipped_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda old: old[:-40], with_a_flipped_byte])
def test_damaged_code_is_made_again(damage, place):
    kernel(doubled)(1)
    (path,) = place.rglob("*.zip")
    path.write_bytes(damage(path.read_bytes()))
    assert [compiles(doubled, 4, 8) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("suffix", [".nbi", ".nbc", ".zip"])
def test_a_disk_that_fills_at_any_step_leaves_nothing_half_written(suffix, place, monkeypatch):
    def replace(draft, path, usual=os.replace):
        if str(path).endswith(suffix):
            raise OSError(errno.ENOSPC, "No space left on device")
        usual(draft, path)

    with monkeypatch.context() as full:
        full.setattr(os, "replace", replace)
        assert compiles(doubled, 4, 8)
    assert not [path for path in place.rglob("*") if path.is_file()]
    assert [compiles(doubled, 4, 8) for _ in range(2)] == [True, False]


def test_only_the_folders_that_were_used_last_are_kept(place):
    names = [f"{age:024x}" for age in range(6)]
    for age, name in enumerate([*names, "other"]):
        (place / name).mkdir(parents=True)
        os.utime(place / name, (1e9 - age, 1e9 - age))
    kernel(doubled)(1)
    kept = {path.name for path in place.iterdir()}
    assert kept == {*names[:3], "other", kernel_cache._IMPORTED_STATE}


def test_nothing_is_kept_by_a_process_whose_package_has_changed(place, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_source_state", lambda: "upgraded")
    assert compiles(doubled, 4, 8)
    assert not list(place.rglob("*.zip"))


def test_a_change_in_another_file_reaches_the_kernel(tmp_path):
    copy = tmp_path / "nearwise"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__", "data"))
    (copy / "outer.py").write_text(
        "from nearwise.inner import inner, kernel\n@kernel\ndef outer(): return inner()\n"
    )
    line = [sys.executable, "-B", "-c", "from nearwise.outer import outer; print(outer())"]
    for answer, is_new in (1, True), (1, False), (2, True):
        (copy / "inner.py").write_text(
            f"from nearwise.core.jit import kernel\n@kernel\ndef inner(): return {answer}\n"
        )
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert (int(done.stdout), "compiling" in done.stderr) == (answer, is_new)


def test_a_kernel_travels_to_a_worker_by_its_name():
    from nearwise.learn.losses.margin_kernel import margin_loss

    assert pickle.loads(pickle.dumps(margin_loss)) is margin_loss


def test_of_numbas_core_only_the_documented_modules_are_imported():
    source = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    found = set(re.findall(r"numba\.core\b.*", source))
    assert found == {"numba.core import cgutils", "numba.core import event"}
