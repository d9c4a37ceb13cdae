PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test test-fast lint bench wheels lock

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Leadline needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing a few gigabytes of packages; this takes a few minutes."
	$(BIN)/pip install --quiet --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: install
	$(BIN)/leadline run examples/demo.yaml --exit-zero --report .leadline/demo.html

# The test processes keep every core busy, so threads within torch and tokenizers would only wait for each other.
# PYTHONDONTWRITEBYTECODE, where it is set, would have each process compile the source and the tests again.
PYTEST := OMP_NUM_THREADS=1 TOKENIZERS_PARALLELISM=false PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --quiet

test: install
	$(PYTEST) --numprocesses 3 --dist loadgroup --no-loadscope-reorder

test-fast: install
	$(PYTEST) --numprocesses 2 --dist loadfile -m 'not slow'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

# The whole product and leadline-core, in dist/.
wheels: install
	$(BIN)/python -m build --wheel --outdir dist .
	$(BIN)/python -m build --wheel --outdir dist packages/core

# Pins what is in .venv. A local suffix such as +cpu is dropped, so that the pin suits any build.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
