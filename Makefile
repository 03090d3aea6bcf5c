PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(wildcard fastcore/*.pyx fastcore/*/*.pyx fastcore/*/*.pxd)
CHECKED := NEURONS_CHECKED=1 PYTHONPATH=$(CURDIR)/build/checked/lib

.PHONY: demo test checked sweep lint clean

demo: .venv/installed
	$(BIN)/neurons train data/iris.csv --config data/iris.toml --plot loss.png

test: .venv/developing
	$(BIN)/pytest -q

# The core's tests with bounds checks, and with tasks cut finely and run in shuffled order.
checked: build/checked/built
	$(CHECKED) $(BIN)/pytest -q tests/fastcore

# All seeded shapes, for SSE2, for AVX2 and for this CPU. It takes some twenty minutes, mostly to compile kernels.
SEEDS ?= 0:480
SWEEP = $(CHECKED) $(BIN)/pytest -q tests/fastcore/test_sweep.py --seeds=$(SEEDS)
sweep: build/checked/built
	NUMBA_CPU_NAME=generic $(SWEEP)
	if grep -qs avx2 /proc/cpuinfo; then NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+f16c $(SWEEP); fi
	$(SWEEP)

build/checked/built: .venv/developing $(SOURCES) $(shell find fastcore neurons -name '*.py')
	$(BIN)/pip install --quiet setuptools
	NEURONS_CHECKED=1 $(BIN)/python setup.py --quiet build --build-lib build/checked/lib
	touch $@

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	.ci/lint-imports

clean:
	rm -rf .venv build dist *.egg-info fastcore/*.so fastcore/*/*.so

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# Each install compiles the package, so this one brings all the tools.
.venv/developing: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@ .venv/installed
