VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
PROFILE ?= quick
BIN := .venv/bin
# Named after the interpreter, so that an environment made by another is not taken for this one.
STAMP := installed-$(notdir $(PYTHON))
INSTALLED := .venv/$(STAMP)
FOLDERS := conf features offline pipeline reports

.DEFAULT_GOAL := help
.PHONY: help reproduce test check lint types accuracy bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' Makefile

reproduce: $(INSTALLED) ## Run the experiment and write the report [PROFILE=smoke|quick|paper] [ARGS=...]
	$(BIN)/shiftlab reproduce profile=$(PROFILE) $(ARGS)

test: $(INSTALLED) ## Run the tests [ARGS=...]
	$(BIN)/pytest -q -n 2 --dist loadfile $(ARGS)

check: lint types test ## Run ruff, mypy, the import rules and the tests

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# Neither tool can follow the editable install, so they get the package's real shape as links.
types: $(INSTALLED)
	@mkdir -p build/types/shiftlab
	@for folder in $(FOLDERS); do ln -sfn ../../../$$folder build/types/shiftlab/$$folder; done
	@touch build/types/shiftlab/__init__.py
	MYPYPATH=build/types $(BIN)/mypy --strict -p shiftlab
	PYTHONPATH=build/types $(BIN)/lint-imports

accuracy: $(INSTALLED) ## Score evaluate against true values; resumable [ARGS=...]
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

bench: $(INSTALLED) .bench/sbx/$(STAMP) .bench/d3rlpy/$(STAMP) ## Time shiftlab beside its baselines on one core [ARGS=...]
	$(BIN)/python -m benchmarks $(ARGS)

# An environment that another interpreter made is emptied; one of ours is only brought up to date.
define environment
	$(if $(shell $(PYTHON) -c 'print(1)' 2>/dev/null),,$(error shiftlab needs Python $(VERSION). Install it, or name it with PYTHON=/path/to/python))
	$(PYTHON) -m venv $(if $(wildcard $@),,--clear) $(@D)
endef

$(INSTALLED): pyproject.toml constraints.txt
	$(environment)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Each peer has its own environment, as their pins disagree.
.bench/%/$(STAMP): benchmarks/peers/%.txt
	$(environment)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@
