# Every target sets up what it needs. ARGS goes to the tool that it runs: make test ARGS="-k matmul".

PYTHON ?= python3
ARGS :=
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile

# Tests and benchmarks start hundreds of processes, each of which would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-slow test-cuda test-packages lint format bench bench-quick compare gpu

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

demo: .venv/.has-examples ## Train a digit classifier and save digits.png
	$(BIN)/python examples/digits.py $(ARGS)

test: .venv/.has-dev ## Run the tests that are not marked slow
	$(PYTEST) $(ARGS)

test-slow: .venv/.has-dev ## Run the slow tests, some of which install numtape into new environments and need Graphviz
	$(PYTEST) -m slow $(ARGS)

test-cuda: .venv/.has-cuda-dev ## Run the CUDA back end in simulators and compile its kernels (no GPU, a large download)
	NUMBA_ENABLE_CUDASIM=1 $(BIN)/python -m pytest tests/kernels/cuda $(ARGS)

test-packages: .venv-packages/.has-packages ## Differentiate calls into fourteen public packages, and print the score
	.venv-packages/bin/python -m pytest tests/packages $(ARGS)

lint: .venv/.has-dev ## Check style, formatting, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/.has-dev ## Sort imports and format the code
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

bench: .venv/.has-dev ## Run the benchmarks on the working tree, and file the results under HEAD in .asv
	$(BIN)/asv machine --yes > /dev/null
	$(BIN)/asv run --environment existing --show-stderr --set-commit-hash $$(git rev-parse HEAD) $(ARGS)

bench-quick: .venv/.has-dev ## Run each benchmark once, some on two programs only, to see that it works
	$(BIN)/asv machine --yes > /dev/null
	NUMTAPE_BENCH_TRIAL=1 $(BIN)/asv run --environment existing --show-stderr --quick --dry-run $(ARGS)

compare: .venv-peers/.has-peers ## Time the workloads beside JAX, PyTorch and autograd, and draw peers.svg (a large download)
	.venv-peers/bin/python -m tools.compare --chart peers.svg $(ARGS)

gpu: .venv-peers/.has-gpu-peers ## On a GPU, run the device tests and time the workloads beside JAX and PyTorch
	.venv-peers/bin/python -m tools.gpu $(ARGS)

# An environment starts afresh when pyproject.toml changes, so that a dropped dependency is really gone.
.venv/.made .venv-packages/.made .venv-peers/.made: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null || { \
		echo "numtape needs Python 3.11 or later, but '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)"; \
		echo "Name another interpreter, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	$(PYTHON) -m venv --clear $(@D)
	@touch $@

.venv/.has-%: .venv/.made
	$(BIN)/python $(PIP_INSTALL) --editable '.[$*]'
	@touch $@

.venv-packages/.has-%: .venv-packages/.made
	$(@D)/bin/python $(PIP_INSTALL) --editable '.[$*]'
	@touch $@

.venv-peers/.has-%: .venv-peers/.made
	$(@D)/bin/python $(PIP_INSTALL) --editable '.[$*]'
	@touch $@
