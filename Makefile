PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL ?= $(BIN)/pip install --no-compile
# Modules are compiled when first imported, and not all at install, so Python must keep them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run serve test test-all lint bench

run: $(VENV)/.all
	$(BIN)/optsweep run paper

serve: $(VENV)/.all
	$(BIN)/optsweep serve

# Three processes on two cores, since the tests of faults mostly wait.
test: $(VENV)/.test
	$(BIN)/pytest -n 3 --dist loadfile -m "not slow"

test-all: $(VENV)/.test
	$(BIN)/pytest -n 3 --dist loadfile

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY="study lbfgs"` runs some of them.
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# One marker file for each extra that has been installed.
$(addprefix $(VENV)/.,all test lint bench): $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --quiet --editable ".[$*]"
	touch $@
