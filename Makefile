PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable
BENCHMARKS ?= $(basename $(notdir $(shell grep -l '__main__' benchmarks/*.py)))

.PHONY: serve test lint openapi bench test-install test-outside

serve: .venv/.runtime  ## make serve ARGS="--port 8080"
	$(BIN)/kanident serve $(ARGS)

test: .venv/.dev  ## make test ARGS=tests/service
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: .venv/.runtime
	$(BIN)/python -m kanident_service.app > openapi/openapi.json

bench: .venv/.dev  ## make bench BENCHMARKS=service
	@status=0; for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

test-install: .venv/.dev  ## a wheel and a git install of HEAD, each outside the checkout
	$(BIN)/python -m tests.installation

test-outside: .venv/.dev  ## slow, or needing the network: other platforms, a generated client, other browsers and stores
	$(BIN)/pytest tests/outside
	PAGE_DEPLOYMENT=distributed $(BIN)/pytest tests/page
	@# Later versions of Playwright send a command that Firefox ESR does not have.
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .venv/firefox playwright==1.58.0
	PAGE_BROWSER=firefox PYTHONPATH=.venv/firefox $(BIN)/pytest tests/page

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch .venv/.runtime $@
