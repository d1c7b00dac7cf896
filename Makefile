PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := postgres,server,semantic,mcp,openai-agents,langchain,pydantic-ai
BENCHMARKS ?= gate agents startup shell workspace adapters worker server scale search

.PHONY: demo test lint faults hosts bench

demo: $(VENV)/.base
	@$(BIN)/sayso demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -rs

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: $(VENV)/.test
	$(BIN)/python -m tests.faults.run

hosts: $(VENV)/.test
	PYTHON=$(abspath $(BIN))/python tests/hosts/run

bench: $(VENV)/.test $(VENV)/.lint $(VENV)/.peers # mypy's source is what the search is tried on
	@for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || exit; done

$(VENV)/.base: pyproject.toml
	@echo "Installing sayso into $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install -q --disable-pip-version-check 'pip>=25.1'
	@$(BIN)/pip install -q --disable-pip-version-check -e .
	@touch $@

$(VENV)/.test: $(VENV)/.base
	$(BIN)/pip install -q --disable-pip-version-check -e '.[$(EXTRAS)]' --group test
	@touch $@

$(VENV)/.lint $(VENV)/.peers: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install -q --disable-pip-version-check --group $*
	@touch $@
