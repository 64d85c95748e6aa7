PYTHON ?= python3
LINTERS ?= .venv/bin

.PHONY: demo test lint

demo: .venv/.installed-run
	.venv/bin/python examples/demo.py

# Compiled first, or under PYTHONDONTWRITEBYTECODE each process that a test starts would do it again.
# One worker more than there are cores, since many tests wait for a process.
test: .venv/.installed-test
	.venv/bin/python -m compileall -q src
	.venv/bin/python -m pytest -n $$(($$(nproc) + 1)) --dist loadgroup

lint: $(if $(filter .venv/bin,$(LINTERS)),.venv/.installed-lint)
	$(LINTERS)/ruff check .
	$(LINTERS)/ruff format --check .
	$(LINTERS)/mypy
	$(LINTERS)/lint-imports

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/.installed-run: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-%: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@
