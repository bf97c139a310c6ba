PYTHON ?= python3
BIN := .venv/bin
# One thread for each worker, since workers that each want every core slow each other tenfold.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-slow lint format surface studio cookbooks

demo: .venv/.runtime
	$(BIN)/adareason demo

test: .venv/.dev
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev
	$(PYTEST) -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

surface: .venv/.dev
	$(BIN)/python -m tests.support.surface

studio: .venv/.studio
	$(BIN)/langgraph dev

cookbooks: .venv/.cookbooks
	@echo "Open a notebook of cookbooks/ with $(BIN)/python as its kernel."

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev .venv/.studio .venv/.cookbooks: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@ .venv/.runtime
