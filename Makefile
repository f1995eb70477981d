PYTHON ?= python3
BIN := .venv/bin

# Packages are installed uncompiled, which is quicker as long as Python may cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test wheel-check

run: .venv/.installed
	$(BIN)/python run.py experiment=quick

test: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses=2 --dist=loadfile
	$(BIN)/pytest --doctest-modules --pyargs pape

wheel-check: .venv/.installed-for-tests
	scripts/check_wheel.sh $(BIN)/python

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/.installed-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[dev,dask,torch,streams,databases]' torch==2.13.0
	touch $@ .venv/.installed
