"""Each fit runs in a process of its own, so that its peak memory is its own."""

import json
import multiprocessing
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from fit_once import peak_megabytes

HERE = Path(__file__).parent


@cache
def peers_python():
    folder = HERE.parent / ".venv-peers"
    python, wanted = folder / "bin" / "python", (HERE / "peers.txt").read_text()
    installed = folder / "installed"
    if not installed.exists() or installed.read_text() != wanted:
        print("Installing the peers in .venv-peers", file=sys.stderr)
        venv.create(folder, with_pip=True)
        install = [python, "-m", "pip", "install", "-q"]
        subprocess.run([*install, "-r", HERE / "peers.txt"], check=True)
        # PyLMNN's own requirements serve only its tuner, and no longer install.
        subprocess.run([*install, "--no-deps", "pylmnn==1.6.4"], check=True)
        installed.write_text(wanted)
    return python


def fit(library, method, *, params=None, path=False, **arrays):
    """Return the learned map `L`, with `seconds` and `megabytes`. `params` are for nearwise.

    `times` and `maps` end with the same result. With `path`, they begin with earlier steps.
    """
    current = library in ("nearwise", "scikit-learn", "self-search")
    with tempfile.TemporaryDirectory() as folder:
        problem, result = Path(folder, "problem.npz"), Path(folder, "result.npz")
        np.savez(problem, **arrays)
        python = sys.executable if current else peers_python()
        command = [python, "-W", "ignore", HERE / "fit_once.py", library, method, problem, result]
        options = json.dumps([params or {}, path])
        subprocess.run([*command, options], check=True, stdout=subprocess.DEVNULL)
        with np.load(result) as saved:
            return dict(saved)


def apart(function, *arguments):
    """Call `function` in a fresh process. Return its result, and that process's peak megabytes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    return function(*arguments), peak_megabytes()
