PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint

# Trains and evaluates everything on the toy set. Each command prints where its report is.
demo: $(INSTALLED)
	$(BIN)/python train.py model=program_parser epochs=6 limit=4000
	$(BIN)/python train.py model=lxmert_exec
	$(BIN)/python eval.py method=symbolic scenes=gold
	$(BIN)/python eval.py method=pyramidcoder
	$(BIN)/python eval.py method=lxmert_exec

test: $(INSTALLED)
	$(BIN)/python -m pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@
