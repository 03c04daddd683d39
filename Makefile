# Needs only Python 3.11 or later. Everything, MPI included, is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-bounds lint

install: .venv/installed

demo: .venv/installed
	$(BIN)/mcmcmc run analysis/examples/primates.nex -o demo-output

test: .venv/installed-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# Compiled code has no bounds checks by default. An IndexError inside a move or a kernel cannot propagate through its
# function pointer, so Python reports it as unraisable, and the warning filter turns that into a failure.
test-bounds: .venv/installed-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -n 2 -W error::pytest.PytestUnraisableExceptionWarning \
		tests/sampler/test_short_runs.py tests/sampler/test_ensemble.py tests/sampler/test_caches.py

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
