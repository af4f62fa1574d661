PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --quiet --constraint constraints.txt

.PHONY: demo install test test-slow test-containers lint

demo: install
	$(BIN)/clicklift demo

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow and not containers"

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow

test-containers: .venv/installed-dev
	$(BIN)/pytest -m containers

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing clicklift into .venv, which takes a few minutes the first time."
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing clicklift and its test tools into .venv, which takes a few minutes the first time."
	$(INSTALL) --editable ".[dev]"
	@touch .venv/installed $@
