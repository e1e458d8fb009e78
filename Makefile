# Every target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# Two test processes with one thread each beat one process with two.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q

.PHONY: demo test test-slow lint docs bench gpu install

demo: $(READY)
	$(BIN)/kneekit demo

test: $(READY)
	$(PYTEST) -n 2 --dist loadgroup

test-slow: $(READY)
	$(PYTEST) -n 2 --dist loadgroup -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# When a command's --help or a notice's advice changes, `.venv/bin/python scripts/reference_pages.py` updates the manual.
docs: $(READY)
	$(BIN)/python scripts/reference_pages.py --check
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# All of them take over two hours on two cores; choose with K, as in `make bench K=test_cache`.
bench: $(READY)
	$(BIN)/pytest -q benchmarks -m "not gpu" -k "$(K)"

# Each step has its limit in seconds, and together they fit in eight minutes. One that fails does not stop the others.
GPU_STEPS := \
	120:tests \
	40:benchmarks/test_prediction.py::test_prediction[gpu-baseline] \
	45:benchmarks/test_prediction.py::test_prediction[gpu-windows] \
	100:benchmarks/test_prediction.py::test_the_scoring_run \
	45:benchmarks/test_model.py::test_training[gpu-baseline] \
	45:benchmarks/test_model.py::test_training[gpu-windows] \
	75:benchmarks/test_model.py::test_training[gpu-compiled]

gpu: $(READY)
	@set -f; status=0; for step in $(GPU_STEPS); do \
		timeout --verbose --signal=KILL $${step%%:*} $(BIN)/pytest -q -m gpu $${step#*:} || status=1; \
	done; exit $$status

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch torchvision
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
