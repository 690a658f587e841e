PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-old-gymnasium lint

run: .venv/installed
	$(BIN)/emc-gym benchmark

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

# RLlib pins this version.
test-old-gymnasium: .venv/installed
	$(BIN)/pip install -q --no-deps --upgrade --target .venv/old gymnasium==1.2.2
	PYTHONPATH=$(CURDIR)/.venv/old $(BIN)/pytest -q tests/emc_gym/envs -k "not EMC-HAR and not EMC-Extra and not EMC-ICU"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# torch goes in first, at the version that the project is tested with.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
