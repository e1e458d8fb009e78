# Every target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# Two test processes with one thread each beat one process with two.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q

.PHONY: demo test test-slow lint bench gpu install

demo: $(READY)
	$(BIN)/kneekit demo

test: $(READY)
	$(PYTEST) -n 2 --dist loadfile

test-slow: $(READY)
	$(PYTEST) -n 2 --dist loadfile -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# All of them take over two hours on two cores; choose with K, as in `make bench K=test_cache`.
bench: $(READY)
	$(BIN)/pytest -q benchmarks -m "not gpu" -k "$(K)"

gpu: $(READY)
	$(BIN)/pytest -q tests benchmarks -m gpu

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch torchvision
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
