PYTHON ?= python3
PROFILE ?= quick
BIN := .venv/bin
FOLDERS := conf features offline pipeline reports

.DEFAULT_GOAL := help
.PHONY: help reproduce test check lint types bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' Makefile

reproduce: .venv/installed ## Run the experiment and write the report [PROFILE=smoke|quick|paper] [ARGS=...]
	$(BIN)/shiftlab reproduce profile=$(PROFILE) $(ARGS)

test: .venv/installed ## Run the tests [ARGS=...]
	$(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

check: lint types test ## Run ruff, mypy, the import rules and the tests

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# Neither tool can follow the editable install, so they get the package's real shape as links.
types: .venv/installed
	@mkdir -p build/types/shiftlab
	@for folder in $(FOLDERS); do ln -sfn ../../../$$folder build/types/shiftlab/$$folder; done
	@touch build/types/shiftlab/__init__.py
	MYPYPATH=build/types $(BIN)/mypy --strict -p shiftlab
	PYTHONPATH=build/types $(BIN)/lint-imports

bench: .venv/installed .bench/sbx/installed .bench/d3rlpy/installed ## Time shiftlab beside its baselines on one core [ARGS=...]
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Each peer has its own environment, as their pins disagree.
.bench/%/installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@
