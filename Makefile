PYTHON ?= python3
NEWER_PYTHON ?= python3.12
BIN := .venv/bin

.PHONY: demo test test-postgres test-versions test-oldest test-newest docs benchmark

demo: .venv/installed
	$(BIN)/nearwise demo

test: .venv/installed-for-tests .venv/browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

test-postgres: .venv/installed-for-tests .venv/postgres
	$(BIN)/pip install -q 'psycopg[binary]' pgvector
	PATH="$(CURDIR)/.venv/postgres/bin:$$PATH" $(BIN)/pytest -q tests/postgres

test-versions: test-oldest test-newest

# Each lower bound in pyproject.toml becomes a pin. Old releases call what their own newer
# dependencies have deprecated, so only here are such warnings no error. And on a full disk,
# NumPy 2.0's savez leaves its archive for the garbage collector to close.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	grep -oE '"[a-z][][a-z,-]*>=[0-9.]+"' pyproject.toml | grep -v hatchling \
		| sed -E 's/"|\[.*\]//g; s/>=/==/' > .venv-oldest/pins.txt
	.venv-oldest/bin/pip install -q -c .venv-oldest/pins.txt -e '.[test]'
	.venv-oldest/bin/pytest -q -n auto --dist loadfile -W ignore::DeprecationWarning \
		-W ignore::pytest.PytestUnraisableExceptionWarning

test-newest:
	$(NEWER_PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install -q --upgrade --upgrade-strategy eager -e '.[test]'
	.venv-newest/bin/pytest -q -n auto --dist loadfile

docs: .venv/installed-for-tests
	$(BIN)/sphinx-build -qW docs build/docs

benchmark: .venv/installed-for-tests
	$(BIN)/pip install -q catboost
	$(BIN)/python benchmarks/run.py $(if $(DATA),--data "$(DATA)") $(ARGS)

.venv/postgres:
	micromamba create -qy -p "$(CURDIR)/$@" -c conda-forge postgresql 'pgvector>=0.8'

# The page is tested in the system's Chromium, or else in Playwright's own.
.venv/browser: | .venv/installed-for-tests
	command -v chromium || $(BIN)/playwright install chromium
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-for-tests: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]' torch==2.13.0
	touch $@ .venv/installed
