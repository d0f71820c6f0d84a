PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NODE_MODULES := obsidian-plugin/node_modules

.PHONY: demo test test-full lint lint-plugin plugin docs

demo: $(VENV)/.core
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	cp -R example-vault "$$scratch/vault" && \
	export VAULTOS_HOME="$$scratch/home" VAULTOS_VAULT="$$scratch/vault" VAULTOS_NO_SERVICE=1 && \
	run() { printf '\n$$ vaultos %s\n' "$$1$${2:+ \"$$2\"}"; $(BIN)/vaultos "$$@"; } && \
	run index && \
	run search "the bike that whistles" -n 3 && \
	run ask "Why did we stop opening on Sundays?"

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 6 --dist worksteal

# The tests that need torch, a browser or a system package, or take long.
test-full: $(VENV)/.full $(NODE_MODULES)
	$(BIN)/pytest -q -n auto --maxprocesses 2 -m full --timeout 1200

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The Obsidian plugin needs Node. Its main.js is committed, so that installing it does not.
plugin: $(NODE_MODULES)
	cd obsidian-plugin && npm run --silent build

lint-plugin: $(NODE_MODULES)
	cd obsidian-plugin && npm run --silent check

$(NODE_MODULES): obsidian-plugin/package.json
	cd obsidian-plugin && npm install --silent --no-audit
	@touch $@

docs: $(VENV)/.core
	$(BIN)/python -m vaultos.cli.reference > docs/reference/cli.md

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("vaultos needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@ $(VENV)/.core

$(VENV)/.full: $(VENV)/.dev
	$(BIN)/pip install -q -e '.[dev,apprise,discord,slack,mail,ocr,piper,voice,sentence-transformers]'
	@touch $@
