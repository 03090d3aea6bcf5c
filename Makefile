PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(wildcard fastcore/*.pyx fastcore/*/*.pyx fastcore/*/*.pxd)

.PHONY: demo test lint clean

demo: .venv/installed
	$(BIN)/neurons train data/iris.csv --config data/iris.toml --plot loss.png

test: .venv/installed .venv/extra-test
	$(BIN)/pytest -q

lint: .venv/installed .venv/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf .venv build dist *.egg-info fastcore/*.so fastcore/*/*.so

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/extra-%: pyproject.toml | .venv/installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
