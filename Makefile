PYTHON ?= python3
BIN := .venv/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: test test-all lint docs demo lab bench evidence figures

test: .venv/.dev  ## The tests that need nothing but Python.
	$(ONE_THREAD) $(BIN)/pytest -q -n auto -m "not slow"

test-all: test  ## And those that need a notebook kernel, a Dask cluster, pip or Chromium.
	$(ONE_THREAD) $(BIN)/pytest -q -n 2 --dist loadgroup -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

demo: .venv/.core
	$(BIN)/python -m robustreg

lab: .venv/.notebook
	$(BIN)/jupyter lab notebooks --LabApp.extension_manager=readonly

bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.paths
	$(BIN)/python -m benchmarks.quantiles
	$(BIN)/python -m benchmarks.sets
	$(BIN)/python -m benchmarks.growth

evidence: .venv/.bench
	$(BIN)/python -m benchmarks.evidence

figures: .venv/.notebook
	$(BIN)/python -m robustreg.theory --out docs/figures --jobs -1

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Each marker file records that one set of extras is installed.
.venv/.core: EXTRAS :=
.venv/.dev: EXTRAS := [dev]
.venv/.bench: EXTRAS := [bench]
.venv/.notebook: EXTRAS := [notebook]
.venv/.core .venv/.dev .venv/.bench .venv/.notebook: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".$(EXTRAS)"
	touch $@
