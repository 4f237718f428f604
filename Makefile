PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

# On a machine with an NVIDIA GPU, `make run` adds vLLM. `make run VLLM=` leaves it out.
VLLM ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
# The tests run side by side, on one thread each. `make test PROCESSES=0` runs them in pytest's own process.
PROCESSES ?= 2

run: .venv/.installed $(if $(VLLM),.venv/.installed-vllm)
	$(BIN)/whenwhy serve $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses=$(PROCESSES) --dist=worksteal $(ARGS)

lint: .venv/.installed-dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# Only the linters need Node.js.
node_modules/.installed: package.json package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
	touch $@

.venv/.installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "WhenWhy needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt -e .
	touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt
	$(BIN)/pip install -r requirements-dev.txt
	touch $@

.venv/.installed-vllm: .venv/.installed
	$(BIN)/pip install -e '.[vllm]'
	touch $@
