PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# For example: make bench BENCH_ARGS="--data DIR"
BENCH_ARGS ?=

.PHONY: demo test test-slow lint docs bench test-gpu test-oldest

demo: $(VENV)/.has-parquet
	$(BIN)/python examples/plot_repair_adult.py

# Two processes with one thread each; the tests that need more threads ask for them.
# A file stays in one process, so that its fitted models are made once.
test: $(VENV)/.has-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile

test-slow: $(VENV)/.has-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 -m slow

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-docs
	$(BIN)/sphinx-build -q -W --keep-going -b html docs docs/_build/html

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.repair $(BENCH_ARGS)

test-gpu: $(VENV)/.has-dev
	$(BIN)/python -m pytest -q -m gpu tests/neural_network
	$(BIN)/python -m benchmarks.networks --part gpu

test-oldest:
	$(MAKE) test VENV=.venv-oldest CONSTRAINTS=constraints-oldest.txt

CONSTRAINTS ?= constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra, so that a target installs only what it needs. Most of
# torch is never imported, so bytecode is made on first use and not at install.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/.has-%: setup.cfg $(CONSTRAINTS) | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -c $(CONSTRAINTS) -e ".[$*]"
	touch $@
