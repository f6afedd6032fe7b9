PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-full lint

demo: .venv/.installed
	$(BIN)/allred demo --out demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 -m "not full"

test-full: .venv/.installed-dev
	$(BIN)/pytest -n 2

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed
