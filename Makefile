PYTHON ?= python3
IMAGE ?= allred
BIN := .venv/bin

.PHONY: bundle container-test demo test test-full lint

demo: .venv/.installed
	$(BIN)/allred demo --out demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 -m "not full"

test-full: .venv/.installed-dev
	$(BIN)/pytest -n 2

container-test: .venv/.installed-dev
	tests/container/run

# The App Engine cannot take an image with attestations, which Docker adds by default.
bundle: .venv/.installed
	mkdir -p build
	docker build --platform linux/amd64 --provenance=false --sbom=false --tag $(IMAGE) .
	docker save --output build/image.tar $(IMAGE)
	$(BIN)/allred bundle build/image.tar
	$(BIN)/allred bundle build/image.tar --core-5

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
