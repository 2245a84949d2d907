"""A process imports only what it uses, and every name is still found."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

import nearwise as nw
from nearwise.core.locations import MODULES
from nearwise.core.registry import KINDS, registered_in

SOURCE = Path(nw.__file__).parent


def loaded_by(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return set(run.stdout.splitlines()[-1].split())


def test_importing_the_package_loads_no_other_library():
    new = loaded_by("import nearwise; assert 'LMNN' in dir(nearwise)") - loaded_by("")
    assert {name for name in new if name.split(".")[0] not in sys.stdlib_module_names} == {
        "nearwise",
        "nearwise.core",
        "nearwise.core.locations",
    }


@pytest.mark.parametrize("line", ["--help", "--version", "fit --help", "shapes query -h", "fit -x"])
def test_help_and_a_mistyped_option_load_no_numerical_library(line):
    loaded = loaded_by(f"""
from nearwise.cli import main
try:
    main({line.split()})
except SystemExit as stop:
    assert stop.code == {2 * line.endswith("-x")}
""")
    assert not loaded & {"numpy", "pyarrow", "pydantic", "rich.markdown"}


def test_a_fresh_process_opens_a_model_and_reaches_every_name_without_the_heavy_libraries():
    saved = Path(__file__).parent / "io" / "saved" / "1" / "bellmanbasis.nw"
    loaded = loaded_by(f"""
import nearwise as nw, sys
model = nw.load({str(saved)!r})
assert "nearwise.jobs.match" not in sys.modules
assert type(model) is nw.rl.BellmanBasis and nw.shapes.ShapeIndex and nw.base.register
from nearwise import *
""")
    assert not loaded & {"numba", "matplotlib", "torch", "dask", "fastapi", "pydantic", "typer"}


def test_type_checkers_are_given_the_same_names_from_the_same_modules():
    stub = ast.parse((SOURCE / "__init__.pyi").read_text()).body
    imports = [line for line in stub if getattr(line, "module", "").startswith("nearwise.")]
    declared = {name.asname: line.module for line in imports for name in line.names}
    assert declared == {name: getattr(nw, name).__module__ for name in nw.__all__}
    assert ast.literal_eval(stub[-1].value) == nw.__all__


def test_every_registered_class_can_be_found_by_its_name():
    registered = {
        node.name: ".".join(["nearwise", *path.relative_to(SOURCE).with_suffix("").parts])
        for path in SOURCE.rglob("*.py")
        if "registry import" in (text := path.read_text())
        for node in ast.parse(text).body
        if {"register", "estimator"} & set(map(ast.unparse, getattr(node, "decorator_list", [])))
    }
    assert registered == {name: MODULES[name] for name in registered_in("nearwise")}


@pytest.mark.parametrize("name", ["load", "Pairs", "this", "nearwise.cli", "os.system"])
def test_a_model_file_can_name_nothing_but_a_registered_class(name):
    assert KINDS[name] is None
    assert "this" not in sys.modules


@pytest.mark.parametrize("name", ["LMN", "__main__", "io.tables", "Verdict", ""])
def test_an_unknown_name_is_an_attribute_error(name):
    assert not hasattr(nw, name)


@pytest.mark.parametrize("name", ["NCA", "LMNN"])
def test_a_fit_with_cached_kernels_loads_no_other_methods(name):
    X, y = load_iris(return_X_y=True)
    expected = getattr(nw, name)().fit(X, y).objective_  # This fills the cache.
    loaded = loaded_by(f"""
import nearwise as nw
from sklearn.datasets import load_iris
assert abs(nw.{name}().fit(*load_iris(return_X_y=True)).objective_ / {float(expected)} - 1) < 1e-6
import gc; assert gc.isenabled()
""")
    assert not loaded & {"nearwise.use", "nearwise.io"}
