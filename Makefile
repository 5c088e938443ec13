PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PAPER := configs/leukemia50.yaml configs/leukemia3859.yaml configs/colon2000.yaml configs/optimum.yaml

.PHONY: run test test-slow lint regression test-widths bench readme docs

run: .venv/installed
	$(BIN)/kmbench compare $(PAPER)

test: .venv/installed-dev
	$(BIN)/python -m compileall -q kmbench
	$(BIN)/pytest -q -n auto --dist worksteal

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

regression: .venv/installed
	$(BIN)/kmbench check

test-widths: .venv/installed-dev
	NUMBA_CPU_FEATURES= NUMBA_CPU_NAME=nehalem $(BIN)/pytest tests/engine tests/frozen
	NUMBA_CPU_FEATURES= NUMBA_CPU_NAME=haswell $(BIN)/pytest tests/engine tests/frozen

# For example, ARGS="--only overlap --write"; see docs/performance.md.
bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

readme: .venv/installed
	$(BIN)/kmbench compare --all --fresh --no-figures
	$(BIN)/python benchmarks/readme.py

# Updates the pages whose output tests/test_tutorials.py checks.
docs: .venv/installed-dev
	KMBENCH_UPDATE_DOCS=1 $(BIN)/pytest -q tests/test_tutorials.py

# venv does not repair an environment that another version of Python made, so that one is cleared.
.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "kmbench needs Python 3.11 or later; name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $$([ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || echo --clear) .venv
	$(BIN)/python -m pip install --quiet --editable ".[prove]"
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
