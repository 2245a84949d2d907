"""The package as a whole: what it loads, how it installs and how it stops."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import public

ROOT = Path(__file__).parents[1]


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_no_public_name_signature_or_flag_changes_by_accident():
    assert public.lines() == (ROOT / "tests" / "public.txt").read_text().splitlines()


def test_a_wheel_runs_where_no_cache_can_be_written(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    assert (tmp_path / "nearwise" / "py.typed").exists()
    assert (tmp_path / "nearwise" / "data" / "letter.csv").exists()
    assert (tmp_path / "nearwise" / "serve" / "static" / "index.html").exists()
    # A file in a folder's place stops even root from writing there.
    for blocked in tmp_path / "nearwise" / "__pycache__", tmp_path / "home":
        blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    code = "import nearwise as n; print(n.__file__, n.Index().add([[0], [5]]).search([[4]], 1)[1])"
    result = python(code, cwd=tmp_path, env=os.environ | homes, check=True)
    assert result.stdout.split() == [str(tmp_path / "nearwise" / "__init__.py"), "[[1]]"]
    assert result.stderr.count("compiling its kernels") == 1


def test_ctrl_c_stops_a_long_fit_and_leaves_it_unfitted():
    code = """
import signal, threading, numpy as np, nearwise as nw
signal.signal(signal.SIGINT, signal.default_int_handler)
X, y = np.random.default_rng(0).normal(size=(400_000, 8)), np.arange(400_000) % 2
metric = nw.NCA(exact=True)
threading.Timer(1.5, print, ["busy"], {"flush": True}).start()
try:
    metric.fit(X, y)
except KeyboardInterrupt:
    print("stopped", hasattr(metric, "n_features_in_"))
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.stdout.read() == "stopped False\n"
